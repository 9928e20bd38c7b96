//! The data that the self-test exchanges with a holder.
//!
//! A holder is a process that leases one device, and starts a CUDA process that allocates memory on
//! it. Each of the two gets its [`Task`] as a JSON argument, and prints each [`Event`] as a line of
//! JSON. Closing the holder's stdin cancels it. All three processes run the same binary, so the
//! format is free to change between versions.

use serde::{Deserialize, Serialize};

use crate::host::gpu::leasing::WaitReason;
use crate::host::process::tree::Exit;

/// The first argument, which makes this binary carry out a [`Task`].
pub const MODE: &str = "__holder";

/// The job of a process that runs in this mode.
#[derive(Serialize, Deserialize)]
pub enum Task {
    /// The holder leases the device with this UUID, and starts the CUDA process on it.
    Lease {
        uuid: String,
        bytes: u64,
        access: Access,
    },
    /// The CUDA process runs a kernel, allocates memory, and then sleeps until it is killed.
    Allocate { bytes: u64 },
}

/// How much of the device a holder leases.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Access {
    Whole,
    /// The holder leases only the bytes that it allocates.
    Shared,
}

/// A message from a holder or its CUDA process to the self-test.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// The holder is waiting for its lease.
    Waiting(WaitReason),
    /// The CUDA process has allocated its memory.
    Holding { cuda_pid: i32 },
    /// The CUDA process has exited, although the holder was not cancelled.
    CudaProcessExited(Exit),
}

pub fn to_json(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("tasks and events contain only strings and integers")
}
