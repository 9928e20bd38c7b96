//! Runs again what one part of an earlier run really ran.

use std::path::Path;

use super::earlier::{Earlier, assignment, restore};
use super::history::{History, Worker};
use super::plan_of;
use crate::error::{Diagnostic, Error, Result};
use crate::host::gpu::Simulated;
use crate::host::streams::say;
use crate::plan::format::Plan;
use crate::plan::select::narrow::Narrowing;
use crate::plan::stage::Parts;
use crate::project::Project;
use crate::project::config::profiler::ProfilerFlag;
use crate::results::folder::gather::encloses;
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, Severity};
use crate::results::journal::record::Record;
use crate::results::report::text::{counted, shell_word};
use crate::results::run_folder::RunFolder;
use crate::results::verdict::{Report, Scope};
use crate::run::options::{Options, Purpose};
use crate::run::part_choice::PartName;
use crate::run::prepare::head_start::HeadStart;
use crate::run::prepare::prepared::Prepared;
use crate::run::session::state::Session;
use crate::run::source::{ReadyToRun, TestSource};
use crate::run::{FaultCode, Finished, PathBuf, Request, run_stage};

/// One part of an earlier run.
struct Past<'e> {
    plan: &'e Plan,
    part: usize,
    history: History,
    /// The entries that it reported as not importing.
    unimportable: Vec<String>,
    /// It was red for a failed import that another part or split reported.
    doubted: bool,
    /// The user has asked for a profiler, which must suit the part's servers.
    checks_profiler: bool,
    /// What could not be repeated.
    faults: Vec<Fault>,
}

/// What to repeat, and how.
pub struct Repro {
    /// The folder of the earlier run, as the user gave it.
    pub folder: PathBuf,
    /// `None` is the only part in that folder.
    pub part: Option<PartName>,
    /// `None` is as in the earlier run.
    pub simulate_gpus: Option<Simulated>,
    /// `None` is as in the earlier run.
    pub profiler: Option<ProfilerFlag>,
    pub out: Option<PathBuf>,
    pub options: Options,
}

