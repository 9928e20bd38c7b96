//! Judges a run from its pipeline's exit code and result files.
//!
//! The pull request's code can write to those files. They therefore count only where they agree
//! with the exit code, and with what was approved.

use super::task::{ApprovedRun, Conclusion, RunResult};
use crate::error::exit;
use crate::results::pipeline::Pipeline;
use crate::results::verdict::{Report, Verdict};

/// The result files of a pipeline that has reached a verdict.
pub struct PipelineResults {
    pub pipeline: Pipeline,
    /// The report of each stage.
    pub reports: Vec<Report>,
    /// The path of the pipeline's folder.
    pub folder: String,
}

/// Returns the result of a run whose pipeline has exited with this code.
pub fn judge(run: &ApprovedRun, exit_code: i32, results: Option<&PipelineResults>) -> RunResult {
    let Some(PipelineResults { pipeline, .. }) = results else {
        return RunResult {
            conclusion: conclusion(exit_code, None),
            is_full: false,
            red_stages: Vec::new(),
        };
    };
    RunResult {
        conclusion: conclusion(exit_code, pipeline.verdict),
        is_full: is_full(run, pipeline),
        red_stages: red_stages(pipeline),
    }
}

fn conclusion(exit_code: i32, verdict: Option<Verdict>) -> Conclusion {
    // A pipeline that a signal has cancelled exits with 128 plus the signal's number.
    let was_cancelled = exit_code > 128;
    if exit_code == i32::from(exit::GREEN) && verdict == Some(Verdict::Passed) {
        Conclusion::Success
    } else if exit_code == i32::from(exit::MACHINE_FAULT) {
        Conclusion::MachineFault
    } else if was_cancelled {
        Conclusion::Aborted
    } else {
        Conclusion::Failure
    }
}

/// Only a full run may pass the required status. The pipeline must have run the approved commit and
/// stages, so that a run of other code or of fewer tests cannot stand in for it.
fn is_full(run: &ApprovedRun, pipeline: &Pipeline) -> bool {
    let is_as_approved =
        pipeline.commit.as_ref() == Some(&run.commit) && pipeline.stages == run.stages;
    is_as_approved
        && !run.partial
        && !pipeline.partial
        && !pipeline.has_degraded_verdict()
        && !pipeline.dirty
}

fn red_stages(pipeline: &Pipeline) -> Vec<String> {
    pipeline
        .details
        .iter()
        .filter(|(_, details)| details.totals.keys().any(|outcome| outcome.is_red()))
        .map(|(stage, _)| stage.clone())
        .collect()
}
