//! Where a pipeline's passes and failures are kept: in the store, or else in the state folder.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::host::streams::eprint_line;
use crate::project::Project;
use crate::results::passes::reuse::{Failure, StagePasses};
use crate::results::pipeline::Pipeline;
use crate::results::store::{PassQuery, ProjectStore, StageRecords};

/// The passes and failures of one split at one commit.
pub struct PassStore<'p> {
    project: &'p Project,
    commit: &'p str,
    split: &'p str,
    /// `None` without a store.
    shared: Option<StageRecords>,
}

impl<'p> PassStore<'p> {
    pub fn new(
        project: &'p Project,
        store: Option<&ProjectStore>,
        commit: &'p str,
        split: &'p str,
    ) -> Self {
        Self {
            project,
            commit,
            split,
            shared: store.map(|store| store.stage_records(commit, split)),
        }
    }

    /// Names the failures that the store has so far, which will not cancel the pipeline's passes.
    pub fn failures_so_far(&self) -> Result<BTreeSet<String>> {
        match &self.shared {
            Some(shared) => shared.failures_so_far(),
            None => Ok(BTreeSet::new()),
        }
    }

    /// The records of one pipeline or of all, oldest first, without the passes that the store's
    /// failures have cancelled. The failures in the state folder are still to be applied.
    pub fn candidates(
        &self,
        configuration: &str,
        pipeline: Option<&str>,
    ) -> Result<Vec<StagePasses>> {
        let Some(shared) = &self.shared else {
            return self.records(Some(configuration), pipeline);
        };
        let config = &self.project.config;
        let standing = shared.standing_passes(&PassQuery {
            configuration: Some(configuration),
            pipeline,
            is_same_stage: &|split| config.base_name(split) == config.base_name(self.split),
        })?;
        if standing.has_unfinished_run {
            eprint_line(&format!(
                "some passes of {} are not reused: a later run of those tests has not stored how \
                 it ended",
                self.split
            ));
        }
        Ok(standing.records)
    }

    /// The records of one pipeline or of all, oldest first, whatever has failed since. The
    /// configuration only saves requests to the store, so records with another may be among them.
    pub fn records(
        &self,
        configuration: Option<&str>,
        pipeline: Option<&str>,
    ) -> Result<Vec<StagePasses>> {
        let Some(shared) = &self.shared else {
            let mut stored = self.project.stored_passes(self.commit, self.split);
            stored.retain(|passes| pipeline.is_none_or(|id| passes.pipeline == id));
            return Ok(stored);
        };
        shared.all_passes(&PassQuery {
            configuration,
            pipeline,
            is_same_stage: &|_| true,
        })
    }

    /// Makes these tests count as failed in the store, until [`Self::replace_failures`].
    pub fn announce(&self, pipeline: &Pipeline, tests: BTreeSet<String>) -> Result<()> {
        match &self.shared {
            Some(shared) if !tests.is_empty() => shared.open_run(&pipeline.id, tests),
            _ => Ok(()),
        }
    }

    /// The state folder gets the failures in any case, since it may hold passes of pipelines that
    /// ran without the store.
    pub fn replace_failures(&self, pipeline: &Pipeline, failures: &[Failure]) -> Result<()> {
        let log_name = format!("{}-{}", pipeline.id, self.split);
        if let Some(log) = self.project.failure_log(self.commit, self.split, &log_name) {
            log.replace(failures)?;
        }
        match &self.shared {
            Some(shared) => shared.close_run(&pipeline.id, failures),
            None => Ok(()),
        }
    }

    pub fn add_passes(&self, pipeline: &Pipeline, passes: StagePasses) -> Result<()> {
        match &self.shared {
            Some(shared) => {
                let earlier_failures = pipeline.details[self.split].earlier_failures.clone();
                shared.add_passes(passes, earlier_failures)
            }
            None => self.project.store_passes(self.commit, self.split, &passes),
        }
    }
}
