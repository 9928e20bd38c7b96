//! What the supply of tests may know about a part. Take-over is decided from this and the queues.

use std::time::Duration;

use super::indexes::{NeedIndex, TestIndex};
use super::workload::WorkerFiles;
use crate::plan::requirement::ServerIndex;

/// A snapshot of one part's state.
pub struct PartStatus<'p> {
    pub activity: Activity<'p>,
    pub lease: LeaseState,
    pub servers_up: Vec<ServerIndex>,
    /// The servers that are up will be restarted before the next worker.
    pub servers_need_restart: bool,
    pub must_not_take_over: bool,
    /// For another job of a shared run, how many tests at the front of its queue it has claimed.
    pub claimed_count: usize,
}

/// What a part is doing.
#[derive(Clone, Copy)]
pub enum Activity<'p> {
    Unstarted,
    BetweenWorkers,
    WorkerIdle {
        /// The only test that the worker may run next.
        announced_next: Option<TestIndex>,
        files: &'p WorkerFiles,
    },
    Running {
        test: TestIndex,
        since: Duration,
    },
    /// The worker is loading, exiting or being killed.
    WorkerBusy,
    Spare,
    Finished,
}

/// A part's lease on the GPUs and locks of one need.
#[derive(Clone, Copy, PartialEq)]
pub enum LeaseState {
    None,
    Requested(NeedIndex),
    Held(NeedIndex),
}

impl PartStatus<'_> {
    pub fn running_test(&self) -> Option<TestIndex> {
        match self.activity {
            Activity::Running { test, .. } => Some(test),
            _ => None,
        }
    }
}
