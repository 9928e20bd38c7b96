//! The jobs of a pipeline as a GitHub Actions matrix.

use serde::Serialize;

use crate::error::Diagnostic;
use crate::project::config::stage::Stage;

/// GitHub's limit on the size of a matrix.
const MAX_MATRIX_JOBS: usize = 256;

/// One job of the matrix, which runs one part. Users' workflows read these fields by name.
#[derive(Debug, Serialize)]
pub struct MatrixJob {
    pub stage: String,
    pub part: usize,
    /// The stage's type of GPU.
    pub gpu: Option<String>,
    /// The most GPUs that the part needs at once.
    pub gpus: u32,
    /// The number of Slurm nodes that the part spans. `gpus` is the total over all of them.
    pub nodes: u32,
    /// The label of the runners that suit the job.
    pub runner: String,
    /// The job's failure must not fail the workflow.
    pub allow_failure: bool,
}

/// The stage's type of GPU, or else `gpu` or `cpu`. A part may need GPUs that its stage does not
/// ask for, through the project file's `needs`.
pub fn runner_label(stage: &Stage, part_gpus: u32) -> String {
    match &stage.config.gpu {
        Some(gpu) => gpu.clone(),
        None if stage.gpus() > 0 || part_gpus > 0 => "gpu".to_owned(),
        None => "cpu".to_owned(),
    }
}

/// The matrix as JSON on one line, as `$GITHUB_OUTPUT` requires.
pub fn github(jobs: &[MatrixJob]) -> Result<String, Diagnostic> {
    if jobs.len() > MAX_MATRIX_JOBS {
        let message = format!(
            "the pipeline has {} parts, and a GitHub matrix takes {MAX_MATRIX_JOBS}",
            jobs.len()
        );
        let help = "choose fewer stages, or give them fewer `parts`";
        return Err(Diagnostic::new(message).help(help));
    }
    Ok(serde_json::json!({ "include": jobs }).to_string())
}
