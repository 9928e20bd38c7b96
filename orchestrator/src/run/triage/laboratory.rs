//! Runs one trial of a test, here or in the checkout of another commit, within the time budget.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use super::case::{Case, UsedFiles};
use super::other_checkout::OtherCheckout;
use super::red_stage::RedStage;
use super::request::TriageRequest;
use super::rules::failure::{Failure, Observation};
use super::rules::inquiry::Side;
use crate::error::{Error, OrMachineFault, Result};
use crate::host::clock::Stopwatch;
use crate::host::scratch::{Scratch, temporary_root};
use crate::host::signals;
use crate::host::streams::eprint_line;
use crate::host::text::{counted, one_line};
use crate::plan::format::Plan;
use crate::plan::select::narrow::Narrowing;
use crate::plan::stage::Parts;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::syntax::values::Time;
use crate::results::causes::stacks::last_words;
use crate::results::journal::file::excerpt;
use crate::results::journal::record::Stop;
use crate::results::triage::short_commit;
use crate::results::verdict::{Outcome, Report, ReportedTest, Verdict};
use crate::run::replay::analysis::history::WorkerHistory;
use crate::run::replay::trial::Trial;
use crate::run::session::setup::setup_commands_run;
use crate::run::session::stage_session::Session;

/// Where a trial runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Site<'c> {
    Here,
    Base,
    Commit(&'c str),
}

pub struct TrialResult {
    pub observation: Observation,
    /// The results of all tests of the trial.
    pub tests: Vec<ReportedTest>,
    pub used: Option<UsedFiles>,
}

impl From<Observation> for TrialResult {
    fn from(observation: Observation) -> Self {
        Self {
            observation,
            tests: Vec::new(),
            used: None,
        }
    }
}

pub struct Laboratory<'l> {
    pub project: &'l Project,
    stages: &'l [RedStage],
    pub base: &'l str,
    budget: Budget,
    base_checkout: Option<OtherCheckout>,
    /// The checkout of the commit that `--culprit` has tried last.
    commit_checkout: Option<OtherCheckout>,
    /// The side whose `setup` has run last. Any other commit counts as the base.
    last_setup: Option<Side>,
    /// How many times a test has been run.
    pub runs: usize,
}

#[derive(Clone, Copy)]
struct Budget {
    stopwatch: Stopwatch,
    limit: Duration,
}

impl Budget {
    /// A session that ends with the budget. Each trial has its own, and so an empty `TMPDIR`.
    fn session<'p>(
        self,
        project: &'p Project,
        mut stage: Stage,
        red: &RedStage,
    ) -> Result<Session<'p>> {
        if let Some(number) = signals::first_received() {
            return Err(Error::Signal(number));
        }
        let left = self.limit.saturating_sub(self.stopwatch.elapsed());
        if left.is_zero() {
            return Err(Error::OutOfTime);
        }
        stage.config.global_timeout = Some(Time(left));
        Session::new(project, stage, red.settings.clone())
    }
}

