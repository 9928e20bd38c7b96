//! Traces which paths the processes of a tree use, without root. Start with `events.rs`.
//!
//! The keeper starts the tree's leader under a seccomp filter, which all descendants inherit. The
//! kernel then pauses each system call that names a path, until the keeper has noted it. `calls`
//! lists those calls, `filter` installs the filter, `paused_call` decodes a call, and `listener`
//! writes the trace.

mod calls;
pub mod events;
mod filter;
mod listener;
mod paused_call;

pub use calls::{CHANGED_MOUNTS, NOTE_DESCRIPTOR, send_note};
pub use filter::check_support;
pub use listener::Tracer;

/// These programs have their work done outside the tree, by a daemon or on another machine.
pub const REMOTE_LAUNCHERS: [&str; 12] = [
    "bazel",
    "docker",
    "docker-compose",
    "kubectl",
    "nerdctl",
    "salloc",
    "sbatch",
    "sccache",
    "srun",
    "ssh",
    "systemctl",
    "systemd-run",
];
