//! What pipelines keep on disk: `pipeline.json`, stitched journals, and the passes that later ones may reuse.

use std::path::{Path, PathBuf};

use super::Project;
use crate::error::{Error, OrMachine, Result};
use crate::files::{read_versioned, replace_file};
use crate::journal::Journal;
use crate::journal::file::FILE_NAME;
use crate::journal::record::{Line, Record};
use crate::pipeline::format::{Pipeline, VERSION};
use crate::pipeline::reuse::{self, Proof};

/// Proofs of older commits than these are removed.
const COMMITS_KEPT: usize = 200;

pub fn read_pipeline(path: &Path) -> Result<Pipeline> {
    let pipeline: Pipeline = read_versioned(path, "a pipeline", VERSION)?;
    // The names become paths, and the file may come from another machine.
    let is_sound = |name: &String| pipeline.details.contains_key(name) && !name.contains('/') && !name.starts_with('.');
    match pipeline
        .stages
        .iter()
        .chain(pipeline.jobs.iter().map(|job| &job.stage))
        .find(|name| name.is_empty() || !is_sound(name))
    {
        Some(name) => Err(Error::input(format!("{} is damaged at stage {name:?}", path.display()))),
        None => Ok(pipeline),
    }
}

/// The file is a new one, out of reach of any process that had the old one open.
pub fn write_journal(journal: &Journal) -> Result<()> {
    let first = Line { at: 0.0, record: Record::Begin(Box::new(journal.begin.clone())) };
    replace_file(&journal.folder.join(FILE_NAME), |file| {
        [&first].into_iter().chain(&journal.lines).try_for_each(|line| {
            serde_json::to_writer(&mut *file, line)?;
            file.write_all(b"\n")
        })
    })
}

impl Project {
    /// Oldest first. One that cannot be read only means that its tests run again.
    pub fn proofs(&self, commit: &str, stage: &str) -> Vec<Proof> {
        let files = self.state_dir().map(|state| oldest_first(&state.join("passes").join(commit).join(stage)));
        let read = |file: PathBuf| serde_json::from_slice::<Proof>(&std::fs::read(file).ok()?).ok();
        files.into_iter().flatten().filter_map(read).filter(|proof| proof.version <= reuse::VERSION).collect()
    }

    pub fn store_proof(&self, commit: &str, stage: &str, proof: &Proof) -> Result<()> {
        let commits = self.state_dir()?.join("passes");
        let folder = commits.join(commit).join(stage);
        std::fs::create_dir_all(&folder).or_machine(|| format!("create {}", folder.display()))?;
        oldest_first(&commits).iter().rev().skip(COMMITS_KEPT).for_each(|old| drop(std::fs::remove_dir_all(old)));
        replace_file(&folder.join(format!("{}.json", proof.pipeline)), |file| Ok(serde_json::to_writer(file, proof)?))
    }
}

fn oldest_first(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort_by_cached_key(|path| (path.metadata().and_then(|about| about.modified()).ok(), path.clone()));
    paths
}