impl<'l> Laboratory<'l> {
    pub fn new(project: &'l Project, stages: &'l [RedStage], request: &'l TriageRequest) -> Self {
        Self {
            project,
            stages,
            base: &request.base,
            budget: Budget {
                stopwatch: Stopwatch::start(),
                limit: request.budget,
            },
            base_checkout: None,
            commit_checkout: None,
            last_setup: None,
            runs: 0,
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.budget.stopwatch.elapsed()
    }

    /// The time to charge for a change of sides, after which `setup` runs again. It is large, so
    /// that the trials of one side come together.
    pub fn time_to_change_to_s(&self, side: Side) -> f64 {
        match self.last_setup {
            Some(last_side) if last_side != side => self.budget.limit.as_secs_f64() / 10.0,
            _ => 0.0,
        }
    }

    /// Fails only for a signal, or when the budget has run out.
    pub fn try_test(
        &mut self,
        site: Site,
        case: &Case,
        workers: Vec<WorkerHistory>,
    ) -> Result<TrialResult> {
        let earlier_tests = workers
            .iter()
            .flat_map(WorkerHistory::tests)
            .count()
            .saturating_sub(1);
        let setups_before = setup_commands_run();
        let result = match site {
            Site::Here => self.try_here(case, workers),
            _ => self.try_elsewhere(site, case, workers),
        };
        self.note_setup(site, setups_before);
        let result = match result {
            Err(error @ (Error::Signal(_) | Error::OutOfTime)) => return Err(error),
            Err(error) => Observation::Unusable(error.message()).into(),
            Ok(result) => result,
        };
        self.runs += result
            .tests
            .iter()
            .map(|test| test.attempts.max(1) as usize)
            .sum::<usize>();
        announce(site, case, earlier_tests, &result.observation);
        Ok(result)
    }

    /// Whether the base is known to have the test in its stage, with no waiver.
    pub fn base_runs(&self, case: &Case) -> bool {
        let checkout = self.base_checkout.as_ref();
        checkout.is_some_and(|checkout| checkout.is_known_to_run(case))
    }

    fn note_setup(&mut self, site: Site, setups_before: usize) {
        if setup_commands_run() > setups_before {
            let side = if site == Site::Here {
                Side::Here
            } else {
                Side::Base
            };
            self.last_setup = Some(side);
        }
    }

    fn try_here(&self, case: &Case, workers: Vec<WorkerHistory>) -> Result<TrialResult> {
        let red = case.stage;
        let session = self.budget.session(&red.project, red.stage.clone(), red)?;
        if let Some(reason) = session.hardware()?.degraded
            && !red.report.degraded
        {
            return Ok(
                Observation::Unusable(format!("the run had real GPUs, and {reason}")).into(),
            );
        }
        let Some(part) = case.part else {
            return Ok(try_import(&session, case)?.into());
        };
        let plan = &red.earlier.plan;
        session.set_up_stage()?;
        run_trial(&session, plan, red.earlier.parts[part].index, case, workers)
    }

    fn try_elsewhere(
        &mut self,
        site: Site,
        case: &Case,
        mut workers: Vec<WorkerHistory>,
    ) -> Result<TrialResult> {
        let budget = self.budget;
        let (slot, commit) = match site {
            Site::Commit(commit) => (&mut self.commit_checkout, commit),
            _ => (&mut self.base_checkout, self.base),
        };
        slot.take_if(|checkout| checkout.commit != commit);
        let checkout = match slot {
            Some(checkout) => checkout,
            None => slot.insert(OtherCheckout::make(self.project, commit)?),
        };
        let project = checkout.project.clone();
        let Ok(stage) = project.stage(Some(&case.stage.stage.base)) else {
            return Ok(Observation::Absent("does not have its stage".into()).into());
        };
        let session = budget.session(&project, stage, case.stage)?;
        checkout.prepare_stage(&session)?;

        let mut result = if case.part.is_none() {
            try_import(&session, case)?.into()
        } else if let Some(observation) = checkout.why_not_run(case) {
            observation.into()
        } else {
            let plan = checkout.plan_of(case);
            for worker in &mut workers {
                worker.started.retain(|id| plan.tests.contains_key(id));
            }
            workers.retain(|worker| !worker.started.is_empty());
            session.start_tracing()?;
            run_trial(&session, plan, 0, case, workers)?
        };
        checkout.examine(&session, &mut result.observation, &mut result.used);
        Ok(result)
    }

    /// Runs the user's own `setup` again if that of another checkout has run since. With a command
    /// such as `pip install -e .`, the user's Python would otherwise import a deleted folder.
    pub fn restore_setup(&self) {
        if self.last_setup != Some(Side::Base) {
            return;
        }
        let restored = self.stages.iter().try_for_each(|red| {
            let session = Session::new(&red.project, red.stage.clone(), red.settings.clone())?;
            session.set_up_stage()
        });
        if let Err(error) = restored {
            eprint_line(&format!(
                "warning: the `setup` of another commit has run last, so run yours again: {}",
                one_line(&error.message())
            ));
        }
    }
}

fn run_trial<'s>(
    session: &'s Session<'s>,
    plan: &Plan,
    part: usize,
    case: &Case,
    workers: Vec<WorkerHistory>,
) -> Result<TrialResult> {
    let out = Scratch::new(&temporary_root()).or_machine_fault(|| "make a folder for a trial")?;
    let test = case.test.id.as_str();
    let trial = Trial {
        plan,
        part,
        test,
        workers,
    };
    let report = trial.run(session, out.path())?.report;
    match report.stopped {
        Some(Stop::Signal(number)) => return Err(Error::Signal(number)),
        Some(Stop::GlobalTimeout) => return Err(Error::OutOfTime),
        _ => {}
    }
    let row = report.tests.iter().find(|row| row.id == test);
    let mut observation = row.map_or(
        Observation::Unusable("it was not run".into()),
        Observation::of,
    );
    if let Observation::Failed(failure) = &mut observation
        && failure.outcome == Outcome::NotRun
    {
        let faults = describe_faults(&report, out.path());
        if report.verdict == Verdict::MachineFault || faults.is_empty() {
            observation = Observation::Unusable(format!("{} {faults}", failure.reason));
        } else {
            failure.add_explanation(&faults);
        }
    }
    Ok(TrialResult {
        observation,
        tests: report.tests,
        used: None,
    })
}

/// The message of the first red fault, and the end of its log.
fn describe_faults(report: &Report, folder: &Path) -> String {
    let Some(listed) = report.faults.iter().find(|listed| listed.fault.is_red()) else {
        return String::new();
    };
    let part_folder = folder.join(listed.part.as_deref().unwrap_or_default());
    let log = listed
        .fault
        .output
        .as_ref()
        .map(|span| excerpt(&part_folder, span));
    format!(
        "{} {}",
        listed.fault.message,
        last_words(&log.unwrap_or_default())
    )
}

/// Collects the stage, to see whether the entry's files import.
fn try_import(session: &Session, case: &Case) -> Result<Observation> {
    let narrowing = Narrowing {
        failed: Some(BTreeSet::from([case.test.id.to_string()])),
        may_match_nothing: true,
        ..Narrowing::default()
    };
    let mut whole_stage = Session::new(
        session.project,
        session.stage.clone(),
        session.settings.clone(),
    )?;
    whole_stage.stage.split = None;
    whole_stage.prepare_suites_for_import(&narrowing, Parts::Exactly(1), None)?;
    let plan = whole_stage.prepare(&narrowing, Parts::Exactly(1))?.plan;
    Ok(match plan.unimportable.first() {
        Some(entry) => Observation::Failed(Failure::of_import(&case.test.id, entry.reason.clone())),
        None if plan.tests.is_empty() => Observation::Absent("has no such tests to run".into()),
        None => Observation::Passed,
    })
}

fn announce(site: Site, case: &Case, earlier_tests: usize, observation: &Observation) {
    let place = match site {
        Site::Here => "here".to_owned(),
        Site::Base => "on the base".to_owned(),
        Site::Commit(commit) => format!("at {}", short_commit(commit)),
    };
    let company = match earlier_tests {
        0 => String::new(),
        count => format!(", after {}", counted(count, "test")),
    };
    let result = match observation {
        Observation::Passed => "passes",
        Observation::Failed(_) => "fails",
        Observation::Absent(_) => "is not run",
        Observation::Unusable(_) => "cannot be judged",
    };
    eprint_line(&format!(
        "[triage] {place}{company}: {} {result}",
        one_line(&case.test.id)
    ));
}
