//! Queues a test again, with its tie: as a retry, or for a benchmark's next sample.

use std::time::Duration;

use super::queue::TestQueue;
use crate::run::schedule::indexes::TestIndex;
use crate::run::schedule::workload::QueuedTest;

impl TestQueue<'_> {
    /// Queues another attempt at a failed test, if it has one left. Returns whether it has.
    pub fn queue_retry(&mut self, failed: &QueuedTest, now: Duration) -> bool {
        let workload = self.workload;
        let tests = workload.tied_tests(failed.test);
        let failures = failed.failures + 1;
        let has_unretryable_test = tests.iter().any(|test| self.unretryable.contains(test));
        if failures > workload.policy.retries || has_unretryable_test {
            return false;
        }

        // An earlier failure in the same tie has already queued the whole tie again.
        let is_retry_of_tie = |queued: &QueuedTest| {
            queued.failures == failures && workload.are_tied(queued.test, failed.test)
        };
        if tests.len() > 1 && self.iter().any(is_retry_of_tie) {
            return true;
        }

        let position = self.position_for_retry(failed.test);
        let not_before = now.saturating_add(workload.policy.retry_delay);
        for (offset, test) in tests.into_iter().enumerate() {
            let retry = QueuedTest {
                failures,
                not_before,
                ..QueuedTest::new(test)
            };
            self.insert(position + offset, retry);
        }
        true
    }

    /// Makes sure that a failed test gets no retry. That cancels any retry of its tie, since
    /// running the tie again would retry this test after all.
    pub fn forbid_retry(&mut self, failed: &QueuedTest) {
        let workload = self.workload;
        self.unretryable.insert(failed.test);
        self.remove_where(|queued| {
            queued.failures == failed.failures + 1 && workload.are_tied(queued.test, failed.test)
        });
    }

    /// A retry normally goes last, so that the current worker and its fixtures live on. Under
    /// fail-fast the whole run waits for the result, so the retry follows the rest of its tie.
    fn position_for_retry(&self, failed: TestIndex) -> usize {
        if !self.workload.policy.fail_fast {
            return self.len();
        }
        let last_of_tie = self
            .iter()
            .rposition(|queued| self.workload.are_tied(queued.test, failed));
        last_of_tie.map_or(0, |position| position + 1)
    }

    /// Queues the next run of a benchmark, after the tests that come before it in its tie.
    pub fn queue_next_sample(&mut self, benchmark: &QueuedTest) {
        let round = benchmark.round + 1;
        self.sampled.insert(benchmark.test);
        for test in self.workload.tied_tests(benchmark.test) {
            if test == benchmark.test {
                self.queue_once_in_round(test, round);
                break;
            }
            // Another benchmark in the tie queues its own samples.
            if !self.sampled.contains(&test) {
                self.queue_once_in_round(test, round);
            }
        }
    }

    fn queue_once_in_round(&mut self, test: TestIndex, round: u32) {
        let is_queued = self
            .iter()
            .any(|queued| queued.test == test && queued.round == round);
        if !is_queued {
            self.push(QueuedTest {
                round,
                ..QueuedTest::new(test)
            });
        }
    }
}
