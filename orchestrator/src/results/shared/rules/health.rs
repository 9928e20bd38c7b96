//! Judges from a job's results whether its machine can be trusted with more tests.

/// A machine fails everything if it has this many failures and no pass.
const FAILURES_OF_SICK_MACHINE: usize = 5;
/// After this many failures in a row, a job takes no tests from a job that could run them itself.
const SUSPICIOUS_FAILURES: usize = 3;

/// How a job's tests have gone so far.
#[derive(Clone, Copy, Default)]
pub struct Health {
    has_passed_a_test: bool,
    has_skipped_a_test: bool,
    failures_in_a_row: usize,
    /// The recorded times of the tests that have passed, and of those that have skipped themselves.
    passed_s: f64,
    skipped_s: f64,
}

impl Health {
    pub fn add_pass(&mut self, recorded_s: f64) {
        self.passed_s += recorded_s;
        self.has_passed_a_test = true;
        self.failures_in_a_row = 0;
    }

    pub fn add_skip(&mut self, recorded_s: f64) {
        self.has_skipped_a_test = true;
        self.skipped_s += recorded_s;
    }

    /// Whether the machine skips what runs elsewhere, as with a broken CUDA installation. It would
    /// get through the other jobs' tests in no time, and leave the run green.
    pub fn skips_most(self) -> bool {
        (self.has_skipped_a_test && !self.has_passed_a_test) || self.skipped_s > self.passed_s
    }

    pub fn add_failure(&mut self) {
        self.failures_in_a_row += 1;
    }

    /// `has_run_all` says that the job has no test left with which to prove itself.
    pub fn fails_everything(self, has_run_all: bool) -> bool {
        let failures = self.failures_in_a_row;
        let is_enough = failures == FAILURES_OF_SICK_MACHINE
            || (has_run_all && failures >= SUSPICIOUS_FAILURES);
        is_enough && !self.has_passed_a_test
    }

    pub fn is_suspicious(self) -> bool {
        self.failures_in_a_row >= SUSPICIOUS_FAILURES
    }
}
