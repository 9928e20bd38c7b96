//! Finds where in the project's own code a test failed, while the checkout is still as it ran.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::live_part::LivePart;
use crate::host::secrets;
use crate::host::text::{printable, shortened};
use crate::project::disk::git;
use crate::results::causes::messages::{abridged, last_words};
use crate::results::causes::stacks::{is_foreign, stacks_in};
use crate::results::journal::file::excerpt;
use crate::results::journal::record::{Attempt, Place};
use crate::runners::ending::Ending;
use crate::runners::frame::Frame;

const MAX_CODE_BYTES: usize = 200;
/// A stack may name any file, so no more than this is searched for a line.
const MAX_SOURCE_BYTES: u64 = 4 << 20;

impl LivePart<'_> {
    /// For a failure of which the worker has sent no stack, as after a hang or from a script.
    pub fn explain_from_output(&self, attempt: &mut Attempt) {
        let Some(span) = &attempt.output else {
            return;
        };
        let output = printable(&excerpt(&self.resources.folder, span));
        attempt.place = stacks_in(&output)
            .into_iter()
            .find_map(|stack| self.place_in_stack(stack));
        // A reason such as "exited with status 1" does not tell two failures apart.
        if attempt.ending == Ending::Failed
            && attempt.message.is_none()
            && attempt.benchmark.is_none()
        {
            let failed_cases = attempt.cases.iter().filter(|case| case.outcome.is_red());
            let names: String = failed_cases.map(|case| case.full_name() + "\n").collect();
            attempt.message = Some(format!("{}\n{}", abridged(&names), last_words(&output)));
        }
    }

    /// `stack` has its outermost call first. Returns `None` if no frame is the project's own.
    pub fn place_in_stack(&self, stack: Vec<Frame>) -> Option<Box<Place>> {
        if stack.is_empty() {
            return None;
        }
        let session = self.context.session;
        let suite = self.context.suite_config(self.suite_of_last_test?);
        let suite_root = session.root_of(suite);
        let roots: Vec<_> = [&session.project.root]
            .into_iter()
            .chain(&session.other_root)
            .filter_map(|root| root.canonicalize().ok())
            .collect();

        let mut own_frames = stack.into_iter().filter_map(|frame| {
            let path = suite_root.join(&frame.file).canonicalize().ok()?;
            let file = path_in_project(&roots, &path)?
                .to_string_lossy()
                .into_owned();
            Some((Frame { file, ..frame }, path))
        });
        let outermost = own_frames.next()?;
        let complete = |(frame, path): (Frame, PathBuf)| Frame {
            code: source_line(&path, frame.line).unwrap_or_default(),
            ..frame
        };
        Some(Box::new(match own_frames.next_back() {
            Some(innermost) => Place {
                at: complete(innermost),
                called_from: Some(complete(outermost)),
            },
            None => Place {
                at: complete(outermost),
                called_from: None,
            },
        }))
    }
}

/// The path from the project's root, or else from the top of its repository.
fn path_in_project<'p>(roots: &[PathBuf], path: &'p Path) -> Option<&'p Path> {
    let tops = roots.iter().filter_map(|root| git::top_level(root));
    let mut folders = roots.iter().map(PathBuf::as_path).chain(tops);
    let relative = folders.find_map(|folder| path.strip_prefix(folder).ok());
    relative.filter(|_| !is_foreign(&path.to_string_lossy()))
}

fn source_line(path: &Path, number: u32) -> Option<String> {
    // Opening a pipe would block.
    if !path.is_file() {
        return None;
    }
    let source = std::fs::File::open(path).ok()?.take(MAX_SOURCE_BYTES);
    let mut lines = BufReader::new(source).split(b'\n');
    let line = lines.nth(number.checked_sub(1)? as usize)?.ok()?;
    let line = String::from_utf8_lossy(&line);
    Some(shortened(&secrets::mask(line.trim()), MAX_CODE_BYTES))
}
