//! Runs parts of a prepared plan, and returns their journals.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::Path;

use super::assignment::Assignment;
use super::conductor::journals::Journals;
use super::conductor::{Shared, conduct, workload};
use super::options::{Options, Purpose};
use super::prepare::head_start::HeadStart;
use super::prepare::prepared::Prepared;
use super::prepare::strays::Strays;
use super::schedule::work::Work;
use super::session::hardware::Hardware;
use super::session::state::{Session, host_name};
use super::worker::controller::Controller;
use super::worker::seat::Commission;
use super::{FaultCode, conclusion, failures};
use crate::error::{OrMachine, Result};
use crate::host::secrets;
use crate::plan::format::Plan;
use crate::project::disk::git::Checkout;
use crate::results::folder::{self, Claim};
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, Severity};
use crate::results::journal::record::{self, Begin, Record, Settings};
use crate::results::journal::span::Span;
use crate::results::report::{self, Progress};
use crate::results::run_folder::RunFolder;
use crate::results::verdict::{Scope, sessions};
use crate::runners::protocol::Duties;
use crate::runners::registry::runner_of;

impl Session<'_> {
    /// What the controllers of a run of these parts are to do. `plan` is the plan, if it was made earlier.
    pub fn duties(
        &self,
        parts: &[usize],
        scope: Scope,
        plan: Option<&Plan>,
        options: &Options,
    ) -> Duties {
        let is_first = parts.contains(&0) && self.stage.split.is_none_or(|split| split == 1);
        let is_whole = plan.is_some_and(|plan| sessions::is_whole(plan, scope));
        let (writes_reports, clears_folders) = match options.purpose {
            Purpose::Run => (true, is_first),
            Purpose::Job => (is_whole, false),
            Purpose::Replay => (!options.quiet, false),
        };
        Duties {
            live_parts: parts.len(),
            writes_reports,
            clears_folders,
        }
    }

    /// Writes `plan.json` and a folder for each part into the claimed folder, and returns the journals.
    pub fn execute(
        &self,
        prepared: &Prepared,
        assignments: &[Assignment],
        hardware: &mut Hardware,
        options: &Options,
        claim: &Claim,
        mut head_start: HeadStart,
    ) -> Result<Vec<Journal>> {
        let out = &claim.path;
        let plan = &prepared.plan;
        let work = &workload::workload(self, plan, assignments, options, &hardware.pool);
        if let Some(test) = work
            .tests
            .iter()
            .max_by_key(|test| work.needs[test.need].gpus)
        {
            self.require(hardware, work.needs[test.need].gpus, &test.id)?;
        }
        let strays = (!plan.partial && !prepared.collected.is_empty())
            .then(|| Strays::new(self, prepared))
            .transpose()?;
        let gate = self.gate(work, hardware, options.terminal.is_some())?;
        let numbers: Vec<_> = assignments
            .iter()
            .map(|assignment| assignment.part)
            .collect();
        let has_all_parts = numbers.len() == plan.layout.parts.len();
        let scope = if has_all_parts {
            Scope::Whole
        } else {
            Scope::Part(numbers[0])
        };

        claim.commit();
        let early = head_start.keep_useful(|part, suite, need| {
            let first = numbers
                .iter()
                .position(|&number| number == part)
                .and_then(|at| work.parts[at].jobs.first());
            first.is_some_and(|job| {
                work.suites[work.suite_of(job.test)].name == suite
                    && work.needs[work.tests[job.test].need] == *need
            })
        });
        if options.purpose == Purpose::Run {
            folder::make_latest(self.project, out);
        }
        folder::remove_parts(out, |part| {
            numbers.contains(&part) && !early.contains_key(&part)
        })?;
        report::write_json(
            out,
            RunFolder::PLAN,
            prepared.given.as_ref().unwrap_or(plan),
        )?;
        let watch = self.watch_checkout();
        let checkout = watch.at_start.as_ref();
        let mut journals = self.open_journals(
            prepared,
            assignments,
            hardware.degraded.clone(),
            checkout,
            options,
            out,
        )?;
        journals.failures = checkout.and_then(|at| {
            self.project
                .failure_log(&at.commit, &plan.stage, &self.run_id)
        });
        self.announce(&mut journals.progress, work, hardware);
        for (index, number) in numbers.iter().enumerate() {
            if let Some(amendment) = prepared.amendments.get(number) {
                journals.record(index, 0.0, Record::Amended(Box::new(amendment.clone())));
            }
        }
        record_import_errors(&mut journals, prepared, assignments, out)?;
        for fault in prepared
            .faults
            .iter()
            .cloned()
            .chain(self.profiler_warnings(work))
        {
            journals.record(0, 0.0, Record::Fault(fault));
        }

        let mut controllers = std::mem::take(&mut head_start.controllers);
        let duties = self.duties(&numbers, scope, Some(plan), options);
        let commissions = self.commissions(prepared, work, options, duties, &mut controllers)?;
        let shared = Shared {
            session: self,
            prepared,
            work,
            options,
            pool: &hardware.pool,
            gate: gate.as_ref(),
            commissions,
        };
        let folders = journals
            .folders()
            .or_machine(|| format!("find {}", out.display()))?;
        let _artifacts = crate::results::folder::artifact_names::RenameAtEnd(folders.clone());
        conduct(
            &shared,
            numbers.into_iter().zip(folders).collect(),
            early,
            &mut journals,
            strays,
        )?;
        if let Some(change) = watch.change() {
            for part in 0..assignments.len() {
                journals.record_after_finish(part, change.clone());
            }
            journals.flush();
        }
        let printed = self.conclude_sessions(controllers, plan, scope, options, &mut journals);
        let failure_log = journals.failures.take();
        let journals = journals.close();
        if let Some(log) = failure_log {
            failures::record_from_journals(&log, plan, &journals, scope);
        }
        if !options.quiet {
            conclusion::show(&printed);
        }
        Ok(journals)
    }

    /// What the workers of each suite are started for. Starts the controllers that are still missing.
    fn commissions(
        &self,
        prepared: &Prepared,
        work: &Work,
        options: &Options,
        duties: Duties,
        controllers: &mut BTreeMap<String, Controller>,
    ) -> Result<Vec<Commission>> {
        let mut commissions = Vec::new();
        for (index, (name, suite)) in self.project.config.suites.iter().enumerate() {
            let fatal = prepared
                .collected
                .get(name)
                .into_iter()
                .flat_map(|outline| &outline.fatal);
            let mut commission = Commission {
                suite: name.clone(),
                paths: prepared.plan.suites.get(name).cloned().unwrap_or_default(),
                files: prepared.plan.named_files.get(name).cloned(),
                exclude: fatal.map(|one| one.node.clone()).collect(),
                part_count: prepared.plan.layout.parts.len(),
                terminal: options.terminal,
                ..Commission::default()
            };
            let has_tests = work.files.iter().any(|file| file.suite == index);
            if runner_of(suite).has_sessions() && has_tests && !controllers.contains_key(name) {
                controllers.insert(name.clone(), Controller::start(self, &commission, duties)?);
            }
            commission.controller = controllers
                .get(name)
                .map(|controller| controller.address.clone());
            commissions.push(commission);
        }
        Ok(commissions)
    }

    /// Writes the folder of a run in which no test has started yet, for a pipeline's jobs to continue.
    pub fn lay_out(
        &self,
        prepared: &Prepared,
        degraded: Option<String>,
        checkout: Option<Checkout>,
        out: &Path,
    ) -> Result<()> {
        let parts = 0..prepared.plan.layout.parts.len();
        let assignments: Vec<_> = parts
            .clone()
            .map(|part| Assignment {
                part,
                steps: Vec::new(),
            })
            .collect();
        folder::create(out)?;
        report::write_json(out, RunFolder::PLAN, &prepared.plan)?;
        let options = Options {
            quiet: true,
            ..Options::default()
        };
        let mut journals = self.open_journals(
            prepared,
            &assignments,
            degraded,
            checkout.as_ref(),
            &options,
            out,
        )?;
        record_import_errors(&mut journals, prepared, &assignments, out)?;
        parts.for_each(|part| journals.record(part, 0.0, Record::Finish { stopped: None }));
        journals
            .flush()
            .map_or(Ok(()), |(_, cause)| Err(cause))
            .or_machine(|| format!("write in {}", out.display()))
    }

    fn open_journals(
        &self,
        prepared: &Prepared,
        assignments: &[Assignment],
        degraded: Option<String>,
        checkout: Option<&Checkout>,
        options: &Options,
        out: &Path,
    ) -> Result<Journals> {
        let plan = &prepared.plan;
        // Words for the runner can deselect tests unseen, unless a plan says which there must be.
        let is_partial =
            plan.partial || !self.settings.runner_args.is_empty() && prepared.given.is_none();
        let begin = Begin {
            version: record::VERSION,
            run_id: self.run_id.clone(),
            plan_id: plan.layout.id.clone(),
            selection_id: plan.selection_id.clone(),
            stage: plan.stage.clone(),
            part: String::new(),
            started: self.began_at.to_string(),
            host: host_name(),
            dirty: checkout.is_some_and(|checkout| checkout.dirty),
            changes: checkout.and_then(|checkout| checkout.edits.clone()),
            commit: checkout.map(|checkout| checkout.commit.clone()),
            partial: is_partial,
            fail_if_all_skipped: match self.stage.config.all_skipped {
                Some(severity) => severity == crate::project::config::Severity::Fail,
                // On real GPUs, that is what a broken CUDA install looks like.
                None => self.stage.gpus() > 0 && degraded.is_none() && !is_partial,
            },
            degraded,
            settings: Settings {
                env: Some(self.project.declared_env(&self.stage)),
                runner_args: self
                    .settings
                    .runner_args
                    .iter()
                    .map(|word| secrets::to_references(word))
                    .collect(),
                ..self.settings.clone()
            },
        };
        let numbers: Vec<_> = assignments
            .iter()
            .map(|assignment| assignment.part)
            .collect();
        let begins = numbers.iter().map(|&part| {
            (
                part,
                Begin {
                    part: plan.layout.parts[part].name.clone(),
                    ..begin.clone()
                },
            )
        });
        let live = std::io::stderr().is_terminal() && options.terminal.is_none() && !options.quiet;
        let mut progress = Progress::new(plan, &numbers, live);
        progress.quiet = options.quiet;
        Journals::create(out, begins.collect(), progress)
    }

    fn announce(&self, progress: &mut Progress, work: &Work, hardware: &Hardware) {
        let (tests, parts) = (
            report::text::counted(work.tests.len(), "test"),
            report::text::counted(work.parts.len(), "part"),
        );
        progress.notice(None, &format!("{}: {tests} in {parts}", self.stage.name));
        hardware
            .degraded
            .iter()
            .for_each(|reason| progress.notice(None, &format!("degraded: {reason}")));
        if work.needs.iter().any(|need| need.own_network) {
            progress.notice(
                None,
                "each part has a network of its own, with loopback only",
            );
        }
        match crate::host::process::ledger::sweep() {
            Ok(ended) => ended.iter().for_each(|process| {
                progress.notice(
                    None,
                    &format!(
                        "ended {} {}, which a dead run had left",
                        process.pid, process.command
                    ),
                );
            }),
            Err(error) => progress.notice(
                None,
                &format!(
                    "could not look for what dead runs left: {}",
                    error.message()
                ),
            ),
        }
    }
}

