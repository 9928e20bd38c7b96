//! A pipeline's folder: `pipeline.json`, and a run folder for each stage.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::error::{Diagnostic, Error, Result};
use crate::plan::format::Plan;
use crate::results::folder::pipeline_files::read_pipeline;
use crate::results::folder::plan_file::read_plan;
use crate::results::folder::{Claim, Contents};
use crate::results::journal::Journal;
use crate::results::journal::file::read_run;
use crate::results::pipeline::Pipeline;
use crate::results::report;
use crate::results::run_folder::RunFolder;

pub struct Folder {
    pub claim: Claim,
}

impl Folder {
    /// The folder of a pipeline that is to go on.
    pub fn open(path: &Path) -> Result<Self> {
        path.read_dir()
            .map_err(|cause| Error::input(format!("{}: {cause}", path.display())))?;
        Ok(Self {
            claim: Claim::take(path)?,
        })
    }

    /// Sets an earlier pipeline aside, and whatever else is in the place of these stages.
    pub fn create(mut claim: Claim, stages: impl Iterator<Item = String>) -> Result<Self> {
        let path = claim.path.clone();
        let mut stages = BTreeSet::from_iter(stages);
        if RunFolder(&path).pipeline().exists() {
            let earlier = read_pipeline(&RunFolder(&path).pipeline())?;
            if earlier.verdict.is_none() && !earlier.jobs.is_empty() {
                let error = Diagnostic::new(format!(
                    "{} holds a pipeline that has not ended",
                    path.display()
                ));
                return Err(error
                    .help("continue it with --resume, or choose another --out")
                    .into());
            }
            stages.extend(earlier.stages);
        }
        claim.hide_from_git_if_new()?;
        claim.clear(&path, Contents::Pipeline)?;
        for stage in stages {
            claim.clear(&path.join(stage), Contents::Stage)?;
        }
        Ok(Self { claim })
    }

    /// As the user gave it.
    pub fn path(&self) -> &Path {
        &self.claim.path
    }

    pub fn save(&self, pipeline: &Pipeline) -> Result<()> {
        report::write_json(self.path(), RunFolder::PIPELINE, pipeline)
    }

    pub fn stage(&self, stage: &str) -> PathBuf {
        self.path().join(stage)
    }

    /// Where a job writes, until its results are moved to the stage's own parts.
    pub fn job(&self, stage: &str, number: usize) -> PathBuf {
        self.stage(stage).join(RunFolder::job_name(number))
    }

    pub fn log(&self, stage: &str, number: usize) -> PathBuf {
        self.stage(stage).join(RunFolder::job_log_name(number))
    }

    pub fn plan(&self, stage: &str) -> Result<Plan> {
        read_plan(&self.stage(stage).join(RunFolder::PLAN))
    }

    /// Of one part, or of all.
    pub fn journals(&self, stage: &str, part: Option<usize>) -> Result<Vec<Journal>> {
        read_run(
            &self
                .stage(stage)
                .join(part.map(crate::plan::format::part_name).unwrap_or_default()),
        )
    }
}
