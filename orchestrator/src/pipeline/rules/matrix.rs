//! The jobs of a pipeline as a GitHub Actions matrix.

use serde::Serialize;

use crate::error::Diagnostic;

const MOST_JOBS: usize = 256;

#[derive(Debug, Serialize)]
pub struct Cell {
    pub stage: String,
    pub part: usize,
    pub gpu: Option<String>,
    pub gpus: u32,
}

/// One line, as `$GITHUB_OUTPUT` takes it.
pub fn github(cells: &[Cell]) -> Result<String, Diagnostic> {
    if cells.len() > MOST_JOBS {
        let error = format!(
            "the pipeline has {} parts, and a GitHub matrix takes {MOST_JOBS}",
            cells.len()
        );
        return Err(Diagnostic::new(error).help("choose fewer stages, or give them fewer `parts`"));
    }
    Ok(serde_json::json!({ "include": cells }).to_string())
}
