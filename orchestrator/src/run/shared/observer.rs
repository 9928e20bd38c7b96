//! A whole shared run, as a command sees it that is no job: a merge, a repro or a bisection.

use crate::host::streams::eprint_line;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::merge::{Patience, SharedStage};
use super::run_id::{RunId, attempt, require_store};
use crate::error::{Diagnostic, Error, Result};
use crate::host::store::Store;
use crate::project::Project;
use crate::results::folder;
use crate::results::shared::emitted::EmittedPipeline;
use crate::results::shared::roster::{self, Code};
use crate::results::shared::rules::stages::{StageEntry, stages_to_judge};
use crate::results::shared::write_unplanned_stage;
use crate::results::store::ProjectStore;
use crate::results::verdict::SharedRunAddress;

pub struct SharedRun {
    pub address: SharedRunAddress,
    store: Store,
    /// The pipeline that began the run, if one did.
    pub emitted: Option<EmittedPipeline>,
    asked_for: Vec<StageEntry>,
    joined: BTreeMap<String, StageEntry>,
    /// The stages that have been read, by name.
    stages: BTreeMap<String, ObservedStage>,
}

struct ObservedStage {
    stage: SharedStage,
    is_decided: bool,
}

impl SharedRun {
    /// With no names of stages, the run has those of its pipeline, or else all that jobs join.
    pub fn open(project: Option<&Project>, run_id: &RunId, names: &[String]) -> Result<Self> {
        let store = require_store(ProjectStore::open(project)?)?;
        let mut asked_for = Vec::new();
        for name in names {
            asked_for.push(entry_for(project, name)?);
        }
        Ok(Self {
            address: run_id.address(&store),
            store: run_id.objects(&store),
            emitted: None,
            asked_for,
            joined: BTreeMap::new(),
            stages: BTreeMap::new(),
        })
    }

    /// Reads the run until every stage has a verdict, or patience ends. Fails if it has not begun.
    pub fn wait(&mut self, patience: Patience) -> Result<()> {
        let mut announced = Vec::new();
        while !self.refresh()? && patience.pause()? {
            let undecided = self.undecided_stages();
            if undecided != announced {
                eprint_line(&format!("waiting for the jobs of {}", undecided.join(", ")));
                announced = undecided;
            }
        }
        if self.emitted.is_none() && self.stages_to_judge().is_empty() {
            return Err(self.not_found_error());
        }
        Ok(())
    }

    /// Returns whether there is nothing more to wait for.
    fn refresh(&mut self) -> Result<bool> {
        // Read first, so that all which jobs wrote before the run was closed is seen below.
        let is_closed = roster::is_run_closed(&self.store, attempt())?;
        roster::update_entries(&self.store, &mut self.joined)?;
        if self.emitted.is_none() {
            self.emitted = EmittedPipeline::read(&self.store)?;
        }
        let entries = self.stages_to_judge();
        let mut is_decided = is_closed || self.emitted.is_some() || !entries.is_empty();
        for entry in entries {
            is_decided &= self.refresh_stage(&entry, is_closed)?;
        }
        Ok(is_decided)
    }

    fn refresh_stage(&mut self, entry: &StageEntry, is_run_closed: bool) -> Result<bool> {
        let name = &entry.name;
        let needs_jobs = self
            .emitted
            .as_ref()
            .is_none_or(|run| run.has_jobs_for(name));
        let observed = self.stages.entry(name.to_owned());
        let observed = observed.or_insert_with(|| ObservedStage {
            stage: SharedStage::new(&self.store, name),
            is_decided: !needs_jobs,
        });
        if observed.is_decided {
            return Ok(true);
        }
        let stage = &mut observed.stage;
        let has_verdict = stage.refresh()?;
        let view = &stage.reader.view;
        let has_no_job_left = is_run_closed && view.open_jobs().next().is_none();
        // A job that may fail need not be among those that are run again.
        let awaits_rerun = !entry.allow_failure && view.awaits_rerun(stage.units(), attempt());
        observed.is_decided = has_no_job_left || (has_verdict && !awaits_rerun);
        Ok(observed.is_decided)
    }

