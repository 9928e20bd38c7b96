//! The queues of all parts, and the moves of tests between them.

use std::time::Duration;

use index_vec::IndexVec;

use super::estimates::Estimates;
use super::queue::TestQueue;
use super::take_over::TakeOverSearch;
use crate::run::schedule::indexes::PartIndex;
use crate::run::schedule::status::PartStatus;
use crate::run::schedule::workload::Workload;

/// All tests of the run that have not started.
pub struct Supply<'w> {
    pub(super) workload: &'w Workload,
    pub queues: IndexVec<PartIndex, TestQueue<'w>>,
    pub estimates: Estimates,
}

/// Tests that have moved to the end of another part's queue.
pub struct TakenOver {
    pub from: PartIndex,
    pub count: usize,
}

impl<'w> Supply<'w> {
    pub fn new(workload: &'w Workload) -> Self {
        let queues = workload
            .parts
            .iter()
            .map(|part| TestQueue::new(workload, &part.queue));
        Self {
            workload,
            queues: queues.collect(),
            estimates: Estimates::new(workload),
        }
    }

    /// Whether [`Self::take_over`] is worth a call. This check is cheap enough for every event.
    pub fn is_running_low(&self, part: PartIndex) -> bool {
        self.workload.policy.take_over && self.queues[part].len() <= 1
    }

    /// Moves tests from another part's queue to the thief's, if the run will then end sooner.
    pub fn take_over(
        &mut self,
        thief: PartIndex,
        statuses: &IndexVec<PartIndex, PartStatus>,
        now: Duration,
    ) -> Option<TakenOver> {
        let search = TakeOverSearch {
            workload: self.workload,
            queues: &self.queues,
            statuses,
            estimates: &self.estimates,
            now,
        };
        let choice = search.choose_for(thief)?;
        let tests = self.queues[choice.victim].remove_at(&choice.positions);
        let count = tests.len();
        for queued in tests {
            self.queues[thief].push(queued);
        }
        Some(TakenOver {
            from: choice.victim,
            count,
        })
    }

    /// Whether a part that has nothing to do now could still get tests later.
    ///
    /// A spare is of use only when GPUs become free that their last user cannot fill, and that
    /// takes tests which need different numbers of GPUs.
    pub fn may_have_tests_for_spares(&self) -> bool {
        let policy = &self.workload.policy;
        let needs = self.workload.needs.as_raw_slice();
        policy.take_over
            && policy.max_active_parts >= self.queues.len()
            && needs.iter().any(|need| need.gpus != needs[0].gpus)
            && self.queues.iter().any(|queue| !queue.is_empty())
    }
}
