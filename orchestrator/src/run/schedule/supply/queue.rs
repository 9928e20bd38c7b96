//! One part's queue of tests that have not started.

use std::collections::{BTreeSet, VecDeque, vec_deque};

use index_vec::{IndexVec, index_vec};

use crate::plan::requirement::ServerIndex;
use crate::run::schedule::indexes::TestIndex;
use crate::run::schedule::workload::{QueuedTest, Workload};

/// The attempts that a part is to run, in order.
pub struct TestQueue<'w> {
    pub(super) workload: &'w Workload,
    entries: VecDeque<QueuedTest>,
    /// How many entries need each server. Counting them before every test would be quadratic.
    server_demand: IndexVec<ServerIndex, usize>,
    /// Tests that failed in a way that allows no retry, so that their ties get none either.
    pub(super) unretryable: BTreeSet<TestIndex>,
    /// The benchmarks that have given a sample.
    pub(super) sampled: BTreeSet<TestIndex>,
}

impl<'w> TestQueue<'w> {
    pub(super) fn new(workload: &'w Workload, planned: &[QueuedTest]) -> Self {
        let mut queue = Self {
            workload,
            entries: VecDeque::new(),
            server_demand: index_vec![0; workload.servers.len()],
            unretryable: BTreeSet::new(),
            sampled: BTreeSet::new(),
        };
        for queued in planned {
            queue.push(queued.clone());
        }
        queue
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> vec_deque::Iter<'_, QueuedTest> {
        self.entries.iter()
    }

    pub fn front(&self) -> Option<&QueuedTest> {
        self.entries.front()
    }

    /// How many queued tests need the server.
    pub fn demand_for(&self, server: ServerIndex) -> usize {
        self.server_demand[server]
    }

    pub fn pop_front(&mut self) -> Option<QueuedTest> {
        let queued = self.entries.pop_front()?;
        self.remove_demand(&queued);
        Some(queued)
    }

    pub fn clear(&mut self) {
        self.remove_where(|_| true);
    }

    /// Removes the matching entries, and returns them in their order.
    pub fn remove_where(
        &mut self,
        mut should_remove: impl FnMut(&QueuedTest) -> bool,
    ) -> Vec<QueuedTest> {
        let mut removed = Vec::new();
        for queued in std::mem::take(&mut self.entries) {
            if should_remove(&queued) {
                self.remove_demand(&queued);
                removed.push(queued);
            } else {
                self.entries.push_back(queued);
            }
        }
        removed
    }

    /// Removes the entries at these positions, and returns them in their order.
    pub(super) fn remove_at(&mut self, positions: &BTreeSet<usize>) -> Vec<QueuedTest> {
        let mut position = 0;
        self.remove_where(|_| {
            let is_chosen = positions.contains(&position);
            position += 1;
            is_chosen
        })
    }

    pub(super) fn push(&mut self, queued: QueuedTest) {
        self.insert(self.entries.len(), queued);
    }

    pub(super) fn insert(&mut self, position: usize, queued: QueuedTest) {
        for &server in &self.workload.tests[queued.test].servers {
            self.server_demand[server] += 1;
        }
        self.entries.insert(position, queued);
    }

    fn remove_demand(&mut self, queued: &QueuedTest) {
        for &server in &self.workload.tests[queued.test].servers {
            self.server_demand[server] -= 1;
        }
    }
}
