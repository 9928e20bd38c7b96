//! Which files of a folder a command replaces, and how to tell that ci-run wrote them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::host::text::decode;
use crate::results::run_folder::RunFolder;

/// The name of each file that ci-run writes, with its signature.
///
/// A signature is a text that appears near the start of ci-run's file, and not in the file of the
/// same name that another tool writes.
const SIGNATURES: [(&str, &str); 5] = [
    (RunFolder::PLAN, "\"lower_bound_s\""),
    (RunFolder::REPORT, "\"selection_id\""),
    (RunFolder::PIPELINE, "\"fail_fast\""),
    (RunFolder::JUNIT, "<testsuites name=\"ci-run\""),
    (RunFolder::PAGE, "<title>ci-run</title>"),
];
/// How much of a file's start is searched for the signature.
const SEARCHED_BYTES: u64 = 4 << 10;

/// What a command writes into a folder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contents {
    /// A run of the part with this number, or of all parts.
    Run(Option<usize>),
    /// A merge, which replaces the parts' folders by rules of its own.
    Merge,
    /// The top level of a pipeline's folder.
    Pipeline,
    /// One stage of a pipeline.
    Stage,
}

/// What a command does about a file or folder that already exists.
#[derive(Debug, PartialEq)]
pub enum Action {
    /// Leave it alone. The command may still overwrite it once it is under way.
    Keep,
    /// Remove it, because it is an earlier result that could be mistaken for this command's.
    Replace,
    /// Refuse to run, because the command needs the name and ci-run did not write the file.
    Refuse,
}

impl Contents {
    /// Decides what to do about `path`, which exists in the folder that gets these contents.
    ///
    /// Logs have no signature, so they count as ci-run's if the folder has a plan by ci-run.
    pub(super) fn action_for(self, path: &Path, folder_has_our_plan: bool) -> Action {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if self.replaces(path, &name) {
            return if is_ours(path) {
                Action::Replace
            } else {
                Action::Refuse
            };
        }
        match (self, &*name) {
            // A pipeline writes neither file, but those of an earlier run would be misleading.
            (Self::Pipeline, RunFolder::REPORT | RunFolder::JUNIT) if has_signature(path) => {
                Action::Replace
            }
            // A plan that ci-run wrote is kept, because it may be the very plan that is being run.
            (Self::Run(_) | Self::Merge, RunFolder::PLAN) if !is_ours(path) => Action::Refuse,
            (Self::Stage, _) if RunFolder::is_name_of_job_or_session(&name) => {
                if folder_has_our_plan {
                    Action::Replace
                } else {
                    Action::Refuse
                }
            }
            _ => Action::Keep,
        }
    }

    /// Whether the command needs this name to be free before it starts.
    fn replaces(self, path: &Path, name: &str) -> bool {
        if let Some(part) = RunFolder::part_number(path) {
            return match self {
                Self::Run(Some(only_part)) => part == only_part,
                Self::Run(None) | Self::Stage => true,
                Self::Merge | Self::Pipeline => false,
            };
        }
        match name {
            RunFolder::PAGE => true,
            RunFolder::REPORT | RunFolder::JUNIT => self != Self::Pipeline,
            RunFolder::PIPELINE => self == Self::Pipeline,
            RunFolder::PLAN => self == Self::Stage,
            _ => false,
        }
    }
}

/// Whether ci-run wrote this file or part's folder. An empty one counts too, since nothing is lost.
fn is_ours(path: &Path) -> bool {
    if RunFolder::part_number(path).is_some() {
        path.join(RunFolder::JOURNAL).exists() || is_empty_folder(path)
    } else {
        has_signature(path) || is_empty_file(path)
    }
}

fn is_empty_folder(path: &Path) -> bool {
    path.read_dir()
        .is_ok_and(|mut entries| entries.next().is_none())
}

fn is_empty_file(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0)
}

/// Whether `path` is a regular file that holds the signature for its name.
pub fn has_signature(path: &Path) -> bool {
    if !path.is_file() {
        return false;
    }
    let Ok(bytes) = read_start(path) else {
        return false;
    };
    let start = decode(&bytes).text;
    SIGNATURES
        .iter()
        .any(|(name, signature)| path.ends_with(name) && start.contains(signature))
}

fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = File::open(path)?;
    file.take(SEARCHED_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
