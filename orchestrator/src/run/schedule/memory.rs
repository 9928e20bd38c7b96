//! A driver can take many seconds to give back the memory of a process. No server or worker starts before it has.

use super::events::Effect;
use super::state::{Lease, Memory, Turn};

impl Turn<'_, '_> {
    pub fn note_tree_gone(&mut self) {
        let has_gpus =
            matches!(self.part.lease, Lease::Held(need) if self.work.needs[need].gpus > 0);
        self.part.memory = match self.part.memory {
            Memory::Back if has_gpus && self.work.policy.awaits_memory => Memory::Unchecked,
            Memory::Checking { .. } => Memory::Checking { is_stale: true },
            other => other,
        };
    }

    /// Begins a check if one is due.
    pub fn memory_is_back(&mut self) -> bool {
        if let (Memory::Unchecked, Lease::Held(need)) = (self.part.memory, self.part.lease) {
            self.part.memory = Memory::Checking { is_stale: false };
            self.ask(Effect::AwaitMemory(need));
        }
        self.part.memory == Memory::Back
    }

    /// A part whose memory is stuck gives up its lease, and asks for another: the machine may have a sound GPU left.
    pub fn memory_checked(&mut self, is_back: bool) {
        let Memory::Checking { is_stale } = self.part.memory else {
            return;
        };
        self.part.memory = match (is_back, is_stale) {
            (true, false) => Memory::Back,
            (true, true) => Memory::Unchecked,
            (false, _) => Memory::Stuck,
        };
        if let (false, Some(worker)) = (is_back, &mut self.part.worker) {
            worker.promised = None;
        }
    }
}
