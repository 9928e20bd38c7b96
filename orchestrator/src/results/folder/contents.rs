//! Which files of a folder a command replaces, and how to tell that ci-run wrote them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::results::journal::file::{FILE_NAME as JOURNAL, part_number};

/// Each file that ci-run writes, with a text that stands near its start and in no other tool's file of that name.
const SIGNATURES: [(&str, &str); 5] = [
    ("plan.json", "\"lower_bound_s\""),
    ("report.json", "\"selection_id\""),
    ("pipeline.json", "\"fail_fast\""),
    ("junit.xml", "<testsuites name=\"ci-run\""),
    ("report.html", "<title>ci-run</title>"),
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
            (_, "report.html") | (Self::Pipeline, "pipeline.json") | (Self::Stage, "plan.json") => {
                needed()
            }
            (Self::Pipeline, "report.json" | "junit.xml") if has_signature(path) => {
                Standing::Replaced
            }
            (Self::Pipeline, _) => Standing::Stays,
            (_, "report.json" | "junit.xml") => needed(),
            // It may be the very plan that is being run.
            (_, "plan.json") if !is_ours(path) => Standing::InTheWay,
            (Self::Run(Some(part)), _) if part_number(path) == Some(part) => needed(),
            (Self::Run(None) | Self::Stage, _) if part_number(path).is_some() => needed(),
            (Self::Stage, _) if is_of_a_job(&name) && has_our_plan => Standing::Replaced,
            (Self::Stage, _) if is_of_a_job(&name) => Standing::InTheWay,
            _ => Standing::Stays,
        }
    }
}

/// Such as `job-3`, `job-3.log` and `session-0.log`.
fn is_of_a_job(name: &str) -> bool {
    let stem = name.strip_suffix(".log").unwrap_or(name);
    ["job-", "session-"]
        .iter()
        .filter_map(|start| stem.strip_prefix(start))
        .any(|number| number.parse::<u32>().is_ok())
}

/// An empty file or folder counts too: there is nothing in it to lose.
fn is_ours(path: &Path) -> bool {
    if part_number(path).is_some() {
        return path.join(JOURNAL).exists()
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
    let start = encoding_rs::UTF_8.decode(&start).0;
    SIGNATURES
        .iter()
        .any(|(name, signature)| path.ends_with(name) && start.contains(signature))
}
