//! The plan's estimates of time, corrected by what this run has measured. Take-over relies on them.

use std::time::Duration;

use index_vec::{IndexVec, index_vec};

use crate::results::journal::record::Attempt;
use crate::run::schedule::indexes::{GroupIndex, PartIndex, TestIndex};
use crate::run::schedule::workload::{Test, Workload};

/// How long a worker is taken to need for its start, until one has been measured.
const DEFAULT_WORKER_START_S: f64 = 1.0;

/// How long tests, set-up and workers are now expected to take.
#[derive(Clone)]
pub struct Estimates {
    setup_s: IndexVec<GroupIndex, f64>,
    /// The first workers compete for the CPU and a later one would not, so the quickest counts.
    quickest_worker_start_s: Option<f64>,
    /// The totals of the tests whose estimates are guesses, over all parts.
    guessed: Totals,
    /// The totals of the other tests, for each part, because one GPU may be slower than the rest.
    recorded: IndexVec<PartIndex, Totals>,
    /// Whether each part has a machine of its own, whose speed then also applies to its set-up.
    has_separate_machines: bool,
}

/// The estimated and the measured time of some tests that have run.
#[derive(Clone, Copy, Default)]
struct Totals {
    estimated_s: f64,
    measured_s: f64,
}

impl Estimates {
    pub(super) fn new(workload: &Workload) -> Self {
        Self {
            setup_s: workload.setup_s.clone(),
            quickest_worker_start_s: None,
            guessed: Totals::default(),
            recorded: index_vec![Totals::default(); workload.parts.len()],
            has_separate_machines: workload.sharing.is_some(),
        }
    }

    /// Adds a part that runs elsewhere, with the totals that it has reported.
    pub(super) fn add_part(&mut self, estimated_s: f64, measured_s: f64) {
        self.recorded.push(Totals {
            estimated_s,
            measured_s,
        });
    }

    pub fn observe_worker_start(&mut self, took: Duration) {
        let quickest_so_far = self.quickest_worker_start_s.unwrap_or(f64::MAX);
        self.quickest_worker_start_s = Some(took.as_secs_f64().min(quickest_so_far));
    }

    pub fn observe_setup(&mut self, group: GroupIndex, seconds: f64) {
        self.setup_s[group] = self.setup_s[group].max(seconds);
    }

    /// Red attempts are ignored, because they say little about how long a test takes.
    pub fn observe_attempt(
        &mut self,
        workload: &Workload,
        part: PartIndex,
        test: TestIndex,
        attempt: &Attempt,
    ) {
        if attempt.ending.is_red() {
            return;
        }
        let test = &workload.tests[test];
        if let Some(&seconds) = attempt.setup.get(test.id.file()) {
            self.observe_setup(workload.files[test.file].group, seconds);
        }
        if let Some(group) = test.class
            && let Some(class) = test.id.class()
            && let Some(&seconds) = attempt.setup.get(class)
        {
            self.observe_setup(group, seconds);
        }

        let totals = if test.estimate_is_guess {
            &mut self.guessed
        } else {
            &mut self.recorded[part]
        };
        let shared_setup_s: f64 = attempt.setup.values().sum();
        totals.estimated_s += test.estimate_s;
        totals.measured_s += (attempt.duration_s - shared_setup_s).max(0.0);
    }

    pub(super) fn setup_s(&self, part: PartIndex, group: GroupIndex) -> f64 {
        let setup_s = self.setup_s[group];
        if self.has_separate_machines {
            self.recorded[part].correct_recorded(setup_s)
        } else {
            setup_s
        }
    }

    pub(super) fn worker_start_s(&self) -> f64 {
        self.quickest_worker_start_s
            .unwrap_or(DEFAULT_WORKER_START_S)
    }

    /// The seconds that a test in this part's queue is expected to take, without shared set-up.
    ///
    /// Any measurement corrects a guess. A recorded duration is corrected only by measurements that
    /// add up to several times its own length.
    pub(super) fn test_s(&self, part: PartIndex, test: &Test) -> f64 {
        if test.estimate_is_guess {
            self.guessed.correct(test.estimate_s, 0.0)
        } else {
            self.recorded[part].correct_recorded(test.estimate_s)
        }
    }
}

impl Totals {
    fn correct_recorded(&self, recorded_s: f64) -> f64 {
        self.correct(recorded_s, 5.0 * recorded_s)
    }

    /// Scales an estimate by the ratio of measured to estimated time. `prior_s` damps the ratio, as
    /// if that many further seconds had run exactly as estimated.
    fn correct(&self, estimate_s: f64, prior_s: f64) -> f64 {
        // The small constant prevents a division by zero before any test has run.
        let prior_s = 1e-6 + prior_s;
        estimate_s * (self.measured_s + prior_s) / (self.estimated_s + prior_s)
    }
}
