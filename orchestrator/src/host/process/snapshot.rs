//! Reads one process from `/proc`, and signals it.
//!
//! A process is identified by its pid together with its start time, so a signal never reaches a
//! later process that has reused the pid.

use std::fs;

use procfs::FromRead;
use procfs::process::{Stat, Status};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};

use super::info::{Process, StartTime};
use crate::host::signals::mask_contains;

/// A longer command line is cut to this many characters.
const MAX_COMMAND_LENGTH: usize = 500;
/// The kernel's flag for a thread that is exiting.
const PF_EXITING: u32 = 0x4;
/// The kernel's flag for a thread that a signal has killed.
const PF_SIGNALED: u32 = 0x400;

/// The state of a process at the time when it was read.
#[derive(Clone, Debug, Default)]
pub struct ProcessSnapshot {
    pub pid: i32,
    pub parent: i32,
    pub session: i32,
    /// When the process started, in clock ticks since boot.
    pub start_tick: u64,
    /// The soft `RLIMIT_LOCKS`, which holds the tree id. It is read together with the other fields,
    /// because the process may be gone a moment later.
    pub locks_limit: u64,
    /// This is false for a zombie, which holds no resource but its pid.
    pub is_alive: bool,
    /// The kernel's short name for the process.
    pub name: String,
}

impl ProcessSnapshot {
    /// Returns `None` if there is no such process.
    pub fn read(pid: i32) -> Option<Self> {
        let stat = read_stat(pid)?;
        // A process whose main thread has exited looks like a zombie while its other threads run.
        let is_alive = !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1;
        Some(Self {
            pid,
            parent: stat.ppid,
            session: stat.session,
            start_tick: stat.starttime,
            locks_limit: read_locks_limit(pid),
            is_alive,
            name: stat.comm,
        })
    }

    /// Describes the process by its command line, or by its name if it has none or is gone.
    pub fn describe(&self) -> Process {
        let command_line = self.read_command_line();
        let command = match command_line.trim() {
            "" => &self.name,
            trimmed => trimmed,
        };
        Process {
            pid: self.pid as u32,
            command: command.to_owned(),
            origin: self.start_time(),
        }
    }

    /// The arguments on one line, with spaces for the NULs between them and for control characters.
    fn read_command_line(&self) -> String {
        let bytes = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&bytes)
            .chars()
            .take(MAX_COMMAND_LENGTH)
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect()
    }

    /// The start time includes the pid, so it also identifies the process.
    pub fn start_time(&self) -> StartTime {
        StartTime {
            tick: self.start_tick,
            pid: self.pid,
        }
    }

    /// Whether the process is gone, is exiting, or has been sent a fatal signal.
    ///
    /// For a process with much memory, this is true long before its parent is notified.
    pub fn is_dying(&self) -> bool {
        let Some(stat) = self.current_stat() else {
            return true;
        };
        // The flags are those of the main thread, which may exit while the other threads go on.
        let fatal_flags = if stat.num_threads > 1 {
            PF_SIGNALED
        } else {
            PF_SIGNALED | PF_EXITING
        };
        // The kernel marks a fatal signal by making SIGKILL pending for every thread.
        let has_fatal_signal = mask_contains(stat.signal, libc::SIGKILL);
        has_fatal_signal || stat.flags & fatal_flags != 0
    }

    /// Whether the process's initial environment has all of these `NAME=VALUE` pairs.
    pub fn was_started_with(&self, variables: &[String]) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.pid)).unwrap_or_default();
        variables.iter().all(|variable| {
            let mut pairs = environment.split(|&byte| byte == 0);
            pairs.any(|pair| pair == variable.as_bytes())
        })
    }

    pub fn has_handler_for(&self, signal: i32) -> bool {
        let Ok(status) = Status::from_file(format!("/proc/{}/status", self.pid)) else {
            return false;
        };
        (1..=64).contains(&signal) && mask_contains(status.sigcgt, signal)
    }

    /// Sends the signal, unless the process is gone. Returns whether the signal was sent.
    pub fn signal(&self, signal: Signal) -> bool {
        let Some(pid) = Pid::from_raw(self.pid) else {
            return false;
        };
        // The pidfd is opened before the start time is checked. If the pid is reused after the
        // check, the pidfd still refers to the process that was checked.
        let pidfd = pidfd_open(pid, PidfdFlags::empty());
        if self.current_stat().is_none() {
            return false;
        }
        match pidfd {
            Ok(pidfd) => pidfd_send_signal(pidfd, signal).is_ok(),
            // Linux before 5.3 has no pidfds, and a container's seccomp filter may refuse them.
            Err(_) => kill_process(pid, signal).is_ok(),
        }
    }

    /// Sends SIGTERM, and then SIGCONT, because a stopped process does not act on SIGTERM.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
        self.signal(Signal::CONT);
    }

    /// Reads the process again. Returns `None` if it is gone, even if its pid is in use again.
    fn current_stat(&self) -> Option<Stat> {
        read_stat(self.pid).filter(|stat| stat.starttime == self.start_tick)
    }
}

fn read_stat(pid: i32) -> Option<Stat> {
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // A process chooses its own name, which need not be the valid UTF-8 that the parser requires.
    let text = String::from_utf8_lossy(&bytes);
    Stat::from_read(text.as_bytes()).ok()
}

/// The soft `RLIMIT_LOCKS` of a process, or 0 if it cannot be read. Pid 0 means this process.
pub fn read_locks_limit(pid: i32) -> u64 {
    let mut limit = libc::rlimit64 {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is valid to write, and stays zero on failure.
    unsafe { libc::prlimit64(pid, libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit) };
    limit.rlim_cur
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_misses_a_pid_that_started_at_another_time() {
        let this_process = ProcessSnapshot::read(std::process::id() as i32).unwrap();
        assert!(this_process.signal(Signal::CONT));

        let other_process_with_same_pid = ProcessSnapshot {
            start_tick: this_process.start_tick + 1,
            ..this_process
        };
        assert!(!other_process_with_same_pid.signal(Signal::CONT));
    }
}
