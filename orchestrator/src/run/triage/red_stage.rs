//! Reads the stages of a run or a pipeline that have tests to look into.

use std::path::PathBuf;

use super::request::TriageRequest;
use crate::error::Result;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::results::folder::files::pipeline::read_pipeline;
use crate::results::folder::files::report::read_report;
use crate::results::journal::fault::FaultCode;
use crate::results::journal::record::Settings;
use crate::results::run_folder::RunFolder;
use crate::results::verdict::{Outcome, Report, ReportedTest};
use crate::run::replay::analysis::history::PartHistory;
use crate::run::replay::earlier_run::EarlierRun;

/// One stage of the red run, with all that is needed to run its tests again.
pub struct RedStage {
    /// It holds only the tests to look into.
    pub report: Report,
    pub earlier: EarlierRun,
    /// What each of `earlier.parts` ran.
    pub histories: Vec<PartHistory>,
    /// The user's project, with the `env` that the run had.
    pub project: Project,
    pub stage: Stage,
    pub settings: Settings,
}

/// Also returns the number of red tests that the run never came to.
pub fn read_all(project: &Project, request: &TriageRequest) -> Result<(Vec<RedStage>, usize)> {
    let mut stages = Vec::new();
    let mut unreached = 0;
    for folder in run_folders(request)? {
        let mut report = read_report(&folder)?;
        let could_not_start = report.faults.iter().any(|listed| {
            let code = &listed.fault.code;
            listed.fault.is_red() && matches!(code, FaultCode::ServerStart | FaultCode::WorkerStart)
        });
        let red_count = report
            .tests
            .iter()
            .filter(|test| test.outcome.is_red())
            .count();
        report
            .tests
            .retain(|test| test.outcome.is_failure() || (could_not_start && was_given_up(test)));
        unreached += red_count - report.tests.len();
        if !report.tests.is_empty() {
            let earlier = EarlierRun::open(project, &folder)?;
            stages.push(RedStage::new(project, request, report, earlier)?);
        }
    }
    Ok((stages, unreached))
}

fn run_folders(request: &TriageRequest) -> Result<Vec<PathBuf>> {
    let pipeline_file = RunFolder(request.folder).pipeline();
    if !pipeline_file.exists() {
        return Ok(vec![request.folder.to_owned()]);
    }
    let stages = read_pipeline(&pipeline_file)?.stages;
    Ok(stages
        .iter()
        .map(|stage| request.folder.join(stage))
        .collect())
}

/// Whether the test's turn came, and it could not be started.
fn was_given_up(test: &ReportedTest) -> bool {
    test.outcome == Outcome::NotRun && test.attempts == 0 && !test.details.is_empty()
}

impl RedStage {
    fn new(
        project: &Project,
        request: &TriageRequest,
        report: Report,
        earlier: EarlierRun,
    ) -> Result<Self> {
        let mut project = project.clone();
        let (stage, settings) = earlier.parts[0].restore(&mut project, request.simulate_gpus)?;
        let histories = earlier
            .parts
            .iter()
            .map(|part| PartHistory::of(&earlier.plan, &part.journal))
            .collect();
        Ok(Self {
            report,
            earlier,
            histories,
            project,
            stage,
            settings: Settings {
                retries: Some(0),
                profiler: None,
                ..settings
            },
        })
    }
}
