//! Runs again what one part of an earlier run really ran.

use std::path::{Path, PathBuf};

use super::analysis::history::{PartHistory, WorkerHistory};
use super::analysis::rerun::{assignment_for, plan_for};
use super::earlier_run::{EarlierPart, EarlierRun};
use crate::error::{Diagnostic, Error, Result};
use crate::host::gpu::Simulated;
use crate::host::streams::eprint_line;
use crate::host::text::{counted, shell_quote};
use crate::plan::format::Plan;
use crate::plan::select::narrow::Narrowing;
use crate::plan::stage::Parts;
use crate::project::Project;
use crate::project::config::profiler::ProfilerFlag;
use crate::results::folder::merge_parts::encloses;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::Record;
use crate::results::run_folder::RunFolder;
use crate::results::verdict::{Report, Scope};
use crate::run::options::{Options, Purpose};
use crate::run::part_choice::PartName;
use crate::run::prepare::head_start::HeadStart;
use crate::run::prepare::prepared::PreparedPlan;
use crate::run::session::stage_session::Session;
use crate::run::source::{ReadyToRun, TestSource};
use crate::run::{Finished, Request, run_stage};

/// The part to repeat, and how to run it.
pub struct ReproRequest {
    /// The folder of the earlier run, as the user gave it.
    pub folder: PathBuf,
    /// `None` chooses the only part in that folder.
    pub part: Option<PartName>,
    /// `None` keeps the earlier run's setting.
    pub simulate_gpus: Option<Simulated>,
    /// `None` keeps the earlier run's setting.
    pub profiler: Option<ProfilerFlag>,
    /// The folder for the new results.
    pub out: Option<PathBuf>,
    pub options: Options,
}

/// Changes the project's `env` to what its file declared at the time of the earlier run.
pub fn repeat_part(project: &mut Project, repro: ReproRequest) -> Result<Finished> {
    let earlier = EarlierRun::open(project, &repro.folder)?;
    let part = choose_part(&earlier, repro.part)?;
    let mut tests = RepeatedPart::new(&earlier.plan, part);
    if tests.history.workers.is_empty() && !tests.had_failed_imports() {
        return Err(nothing_ran_error(&earlier, part.index));
    }
    if let Some(out) = &repro.out {
        check_out_is_elsewhere(&earlier, out)?;
    }

    let (stage, mut settings) = part.restore(project, repro.simulate_gpus.as_ref())?;
    if repro.profiler.is_some() {
        settings.profiler = repro.profiler;
        tests.has_profiler_flag = true;
    }
    if tests.history.was_cut_short {
        eprint_line(&format!(
            "note: {} was cut short; tests that it never reached are left out",
            part.journal.begin.part
        ));
    }
    let options = Options {
        purpose: Purpose::Replay,
        ..repro.options
    };
    let request = Request {
        stage,
        settings,
        options,
        out: repro.out,
        store_durations: false,
    };
    run_stage(project, request, &mut tests)
}

fn choose_part(earlier: &EarlierRun, name: Option<PartName>) -> Result<&EarlierPart> {
    let problem = if let Some(name) = name {
        let index = name.index_among(earlier.plan.partition.parts.len())?;
        if let Some(part) = earlier.parts.iter().find(|part| part.index == index) {
            return Ok(part);
        }
        format!("holds no readable journal of part{index}")
    } else {
        if let [only_part] = &earlier.parts[..] {
            return Ok(only_part);
        }
        "holds several parts: choose one with --part".to_owned()
    };
    let names: Vec<_> = earlier
        .parts
        .iter()
        .map(|part| part.journal.begin.part.as_str())
        .collect();
    let error = Diagnostic::new(format!("{} {problem}", earlier.folder.display()));
    Err(error.help(format!("it has: {}", names.join(", "))).into())
}

