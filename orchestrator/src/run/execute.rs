//! Runs parts of a plan and judges them. A whole run, `--part` and `repro` all come through here.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::Path;

use super::conductor::{Shared, conduct};
use super::hardware::Hardware;
use super::journals::Journals;
use super::prepare::Prepared;
use super::session::Session;
use super::strays::Strays;
use super::{folder, workload};
use crate::error::{OrMachine, Result};
use crate::journal::Journal;
use crate::journal::record::{self, Begin, Fault, Record, Settings, Severity, Span};
use crate::machine::tree::Exit;
use crate::plan::format::{Plan, hash};
use crate::project::git;
use crate::report::{self, Progress};
use crate::schedule::work::Work;
use crate::{input, machine};

#[derive(Debug, Default)]
pub struct Options {
    pub jobs: Option<usize>,
    pub steal: bool,
    pub fail_fast: bool,
    pub terminal: Option<Terminal>,
    /// Standard output is kept for a JSON document.
    pub json: bool,
    /// The console shows no progress, only a wait for GPUs or locks.
    pub quiet: bool,
    /// It looks into an earlier run, which stays the `latest`.
    pub aside: bool,
}

/// Workers get the caller's terminal, one part at a time and with no timeouts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Terminal {
    Output,
    Debugger,
}

/// What one part of the plan is to run.
pub struct Assignment<'a> {
    pub part: usize,
    pub steps: Vec<Step<'a>>,
}

#[derive(Default)]
pub struct Step<'a> {
    /// One of the plan's tests.
    pub test: &'a str,
    /// Start a new worker here, which imports these files at once, and others as its tests need them.
    pub new_worker: Option<Vec<&'a str>>,
    /// Servers to start anew for that worker.
    pub fresh_servers: Vec<&'a str>,
    /// Stay in the worker of the step before, whichever servers the two need.
    pub joined: bool,
}

impl<'a> Assignment<'a> {
    pub fn as_planned(plan: &'a Plan, part: usize) -> Self {
        Self {
            part,
            steps: plan.layout.parts[part].tests.iter().map(|test| Step { test, ..Step::default() }).collect(),
        }
    }
}

