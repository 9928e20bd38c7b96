//! The performance gate in a run: takes the metrics that a test left, and fails it or asks for another sample.

use std::path::Path;

use super::part::Part;
use crate::error::{OrMachine, Result};
use crate::host::{secrets, signals};
use crate::project::disk::baselines::read_metrics;
use crate::project::metrics::{Cases, joined};
use crate::results::opensearch;
use crate::results::perf::sampling::{Benchmark, Gate};
use crate::results::run_folder::RunFolder;
use crate::run::schedule::events::Outcome;
use crate::run::schedule::work::{Test, TestIx, Work};
use crate::run::session::hardware::Hardware;
use crate::run::session::state::Session;
use crate::runners::ending::Ending;
use crate::runners::registry::runner_of;

/// In the artifacts folder: what a test reports, and what our plugin takes from pytest-benchmark.
const FILES: [&str; 2] = ["metrics.json", "pytest-benchmark.json"];

impl<'p> Session<'p> {
    /// None where times would mean nothing, or each test is to run a set number of times.
    pub fn gate(
        &self,
        work: &Work,
        hardware: &Hardware,
        on_terminal: bool,
    ) -> Result<Option<Gate<'p>>> {
        if on_terminal || self.settings.repeat.is_some() || self.settings.profiler.is_some() {
            return Ok(None);
        }
        let (config, hardware) = (&self.project.config, hardware.name());
        let is_declared = |test: &Test| {
            config.is_benchmark(&config.suites[work.files[test.file].suite], &test.id)
        };
        let baseline = match config.perf.baseline_index() {
            None => self.project.baseline(&self.stage, &hardware)?,
            Some(index) if work.tests.iter().any(is_declared) => {
                let (index, hardware) = (index.clone(), hardware.clone());
                signals::unless_cancelled(move || opensearch::baseline(&index, &hardware))?
            }
            // An outage must not stop the stages that measure nothing.
            Some(_) => Cases::new(),
        };
        Ok(Some(Gate {
            config: &config.perf,
            when: self.stage.config.when,
            hardware,
            baseline,
        }))
    }
}

impl Part<'_> {
    /// A test that crashed must not leave its metrics to the next.
    pub fn discard_metrics(&self) {
        FILES.iter().for_each(|name| {
            drop(std::fs::remove_file(
                self.seat.folder.join(RunFolder::ARTIFACTS).join(name),
            ))
        });
    }

    pub fn weigh(&mut self, test: TestIx, suite: usize, outcome: &mut Outcome) {
        let (config, attempt) = (&self.shared.session.project.config, &mut outcome.attempt);
        let (suite, artifacts) = (
            &config.suites[suite],
            self.seat.folder.join(RunFolder::ARTIFACTS),
        );
        let is_declared = config.is_benchmark(suite, &attempt.test);
        // An ordinary suite that happens to use pytest-benchmark must end as it does under plain pytest.
        let [own, timed] = FILES.map(|name| take(&artifacts.join(name)));
        let reported = own
            .into_iter()
            .chain(timed.filter(|_| is_declared))
            .reduce(|own, timed| Ok(joined(own?, timed?)));
        let Some(gate) = self.shared.gate else { return };
        match attempt.ending {
            Ending::Passed | Ending::Xpassed => {}
            Ending::Skipped | Ending::Xfailed => {
                return self.judge_earlier_samples(gate, test, outcome);
            }
            _ => return,
        }
        let is_remote = config.perf.baseline_index().is_some();
        let weighed = match reported.transpose() {
            Ok(None) if !is_declared && is_remote => return,
            Ok(Some(_)) if !is_declared && is_remote => Err(
                "it reports metrics, and baselines are in OpenSearch: add it to `perf.tests`"
                    .to_owned(),
            ),
            Ok(None) if gate.has_baseline(&attempt.test) || self.samples.contains_key(&test) => {
                Ok(Cases::new())
            }
            Ok(None) if is_declared => Err("it is a benchmark, but reported no metric".to_owned()),
            Ok(None) => return,
            Ok(Some(cases)) => Ok(cases),
            Err(error) => Err(error
                .message()
                .lines()
                .next()
                .unwrap_or_default()
                .to_owned()),
        };
        let so_far = self.samples.entry(test).or_default();
        let weighed = weighed.map(with_masked_names);
        let weighed = weighed.and_then(|cases| {
            gate.weigh(
                &attempt.test,
                so_far,
                cases,
                runner_of(suite).takes_all_samples(),
            )
        });
        match weighed.transpose() {
            None => attempt.provisional = true,
            Some(judged) => {
                self.samples.remove(&test);
                conclude(outcome, judged);
            }
        }
    }

    /// For a test that will give no further sample. A skip must not hide what its earlier runs showed.
    fn judge_earlier_samples(&mut self, gate: &Gate, test: TestIx, outcome: &mut Outcome) {
        let Some(so_far) = self.samples.remove(&test) else {
            return;
        };
        let judged = gate.judge(&outcome.attempt.test, &so_far);
        // Samples that show nothing are dropped, so that too few of them cannot become a baseline.
        if !judged.as_ref().is_ok_and(Benchmark::is_clear) {
            conclude(outcome, judged);
        }
    }
}

fn with_masked_names(cases: Cases) -> Cases {
    let masked = |name: String| secrets::mask(&name).into_owned();
    let mut renamed = Cases::new();
    for (case, metrics) in cases {
        renamed.entry(masked(case)).or_default().extend(
            metrics
                .into_iter()
                .map(|(name, series)| (masked(name), series)),
        );
    }
    renamed
}

fn conclude(outcome: &mut Outcome, judged: Result<Benchmark, String>) {
    let failure = judged
        .as_ref()
        .map_or_else(|cause| Some(cause.clone()), Benchmark::failure);
    outcome.attempt.benchmark = judged.ok().map(Box::new);
    if failure.is_some() {
        outcome.attempt.ending = Ending::Failed;
        outcome.attempt.reason = failure;
        // A retry would only be another throw of the dice.
        outcome.retryable = false;
    }
}

/// A file that stayed would count again, as the next run's sample.
fn take(file: &Path) -> Option<Result<Cases>> {
    let read = file.exists().then(|| read_metrics(file))?;
    Some(
        std::fs::remove_file(file)
            .or_machine(|| format!("remove {}", file.display()))
            .and(read),
    )
}
