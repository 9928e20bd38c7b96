//! Which files of a folder a command replaces, and how to tell that ci-run wrote them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::host::text::decode;
use crate::results::journal::file::part_number;
use crate::results::run_folder::RunFolder;

/// Each file that ci-run writes, with a text that stands near its start and in no other tool's file of that name.
const SIGNATURES: [(&str, &str); 5] = [
    (RunFolder::PLAN, "\"lower_bound_s\""),
    (RunFolder::REPORT, "\"selection_id\""),
    (RunFolder::PIPELINE, "\"fail_fast\""),
    (RunFolder::JUNIT, "<testsuites name=\"ci-run\""),
    (RunFolder::PAGE, "<title>ci-run</title>"),
];
const SEARCHED_BYTES: u64 = 4 << 10;

/// What a command writes into a folder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contents {
    /// A run of that part alone, or of all.
    Run(Option<usize>),
    /// A merge, which sees to the parts itself.
    Merge,
    /// The top of a pipeline's folder.
    Pipeline,
    /// One stage of a pipeline.
    Stage,
}

#[derive(Debug, PartialEq)]
pub enum Standing {
    /// The command leaves it alone, or writes over it only once it is under way.
    Stays,
    /// An earlier result, which must not pass for this command's.
    Replaced,
    /// It has a name that the command needs, and someone else made it.
    InTheWay,
}

impl Contents {
    /// `has_our_plan` says that the folder is a stage's, which tells who wrote the logs in it.
    pub fn standing(self, path: &Path, has_our_plan: bool) -> Standing {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let needed = || {
            if is_ours(path) {
                Standing::Replaced
            } else {
                Standing::InTheWay
            }
        };
        match (self, &*name) {
            (_, RunFolder::PAGE)
            | (Self::Pipeline, RunFolder::PIPELINE)
            | (Self::Stage, RunFolder::PLAN) => needed(),
            (Self::Pipeline, RunFolder::REPORT | RunFolder::JUNIT) if has_signature(path) => {
                Standing::Replaced
            }
            (Self::Pipeline, _) => Standing::Stays,
            (_, RunFolder::REPORT | RunFolder::JUNIT) => needed(),
            // It may be the very plan that is being run.
            (_, RunFolder::PLAN) if !is_ours(path) => Standing::InTheWay,
            (Self::Run(Some(part)), _) if part_number(path) == Some(part) => needed(),
            (Self::Run(None) | Self::Stage, _) if part_number(path).is_some() => needed(),
            (Self::Stage, _) if RunFolder::is_name_of_job_or_session(&name) && has_our_plan => {
                Standing::Replaced
            }
            (Self::Stage, _) if RunFolder::is_name_of_job_or_session(&name) => Standing::InTheWay,
            _ => Standing::Stays,
        }
    }
}

/// An empty file or folder counts too: there is nothing in it to lose.
fn is_ours(path: &Path) -> bool {
    if part_number(path).is_some() {
        return path.join(RunFolder::JOURNAL).exists()
            || path
                .read_dir()
                .is_ok_and(|mut children| children.next().is_none());
    }
    has_signature(path)
        || path
            .metadata()
            .is_ok_and(|about| about.is_file() && about.len() == 0)
}

pub fn has_signature(path: &Path) -> bool {
    let mut start = Vec::new();
    if !path.is_file()
        || File::open(path)
            .and_then(|file| file.take(SEARCHED_BYTES).read_to_end(&mut start))
            .is_err()
    {
        return false;
    }
    let start = decode(&start).text;
    SIGNATURES
        .iter()
        .any(|(name, signature)| path.ends_with(name) && start.contains(signature))
}