/// part0 reports the entries that did not import. Anything that runs without it may lack tests, and says so.
fn record_import_errors(
    journals: &mut Journals,
    prepared: &Prepared,
    assignments: &[Assignment],
    out: &Path,
) -> Result<()> {
    let (plan, has_part0) = (
        &prepared.plan,
        assignments
            .first()
            .is_some_and(|assignment| assignment.part == 0),
    );
    let unreported = plan
        .unimportable
        .iter()
        .filter(|_| !has_part0 && prepared.given.is_none())
        .filter_map(|one| one.reason.as_ref());
    for reason in plan
        .doubts
        .iter()
        .chain(unreported)
        .collect::<std::collections::BTreeSet<_>>()
    {
        let message = format!("{reason}; the tests were divided without that file's");
        journals.record(
            0,
            0.0,
            Record::Fault(Fault::new(FaultCode::ImportError, Severity::Error, message)),
        );
    }
    if !has_part0 || prepared.import_errors.is_empty() {
        return Ok(());
    }
    let (name, mut log, mut spans) = (RunFolder::IMPORTS_LOG, String::new(), BTreeMap::new());
    for (entry, text) in &prepared.import_errors {
        let output = spans.entry(text).or_insert_with(|| {
            log.push_str(text);
            Span {
                file: name.into(),
                start: (log.len() - text.len()) as u64,
                end: log.len() as u64,
            }
        });
        journals.record(
            0,
            0.0,
            Record::ImportFailed {
                entry: entry.clone(),
                output: output.clone(),
            },
        );
    }
    let path = out.join(&plan.layout.parts[0].name).join(name);
    std::fs::write(&path, log).or_machine(|| format!("write {}", path.display()))
}
