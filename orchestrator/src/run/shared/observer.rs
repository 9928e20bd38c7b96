//! A whole shared run, as a command sees it that is no job: a merge, a repro or a bisection.

use crate::host::streams::eprint_line;
use crate::results::journal::fault::{Fault, FaultCode};
use crate::results::shared::fresh_start::{ask_for_fresh_start, fresh_start_counts};
use crate::results::verdict::{Report, Verdict};
use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::run_id::{RunId, attempt, require_store};
use super::stage::{Patience, SharedStage};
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
    fresh_starts: BTreeMap<String, u32>,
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
            fresh_starts: BTreeMap::new(),
            stages: BTreeMap::new(),
        })
    }

    /// Reads the run until every stage has a verdict, or patience ends. Fails if it has not begun.
    pub fn wait(&mut self, patience: Patience) -> Result<()> {
        let mut announced = String::new();
        while !self.refresh()? && patience.pause()? {
            let message = self.waiting_message();
            if message != announced {
                eprint_line(&message);
                announced = message;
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
        self.read_roster()?;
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

    fn read_roster(&mut self) -> Result<()> {
        self.fresh_starts = fresh_start_counts(&self.store)?;
        for (name, &count) in &self.fresh_starts {
            let observed = self.stages.get(name);
            if observed.is_some_and(|observed| observed.stage.fresh_starts < count) {
                self.stages.remove(name);
            }
        }
        roster::update_entries(&self.store, &mut self.joined)
    }

    fn open_stage(&self, name: &str) -> SharedStage {
        let fresh_starts = self.fresh_starts.get(name).copied().unwrap_or(0);
        SharedStage::new(&self.store, name, fresh_starts)
    }

    fn refresh_stage(&mut self, entry: &StageEntry, is_run_closed: bool) -> Result<bool> {
        let name = &entry.name;
        let needs_jobs = self
            .emitted
            .as_ref()
            .is_none_or(|run| run.has_jobs_for(name));
        let unread = ObservedStage {
            stage: self.open_stage(name),
            is_decided: !needs_jobs,
        };
        let observed = self.stages.entry(name.to_owned()).or_insert(unread);
        if observed.is_decided {
            return Ok(true);
        }
        let stage = &mut observed.stage;
        let has_verdict = stage.refresh()?;
        let view = &stage.reader.view;
        let has_no_job_left = is_run_closed && view.open_jobs().next().is_none();
        // A job that may fail need not be among those that are run again.
        let awaits_rerun = !entry.allow_failure && stage.awaits_rerun(attempt());
        observed.is_decided = has_no_job_left || (has_verdict && !awaits_rerun);
        Ok(observed.is_decided)
    }

    fn waiting_message(&self) -> String {
        let mut awaited = Vec::new();
        for StageEntry { name, .. } in self.stages_to_judge() {
            let ObservedStage { stage, is_decided } = &self.stages[&name];
            if *is_decided {
                continue;
            }
            if stage.awaits_rerun(attempt()) {
                awaited.push(format!("the failed jobs of {name} to be run again"));
            } else {
                awaited.push(format!("the jobs of {name}"));
            }
        }
        if awaited.is_empty() {
            return "waiting for the first job".to_owned();
        }
        format!("waiting for {}", awaited.join(", "))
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

    /// The names of all splits of each stage that jobs have joined split by split.
    pub fn groups_of_splits(&self) -> BTreeSet<Vec<String>> {
        let mut groups = BTreeSet::new();
        for entry in self.joined.values() {
            let splits = entry.with_other_splits().into_iter();
            groups.insert(splits.map(|split| split.name).collect::<Vec<_>>());
        }
        groups.retain(|names| names.len() > 1);
        groups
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
        let Some(mut fault) = self.stages[name].stage.download(folder)? else {
            return Ok(());
        };
        if self.joined.is_empty() {
            fault.message = self.not_found_error().message();
        }
        write_unplanned_stage(name, self.code()?.commit, fault, folder)
    }

    /// The fault of a stage for one of whose parts two different jobs have come.
    pub fn conflict_in(&self, name: &str) -> Result<Option<Fault>> {
        let message = roster::read_conflict(&self.store, name)?;
        Ok(message.map(|message| Fault::error(FaultCode::PlanMismatch, message)))
    }

    /// Asks for a fresh start if no job that is run again could otherwise change this red verdict.
    pub fn note_verdict(&self, report: &Report) -> Result<()> {
        let Some(ObservedStage { stage, .. }) = self.stages.get(&report.stage) else {
            return Ok(());
        };
        // After a mismatch, a new plan might be that of the machine with fewer tests.
        let mut faults = report.faults.iter();
        let has_mismatch = faults.any(|listed| listed.fault.code == FaultCode::PlanMismatch);
        if report.verdict == Verdict::Failed && !has_mismatch && stage.has_nothing_to_rerun() {
            ask_for_fresh_start(&stage.reader.store)?;
        }
        Ok(())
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
        self.read_roster()?;
        for name in self.joined.keys() {
            let mut reader = self.open_stage(name).reader;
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
