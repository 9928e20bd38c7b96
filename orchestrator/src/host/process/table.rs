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
    /// Its start or, for a leak, that of its oldest leaked ancestor.
    pub origin: Moment,
}

/// A place in the order of process starts. The kernel's clock ticks every 10 ms, and within a tick pids rise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment {
    pub tick: u64,
    pub pid: i32,
}

impl Moment {
    /// Every process that starts from now on has a later one.
    pub fn now() -> Self {
        let mut uptime = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: `uptime` is valid to write.
        unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut uptime) };
        let uptime = Duration::new(uptime.tv_sec as u64, uptime.tv_nsec as u32);
        let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
        let last_pid = load
            .split_whitespace()
            .last()
            .and_then(|pid| pid.parse().ok());
        Self {
            tick: uptime.as_millis() as u64 * procfs::ticks_per_second() / 1000,
            pid: last_pid.unwrap_or(0),
        }
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} (pid {})", self.command, self.pid)
    }
}

/// A row of the process table.
#[derive(Clone, Debug, Default)]
pub struct Row {
    pub pid: i32,
    pub parent: i32,
    pub session: i32,
    pub started: u64,
    /// Read with the rest, since the process may be gone a moment later.
    pub locks_limit: u64,
    /// False for a zombie, which holds nothing but its pid.
    pub alive: bool,
    name: String,
}

impl Row {
    fn read(pid: i32) -> Option<Self> {
        let stat = stat(pid)?;
        let alive = !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1;
        let (parent, session, started) = (stat.ppid, stat.session, stat.starttime);
        Some(Self {
            pid,
            parent,
            session,
            started,
            locks_limit: locks_limit(pid),
            alive,
            name: stat.comm,
        })
    }

    pub fn describe(&self) -> Process {
        const LONGEST: usize = 500;
        let line = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        let line: String = String::from_utf8_lossy(&line)
            .chars()
            .take(LONGEST)
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect();
        let command = if line.trim().is_empty() {
            &self.name
        } else {
            line.trim()
        };
        Process {
            pid: self.pid as u32,
            command: command.to_owned(),
            origin: self.birth(),
        }
    }

    pub fn birth(&self) -> Moment {
        Moment {
            tick: self.started,
            pid: self.pid,
        }
    }

    /// True from the moment that a fatal signal is sent, which for a large process is long before its parent hears.
    pub fn is_dying(&self) -> bool {
        const PF_EXITING: u32 = 0x4;
        const PF_SIGNALED: u32 = 0x400;
        stat(self.pid)
            .filter(|now| now.starttime == self.started)
            .is_none_or(|now| {
                // A first thread may end alone.
                let ending = if now.num_threads > 1 {
                    PF_SIGNALED
                } else {
                    PF_SIGNALED | PF_EXITING
                };
                now.signal >> (libc::SIGKILL - 1) & 1 == 1 || now.flags & ending != 0
            })
    }

    fn children(pid: i32) -> Vec<Self> {
        let threads = fs::read_dir(format!("/proc/{pid}/task"))
            .into_iter()
            .flatten()
            .flatten();
        let listed: String = threads
            .flat_map(|thread| fs::read_to_string(thread.path().join("children")))
            .collect();
        listed
            .split_whitespace()
            .filter_map(|child| Self::read(child.parse().ok()?))
            .collect()
    }

    pub fn catches(&self, signal: i32) -> bool {
        let status = procfs::process::Status::from_file(format!("/proc/{}/status", self.pid));
        (1..=64).contains(&signal)
            && status.is_ok_and(|status| status.sigcgt >> (signal - 1) & 1 == 1)
    }