    fn undecided_stages(&self) -> Vec<String> {
        let entries = self.stages_to_judge().into_iter();
        let names = entries.map(|entry| entry.name);
        names.filter(|name| !self.stages[name].is_decided).collect()
    }

    /// The stages that the verdict covers, as of the last refresh.
    pub fn stages_to_judge(&self) -> Vec<StageEntry> {
        let Some(EmittedPipeline { pipeline, .. }) = self.whole_pipeline() else {
            return stages_to_judge(&self.asked_for, &self.joined);
        };
        let entry = |name: &String| StageEntry {
            allow_failure: pipeline.allows_failure_of(name),
            ..StageEntry::named(name)
        };
        pipeline.stages.iter().map(entry).collect()
    }

    /// The pipeline that began the run, unless only some stages are asked for.
    pub fn whole_pipeline(&self) -> Option<&EmittedPipeline> {
        self.emitted.as_ref().filter(|_| self.asked_for.is_empty())
    }

    pub fn code(&self) -> Result<Code> {
        Ok(Code::read(&self.store)?.unwrap_or_default())
    }

    /// Writes the plan and the parts of one of [`Self::stages_to_judge`] into a new folder.
    pub fn download(&self, name: &str, folder: &Path) -> Result<()> {
        folder::create(folder)?;
        if let Some(emitted) = &self.emitted
            && emitted.pipeline.stages.iter().any(|stage| stage == name)
            && !emitted.has_jobs_for(name)
        {
            return emitted.download_stage(&self.store, name, folder);
        }
        match self.stages[name].stage.download(folder)? {
            Some(fault) => write_unplanned_stage(name, self.code()?.commit, fault, folder),
            None => Ok(()),
        }
    }

    /// Downloads the only stage into a new folder among the project's runs, and returns that.
    pub fn download_only_stage(mut self, project: &Project) -> Result<PathBuf> {
        self.wait(Patience::none())?;
        let names: Vec<_> = self
            .stages_to_judge()
            .into_iter()
            .map(|entry| entry.name)
            .collect();
        let [name] = &names[..] else {
            let error = Diagnostic::new("choose one of the run's stages with --stage");
            return Err(error.help(format!("it has: {}", names.join(", "))).into());
        };
        if self.joined.is_empty() {
            return Err(self.not_found_error());
        }
        let claim = folder::claim_output(project, None)?;
        claim.commit();
        self.download(name, &claim.path)?;
        Ok(claim.path.clone())
    }

    /// Tells every waiting merge that no further job will join. The jobs that are still open must
    /// have died, so they are fenced without waiting for their claims to lapse.
    pub fn close(mut self) -> Result<()> {
        roster::update_entries(&self.store, &mut self.joined)?;
        for name in self.joined.keys() {
            let mut reader = SharedStage::new(&self.store, name).reader;
            reader.refresh()?;
            let mut dead_jobs = Vec::new();
            for (id, job) in reader.view.open_jobs() {
                if job.status.attempt <= attempt() {
                    dead_jobs.push(id);
                }
            }
            for job in dead_jobs {
                reader.fence(job)?;
            }
        }
        roster::close_run(&self.store, attempt())
    }

    fn not_found_error(&self) -> Error {
        let SharedRunAddress { store, run_id, .. } = &self.address;
        let place = match &self.address.pull_request {
            Some(name) => format!("for pull request {name}"),
            None => "for trusted code; a pull request's run needs --pull-request".to_owned(),
        };
        Error::Failed(format!(
            "no job has joined a run `{run_id}` in {store} {place}"
        ))
    }
}

/// With a project file at hand, a mistyped name is refused and not waited for.
fn entry_for(project: Option<&Project>, name: &str) -> Result<StageEntry> {
    match project.filter(|project| project.file.is_some()) {
        Some(project) => Ok(StageEntry::of(&project.stage(Some(name))?)),
        None => Ok(StageEntry::named(name)),
    }
}
