//! Finds where in the project's own code a test failed, while the checkout is still as it ran.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::live_part::LivePart;
use crate::host::secrets;
use crate::host::text::{printable, shortened};
use crate::results::causes::stacks::{is_foreign, last_words, stacks_in};
use crate::results::journal::file::excerpt;
use crate::results::journal::record::{Attempt, Place};
use crate::runners::ending::Ending;
use crate::runners::frame::Frame;

const MAX_CODE_BYTES: usize = 200;
const MAX_MESSAGE_BYTES: usize = 2000;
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
            attempt.message = Some(shortened(
                &(names + &last_words(&output)),
                MAX_MESSAGE_BYTES,
            ));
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
        let project_root = session.project.root.canonicalize().ok()?;
        let repository = session.repository();

        let mut own_frames = stack.into_iter().filter_map(|frame| {
            let path = suite_root.join(&frame.file).canonicalize().ok()?;
            let is_own = path.starts_with(&repository) && !is_foreign(&path.to_string_lossy());
            is_own.then_some((frame, path))
        });
        let outermost = own_frames.next()?;
        let complete = |(frame, path): (Frame, PathBuf)| {
            let relative = path
                .strip_prefix(&project_root)
                .or(path.strip_prefix(&repository));
            Frame {
                file: relative.unwrap_or(&path).to_string_lossy().into_owned(),
                code: source_line(&path, frame.line).unwrap_or_default(),
                ..frame
            }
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