fn nothing_ran_error(earlier: &EarlierRun, part: usize) -> Error {
    let error = Diagnostic::new(format!(
        "part{part} came to no test in that run, so there is nothing to repeat"
    ));
    if earlier.plan.partition.parts[part].tests.is_empty() {
        return error.into();
    }
    let plan_file = shell_quote(&RunFolder(&earlier.folder).plan().to_string_lossy());
    let help = format!("to run what was planned for it: ci-run --plan {plan_file} --part {part}");
    error.help(help).into()
}

/// The earlier run's folder is never written to.
fn check_out_is_elsewhere(earlier: &EarlierRun, out: &Path) -> Result<()> {
    let would_replace = |part: &EarlierPart| {
        let new_folder = out.join(&part.journal.begin.part);
        encloses(&new_folder, &part.journal.folder)
    };
    if encloses(&earlier.folder, out) || earlier.parts.iter().any(would_replace) {
        let error = Diagnostic::new(format!(
            "--out {} would write into the run that is to be repeated",
            out.display()
        ));
        return Err(error.help("choose a folder outside it").into());
    }
    Ok(())
}

/// One part of an earlier run, as the source of a new run's tests.
struct RepeatedPart<'e> {
    /// The earlier run's plan.
    plan: &'e Plan,
    part: usize,
    history: PartHistory,
    /// The entries that this part reported as failing to import.
    unimportable: Vec<String>,
    /// The part was red because of a failed import that another part or split reported.
    had_import_fault: bool,
    /// The user has asked for a profiler, which must suit the part's servers.
    has_profiler_flag: bool,
    /// A fault for each thing that could not be repeated.
    faults: Vec<Fault>,
}

impl TestSource for RepeatedPart<'_> {
    fn only_part(&self) -> Result<Option<usize>> {
        Ok(Some(self.part))
    }

    fn check(&self, session: &Session) -> Result<()> {
        if self.has_profiler_flag {
            session.check_profiler(&self.plan_to_repeat())?;
        }
        Ok(())
    }

    fn prepare<'s>(
        &mut self,
        session: &'s Session<'s>,
        _: &Options,
        _: &Path,
    ) -> Result<ReadyToRun<'s>> {
        let hardware = session.hardware()?;
        self.report_unplanned_tests();
        let prepared = self.prepare_plan(session)?;
        Ok(ReadyToRun {
            head_start: HeadStart::default(),
            prepared,
            hardware,
            assignments: vec![assignment_for(self.part, &self.history.workers)],
            scope: Scope::Part(self.part),
        })
    }

    fn add_faults(&mut self, report: &mut Report) {
        if report.tests.is_empty() && report.faults.is_empty() && self.faults.is_empty() {
            let message = "the imports work now, and the part ran no test";
            self.add_not_repeated(Severity::Error, message.to_owned());
        }
        report.add_faults(self.faults.drain(..));
    }
}

impl<'e> RepeatedPart<'e> {
    fn new(plan: &'e Plan, part: &EarlierPart) -> Self {
        // Only part0 reports the entries that fail to import.
        let unimportable = if part.index == 0 {
            let entries = plan.unimportable.iter();
            entries.map(|entry| entry.id.clone()).collect()
        } else {
            Vec::new()
        };
        Self {
            plan,
            part: part.index,
            history: PartHistory::of(plan, &part.journal),
            unimportable,
            had_import_fault: part.journal.records().any(is_import_fault),
            has_profiler_flag: false,
            faults: Vec::new(),
        }
    }

    fn had_failed_imports(&self) -> bool {
        self.had_import_fault || !self.unimportable.is_empty()
    }

    fn plan_to_repeat(&self) -> Plan {
        plan_for(self.plan, self.part, &self.history.workers)
    }

    fn add_not_repeated(&mut self, severity: Severity, message: String) {
        let fault = Fault::new(FaultCode::NotRepeated, severity, message);
        self.faults.push(fault);
    }