/// The project gets the environment variables that its file declared at the time of the earlier run.
pub fn repeat_part(project: &mut Project, repro: Repro) -> Result<Finished> {
    let earlier = Earlier::open(project, &repro.folder)?;
    let (part, journal) = choose(&earlier, repro.part)?;
    let mut past = Past::new(&earlier.plan, *part, journal);
    if past.history.workers.is_empty() && !past.has_import_trouble() {
        return Err(nothing_ran(&earlier, *part));
    }
    if let Some(out) = &repro.out {
        keep_apart(&earlier, out)?;
    }
    let (stage, mut settings) = restore(project, journal, repro.simulate_gpus.as_ref())?;
    past.checks_profiler = repro.profiler.is_some();
    settings.profiler = repro.profiler.or(settings.profiler);
    if past.history.cut_short {
        say(&format!(
            "note: {} was cut short; tests that it never reached are left out",
            journal.begin.part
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
    run_stage(project, request, &mut past)
}

fn choose(earlier: &Earlier, part: Option<PartName>) -> Result<&(usize, Journal)> {
    let wanted = part
        .map(|part| part.among(earlier.plan.layout.parts.len()))
        .transpose()?;
    let problem = match (wanted, &earlier.parts[..]) {
        (None, [only]) => return Ok(only),
        (None, _) => "holds several parts: choose one with --part".to_owned(),
        (Some(wanted), parts) => match parts.iter().find(|(index, _)| *index == wanted) {
            Some(found) => return Ok(found),
            None => format!("holds no readable journal of part{wanted}"),
        },
    };
    let names: Vec<_> = earlier
        .parts
        .iter()
        .map(|(_, journal)| journal.begin.part.as_str())
        .collect();
    let error = Diagnostic::new(format!("{} {problem}", earlier.folder.display()));
    Err(error.help(format!("it has: {}", names.join(", "))).into())
}

fn nothing_ran(earlier: &Earlier, part: usize) -> Error {
    let error = Diagnostic::new(format!(
        "part{part} came to no test in that run, so there is nothing to repeat"
    ));
    if earlier.plan.layout.parts[part].tests.is_empty() {
        return error.into();
    }
    let plan = shell_word(&earlier.folder.join(RunFolder::PLAN).to_string_lossy());
    error
        .help(format!(
            "to run what was planned for it: ci-run --plan {plan} --part {part}"
        ))
        .into()
}

fn keep_apart(earlier: &Earlier, out: &Path) -> Result<()> {
    let replaces_a_part =
        |(_, journal): &(usize, Journal)| encloses(&out.join(&journal.begin.part), &journal.folder);
    if encloses(&earlier.folder, out) || earlier.parts.iter().any(replaces_a_part) {
        let error = Diagnostic::new(format!(
            "--out {} would write into the run that is to be repeated",
            out.display()
        ));
        return Err(error.help("choose a folder outside it").into());
    }
    Ok(())
}

impl TestSource for Past<'_> {
    fn only_part(&self) -> Result<Option<usize>> {
        Ok(Some(self.part))
    }

    fn check(&self, session: &Session) -> Result<()> {
        if self.checks_profiler {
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
        self.faults = self.strays().into_iter().collect();
        let prepared = self.prepare_plan(session)?;
        Ok(ReadyToRun {
            head_start: HeadStart::default(),
            prepared,
            hardware,
            assignments: vec![assignment(self.part, &self.history.workers)],
            scope: Scope::Part(self.part),
        })
    }

    fn add_faults(&mut self, report: &mut Report) {
        if report.tests.is_empty() && report.faults.is_empty() && self.faults.is_empty() {
            let message = "the imports work now, and the part ran no test";
            self.faults
                .push(Fault::new(FaultCode::NotRepeated, Severity::Error, message));
        }
        report.add_faults(self.faults.drain(..));
    }
}

impl<'e> Past<'e> {
    fn new(plan: &'e Plan, part: usize, journal: &Journal) -> Self {
        let doubt = |record: &Record| matches!(record, Record::Fault(fault) if fault.code == FaultCode::ImportError);
        Self {
            plan,
            part,
            history: History::of(plan, journal),
            unimportable: plan
                .unimportable
                .iter()
                .filter(|_| part == 0)
                .map(|one| one.id.clone())
                .collect(),
            checks_profiler: false,
            faults: Vec::new(),
            doubted: journal.lines.iter().any(|line| doubt(&line.record)),
        }
    }

    fn has_import_trouble(&self) -> bool {
        self.doubted || !self.unimportable.is_empty()
    }

    fn plan_to_repeat(&self) -> Plan {
        plan_of(self.plan, self.part, &self.history.workers)
    }

    /// Collects only where imports failed in the earlier run. Otherwise the journal says all that is needed.
    fn prepare_plan(&mut self, session: &Session) -> Result<Prepared> {
        if self.has_import_trouble() {
            match self.import_again(session) {
                Err(error @ Error::Input(_)) => {
                    let message = format!(
                        "the imports that failed in that run cannot be tried again: {}",
                        error.message()
                    );
                    self.faults
                        .push(Fault::new(FaultCode::NotRepeated, Severity::Error, message));
                }
                other => return other,
            }
        }
        session.adopt(self.plan_to_repeat())
    }

    /// An error where nothing else was red: a green repro would then say that the trouble is gone.
    fn strays(&self) -> Option<Fault> {
        let (first, count) = (
            self.history.strays.first()?,
            counted(self.history.strays.len(), "test"),
        );
        let severity = if self.history.was_red || self.has_import_trouble() {
            Severity::Warning
        } else {
            Severity::Error
        };
        let message = format!(
            "that run's plan lacked {count}, such as {first}; only a new plan can run what it lacked"
        );
        Some(Fault::new(FaultCode::NotRepeated, severity, message))
    }

    /// Collects the stage again. What still does not import is red again; the tests of what does now run last.
    fn import_again(&mut self, session: &Session) -> Result<Prepared> {
        let failed =
            (!self.unimportable.is_empty()).then(|| self.unimportable.iter().cloned().collect());
        self.plan_to_repeat()
            .check_suites(&session.project.config)?;
        let mut now = session.prepare(
            &Narrowing {
                failed,
                ..Narrowing::default()
            },
            Parts::Exactly(1),
        )?;
        let mut known = self.plan.clone();
        if self.unimportable.is_empty() {
            now.plan
                .doubts
                .extend(now.plan.unimportable.drain(..).filter_map(|one| one.reason));
            now.plan.skipped.clear();
            now.import_errors.clear();
        } else {
            let is_new =
                |id: &&String| !known.tests.contains_key(*id) && !known.elsewhere.contains(id);
            let unstarted: Vec<_> = now.plan.layout.parts[0]
                .tests
                .iter()
                .filter(is_new)
                .cloned()
                .collect();
            if !unstarted.is_empty() {
                say(&format!(
                    "note: what did not import in that run does now, and adds {}",
                    counted(unstarted.len(), "test")
                ));
            }
            known.tests.extend(
                unstarted
                    .iter()
                    .map(|id| (id.clone(), now.plan.tests[id].clone())),
            );
            known.suites.extend(now.plan.suites);
            self.history.workers.push(Worker {
                unstarted,
                ..Worker::default()
            });
        }
        let Plan {
            unimportable,
            skipped,
            doubts,
            ..
        } = now.plan;
        let mut plan = Plan {
            unimportable,
            skipped,
            doubts,
            ..plan_of(&known, self.part, &self.history.workers)
        };
        plan.assign_requirements(&session.project.config, &session.stage)?;
        Ok(Prepared { plan, ..now })
    }
}
