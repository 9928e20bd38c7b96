//! `perf compare`: compares the metrics of two files or earlier runs.

use std::path::Path;

use super::measured::MeasuredRun;
use super::rules::compare::compare;
use super::rules::comparison::Comparison;
use crate::error::{Diagnostic, Error, Result};
use crate::project::config::GateSettings;
use crate::project::disk::baselines::read_metrics;
use crate::project::metrics::Cases;
use crate::results::folder::is_latest;

/// Judges every metric in `new` against the same metric in `base`, on the same terms.
///
/// Each path is a metrics file, pytest-benchmark's JSON, the folder of a run, or `latest`.
pub fn compare_paths(
    base: &Path,
    new: &Path,
    gate_settings: GateSettings,
) -> Result<Vec<Comparison>> {
    let base_cases = read_cases(base)?;
    let new_cases = read_cases(new)?;
    compare(&base_cases, &new_cases, |_| gate_settings).map_err(Error::input)
}

fn read_cases(path: &Path) -> Result<Cases> {
    if path.is_dir() || is_latest(path) {
        read_cases_of_run(path)
    } else {
        read_metrics(path)
    }
}

fn read_cases_of_run(path: &Path) -> Result<Cases> {
    let help = "name one stage's folder";
    let run = MeasuredRun::read(path, &[])?;
    let by_hardware = run.group_by_hardware(help)?;
    if by_hardware.len() > 1 {
        let message = format!(
            "{} has results of several kinds of hardware",
            path.display()
        );
        return Err(Diagnostic::new(message).help(help).into());
    }
    let benchmarks = by_hardware.into_values().flatten();
    Ok(benchmarks
        .flat_map(|benchmark| benchmark.measured())
        .collect())
}
