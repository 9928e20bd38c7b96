//! Keeps passes, and the failures that cancel them, in the project's state folder.
//!
//! ```text
//! passes/COMMIT/
//!   SPLIT/PIPELINE.json       the passes of one split in one pipeline
//!   STAGE/RUN.failed.jsonl    the failures of one run, shared by all splits of the stage
//! ```

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::reuse::{self, Failure, StagePasses};
use crate::error::{OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::files::replace_file;
use crate::host::hash::is_commit_hash;
use crate::project::Project;

/// Only this many of the most recent commits keep their records.
const COMMITS_KEPT: usize = 200;
const PASSES_SUFFIX: &str = ".json";
const FAILURES_SUFFIX: &str = ".failed.jsonl";

impl Project {
    /// The passes that pipelines have stored for this split, oldest first.
    ///
    /// A record that cannot be read is skipped, which only means that its tests run again.
    pub fn stored_passes(&self, commit: &str, stage: &str) -> Vec<StagePasses> {
        let Ok(folder) = self.records_folder(commit, stage) else {
            return Vec::new();
        };
        let files = list_oldest_first(&folder, PASSES_SUFFIX).unwrap_or_default();
        files
            .iter()
            .filter_map(|file| read_passes(file))
            .filter(|passes| passes.version <= reuse::VERSION)
            .collect()
    }

    /// The failures of all splits of the stage. If this fails, no pass may be reused.
    pub fn stored_failures(&self, commit: &str, stage: &str) -> Result<Vec<Failure>> {
        let folder = self.records_folder(commit, self.config.base_name(stage))?;
        let files = list_oldest_first(&folder, FAILURES_SUFFIX)
            .or_machine_fault(|| format!("read {}", folder.display()))?;
        let mut failures = Vec::new();
        for file in files {
            let reading = || format!("read {}", file.display());
            let text = fs::read_to_string(&file).or_machine_fault(reading)?;
            for line in text.lines() {
                failures.push(serde_json::from_str(line).or_machine_fault(reading)?);
            }
        }
        Ok(failures)
    }

    /// Stores a split's passes atomically, replacing any that the same pipeline stored before.
    pub fn store_passes(&self, commit: &str, stage: &str, passes: &StagePasses) -> Result<()> {
        let folder = self.records_folder(commit, stage)?;
        create_and_prune(&folder)?;
        let path = folder.join(format!("{}{PASSES_SUFFIX}", passes.pipeline));
        replace_file(&path, |file| Ok(serde_json::to_writer(file, passes)?))
    }

    /// The log for the failures of one run of one stage, which `run_name` must identify.
    ///
    /// Returns `None` if the checkout cannot have a state folder, in which case it has no passes.
    pub fn failure_log(&self, commit: &str, stage: &str, run_name: &str) -> Option<FailureLog> {
        let base_name = self.config.base_name(stage);
        let folder = self.records_folder(commit, base_name).ok()?;
        Some(FailureLog {
            file: folder.join(format!("{run_name}{FAILURES_SUFFIX}")),
            folder,
        })
    }

    fn records_folder(&self, commit: &str, stage: &str) -> Result<PathBuf> {
        // The commit may come from another machine's journal, so it is not trusted as a path.
        let commit_folder = if is_commit_hash(commit) {
            commit
        } else {
            "unknown"
        };
        let all_commits = self.state_dir()?.join("passes");
        Ok(all_commits.join(commit_folder).join(stage))
    }
}

/// The file with the failures of one run. It exists only if there are any.
pub struct FailureLog {
    folder: PathBuf,
    file: PathBuf,
}

impl FailureLog {
    /// Records a failure as it happens, in case the run is killed.
    pub fn add(&self, failure: &Failure) -> Result<()> {
        if !self.file.exists() {
            create_and_prune(&self.folder)?;
        }
        let writing = || format!("write {}", self.file.display());
        let opened = File::options().append(true).create(true).open(&self.file);
        let mut file = opened.or_machine_fault(writing)?;
        write_line(&mut file, failure).or_machine_fault(writing)
    }

    /// Records the run's final failures, which leave out the tests that passed on a retry.
    pub fn replace(&self, failures: &[Failure]) -> Result<()> {
        if failures.is_empty() {
            if self.file.exists() {
                fs::remove_file(&self.file).or_log("remove a log of failures");
            }
            return Ok(());
        }
        create_and_prune(&self.folder)?;
        replace_file(&self.file, |file| {
            for failure in failures {
                write_line(file, failure)?;
            }
            Ok(())
        })
    }
}

fn read_passes(file: &Path) -> Option<StagePasses> {
    let bytes = fs::read(file).ok()?;
    serde_json::from_slice(&bytes).ok()
}

/// Writes the line in one call, so that a reader does not see half of it.
fn write_line(file: &mut dyn Write, failure: &Failure) -> io::Result<()> {
    let line = serde_json::to_string(failure)? + "\n";
    file.write_all(line.as_bytes())
}

/// Creates the folder for a stage's records, and removes the records of the oldest other commits.
fn create_and_prune(stage_folder: &Path) -> Result<()> {
    fs::create_dir_all(stage_folder)
        .or_machine_fault(|| format!("create {}", stage_folder.display()))?;
    let Some(all_commits) = stage_folder.parent().and_then(Path::parent) else {
        return Ok(());
    };
    let mut commit_folders = list_oldest_first(all_commits, "").unwrap_or_default();
    commit_folders.retain(|folder| {
        let name = folder.file_name().unwrap_or_default();
        is_commit_hash(&name.to_string_lossy())
    });
    for old_folder in commit_folders.iter().rev().skip(COMMITS_KEPT) {
        if !stage_folder.starts_with(old_folder) {
            remove_records(old_folder).or_log("remove the passes of an old commit");
        }
    }
    Ok(())
}

/// Removes a commit's records, and leaves any other files in its folder alone.
///
/// The passes go first, so that none outlives a failure that cancels it.
fn remove_records(commit_folder: &Path) -> io::Result<()> {
    let mut stage_folders = list_oldest_first(commit_folder, "")?;
    stage_folders.retain(|path| path.is_dir());
    for stage_folder in &stage_folders {
        for file in list_oldest_first(stage_folder, PASSES_SUFFIX)? {
            let is_record = serde_json::from_slice::<StagePasses>(&fs::read(&file)?).is_ok();
            if is_record {
                fs::remove_file(file)?;
            }
        }
    }
    for stage_folder in &stage_folders {
        for file in list_oldest_first(stage_folder, FAILURES_SUFFIX)? {
            fs::remove_file(file)?;
        }
        fs::remove_dir(stage_folder).or_log("remove a stage's folder of passes");
    }
    fs::remove_dir(commit_folder)
}

/// The paths in the folder that end with `suffix`, by time of modification. A folder that does not
/// exist counts as empty.
fn list_oldest_first(folder: &Path, suffix: &str) -> io::Result<Vec<PathBuf>> {
    let entries = match folder.read_dir() {
        Ok(entries) => entries,
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        Err(cause) => return Err(cause),
    };
    let mut paths = Vec::new();
    for entry in entries {
        let path = entry?.path();
        if path.to_string_lossy().ends_with(suffix) {
            paths.push(path);
        }
    }
    paths.sort_by_cached_key(|path| {
        let modified = path.metadata().and_then(|metadata| metadata.modified());
        (modified.ok(), path.clone())
    });
    Ok(paths)
}
