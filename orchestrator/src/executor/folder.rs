//! A pipeline's folder: `pipeline.json`, and a run folder for each stage.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::error::{Diagnostic, Error, OrMachine, Result};
use crate::journal::Journal;
use crate::journal::file::read_run;
use crate::pipeline::format::{FILE, Pipeline};
use crate::plan::format::Plan;
use crate::project::{read_pipeline, read_plan};
use crate::{report, run};

pub struct Folder {
    /// As the user gave it.
    pub path: PathBuf,
    /// Two processes must not drive one pipeline.
    _lock: File,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let lock = File::open(path).map_err(|cause| Error::input(format!("{}: {cause}", path.display())))?;
        // Some network file systems lock no folders, and then only this guard is lost.
        if let Err(std::fs::TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::input(format!("a pipeline is still running in {}", path.display())));
        }
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    /// Removes an earlier pipeline, so that none of its results can pass for this one's.
    pub fn create(path: &Path) -> Result<Self> {
        run::folder::create_ignored(path)?;
        let folder = Self::open(path)?;
        if path.join(FILE).exists() {
            let earlier = read_pipeline(&path.join(FILE))?;
            if earlier.verdict.is_none() && !earlier.jobs.is_empty() {
                let error = Diagnostic::new(format!("{} holds a pipeline that has not ended", path.display()));
                return Err(error.help("continue it with --resume, or choose another --out").into());
            }
            earlier.stages.iter().for_each(|stage| drop(std::fs::remove_dir_all(folder.stage(stage))));
            std::fs::remove_file(path.join(report::html::FILE)).ok();
            std::fs::remove_file(path.join(FILE)).or_machine(|| format!("clear {}", path.display()))?;
        }
        Ok(folder)
    }

    pub fn save(&self, pipeline: &Pipeline) -> Result<()> {
        report::write_json(&self.path, FILE, pipeline)
    }

    pub fn stage(&self, stage: &str) -> PathBuf {
        self.path.join(stage)
    }

    /// Where a job writes, until its results are moved to the stage's own parts.
    pub fn job(&self, stage: &str, number: usize) -> PathBuf {
        self.stage(stage).join(format!("job-{number}"))
    }

    pub fn log(&self, stage: &str, number: usize) -> PathBuf {
        self.job(stage, number).with_extension("log")
    }

    pub fn plan(&self, stage: &str) -> Result<Plan> {
        read_plan(&self.stage(stage).join("plan.json"))
    }

    /// Of one part, or of all.
    pub fn journals(&self, stage: &str, part: Option<usize>) -> Result<Vec<Journal>> {
        read_run(&self.stage(stage).join(part.map(crate::plan::format::part_name).unwrap_or_default()))
    }
}