    /// Returns whether the signal was sent.
    pub fn signal(&self, signal: Signal) -> bool {
        let Some(pid) = Pid::from_raw(self.pid) else {
            return false;
        };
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

fn stat(pid: i32) -> Option<Stat> {
    // A process chooses its own name, which need not be UTF-8.
    let text = fs::read(format!("/proc/{pid}/stat")).ok()?;
    Stat::from_read(String::from_utf8_lossy(&text).as_bytes()).ok()
}

/// The soft `RLIMIT_LOCKS`. Pid 0 is this process.
pub fn locks_limit(pid: i32) -> u64 {
    let mut limit = libc::rlimit64 {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is valid to write, and stays zero on failure.
    unsafe { libc::prlimit64(pid, libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit) };
    limit.rlim_cur
}

/// The rows below a process, without reading the thousands of others on a large node, if the kernel lists children.
fn table_below(pid: i32) -> Vec<Row> {
    if !std::path::Path::new("/proc/thread-self/children").exists() {
        return table();
    }
    let (mut rows, mut next) = (Row::children(pid), 0);
    while let Some(parent) = rows.get(next).map(|row| row.pid) {
        rows.extend(Row::children(parent));
        next += 1;
    }
    // A process whose parent ended meanwhile has moved up.
    let seen: HashSet<i32> = rows.iter().map(|row| row.pid).collect();
    if Row::children(pid).iter().all(|row| seen.contains(&row.pid)) {
        rows
    } else {
        table()
    }
}

/// A process can fork and exit in the time that one pass takes, so ever shorter passes add those born meanwhile.
pub fn table() -> Vec<Row> {
    const PASSES: usize = 5;
    let (mut rows, mut listed) = (Vec::new(), HashSet::new());
    for _ in 0..PASSES {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
        let new: Vec<i32> = pids.filter(|&pid| listed.insert(pid)).collect();
        if new.is_empty() {
            break;
        }
        rows.extend(new.into_iter().filter_map(Row::read));
    }
    rows
}

/// The roots and their descendants, parents first, without the branches that `follow` refuses.
pub fn family(
    table: &[Row],
    is_root: impl Fn(&Row) -> bool,
    follow: impl Fn(&Row) -> bool,
) -> Vec<Row> {
    let mut children: HashMap<i32, Vec<&Row>> = HashMap::new();
    table
        .iter()
        .for_each(|row| children.entry(row.parent).or_default().push(row));
    let mut found: Vec<&Row> = table.iter().filter(|row| is_root(row)).collect();
    let mut seen: HashSet<i32> = found.iter().map(|row| row.pid).collect();
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        // A child older than its parent belonged to an earlier owner of that pid.
        let own = children
            .remove(&parent.pid)
            .into_iter()
            .flatten()
            .filter(|child| child.started >= parent.started);
        found.extend(own.filter(|child| follow(child) && seen.insert(child.pid)));
        next += 1;
    }
    found.into_iter().cloned().collect()
}

/// The living descendants of a process whose pid the caller knows to be current.
pub fn descendants(pid: i32) -> Vec<Row> {
    family(&table_below(pid), |row| row.parent == pid, |_| true)
        .into_iter()
        .filter(|row| row.alive)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_leaves_out_strangers_refused_branches_and_children_of_a_reused_pid() {
        let rows = [
            (10, 1, 50),
            (11, 10, 60),
            (12, 11, 60),
            (13, 10, 40),
            (14, 10, 70),
            (15, 14, 80),
            (20, 1, 90),
        ];
        let table = rows.map(|(pid, parent, started)| Row {
            pid,
            parent,
            started,
            ..Row::default()
        });
        let found = family(&table, |row| row.pid == 10, |row| row.pid != 14);
        assert_eq!(
            found.iter().map(|row| row.pid).collect::<Vec<_>>(),
            [10, 11, 12]
        );
    }

    #[test]
    fn a_signal_misses_a_pid_that_started_at_another_time() {
        let me = Row::read(std::process::id() as i32).unwrap();
        assert!(me.signal(Signal::CONT));
        assert!(
            !Row {
                started: me.started + 1,
                ..me
            }
            .signal(Signal::CONT)
        );
    }
}
