//! The steps of running a plan's parts, from the last check of the hardware to the closed journals.

use crate::run::conductor::share_workload;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use index_vec::IndexVec;

use super::announcement::Announcement;
use super::journal_start::create_journals;
use crate::error::{OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::process::ledger;
use crate::host::text::counted;
use crate::plan::format::Plan;
use crate::plan::requirement::ResourceNeeds;
use crate::results::folder::artifact_names::RenameArtifactsOnDrop;
use crate::results::folder::{self, Claim};
use crate::results::journal::Journal;
use crate::results::report::{self, Progress};
use crate::results::run_folder::RunFolder;
use crate::results::verdict::Scope;
use crate::run::assignment::Assignment;
use crate::run::conductor::journals::Journals;
use crate::run::conductor::{PartFolder, RunContext, build_workload, conduct};
use crate::run::options::{Options, Purpose};
use crate::run::prepare::head_start::{EarlyPart, HeadStart};
use crate::run::prepare::prepared::PreparedPlan;
use crate::run::prepare::unplanned::UnplannedTests;
use crate::run::schedule::indexes::PartIndex;
use crate::run::schedule::workload::Workload;
use crate::run::session::hardware::Hardware;
use crate::run::session::stage_session::Session;
use crate::run::worker::controller::Controller;
use crate::run::{failures, runner_sessions};

impl Session<'_> {
    /// Runs the assignments, which are either one part of the plan or all of them. Writes
    /// `plan.json` and a folder for each part into the claimed folder, and returns the journals.
    pub fn execute(
        &self,
        prepared: &PreparedPlan,
        assignments: &[Assignment],
        hardware: &mut Hardware,
        options: &Options,
        claim: &Claim,
        mut head_start: HeadStart,
    ) -> Result<Vec<Journal>> {
        let out = &claim.path;
        let plan = &prepared.plan;
        let part_numbers: Vec<usize> = assignments.iter().map(|assigned| assigned.part).collect();
        let scope = scope_of(plan, &part_numbers);
        let mut workload = build_workload(self, plan, assignments, options, &hardware.pool);
        if let Some(job) = &prepared.shared {
            share_workload(&mut workload, job, self.most_gpus_for_a_test(hardware));
        }
        let workload = &workload;
        self.require_enough_gpus(hardware, workload)?;
        for server in workload.tests.iter().flat_map(|test| &test.servers) {
            self.check_server_node(server.index())?;
        }
        let unplanned_tests = self.unplanned_test_finder(prepared)?;
        let gate = self.performance_gate(workload, hardware, options)?;
        let announcement = self.announce_to_store(plan, workload, options)?;

        // From here on the run replaces whatever results the folder held.
        claim.commit();
        let early_parts = head_start.take_usable_parts(|number, suite, need| {
            let part = part_numbers.iter().position(|&other| other == number);
            part.is_some_and(|part| begins_with(workload, PartIndex::new(part), suite, need))
        });
        self.set_up_folder(prepared, &part_numbers, &early_parts, options, out)?;
        let mut journals = self.open_journals(prepared, &part_numbers, hardware, options, out)?;
        self.announce(&mut journals.progress, workload, hardware);
        kill_leftover_processes(&mut journals.progress);
        self.record_preparation(&mut journals, prepared, workload)?;

        let mut controllers = std::mem::take(&mut head_start.controllers);
        let controller_settings =
            self.controller_settings(&part_numbers, scope, Some(plan), options);
        let worker_specs = self.start_controllers(
            prepared,
            workload,
            options,
            controller_settings,
            &mut controllers,
        )?;
        let context = RunContext {
            session: self,
            prepared,
            workload,
            options,
            pool: &hardware.pool,
            gate: gate.as_ref(),
            worker_specs,
        };
        let folders =
            part_folders(&journals).or_machine_fault(|| format!("find {}", out.display()))?;
        let paths = folders.iter().map(|folder| folder.path.clone());
        let _rename_artifacts = RenameArtifactsOnDrop(paths.collect());
        conduct(
            &context,
            folders,
            early_parts,
            &mut journals,
            unplanned_tests,
        )?;

        let own_plan = prepared.own_plan();
        if prepared.shared.is_some() {
            report::write_json(out, RunFolder::PLAN, &*own_plan)?;
        }
        Ok(self.finish_run(
            journals,
            controllers,
            announcement,
            &own_plan,
            scope,
            options,
        ))
    }

    /// Checks the hardware against the test that needs the most GPUs.
    fn require_enough_gpus(&self, hardware: &mut Hardware, workload: &Workload) -> Result<()> {
        let queued = workload.parts.iter().flat_map(|part| &part.queue);
        let tests = queued.map(|queued| &workload.tests[queued.test]);
        if let Some(test) = tests.max_by_key(|test| workload.needs[test.need].gpus) {
            self.require_gpus(hardware, workload.needs[test.need].gpus, &test.id)?;
        }
        Ok(())
    }

    /// A test can be known as unplanned only if the plan is complete and this run has collected.
    fn unplanned_test_finder<'s>(
        &'s self,
        prepared: &'s PreparedPlan,
    ) -> Result<Option<UnplannedTests<'s>>> {
        if prepared.plan.partial || prepared.collected.is_empty() {
            return Ok(None);
        }
        UnplannedTests::new(self, prepared).map(Some)
    }

    /// Removes the parts' earlier results, and writes the plan. An early part keeps its folder,
    /// because its worker writes there already.
    fn set_up_folder(
        &self,
        prepared: &PreparedPlan,
        part_numbers: &[usize],
        early_parts: &BTreeMap<usize, EarlyPart>,
        options: &Options,
        out: &Path,
    ) -> Result<()> {
        if options.purpose == Purpose::Run {
            folder::make_latest(self.project, out);
        }
        folder::remove_parts(out, |number| {
            part_numbers.contains(&number) && !early_parts.contains_key(&number)
        })?;
        let plan = prepared.given.as_ref().unwrap_or(&prepared.plan);
        report::write_json(out, RunFolder::PLAN, plan)
    }

    fn open_journals(
        &self,
        prepared: &PreparedPlan,
        part_numbers: &[usize],
        hardware: &Hardware,
        options: &Options,
        out: &Path,
    ) -> Result<Journals> {
        let checkout = self.watch_checkout().at_start.as_ref();
        let begin = self.begin_record(prepared, hardware.degraded.clone(), checkout);
        let mut journals = create_journals(prepared, part_numbers, &begin, options, out)?;
        if let Some(job) = &prepared.shared {
            journals.send_to_store(job.link.clone());
        }
        if let Some(checkout) = checkout {
            let commit = &checkout.commit;
            let stage = &prepared.plan.stage;
            journals.failure_log = self.project.failure_log(commit, stage, &self.run_id);
        }
        Ok(journals)
    }

    /// Shows on the console what is about to run.
    fn announce(&self, progress: &mut Progress, workload: &Workload, hardware: &Hardware) {
        let test_count = match workload.sharing {
            Some(_) => workload.parts[0].queue.len(),
            None => workload.tests.len(),
        };
        let tests = counted(test_count, "test");
        let parts = counted(workload.parts.len(), "part");
        progress.notice(None, &format!("{}: {tests} in {parts}", self.stage.name));
        if let Some(reason) = &hardware.degraded {
            progress.notice(None, &format!("degraded: {reason}"));
        }
        if workload.needs.iter().any(|need| need.own_network) {
            let notice = "each part has a network of its own, with loopback only";
            progress.notice(None, notice);
        }
    }

    /// Adds what is known only after the last test to the journals, and closes them.
    fn finish_run(
        &self,
        mut journals: Journals,
        controllers: BTreeMap<String, Controller>,
        announcement: Option<Announcement>,
        plan: &Plan,
        scope: Scope,
        options: &Options,
    ) -> Vec<Journal> {
        if let Some(change) = self.watch_checkout().change() {
            for part in journals.parts() {
                journals.record_after_finish(part, change.clone());
            }
            // `close` flushes again, and turns a failure into a fault.
            let flushed = journals.flush().map_err(|failure| failure.cause);
            flushed.or_log("write a journal");
        }
        if let Some(key) = announcement.as_ref().and_then(|run| run.reuse_key(self)) {
            for part in journals.parts() {
                journals.record_after_finish(part, key.clone());
            }
        }
        let printed = self.end_runner_sessions(controllers, plan, scope, options, &mut journals);
        let failure_log = journals.failure_log.take();
        let mut journals = journals.close();
        if let Some(log) = failure_log {
            failures::record_from_journals(&log, plan, &journals, scope);
        }
        if let Some(announcement) = announcement {
            announcement.close(&self.run_id, plan, &mut journals, scope);
        }
        if !options.quiet {
            runner_sessions::show_controller_output(&printed);
        }
        journals
    }
}

