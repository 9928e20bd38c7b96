//! The performance gate in a run: reads the metrics that a test left, and then passes the test,
//! fails it or asks for another sample.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::live_part::LivePart;
use crate::error::{Error, OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::{secrets, signals};
use crate::project::disk::baselines::read_metrics;
use crate::project::metrics::{Cases, merge_cases};
use crate::results::opensearch;
use crate::results::perf::rules::benchmark::Benchmark;
use crate::results::perf::rules::sampling::Gate;
use crate::run::options::Options;
use crate::run::schedule::events::TestResult;
use crate::run::schedule::indexes::{SuiteIndex, TestIndex};
use crate::run::schedule::workload::Workload;
use crate::run::session::hardware::Hardware;
use crate::run::session::stage_session::Session;
use crate::runners::ending::Ending;

/// The file in the artifacts folder in which a test reports its metrics.
const METRICS_FILE: &str = "metrics.json";
/// The file in the artifacts folder in which our plugin leaves pytest-benchmark's timings.
const TIMINGS_FILE: &str = "pytest-benchmark.json";

impl<'p> Session<'p> {
    /// Loads the baseline. Returns `None` if times would mean nothing, as on a terminal or under a
    /// profiler, or if each test is to run a set number of times.
    pub fn performance_gate(
        &self,
        workload: &Workload,
        hardware: &Hardware,
        options: &Options,
    ) -> Result<Option<Gate<'p>>> {
        if options.terminal.is_some()
            || self.settings.repeat.is_some()
            || self.settings.profiler.is_some()
        {
            return Ok(None);
        }
        let config = &self.project.config;
        let hardware = hardware.name();
        let baseline = match config.perf.baseline_index() {
            None => self.project.baseline(&self.stage, &hardware)?,
            Some(index) if self.has_declared_benchmarks(workload) => {
                let index = index.clone();
                let hardware = hardware.clone();
                signals::unless_cancelled(move || opensearch::fetch_baseline(&index, &hardware))?
            }
            // An outage of OpenSearch must not stop the stages that measure nothing.
            Some(_) => Cases::new(),
        };
        Ok(Some(Gate {
            config: &config.perf,
            when: self.stage.config.when,
            hardware,
            baseline,
        }))
    }

    fn has_declared_benchmarks(&self, workload: &Workload) -> bool {
        let config = &self.project.config;
        workload.tests.iter().any(|test| {
            let suite = workload.files[test.file].suite;
            config.is_benchmark(&config.suites[suite.index()], &test.id)
        })
    }
}

/// What an attempt left in the artifacts folder.
struct Reported {
    /// `Ok(None)` if the test reported nothing.
    metrics: Result<Option<Cases>>,
    /// The project file says that the test is a benchmark.
    is_declared: bool,
}

