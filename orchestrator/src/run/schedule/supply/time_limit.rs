//! Keeps a job of a shared run from taking over more than it can finish before it is stopped.

use std::collections::BTreeSet;
use std::time::Duration;

use super::all_queues::Supply;
use super::other_jobs::{OWN_PART, queued_tests};
use crate::results::shared::rules::prospects::PartQueue;
use crate::run::schedule::indexes::{GroupIndex, TestIndex};

/// The job must end in time even if its tests take this many times as long as expected.
const SAFETY_FACTOR: f64 = 1.5;
/// The rest of the time limit is kept for teardown and reports.
const USABLE_SHARE: f64 = 0.95;

impl Supply<'_> {
    /// Cuts another part's queue down to what fits into the job's time limit and `global_timeout`.
    /// Returns `None` if nothing does.
    pub fn fit_into_time_limit(&self, mut queue: PartQueue, now: Duration) -> Option<PartQueue> {
        let sharing = self.workload.sharing.as_ref()?;
        let limits = [sharing.killed_at, self.workload.policy.global_deadline];
        let Some(limit) = limits.into_iter().flatten().min() else {
            return Some(queue);
        };
        if queue.part == sharing.part {
            return Some(queue);
        }

        let time_left_s = limit.as_secs_f64() * USABLE_SHARE - now.as_secs_f64();
        let mut groups = BTreeSet::new();
        let mut needed_s = self.estimates.worker_start_s();
        for queued in self.queues[OWN_PART].iter() {
            needed_s += self.seconds_with_setup(queued.test, &mut groups);
        }
        let mut fitting_count = 0;
        for offer in queue.offers.chunks(1) {
            for queued in queued_tests(offer) {
                needed_s += self.seconds_with_setup(queued.test, &mut groups);
            }
            if needed_s * SAFETY_FACTOR > time_left_s {
                break;
            }
            fitting_count += 1;
        }
        queue.offers.truncate(fitting_count);
        (fitting_count > 0).then_some(queue)
    }

    /// `groups` holds the groups whose set-up has been counted already.
    fn seconds_with_setup(&self, test: TestIndex, groups: &mut BTreeSet<GroupIndex>) -> f64 {
        let mut seconds = self.estimates.test_s(OWN_PART, &self.workload.tests[test]);
        for group in self.workload.groups_of(test) {
            if groups.insert(group) {
                seconds += self.estimates.setup_s(OWN_PART, group);
            }
        }
        seconds
    }
}