fn scope_of(plan: &Plan, part_numbers: &[usize]) -> Scope {
    if part_numbers.len() == plan.partition.parts.len() {
        Scope::Whole
    } else {
        Scope::Part(part_numbers[0])
    }
}

/// Whether the part's first test could run in a worker that was started for this suite and need.
fn begins_with(workload: &Workload, part: PartIndex, suite: &str, need: &ResourceNeeds) -> bool {
    let Some(first) = workload.parts[part].queue.first() else {
        return false;
    };
    workload.suites[workload.suite_of(first.test)].name == suite
        && workload.needs[workload.tests[first.test].need] == *need
}

/// Kills the processes that dead runs have left on this machine, and names them on the console.
fn kill_leftover_processes(progress: &mut Progress) {
    match ledger::sweep() {
        Ok(killed) => {
            for process in killed {
                let pid = process.pid;
                let notice = format!("ended {pid} {}, which a dead run had left", process.command);
                progress.notice(None, &notice);
            }
        }
        Err(error) => {
            let cause = error.message();
            let notice = format!("could not look for what dead runs left: {cause}");
            progress.notice(None, &notice);
        }
    }
}

fn part_folders(journals: &Journals) -> io::Result<IndexVec<PartIndex, PartFolder>> {
    let mut folders = IndexVec::new();
    for part in journals.parts() {
        folders.push(PartFolder {
            number: journals.number_of(part),
            path: journals.folder_of(part).canonicalize()?,
        });
    }
    Ok(folders)
}
