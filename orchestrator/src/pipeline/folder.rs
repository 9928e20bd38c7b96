//! A pipeline's folder, which holds `pipeline.json` and a run folder for each stage.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::error::{Diagnostic, Error, Result};
use crate::plan::format::Plan;
use crate::results::folder::files::pipeline::read_pipeline;
use crate::results::folder::files::plan::read_plan;
use crate::results::folder::{Claim, Contents};
use crate::results::journal::Journal;
use crate::results::journal::file::read_run;
use crate::results::pipeline::{JobNumber, Pipeline};
use crate::results::report;
use crate::results::run_folder::RunFolder;

/// A pipeline's folder, which no other command can use as long as this value lives.
pub struct PipelineFolder {
    pub claim: Claim,
}

impl PipelineFolder {
    /// Claims the folder of a pipeline that is to be resumed.
    pub fn open(path: &Path) -> Result<Self> {
        // Claiming a folder that does not exist would create it.
        if let Err(cause) = path.read_dir() {
            return Err(Error::input(format!("{}: {cause}", path.display())));
        }
        Ok(Self {
            claim: Claim::take(path)?,
        })
    }

    /// Prepares a claimed folder for a new pipeline with these stages.
    ///
    /// An earlier pipeline in the folder is set aside, as are any other results where the stages
    /// will go. An earlier pipeline that has started jobs and has no verdict is refused.
    pub fn create(mut claim: Claim, stages: impl Iterator<Item = String>) -> Result<Self> {
        let path = claim.path.clone();
        let mut stages_to_clear: BTreeSet<String> = stages.collect();
        let pipeline_file = RunFolder(&path).pipeline();
        if pipeline_file.exists() {
            let earlier_pipeline = read_pipeline(&pipeline_file)?;
            if earlier_pipeline.verdict.is_none() && !earlier_pipeline.jobs.is_empty() {
                let message = format!("{} holds a pipeline that has not ended", path.display());
                let help = "continue it with --resume, or choose another --out";
                return Err(Diagnostic::new(message).help(help).into());
            }
            stages_to_clear.extend(earlier_pipeline.stages);
        }

        claim.hide_from_git_if_new()?;
        claim.set_aside_results(&path, Contents::Pipeline)?;
        for stage in stages_to_clear {
            claim.set_aside_results(&path.join(stage), Contents::Stage)?;
        }
        Ok(Self { claim })
    }

    /// The path as the user gave it, which may be relative.
    pub fn path(&self) -> &Path {
        &self.claim.path
    }

    pub fn load(&self) -> Result<Pipeline> {
        read_pipeline(&RunFolder(self.path()).pipeline())
    }

    pub fn save(&self, pipeline: &Pipeline) -> Result<()> {
        report::write_json(self.path(), RunFolder::PIPELINE, pipeline)
    }

    pub fn stage_folder(&self, stage: &str) -> PathBuf {
        self.path().join(stage)
    }

    /// Where a job writes its results. When the job ends, they move to the stage's own parts.
    pub fn job_folder(&self, stage: &str, number: JobNumber) -> PathBuf {
        self.stage_folder(stage)
            .join(RunFolder::job_name(number.index()))
    }

    /// The file that receives a job's stdout and stderr.
    pub fn job_log(&self, stage: &str, number: JobNumber) -> PathBuf {
        self.stage_folder(stage)
            .join(RunFolder::job_log_name(number.index()))
    }

    /// The folder of the stage's shared run with this number.
    pub fn shared_run_folder(&self, stage: &str, number: usize) -> PathBuf {
        self.stage_folder(stage)
            .join(RunFolder::shared_run_name(number))
    }

    pub fn read_plan(&self, stage: &str) -> Result<Plan> {
        read_plan(&RunFolder(&self.stage_folder(stage)).plan())
    }

    /// Reads the journal of one part of the stage, or those of all parts if `part` is `None`.
    pub fn read_journals(&self, stage: &str, part: Option<usize>) -> Result<Vec<Journal>> {
        let stage_folder = self.stage_folder(stage);
        match part {
            Some(part) => read_run(&RunFolder(&stage_folder).part(part)),
            None => read_run(&stage_folder),
        }
    }
}
