//! Queues a test again: as a retry, or for a benchmark's next sample. The tests that it is tied to come along.

use super::state::Turn;
use super::work::Job;

impl Turn<'_, '_> {
    /// Says whether the failed test gets another attempt.
    pub fn queue_retry(&mut self, failed: &Job, retryable: bool) -> bool {
        let work = self.work;
        let tests = work.tied_tests(failed.test);
        let failures = failed.failures + 1;
        let is_its_retry =
            |job: &Job| job.failures == failures && work.are_tied(job.test, failed.test);
        if !retryable {
            // Running the tie again would give this test a retry after all.
            self.part.beyond_retry.insert(failed.test);
            self.part.queue.take(|_, job| is_its_retry(job));
        }
        if failures > work.policy.retries
            || tests
                .iter()
                .any(|test| self.part.beyond_retry.contains(test))
        {
            return false;
        }
        let jobs = self.part.queue.jobs();
        if tests.len() > 1 && jobs.iter().any(is_its_retry) {
            return true;
        }
        // Last, so that the worker and its fixtures live on. Under fail-fast the whole run waits for the answer.
        let position = match work.policy.fail_fast {
            true => jobs
                .iter()
                .rposition(|job| work.are_tied(job.test, failed.test))
                .map_or(0, |last| last + 1),
            false => jobs.len(),
        };
        let not_before = self.now.saturating_add(work.policy.retry_delay);
        for (offset, test) in tests.into_iter().enumerate() {
            self.part.queue.insert(
                position + offset,
                Job {
                    failures,
                    not_before,
                    ..Job::new(test)
                },
            );
        }
        true
    }

    pub fn queue_next_sample(&mut self, sampled: &Job) {
        let round = sampled.round + 1;
        self.part.sampled.insert(sampled.test);
        for test in self.work.tied_tests(sampled.test) {
            // Another benchmark asks for its own samples.
            let is_needed = test == sampled.test || !self.part.sampled.contains(&test);
            let is_queued = self
                .part
                .queue
                .jobs()
                .iter()
                .any(|job| job.test == test && job.round == round);
            if is_needed && !is_queued {
                self.part.queue.insert(
                    self.part.queue.jobs().len(),
                    Job {
                        round,
                        ..Job::new(test)
                    },
                );
            }
            if test == sampled.test {
                break;
            }
        }
    }
}