impl LivePart<'_> {
    /// Keeps the metrics of a test that crashed from counting as those of the next test.
    pub fn discard_metrics(&self) {
        for name in [METRICS_FILE, TIMINGS_FILE] {
            match std::fs::remove_file(self.artifact_path(name)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removal => removal.or_log("remove old metrics"),
            }
        }
    }

    fn artifact_path(&self, name: &str) -> PathBuf {
        self.artifacts_folder().join(name)
    }

    /// Adds the gate's judgement to the result of a benchmark, or marks the result as provisional
    /// if the gate needs another sample. The result of any other test stays as it is.
    pub fn apply_performance_gate(
        &mut self,
        test: TestIndex,
        suite: SuiteIndex,
        result: &mut TestResult,
    ) {
        let reported = self.take_reported(suite, &result.attempt.test);
        let Some(gate) = self.context.gate else {
            return;
        };
        match result.attempt.ending {
            Ending::Passed | Ending::Xpassed => {}
            Ending::Skipped | Ending::Xfailed => {
                self.judge_earlier_samples(gate, test, result);
                return;
            }
            _ => return,
        }

        let id = &result.attempt.test;
        let judgement = match self.sample_to_judge(gate, test, id, reported) {
            Ok(None) => return,
            Ok(Some(sample)) => {
                let so_far = self.samples.entry(test).or_default();
                let is_complete = self.context.runner(suite).takes_all_samples();
                gate.add_run(id, so_far, with_masked_names(sample), is_complete)
            }
            Err(reason) => Err(reason),
        };
        match judgement.transpose() {
            None => result.attempt.provisional = true,
            Some(judgement) => {
                self.samples.remove(&test);
                apply_judgement(result, judgement);
            }
        }
    }

    /// Reads and removes both files of metrics.
    fn take_reported(&self, suite: SuiteIndex, id: &str) -> Reported {
        let suite = self.context.suite_config(suite);
        let is_declared = self.context.config().is_benchmark(suite, id);
        let mut metrics = take_metrics_file(&self.artifact_path(METRICS_FILE));
        let timings = take_metrics_file(&self.artifact_path(TIMINGS_FILE));
        // An ordinary test that happens to use pytest-benchmark must end as under plain pytest.
        if is_declared {
            metrics = combine(metrics, timings);
        }
        Reported {
            metrics,
            is_declared,
        }
    }

    /// Returns `None` if the test is no benchmark, and an error if what it reported fails it.
    fn sample_to_judge(
        &self,
        gate: &Gate,
        test: TestIndex,
        id: &str,
        reported: Reported,
    ) -> Result<Option<Cases>, String> {
        let metrics = reported.metrics.map_err(|error| first_line(&error))?;
        let baselines_are_remote = self.context.config().perf.baseline_index().is_some();
        if baselines_are_remote && !reported.is_declared {
            if metrics.is_none() {
                return Ok(None);
            }
            let reason =
                "it reports metrics, and baselines are in OpenSearch: add it to `perf.tests`";
            return Err(reason.to_owned());
        }
        if metrics.is_some() {
            return Ok(metrics);
        }
        // With an empty sample, the gate itself names the metrics that have gone missing.
        if gate.has_baseline(id) || self.samples.contains_key(&test) {
            return Ok(Some(Cases::new()));
        }
        if reported.is_declared {
            return Err("it is a benchmark, but reported no metric".to_owned());
        }
        Ok(None)
    }

    /// Judges a benchmark that has skipped, since a skip must not hide what its earlier runs
    /// showed.
    fn judge_earlier_samples(&mut self, gate: &Gate, test: TestIndex, result: &mut TestResult) {
        let Some(so_far) = self.samples.remove(&test) else {
            return;
        };
        let judgement = gate.judge(&result.attempt.test, &so_far);
        // Samples that show nothing are dropped, so that too few of them cannot become a baseline.
        if !judgement.as_ref().is_ok_and(Benchmark::shows_no_problem) {
            apply_judgement(result, judgement);
        }
    }
}

/// Reads a file of metrics if it exists, and removes it so that it cannot count for the next run.
fn take_metrics_file(file: &Path) -> Result<Option<Cases>> {
    if !file.exists() {
        return Ok(None);
    }
    let metrics = read_metrics(file);
    std::fs::remove_file(file).or_machine_fault(|| format!("remove {}", file.display()))?;
    metrics.map(Some)
}

fn combine(first: Result<Option<Cases>>, second: Result<Option<Cases>>) -> Result<Option<Cases>> {
    match (first?, second?) {
        (Some(first), Some(second)) => Ok(Some(merge_cases(first, second))),
        (first, second) => Ok(first.or(second)),
    }
}

/// The reason of an attempt is a single line.
fn first_line(error: &Error) -> String {
    let message = error.message();
    message.lines().next().unwrap_or_default().to_owned()
}

/// The names of cases and metrics go into reports, and a test may have put a secret in them.
fn with_masked_names(cases: Cases) -> Cases {
    let mut masked = Cases::new();
    for (case, metrics) in cases {
        let masked_metrics = masked.entry(secrets::mask(&case).into_owned()).or_default();
        for (name, series) in metrics {
            masked_metrics.insert(secrets::mask(&name).into_owned(), series);
        }
    }
    masked
}

/// An error is the reason why the benchmark could not be judged, which fails it too.
fn apply_judgement(result: &mut TestResult, judgement: Result<Benchmark, String>) {
    let failure = match &judgement {
        Ok(benchmark) => benchmark.failure(),
        Err(reason) => Some(reason.clone()),
    };
    result.attempt.benchmark = judgement.ok().map(Box::new);
    if failure.is_some() {
        result.attempt.ending = Ending::Failed;
        result.attempt.reason = failure;
        // A retry would only give noise another chance to hide the regression.
        result.retryable = false;
    }
}
