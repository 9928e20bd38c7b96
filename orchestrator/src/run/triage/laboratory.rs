//! Runs one trial of a test, here or in the checkout of another commit, within the time budget.

use std::path::PathBuf;
use std::time::Duration;

use super::caches::CachedFiles;
use super::case::Case;
use super::installed::Installed;
use super::other_checkout::OtherCheckout;
use super::red_stage::RedStage;
use super::request::TriageRequest;
use super::rules::failure::Observation;
use super::rules::inquiry::Side;
use super::traced_paths::TracedPaths;
use super::trial::{TrialResult, run_trial, try_import};
use crate::error::{Error, Result};
use crate::host::clock::Stopwatch;
use crate::host::signals;
use crate::host::streams::eprint_line;
use crate::host::text::{counted, one_line};
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::disk::git;
use crate::project::syntax::values::Time;
use crate::results::triage::short_commit;
use crate::run::replay::analysis::history::WorkerHistory;
use crate::run::session::setup::setup_commands_run;
use crate::run::session::stage_session::Session;

/// Where a trial runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Site<'c> {
    Here,
    Base,
    /// A checkout of `HEAD` in which the test has not run yet.
    Fresh,
    Commit(&'c str),
}

pub struct Laboratory<'l> {
    pub project: &'l Project,
    stages: &'l [RedStage],
    pub base: &'l str,
    budget: Budget,
    base_checkout: Option<OtherCheckout>,
    /// The last checkout of any other commit.
    commit_checkout: Option<OtherCheckout>,
    /// The side whose `setup` has run last. Any other commit counts as the base.
    last_setup: Option<Side>,
    /// Set before the first checkout is made.
    installed: Option<Installed>,
    /// The tops of all checkouts so far.
    other_tops: Vec<PathBuf>,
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
            installed: None,
            other_tops: Vec::new(),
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
        let attempts = result
            .tests
            .iter()
            .map(|test| test.attempts.max(1) as usize);
        self.runs += attempts.sum::<usize>() + usize::from(case.part.is_none());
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
        self.point_installs_back();
        session.set_up_stage()?;
        if let Some(package) = self.copy_of_other_commit() {
            return Ok(Observation::Unusable(format!(
                "{} is now a copy of another commit",
                package.display()
            ))
            .into());
        }
        let Some(part) = case.part else {
            return Ok(try_import(&session, case)?.into());
        };
        let plan = &red.earlier.plan;
        if case.inquiry.may_be_flaky() {
            session.start_tracing()?;
        }
        let mut result = run_trial(&session, plan, red.earlier.parts[part].index, case, workers)?;
        if let Some(traced) = TracedPaths::of(&session) {
            result.cached = CachedFiles::used_in(&traced);
        }
        Ok(result)
    }

    fn try_elsewhere(
        &mut self,
        site: Site,
        case: &Case,
        mut workers: Vec<WorkerHistory>,
    ) -> Result<TrialResult> {
        let budget = self.budget;
        let users_root = self.project.root.clone();
        let checkout = self.checkout_for(site, case)?;
        checkout.tried.insert(case.test.id.to_string());
        let project = checkout.project.clone();
        let Ok(stage) = project.stage(Some(&case.stage.stage.base)) else {
            return Ok(Observation::Absent("does not have its stage".into()).into());
        };
        let mut session = budget.session(&project, stage, case.stage)?;
        session.other_root = Some(users_root);
        checkout.prepare_stage(&session)?;

        let mut result: TrialResult = if case.part.is_none() {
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
        result.used = checkout.examine(&session, case, site == Site::Base, &mut result.observation);
        Ok(result)
    }

    /// Makes the checkout for a site, unless it exists.
    fn checkout_for(&mut self, site: Site, case: &Case) -> Result<&mut OtherCheckout> {
        if self.installed.is_none() {
            let red = case.stage;
            let session = self.budget.session(&red.project, red.stage.clone(), red)?;
            self.installed = Some(Installed::in_session(&session));
        }
        let commit = match site {
            Site::Commit(commit) => commit.to_owned(),
            Site::Fresh => git::checkout(&self.project.root)
                .map(|checkout| checkout.commit)
                .unwrap_or_default(),
            Site::Here | Site::Base => self.base.to_owned(),
        };
        let is_usable = |checkout: &OtherCheckout| {
            checkout.commit == commit
                && (site != Site::Fresh || !checkout.tried.contains(case.test.id.as_str()))
        };
        let is_base = site == Site::Base;
        let kept = if is_base {
            &self.base_checkout
        } else {
            &self.commit_checkout
        };
        if !kept.as_ref().is_some_and(is_usable) {
            self.point_installs_back();
            let checkout = OtherCheckout::make(self.project, &commit)?;
            self.other_tops.push(checkout.top.clone());
            *self.slot(is_base) = Some(checkout);
        }
        Ok(self.slot(is_base).as_mut().expect("it was made above"))
    }

    fn slot(&mut self, is_base: bool) -> &mut Option<OtherCheckout> {
        if is_base {
            &mut self.base_checkout
        } else {
            &mut self.commit_checkout
        }
    }

    fn point_installs_back(&self) {
        for checkout in self.base_checkout.iter().chain(&self.commit_checkout) {
            if let Some(installed) = &self.installed {
                installed.point_back(&checkout.top, &checkout.users_top);
            }
        }
    }

    fn copy_of_other_commit(&self) -> Option<PathBuf> {
        self.installed.as_ref()?.copy_of(&self.other_tops)
    }

    /// Leaves the user's Python as it was, as far as that can be done, and warns of the rest.
    pub fn restore_environment(&self) {
        self.point_installs_back();
        let mut warnings = Vec::new();
        if self.last_setup == Some(Side::Base) {
            let restored = self.stages.iter().try_for_each(|red| {
                Session::new(&red.project, red.stage.clone(), red.settings.clone())?.set_up_stage()
            });
            warnings.extend(restored.err().map(|error| {
                format!(
                    "the `setup` of another commit has run last, so run yours again: {}",
                    error.message()
                )
            }));
        }
        if let Some(package) = self.copy_of_other_commit() {
            warnings.push(format!(
                "another commit has installed {}, so install yours again",
                package.display()
            ));
        }
        let lost = self
            .installed
            .as_ref()
            .map(Installed::lost_packages)
            .unwrap_or_default();
        if !lost.is_empty() {
            warnings.push(format!(
                "another commit has replaced these of your packages: {}",
                lost.join(", ")
            ));
        }
        for warning in warnings {
            eprint_line(&format!("warning: {}", one_line(&warning)));
        }
    }
}

fn announce(site: Site, case: &Case, earlier_tests: usize, observation: &Observation) {
    let place = match site {
        Site::Here => "here".to_owned(),
        Site::Base => "on the base".to_owned(),
        Site::Fresh => "in a new checkout".to_owned(),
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