impl Session<'_> {
    /// Writes `plan.json` and a folder for each part into `out`, and returns the journals.
    pub fn execute(
        &self,
        prepared: &Prepared,
        assignments: &[Assignment],
        hardware: &mut Hardware,
        options: &Options,
        out: &Path,
    ) -> Result<Vec<Journal>> {
        let plan = &prepared.plan;
        let work = &workload::workload(self, plan, assignments, options, hardware.pool.capacity() as u32);
        if let Some(test) = work.tests.iter().max_by_key(|test| work.needs[test.need].gpus) {
            self.require(hardware, work.needs[test.need].gpus, &test.id)?;
        }
        let strays = (prepared.from_file && !plan.partial).then(|| Strays::new(self, plan)).transpose()?;

        let gate = self.gate(work, hardware, options.terminal.is_some())?;
        let is_whole = assignments.len() == plan.layout.parts.len();
        folder::create(out)?;
        if !options.aside {
            folder::make_latest(self.project, out);
        }
        folder::clear_parts(out, |part| is_whole || assignments.iter().any(|assignment| assignment.part == part))?;
        report::write_json(out, "plan.json", plan)?;
        let mut journals = self.open_journals(prepared, assignments, hardware.degraded.clone(), options, out)?;
        self.announce(&mut journals.progress, work, hardware);
        record_import_errors(&mut journals, prepared, assignments, out)?;
        self.profiler_warnings(work).into_iter().for_each(|fault| journals.record(0, 0.0, Record::Fault(fault)));

        let mut tests_by_file = vec![Vec::new(); work.files.len()];
        work.tests.iter().enumerate().for_each(|(index, test)| tests_by_file[test.file].push(index));
        let shared =
            Shared { session: self, plan, work, options, pool: &hardware.pool, gate: gate.as_ref(), tests_by_file };
        let folders = journals.folders().or_machine(|| format!("find {}", out.display()))?;
        conduct(&shared, folders, &mut journals, strays)?;
        Ok(journals.close())
    }

    /// Writes the folder of a run in which no test has started yet, for a pipeline's jobs to continue.
    pub fn lay_out(&self, prepared: &Prepared, degraded: Option<String>, out: &Path) -> Result<()> {
        let parts = 0..prepared.plan.layout.parts.len();
        let assignments: Vec<_> = parts.clone().map(|part| Assignment { part, steps: Vec::new() }).collect();
        folder::create(out)?;
        folder::clear_parts(out, |_| true)?;
        report::write_json(out, "plan.json", &prepared.plan)?;
        let options = Options { quiet: true, ..Options::default() };
        let mut journals = self.open_journals(prepared, &assignments, degraded, &options, out)?;
        record_import_errors(&mut journals, prepared, &assignments, out)?;
        parts.for_each(|part| journals.record(part, 0.0, Record::Finish { stopped: None }));
        journals.flush().map_or(Ok(()), |(_, cause)| Err(cause)).or_machine(|| format!("write in {}", out.display()))
    }

    fn open_journals(
        &self,
        prepared: &Prepared,
        assignments: &[Assignment],
        degraded: Option<String>,
        options: &Options,
        out: &Path,
    ) -> Result<Journals> {
        let plan = &prepared.plan;
        let (checkout, host) =
            (git::checkout(&self.project.root), rustix::system::uname().nodename().to_string_lossy().into_owned());
        let begin = Begin {
            version: record::VERSION,
            run_id: hash(&(&host, std::process::id(), self.began_at.to_string())),
            plan_id: plan.layout.id.clone(),
            selection_id: plan.selection_id.clone(),
            stage: plan.stage.clone(),
            part: String::new(),
            started: self.began_at.to_string(),
            host,
            dirty: checkout.as_ref().is_some_and(|checkout| checkout.dirty),
            commit: checkout.map(|checkout| checkout.commit),
            // Words for the runner can deselect tests unseen, unless a plan says which there must be.
            partial: plan.partial || !self.settings.runner_args.is_empty() && !prepared.from_file,
            degraded,
            fail_if_all_skipped: self.stage.config.all_skipped == input::config::Severity::Fail,
            settings: Settings { env: Some(self.project.declared_env(&self.stage)), ..self.settings.clone() },
        };
        let numbers: Vec<_> = assignments.iter().map(|assignment| assignment.part).collect();
        let begins =
            numbers.iter().map(|&part| (part, Begin { part: plan.layout.parts[part].name.clone(), ..begin.clone() }));
        let live = std::io::stderr().is_terminal() && options.terminal.is_none() && !options.quiet;
        let mut progress = Progress::new(plan, &numbers, live);
        progress.quiet = options.quiet;
        Journals::create(out, begins.collect(), progress)
    }

    fn announce(&self, progress: &mut Progress, work: &Work, hardware: &Hardware) {
        let (tests, parts) =
            (report::text::counted(work.tests.len(), "test"), report::text::counted(work.parts.len(), "part"));
        progress.notice(None, &format!("{}: {tests} in {parts}", self.stage.name));
        hardware.degraded.iter().for_each(|reason| progress.notice(None, &format!("degraded: {reason}")));
        if work.needs.iter().any(|need| need.own_network) {
            progress.notice(None, "each part has a network of its own, with loopback only");
        }
        match machine::sweep() {
            Ok(ended) => ended.iter().for_each(|process| {
                progress.notice(None, &format!("ended {} {}, which a dead run had left", process.pid, process.command));
            }),
            Err(error) => {
                progress.notice(None, &format!("could not look for what dead runs left: {}", error.message()))
            }
        }
    }

    /// Lets each suite conclude, as by combining its workers' coverage. A failure is a fault of this severity.
    pub fn conclude_suites(&self, plan: &Plan, out: &Path, severity: Severity) -> Vec<Fault> {
        let conclude = |suite: &str| {
            let out = std::path::absolute(out).or_machine(|| "find the run's folder")?;
            self.conclusion(suite, &out)?.map_or(Ok(Exit::Code(0)), |spec| self.run_to_end(spec).map(|(exit, _)| exit))
        };
        let fault = |suite: &String| {
            let (severity, trouble) = match conclude(suite) {
                Ok(Exit::Code(0)) => return None,
                Ok(exit) => (severity, exit.to_string()),
                Err(error) => (Severity::Error, format!("was not made: {}", error.message())),
            };
            Some(Fault::new("coverage", severity, format!("the coverage report of suite {suite} {trouble}")))
        };
        plan.suites.keys().filter_map(fault).collect()
    }
}

/// part0 reports the entries that did not import. Anything that runs without it may lack tests, and says so.
fn record_import_errors(
    journals: &mut Journals,
    prepared: &Prepared,
    assignments: &[Assignment],
    out: &Path,
) -> Result<()> {
    let (plan, has_part0) = (&prepared.plan, assignments.first().is_some_and(|assignment| assignment.part == 0));
    let unreported =
        plan.unimportable.iter().filter(|_| !has_part0 && !prepared.from_file).filter_map(|one| one.reason.as_ref());
    for reason in plan.doubts.iter().chain(unreported).collect::<std::collections::BTreeSet<_>>() {
        let message = format!("{reason}; the tests were divided without that file's");
        journals.record(0, 0.0, Record::Fault(Fault::new("import-error", Severity::Error, message)));
    }
    if !has_part0 || prepared.import_errors.is_empty() {
        return Ok(());
    }
    let (name, mut log, mut spans) = ("imports.log", String::new(), BTreeMap::new());
    for (entry, text) in &prepared.import_errors {
        let output = spans.entry(text).or_insert_with(|| {
            log.push_str(text);
            Span { file: name.into(), start: (log.len() - text.len()) as u64, end: log.len() as u64 }
        });
        journals.record(0, 0.0, Record::ImportFailed { entry: entry.clone(), output: output.clone() });
    }
    let path = out.join(&plan.layout.parts[0].name).join(name);
    std::fs::write(&path, log).or_machine(|| format!("write {}", path.display()))
}
