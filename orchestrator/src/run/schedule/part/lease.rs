//! The transitions of a part's lease, and of the GPU memory on it.
//!
//! A driver can take many seconds to free the memory of a process that has exited. No server or
//! worker starts until it has.

use super::machine::PartMachine;
use super::state::MemoryState;
use crate::results::journal::fault::{FaultCode, Severity};
use crate::results::journal::record::Attempt;
use crate::run::schedule::events::Effect;
use crate::run::schedule::indexes::NeedIndex;
use crate::run::schedule::status::LeaseState;
use crate::run::schedule::workload::QueuedTest;
use crate::runners::ending::Ending;

impl PartMachine<'_, '_> {
    pub(super) fn request_lease(&mut self, need: NeedIndex) {
        self.state.lease = LeaseState::Requested(need);
        self.emit(Effect::AcquireLease(need));
    }

    pub(super) fn on_lease_granted(&mut self) {
        if let LeaseState::Requested(need) = self.state.lease {
            self.state.lease = LeaseState::Held(need);
        }
    }

    pub(super) fn on_lease_refused(&mut self, reason: String) {
        let LeaseState::Requested(need) = self.state.lease else {
            return;
        };
        self.state.lease = LeaseState::None;
        self.record_fault(FaultCode::Machine, Severity::Machine, reason.clone(), None);
        let tests = &self.workload.tests;
        let not_run = Attempt::new("", Ending::NotRun, Some(reason));
        self.give_up_tests(&not_run, |test| tests[test].need == need);
    }

    /// Whether the part holds or has requested a lease that is of no use for its next test.
    pub(super) fn must_release_lease(&self, next: Option<&QueuedTest>) -> bool {
        let (LeaseState::Requested(need) | LeaseState::Held(need)) = self.state.lease else {
            return false;
        };
        let suits_next = next.is_some_and(|next| self.workload.tests[next.test].need == need);
        !suits_next || self.state.memory == MemoryState::Stuck
    }

    pub(super) fn release_lease(&mut self) {
        self.state.lease = LeaseState::None;
        self.state.memory = MemoryState::Free;
        self.emit(Effect::ReleaseLease);
    }

    /// To be called whenever the process tree of a worker or server has gone.
    pub(super) fn invalidate_memory_check(&mut self) {
        let holds_gpus = match self.state.lease {
            LeaseState::Held(need) => self.workload.needs[need].gpus > 0,
            _ => false,
        };
        match &mut self.state.memory {
            MemoryState::Free if holds_gpus && self.workload.policy.can_check_memory => {
                self.state.memory = MemoryState::Unchecked;
            }
            MemoryState::Checking { is_stale } => *is_stale = true,
            _ => {}
        }
    }

    /// Returns whether the memory is known to be free, and begins a check if one is needed.
    pub(super) fn ensure_memory_is_free(&mut self) -> bool {
        if self.state.memory == MemoryState::Unchecked
            && let LeaseState::Held(need) = self.state.lease
        {
            self.state.memory = MemoryState::Checking { is_stale: false };
            self.emit(Effect::AwaitMemory(need));
        }
        self.state.memory == MemoryState::Free
    }

    pub(super) fn on_memory_free(&mut self) {
        let MemoryState::Checking { is_stale } = self.state.memory else {
            return;
        };
        self.state.memory = if is_stale {
            MemoryState::Unchecked
        } else {
            MemoryState::Free
        };
    }

    /// The part will finish its worker, release its lease and ask for another, since the machine
    /// may have a healthy GPU left.
    pub(super) fn on_memory_stuck(&mut self) {
        if !matches!(self.state.memory, MemoryState::Checking { .. }) {
            return;
        }
        self.state.memory = MemoryState::Stuck;
        if let Some(worker) = &mut self.state.worker {
            worker.announced_next = None;
        }
    }
}
