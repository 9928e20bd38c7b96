//! Finding and signalling processes. A process is its pid and its start time, so a reused pid is never hit.

use std::collections::{HashMap, HashSet};
use std::time::Duration;
use std::{fmt, fs};

use procfs::FromRead;
use procfs::process::Stat;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub command: String,
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} (pid {})", self.command, self.pid)
    }
}

/// A row of the process table.
#[derive(Clone, Debug, Default)]
pub(super) struct Row {
    pub pid: i32,
    pub parent: i32,
    pub session: i32,
    pub started: u64,
    /// False for a zombie, which holds nothing but its pid.
    pub alive: bool,
    name: String,
}

impl Row {
    fn read(pid: i32) -> Option<Self> {
        // A process chooses its own name, which need not be UTF-8.
        let text = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = Stat::from_read(String::from_utf8_lossy(&text).as_bytes()).ok()?;
        let alive = !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1;
        Some(Self { pid, parent: stat.ppid, session: stat.session, started: stat.starttime, alive, name: stat.comm })
    }

    pub fn describe(&self) -> Process {
        const LONGEST: usize = 500;
        let line = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        let line: String = String::from_utf8_lossy(&line)
            .chars()
            .take(LONGEST)
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect();
        let command = if line.trim().is_empty() { &self.name } else { line.trim() };
        Process { pid: self.pid as u32, command: command.to_owned() }
    }

    pub fn catches(&self, signal: i32) -> bool {
        let status = procfs::process::Status::from_file(format!("/proc/{}/status", self.pid));
        (1..=64).contains(&signal) && status.is_ok_and(|status| status.sigcgt >> (signal - 1) & 1 == 1)
    }

    /// Returns whether the signal was sent.
    pub fn signal(&self, signal: Signal) -> bool {
        let Some(pid) = Pid::from_raw(self.pid) else { return false };
        // Opened before the check, the descriptor cannot come to mean a later process.
        let pinned = pidfd_open(pid, PidfdFlags::empty());
        Self::read(self.pid).is_some_and(|now| now.started == self.started)
            && match pinned {
                Ok(pinned) => pidfd_send_signal(pinned, signal).is_ok(),
                // Linux before 5.3, or a container's filter.
                Err(_) => rustix::process::kill_process(pid, signal).is_ok(),
            }
    }

    /// A stopped process acts on TERM only once it is continued.
    pub fn ask_to_end(&self) {
        self.signal(Signal::TERM);
        self.signal(Signal::CONT);
    }
}

pub(super) fn table() -> Vec<Row> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Row::read(entry.file_name().to_str()?.parse().ok()?)).collect()
}

/// The roots and their descendants, parents first, without the branches that `follow` refuses.
pub(super) fn family(table: &[Row], is_root: impl Fn(&Row) -> bool, follow: impl Fn(&Row) -> bool) -> Vec<Row> {
    let mut children: HashMap<i32, Vec<&Row>> = HashMap::new();
    table.iter().for_each(|row| children.entry(row.parent).or_default().push(row));
    let mut found: Vec<&Row> = table.iter().filter(|row| is_root(row)).collect();
    let mut seen: HashSet<i32> = found.iter().map(|row| row.pid).collect();
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        // A child older than its parent belonged to an earlier owner of that pid.
        let own = children.remove(&parent.pid).into_iter().flatten().filter(|child| child.started >= parent.started);
        found.extend(own.filter(|child| follow(child) && seen.insert(child.pid)));
        next += 1;
    }
    found.into_iter().cloned().collect()
}

/// The living descendants of a process whose pid the caller knows to be current.
pub(super) fn descendants(pid: i32) -> Vec<Row> {
    family(&table(), |row| row.parent == pid, |_| true).into_iter().filter(|row| row.alive).collect()
}

/// Pauses for polling: short at first, since most waits are, then growing to a limit.
pub(super) struct Backoff {
    next: Duration,
    limit: Duration,
}

impl Backoff {
    pub fn up_to(limit: Duration) -> Self {
        Self { next: Duration::from_millis(2), limit }
    }

    pub fn pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = pause.mul_f32(1.1).min(self.limit);
        pause
    }

    pub fn sleep(&mut self) {
        std::thread::sleep(self.pause());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_leaves_out_strangers_refused_branches_and_children_of_a_reused_pid() {
        let rows = [(10, 1, 50), (11, 10, 60), (12, 11, 60), (13, 10, 40), (14, 10, 70), (15, 14, 80), (20, 1, 90)];
        let table = rows.map(|(pid, parent, started)| Row { pid, parent, started, ..Row::default() });
        let found = family(&table, |row| row.pid == 10, |row| row.pid != 14);
        assert_eq!(found.iter().map(|row| row.pid).collect::<Vec<_>>(), [10, 11, 12]);
    }

    #[test]
    fn a_signal_misses_a_pid_that_started_at_another_time() {
        let me = Row::read(std::process::id() as i32).unwrap();
        assert!(me.signal(Signal::CONT));
        assert!(!Row { started: me.started + 1, ..me }.signal(Signal::CONT));
    }
}
