//! The programs and the memory in use on a device, and whether they keep tests off it.

use std::fmt;

use serde::Serialize;

use super::device::{Device, MIB};

/// How much memory a driver or a display may add to an idle device.
pub const MEMORY_TOLERANCE: u64 = 512 * MIB;
/// Programs that together hold no more than this count as idle. They have little more than a CUDA
/// context, like an idle notebook or a desktop.
const IDLE_PROGRAMS_MEMORY: u64 = 1024 * MIB;
/// Every CUDA context takes more memory than this. The MPS server, which lets other programs into
/// an exclusive-process device, takes less.
const LESS_THAN_A_CONTEXT: u64 = 64 * MIB;

/// The result of asking the driver about a device.
pub enum Reading {
    Usage(Usage),
    /// The driver returned this error.
    Failed(String),
    /// The driver has not answered yet.
    NoAnswer,
}

/// The state of a device at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The bytes in use. A device that shares the host's memory does not report them.
    pub memory: Option<u64>,
    /// The programs that compute on the device. In a container, the driver may list none.
    pub programs: Vec<Program>,
}

/// A process that the driver lists on a device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Program {
    /// The pid may belong to another PID namespace, so it is displayed but never signalled.
    pub pid: u32,
    #[serde(rename = "memory_bytes")]
    pub memory: Option<u64>,
}

/// Why a device cannot be given to tests now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// These programs are working on the device.
    Programs(Vec<Program>),
    /// This many bytes are in use, but belong to no program.
    UnownedMemory(u64),
    /// The driver does not answer.
    NoAnswer,
}

/// A coarse measure of how much a free device is used. The lowest load is leased first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Load {
    has_programs: bool,
    /// The memory in use, in whole multiples of [`IDLE_PROGRAMS_MEMORY`].
    memory_steps: u64,
}

impl Reading {
    pub fn into_usage(self) -> Option<Usage> {
        match self {
            Self::Usage(usage) => Some(usage),
            Self::Failed(_) | Self::NoAnswer => None,
        }
    }
}

impl Usage {
    /// The bytes in use, unless that figure means nothing on this device.
    ///
    /// On a GPU that is a NUMA node, such as GH200 and GB200, the kernel keeps pages after their
    /// process has exited, and frees them on demand.
    fn reliable_memory(&self, device: &Device) -> Option<u64> {
        if device.is_numa_node {
            return None;
        }
        self.memory
    }

    /// The bytes that the listed programs hold. If the driver does not give every program's
    /// amount, the programs are assumed to hold all the memory that is in use.
    fn held_by_programs(&self) -> u64 {
        let sum: Option<u64> = self.programs.iter().map(|program| program.memory).sum();
        sum.or(self.memory).unwrap_or(0)
    }

    fn knows_memory_of_every_program(&self) -> bool {
        self.programs.iter().all(|program| program.memory.is_some())
    }

    /// The bytes that are in use but belong to no listed program.
    pub fn unowned_memory(&self, device: &Device) -> Option<u64> {
        let used = self.reliable_memory(device)?;
        Some(used.saturating_sub(self.held_by_programs()))
    }

    pub fn load(&self, device: &Device) -> Load {
        let bytes = self.held_by_programs() + self.unowned_memory(device).unwrap_or(0);
        Load {
            has_programs: !self.programs.is_empty(),
            memory_steps: bytes / IDLE_PROGRAMS_MEMORY,
        }
    }

    /// Whether the programs on the device hold more memory than idle programs would.
    pub fn has_working_programs(&self, device: &Device) -> bool {
        self.held_by_programs() > self.harmless_memory(device)
    }

    /// How many bytes other programs may hold without keeping tests off the device.
    fn harmless_memory(&self, device: &Device) -> u64 {
        if device.is_exclusive_process {
            return LESS_THAN_A_CONTEXT;
        }
        // On WSL the amounts are unknown, and most of the memory in use may be the desktop's.
        if let Some(total) = device.memory
            && !self.knows_memory_of_every_program()
        {
            return total / 2;
        }
        IDLE_PROGRAMS_MEMORY
    }

    /// Whether the list of programs shows the memory of a context that was created since `before`.
    pub fn lists_new_context(&self, before: &Self) -> bool {
        self.knows_memory_of_every_program()
            && self.held_by_programs() > before.held_by_programs() + LESS_THAN_A_CONTEXT
    }

    /// Whether `bytes` more would fit on the device. True if the driver gives no reliable figure.
    pub fn has_room_for(&self, device: &Device, bytes: u64) -> bool {
        match (self.reliable_memory(device), device.memory) {
            (Some(used), Some(total)) => used.saturating_sub(MEMORY_TOLERANCE) + bytes <= total,
            _ => true,
        }
    }

    /// Whether the memory in use has grown by more than `margin` bytes since `before`.
    ///
    /// If the driver gives no reliable figure, this compares the numbers of programs instead.
    pub fn exceeds(&self, before: &Self, device: &Device, margin: u64) -> bool {
        match (self.reliable_memory(device), before.reliable_memory(device)) {
            (Some(used_now), Some(used_before)) => used_now > used_before + margin,
            _ => self.programs.len() > before.programs.len(),
        }
    }

    /// The obstacle, if any, on a device that should have nothing on it.
    ///
    /// `lowest_unowned` is the least unowned memory that this run has seen on the device.
    pub fn obstacle(&self, device: &Device, lowest_unowned: u64) -> Option<Obstacle> {
        if self.has_working_programs(device) {
            return Some(Obstacle::Programs(self.programs.clone()));
        }
        self.memory_obstacle(device, lowest_unowned)
    }

    /// As [`Self::obstacle`], for a device on which programs are expected.
    pub fn memory_obstacle(&self, device: &Device, lowest_unowned: u64) -> Option<Obstacle> {
        let unowned = self.unowned_memory(device)?;
        let total = device.memory?;
        // A desktop may keep some memory permanently. But if a device was half full from the
        // start, someone else is using it.
        let allowed = (lowest_unowned + MEMORY_TOLERANCE).min(total / 2);
        (unowned > allowed).then_some(Obstacle::UnownedMemory(unowned))
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "pid {}", self.pid)?;
        if let Some(bytes) = self.memory {
            write!(f, " ({} MiB)", bytes / MIB)?;
        }
        Ok(())
    }
}

/// Formats items for a message, such as "pid 7 (300 MiB), pid 9".
pub fn comma_separated(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(", ")
}
