//! What is on a device now, and whether that keeps tests off it.

use std::fmt;

use super::{Device, MIB};

/// What a driver or a display may add to an idle device.
pub const SLACK: u64 = 512 * MIB;
/// Programs that hold no more than this together have hardly more than a context, as an idle notebook or a desktop does.
const BARE_CONTEXTS: u64 = 1024 * MIB;
/// Less than any context takes. The MPS server, which lets others into an exclusive-process device, holds this little.
const NO_CONTEXT: u64 = 64 * MIB;

/// `None` while the driver does not answer.
pub type Reading = Option<Result<Usage, String>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// In bytes. A device that shares the host's memory does not count it.
    pub memory: Option<u64>,
    /// Those that compute on it. In a container the driver may list none.
    pub programs: Vec<Program>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Program {
    /// It may be of another PID namespace, so it is only ever shown.
    pub pid: u32,
    #[serde(rename = "memory_bytes")]
    pub memory: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Programs(Vec<Program>),
    /// So many bytes are in use, and belong to no program.
    Memory(u64),
    /// The driver does not answer.
    Silence,
}

impl Usage {
    /// A program whose share is unknown may hold all that is in use.
    fn held_by_programs(&self) -> u64 {
        let shares: Option<u64> = self.programs.iter().map(|program| program.memory).sum();
        shares.or(self.memory).unwrap_or(0)
    }

    /// Memory that no program holds. On a GPU that is a NUMA node, such as GH200 and GB200, the kernel keeps pages
    /// after their process has ended and frees them on demand, so there the figure means nothing.
    pub fn unowned_memory(&self, device: &Device) -> Option<u64> {
        Some(
            self.memory
                .filter(|_| !device.is_numa_node)?
                .saturating_sub(self.held_by_programs()),
        )
    }

    /// Among devices that are free, the lowest is taken first.
    pub fn load(&self, device: &Device) -> (bool, u64) {
        let bytes = self.held_by_programs() + self.unowned_memory(device).unwrap_or(0);
        (!self.programs.is_empty(), bytes / BARE_CONTEXTS)
    }

    pub fn has_working_programs(&self, device: &Device) -> bool {
        let has_unknown_shares = self.programs.iter().any(|program| program.memory.is_none());
        let harmless = match device.memory {
            _ if device.is_exclusive_process => NO_CONTEXT,
            // As on WSL, where most of what is in use may be the desktop's.
            Some(total) if has_unknown_shares => total / 2,
            _ => BARE_CONTEXTS,
        };
        self.held_by_programs() > harmless
    }

    /// Whether a context that was made since `before` shows in the list, with its memory.
    pub fn accounts_for_new_context(&self, before: &Self) -> bool {
        let has_all_shares = self.programs.iter().all(|program| program.memory.is_some());
        has_all_shares && self.held_by_programs() > before.held_by_programs() + NO_CONTEXT
    }

    /// Whether a sharer's amount is free, as far as the driver's figure says.
    pub fn has_room_for(&self, device: &Device, bytes: u64) -> bool {
        let known = self
            .memory
            .zip(device.memory)
            .filter(|_| !device.is_numa_node);
        known.is_none_or(|(used, total)| used.saturating_sub(SLACK) + bytes <= total)
    }

    /// Whether more is on the device than `before`: by over `bytes` of memory or, where that means nothing, by a program.
    pub fn exceeds(&self, before: &Self, device: &Device, bytes: u64) -> bool {
        match self
            .memory
            .zip(before.memory)
            .filter(|_| !device.is_numa_node)
        {
            Some((now, before)) => now > before + bytes,
            None => self.programs.len() > before.programs.len(),
        }
    }

    /// For a device that should have nothing on it. `least_unowned` is the lowest that this run has seen there.
    pub fn obstacle(&self, device: &Device, least_unowned: u64) -> Option<Obstacle> {
        if self.has_working_programs(device) {
            return Some(Obstacle::Programs(self.programs.clone()));
        }
        self.memory_obstacle(device, least_unowned)
    }

    /// A desktop may keep some memory for good, but a device that was half full from the start is someone else's.
    pub fn memory_obstacle(&self, device: &Device, least_unowned: u64) -> Option<Obstacle> {
        let unowned = self.unowned_memory(device)?;
        (unowned > (least_unowned + SLACK).min(device.memory? / 2))
            .then_some(Obstacle::Memory(unowned))
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "pid {}", self.pid)?;
        self.memory
            .map_or(Ok(()), |bytes| write!(f, " ({} MiB)", bytes / MIB))
    }
}

pub fn list(programs: &[Program]) -> String {
    Vec::from_iter(programs.iter().map(Program::to_string)).join(", ")
}
