//! A pipeline that `pipeline --emit` has put into a shared run, in place of an artifact.
//!
//! Its plans are only proposals. The first job of a stage checks the plan against what its own
//! machine collects, as under `--plan`, and publishes the result.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::download::{append, read_segment};
use super::files::{Files, FolderUpload};
use super::keys;
use super::reader::in_parallel;
use super::rules::status::Status;
use super::segment::Segment;
use crate::error::{OrMachineFault, Result};
use crate::host::store::Store;
use crate::results::pipeline::Pipeline;

/// Later releases must read this, so add fields with defaults, and change none.
#[derive(Serialize, Deserialize)]
pub struct EmittedPipeline {
    pub pipeline: Pipeline,
    /// The job matrix, as it was printed.
    pub matrix: String,
    /// The stages that the matrix has a job for. The results of the others are known already.
    pub stages_with_jobs: BTreeSet<String>,
}

impl EmittedPipeline {
    pub fn read(run: &Store) -> Result<Option<Self>> {
        run.get_json(keys::PIPELINE)
    }

    pub fn has_jobs_for(&self, stage: &str) -> bool {
        self.stages_with_jobs.contains(stage)
    }

    /// Uploads each stage's folder from the pipeline's. Returns an earlier pipeline instead of this
    /// one, if the run has one by then.
    pub fn publish(self, run: &Store, folder: &Path) -> Result<Self> {
        in_parallel(run, &self.pipeline.stages, |stage| {
            let key = keys::emitted_stage(&self.pipeline.id, stage);
            run.put(&key, &pack(&folder.join(stage)).to_bytes())
        })?;
        let earlier = run.create_or_get_json(keys::PIPELINE, &self)?;
        Ok(earlier.unwrap_or(self))
    }

    /// Writes the stage's plan and its unstarted parts into an empty folder.
    pub fn download_stage(&self, run: &Store, stage: &str, folder: &Path) -> Result<()> {
        let key = keys::emitted_stage(&self.pipeline.id, stage);
        for piece in read_segment(run, &key)?.pieces {
            append(folder, &piece).or_machine_fault(|| format!("write in {}", folder.display()))?;
        }
        Ok(())
    }
}

fn pack(folder: &Path) -> Segment {
    let mut upload = FolderUpload::new(folder.to_owned());
    let mut pieces = Vec::new();
    for batch in upload.take_batches(Files::All) {
        pieces.extend(upload.read(batch));
    }
    Segment {
        status: Status::default(),
        pieces,
    }
}