    /// Tests that the earlier plan lacked cannot be repeated. If nothing else was red, that is an
    /// error, because a green repro would suggest that the problem is gone.
    fn report_unplanned_tests(&mut self) {
        let Some(example) = self.history.unplanned.first() else {
            return;
        };
        let severity = if self.history.was_red || self.had_failed_imports() {
            Severity::Warning
        } else {
            Severity::Error
        };
        let count = counted(self.history.unplanned.len(), "test");
        let message = format!(
            "that run's plan lacked {count}, such as {example}; \
             only a new plan can run what it lacked"
        );
        self.add_not_repeated(severity, message);
    }

    /// Collects only if imports failed in the earlier run. Otherwise the journal has all that is
    /// needed.
    fn prepare_plan(&mut self, session: &Session) -> Result<PreparedPlan> {
        if self.had_failed_imports() {
            match self.retry_imports(session) {
                Err(error @ Error::Input(_)) => {
                    let message = format!(
                        "the imports that failed in that run cannot be tried again: {}",
                        error.message()
                    );
                    self.add_not_repeated(Severity::Error, message);
                }
                result => return result,
            }
        }
        session.prepare_without_collecting(self.plan_to_repeat())
    }

    /// Collects the stage again. A file that still fails to import is red again. The tests of a
    /// file that imports now run last.
    fn retry_imports(&mut self, session: &Session) -> Result<PreparedPlan> {
        let config = &session.project.config;
        self.plan_to_repeat().check_suites(config)?;
        let reported_the_imports = !self.unimportable.is_empty();
        let mut narrowing = Narrowing::default();
        if reported_the_imports {
            narrowing.failed = Some(self.unimportable.iter().cloned().collect());
        }
        session.prepare_suites_for_import(&narrowing, Parts::Exactly(1), None)?;
        let mut fresh = session.prepare(&narrowing, Parts::Exactly(1))?;

        let mut plan = if reported_the_imports {
            self.plan_with_new_tests(&fresh.plan)
        } else {
            report_imports_only_as_faults(&mut fresh);
            self.plan_to_repeat()
        };
        plan.unimportable = fresh.plan.unimportable;
        plan.skipped = fresh.plan.skipped;
        plan.import_faults = fresh.plan.import_faults;
        plan.assign_requirements(config, &session.stage)?;
        Ok(PreparedPlan { plan, ..fresh })
    }

    /// Adds a last worker for the tests of `fresh` that the earlier run did not know, and returns
    /// the plan to run.
    fn plan_with_new_tests(&mut self, fresh: &Plan) -> Plan {
        let new_tests: Vec<_> = fresh.partition.parts[0]
            .tests
            .iter()
            .filter(|&id| {
                !self.plan.tests.contains_key(id) && !self.plan.in_other_splits.contains(id)
            })
            .cloned()
            .collect();
        if !new_tests.is_empty() {
            eprint_line(&format!(
                "note: what did not import in that run does now, and adds {}",
                counted(new_tests.len(), "test")
            ));
        }
        let mut extended = self.plan.clone();
        for id in &new_tests {
            extended.tests.insert(id.clone(), fresh.tests[id].clone());
        }
        extended.suites.extend(fresh.suites.clone());
        self.history.workers.push(WorkerHistory {
            unstarted: new_tests,
            ..WorkerHistory::default()
        });
        plan_for(&extended, self.part, &self.history.workers)
    }
}

fn is_import_fault(record: &Record) -> bool {
    matches!(record, Record::Fault(fault) if fault.code == FaultCode::ImportError)
}

/// For a part that left it to another part to report the entries. An import that still fails gives
/// it an `import-error` fault again, and no rows in its report.
fn report_imports_only_as_faults(prepared: &mut PreparedPlan) {
    let plan = &mut prepared.plan;
    let reasons = plan.unimportable.drain(..).filter_map(|entry| entry.reason);
    plan.import_faults.extend(reasons);
    plan.skipped.clear();
    prepared.import_errors.clear();
}
