//! `perf accept`: stores the benchmarks of a run in the project's baseline files.

use std::path::Path;

use super::measured::MeasuredRun;
use super::rules::benchmark::MetricName;
use crate::error::{Diagnostic, Result};
use crate::host::files::display_relative;
use crate::host::text::{counted, one_line};
use crate::project::Project;
use crate::project::disk::baselines::{read_baseline, store_baseline};
use crate::project::syntax::pattern::Pattern;

/// What changed in one baseline file.
pub struct BaselineUpdate {
    /// The file's path, as messages show it.
    file: String,
    /// How many tests got a new baseline.
    test_count: usize,
    /// The metrics that the file had of those tests, and that the run did not report.
    removed_metrics: Vec<MetricName>,
}

/// Makes the benchmarks of `run` that match `patterns` the baselines of their hardware.
///
/// `on_update` is called as soon as each file is stored, because a later file may still fail.
pub fn accept_run(
    project: &Project,
    run: &Path,
    patterns: &[Pattern],
    mut on_update: impl FnMut(BaselineUpdate) -> Result<()>,
) -> Result<()> {
    let run = MeasuredRun::read(run, patterns)?;
    if project.config.perf.baseline_index().is_some() {
        let error = Diagnostic::new(
            "this project's baselines are in OpenSearch, so a file would change nothing",
        );
        return Err(error.help("use `ci-run perf upload RUN --accept`").into());
    }
    let benchmarks_by_file = run.group_by(
        |stage, benchmark| project.baseline_file(stage, &benchmark.hardware),
        "name one stage's folder; or, if their settings differ, put {stage} in `perf.baselines`",
    )?;
    for (file, benchmarks) in benchmarks_by_file {
        let mut baseline = read_baseline(&file)?;
        let mut removed_metrics = Vec::new();
        for benchmark in &benchmarks {
            removed_metrics.extend(benchmark.accept_into(&mut baseline));
        }
        store_baseline(&file, baseline)?;
        on_update(BaselineUpdate {
            file: display_relative(&file, &project.root),
            test_count: benchmarks.len(),
            removed_metrics,
        })?;
    }
    Ok(())
}

impl BaselineUpdate {
    /// The lines that tell the user about this update.
    pub fn text(&self) -> String {
        let tests = counted(self.test_count, "test");
        let mut text = format!("stored the baselines of {tests} in {}\n", self.file);
        for name in &self.removed_metrics {
            let name = one_line(&name.to_string());
            text += &format!("removed {name}, which was not reported\n");
        }
        text
    }
}
