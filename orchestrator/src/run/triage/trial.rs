//! Runs one trial in a session that has been set up, and reads off how the test ended.

use std::collections::BTreeSet;
use std::path::Path;

use super::caches::CachedFiles;
use super::case::{Case, UsedFiles};
use super::rules::failure::{Failure, Observation};
use crate::error::{Error, OrMachineFault, Result};
use crate::host::scratch::{Scratch, temporary_root};
use crate::plan::format::Plan;
use crate::plan::select::narrow::Narrowing;
use crate::plan::stage::Parts;
use crate::results::causes::messages::last_words;
use crate::results::journal::file::excerpt;
use crate::results::journal::record::Stop;
use crate::results::verdict::{Outcome, Report, ReportedTest, Verdict};
use crate::run::replay::analysis::history::WorkerHistory;
use crate::run::replay::trial::Trial;
use crate::run::session::stage_session::Session;

pub struct TrialResult {
    pub observation: Observation,
    /// The results of all tests of the trial.
    pub tests: Vec<ReportedTest>,
    pub used: Option<UsedFiles>,
    pub cached: CachedFiles,
}

impl From<Observation> for TrialResult {
    fn from(observation: Observation) -> Self {
        Self {
            observation,
            tests: Vec::new(),
            used: None,
            cached: CachedFiles::default(),
        }
    }
}

pub fn run_trial<'s>(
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
        cached: CachedFiles::default(),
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
pub fn try_import(session: &Session, case: &Case) -> Result<Observation> {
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
