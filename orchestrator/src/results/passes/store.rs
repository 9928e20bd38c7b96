//! `passes/COMMIT/STAGE/` in the state folder: what pipelines proved, and the failures that cancel it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::reuse::{self, Failure, Proof};
use crate::error::{OrMachine, Result};
use crate::host::files::replace_file;
use crate::project::Project;

/// The records of older commits than these are removed.
const COMMITS_KEPT: usize = 200;
const PROOF_ENDING: &str = ".json";
const FAILURES_ENDING: &str = ".failed.jsonl";

impl Project {
    /// Oldest first. One that cannot be read only means that its tests run again.
    pub fn proofs(&self, commit: &str, stage: &str) -> Vec<Proof> {
        let files = self
            .passes_of(commit, stage)
            .ok()
            .and_then(|folder| files_in(&folder, PROOF_ENDING).ok());
        let read = |file: PathBuf| serde_json::from_slice::<Proof>(&fs::read(file).ok()?).ok();
        files
            .into_iter()
            .flatten()
            .filter_map(read)
            .filter(|proof| proof.version <= reuse::VERSION)
            .collect()
    }

    /// Of all splits of the stage. If they cannot be read, no pass may be reused.
    pub fn failures(&self, commit: &str, stage: &str) -> Result<Vec<Failure>> {
        let folder = self.passes_of(commit, self.config.base_name(stage))?;
        let mut failures = Vec::new();
        for file in files_in(&folder, FAILURES_ENDING)
            .or_machine(|| format!("read {}", folder.display()))?
        {
            let reading = || format!("read {}", file.display());
            for line in fs::read_to_string(&file).or_machine(reading)?.lines() {
                failures.push(serde_json::from_str(line).or_machine(reading)?);
            }
        }
        Ok(failures)
    }

    pub fn store_proof(&self, commit: &str, stage: &str, proof: &Proof) -> Result<()> {
        let folder = self.passes_of(commit, stage)?;
        create(&folder)?;
        let file = folder.join(format!("{}{PROOF_ENDING}", proof.pipeline));
        replace_file(&file, |file| Ok(serde_json::to_writer(file, proof)?))
    }

    /// `name` is of one run and stage. `None` in a checkout that can hold no state, and so has no passes.
    pub fn failure_log(&self, commit: &str, stage: &str, name: &str) -> Option<FailureLog> {
        let folder = self.passes_of(commit, self.config.base_name(stage)).ok()?;
        Some(FailureLog {
            file: folder.join(format!("{name}{FAILURES_ENDING}")),
            folder,
        })
    }

    fn passes_of(&self, commit: &str, stage: &str) -> Result<PathBuf> {
        // A commit may come from another machine's journal.
        let name = if is_commit(commit) { commit } else { "unknown" };
        Ok(self.state_dir()?.join("passes").join(name).join(stage))
    }
}

/// The failures of one run. The file exists only if there are some.
pub struct FailureLog {
    folder: PathBuf,
    file: PathBuf,
}

impl FailureLog {
    /// Records a failure as it happens, in case the run is killed.
    pub fn add(&self, failure: &Failure) -> Result<()> {
        if !self.file.exists() {
            create(&self.folder)?;
        }
        let opened = File::options().append(true).create(true).open(&self.file);
        opened
            .and_then(|mut file| write_line(&mut file, failure))
            .or_machine(|| format!("write {}", self.file.display()))
    }

    /// Records the failures that stand in the end, which leaves out those that a retry made up for.
    pub fn replace(&self, failures: &[Failure]) -> Result<()> {
        if failures.is_empty() {
            fs::remove_file(&self.file).ok();
            return Ok(());
        }
        create(&self.folder)?;
        replace_file(&self.file, |file| {
            failures
                .iter()
                .try_for_each(|failure| write_line(file, failure))
        })
    }
}

fn write_line(file: &mut dyn Write, failure: &Failure) -> io::Result<()> {
    file.write_all((serde_json::to_string(failure)? + "\n").as_bytes())
}

/// Makes a stage's folder, and room for it.
fn create(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).or_machine(|| format!("create {}", folder.display()))?;
    let mut commits = folder
        .ancestors()
        .nth(2)
        .and_then(|passes| files_in(passes, "").ok())
        .unwrap_or_default();
    commits.retain(|commit| {
        commit
            .file_name()
            .is_some_and(|name| is_commit(&name.to_string_lossy()))
    });
    for old in commits
        .iter()
        .rev()
        .skip(COMMITS_KEPT)
        .filter(|old| !folder.starts_with(old))
    {
        remove_records(old).ok();
    }
    Ok(())
}

/// Whatever else is in the commit's folder stays. Proofs go first, so that none outlives a failure that cancels it.
fn remove_records(commit: &Path) -> io::Result<()> {
    let stages = files_in(commit, "")?;
    for stage in stages.iter().filter(|stage| stage.is_dir()) {
        for file in files_in(stage, PROOF_ENDING)? {
            if serde_json::from_slice::<Proof>(&fs::read(&file)?).is_ok() {
                fs::remove_file(file)?;
            }
        }
    }
    for stage in stages.iter().filter(|stage| stage.is_dir()) {
        files_in(stage, FAILURES_ENDING)?
            .iter()
            .try_for_each(fs::remove_file)?;
        fs::remove_dir(stage).ok();
    }
    fs::remove_dir(commit)
}

fn is_commit(name: &str) -> bool {
    matches!(name.len(), 40 | 64) && name.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Oldest first. A folder that does not exist has none.
fn files_in(folder: &Path, ending: &str) -> io::Result<Vec<PathBuf>> {
    let mut paths = match folder.read_dir() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<Vec<_>>>()?,
    };
    paths.retain(|path| path.to_string_lossy().ends_with(ending));
    paths.sort_by_cached_key(|path| {
        (
            path.metadata().and_then(|about| about.modified()).ok(),
            path.clone(),
        )
    });
    Ok(paths)
}
