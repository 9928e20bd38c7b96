//! Ends trees that lost their keeper. Every tree has a mark, which its processes inherit, and a ledger entry that
//! stays locked while its keeper or its runner lives.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, geteuid, getrlimit, setrlimit, waitpid,
};
use serde::{Deserialize, Serialize};

use super::table::{self, Process, Row};
use crate::error::{Error, Result};
use crate::host::backoff::Backoff;
use crate::host::locks::folder::{Folder, Hold, is_held};
use crate::host::random;

/// The most grace that a tree gets once its runner or keeper is dead.
pub const ORPHAN_GRACE: Duration = Duration::from_secs(2);
const SWEEP_PATIENCE: Duration = Duration::from_secs(15);
/// When to drop an entry of another PID namespace, whose processes we cannot look for.
const FOREIGN_ENTRY_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

/// A random value of the soft `RLIMIT_LOCKS`, which Linux no longer enforces. Unlike a variable, it survives
/// `clearenv` and `setproctitle`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mark(u64);

impl Mark {
    const TAG: u64 = 0x4c1;
    const RANDOM_BITS: u32 = 52;

    fn checked(value: u64) -> Option<Self> {
        (value >> Self::RANDOM_BITS == Self::TAG).then_some(Self(value))
    }

    fn of(row: &Row) -> Option<Self> {
        Self::checked(row.locks_limit)
    }

    fn ours() -> Option<Self> {
        Self::checked(table::locks_limit(0))
    }

    /// Under a finite hard limit the tree stays unmarked, which only matters if its keeper is killed.
    pub fn wear(self) {
        let _ = setrlimit(
            Resource::Locks,
            Rlimit {
                current: Some(self.0),
                ..getrlimit(Resource::Locks)
            },
        );
    }

    fn name(self) -> String {
        format!("{:x}", self.0)
    }
}

#[derive(Serialize, Deserialize)]
struct Record {
    pid_namespace: u64,
    /// The GPU claims under which the tree runs, outermost first.
    claims: Vec<u64>,
}

pub struct Entry {
    pub mark: Mark,
    pub path: PathBuf,
    pub lock: File,
}

impl Entry {
    pub fn new(holds: &[Hold]) -> Result<Self> {
        let folder = Folder::open("trees")?;
        let mark =
            Mark(Mark::TAG << Mark::RANDOM_BITS | random::number() >> (64 - Mark::RANDOM_BITS));
        let claims = enclosing_claims()
            .into_iter()
            .chain(holds.iter().filter_map(|hold| hold.0.claim))
            .collect();
        let record = serde_json::to_vec(&Record {
            pid_namespace: pid_namespace(),
            claims,
        })
        .map_err(Into::into);
        let lock = record.and_then(|record| folder.publish(&mark.name(), &record));
        Ok(Self {
            mark,
            path: folder.path(&mark.name()),
            lock: lock.map_err(|cause| folder.fault(cause))?,
        })
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn pid_namespace() -> u64 {
    fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino())
}

fn read(file: &File) -> Option<Record> {
    serde_json::from_reader(std::io::BufReader::new(file)).ok()
}

/// The claims of the runs inside whose tests this process runs, outermost first.
pub fn enclosing_claims() -> Vec<u64> {
    let record = Mark::ours().and_then(|mark| {
        read(
            &Folder::open("trees")
                .ok()?
                .existing(&mark.name(), false)
                .ok()?,
        )
    });
    record.map(|record| record.claims).unwrap_or_default()
}

/// Ends what is left of this user's trees (for root, anyone's) whose runner and keeper are both dead, and
/// removes the temporary folders of dead runs.
pub fn sweep() -> Result<Vec<Process>> {
    let ended = end_abandoned_trees();
    crate::host::scratch::remove_abandoned();
    ended
}

pub fn end_abandoned_trees() -> Result<Vec<Process>> {
    let folder = Folder::open("trees")?;
    let names = folder.names().map_err(|cause| folder.fault(cause))?;
    let marks: HashSet<Mark> = names
        .iter()
        .filter_map(|name| abandoned(&folder, name))
        .collect();
    if marks.is_empty() {
        return Ok(Vec::new());
    }
    // A descendant with another mark is a nested run's: it has a keeper or an entry of its own.
    let find = || {
        let marked = |row: &Row| Mark::of(row).is_some_and(|mark| marks.contains(&mark));
        let family = table::family(&table::table(), marked, |row| Mark::of(row).is_none());
        family.into_iter().filter(|row| row.alive).collect()
    };
    let ended = end_all(find, ORPHAN_GRACE, Some(SWEEP_PATIENCE))?;
    for mark in &marks {
        let _ = fs::remove_file(folder.path(&mark.name()));
    }
    Ok(ended)
}

fn abandoned(folder: &Folder, name: &str) -> Option<Mark> {
    let mark =
        Mark::checked(u64::from_str_radix(name, 16).ok()?).filter(|mark| mark.name() == name)?;
    let file = folder.existing(name, false).ok()?;
    let about = file.metadata().ok()?;
    let ours = geteuid().is_root() || about.uid() == geteuid().as_raw();
    if !ours || is_held(&file).ok()? || Mark::ours() == Some(mark) {
        return None;
    }
    if read(&file)?.pid_namespace == pid_namespace() {
        return Some(mark);
    }
    if about.modified().ok()?.elapsed().ok()? > FOREIGN_ENTRY_LIFE {
        let _ = fs::remove_file(folder.path(name));
    }
    None
}

/// Ends the tree of our own dead keeper. The keeper must be unreaped, so that its pid still names its session.
pub fn rescue(mark: Mark, keeper: i32, grace: Duration) {
    let me = std::process::id() as i32;
    let mut marks = HashSet::from([mark]);
    let find = || {
        let is_root = |row: &Row| {
            row.session == keeper || Mark::of(row).is_some_and(|mark| marks.contains(&mark))
        };
        let mut family = table::family(&table::table(), is_root, |_| true);
        family.retain(|row| row.pid != keeper);
        // Trees of nested runs belong to this one, and stay so when their parents die.
        marks.extend(
            family
                .iter()
                .filter_map(Mark::of)
                .filter(|&mark| Some(mark) != Mark::ours()),
        );
        // Orphans come to us. Reaping them by pid leaves the status of our other children to their owners.
        for zombie in family.iter().filter(|row| !row.alive && row.parent == me) {
            let _ = waitpid(Pid::from_raw(zombie.pid), WaitOptions::NOHANG);
        }
        family.into_iter().filter(|row| row.alive).collect()
    };
    // With no limit on patience there is no error.
    let _ = end_all(find, grace.min(ORPHAN_GRACE), None);
}

fn end_all(
    mut find: impl FnMut() -> Vec<Row>,
    grace: Duration,
    patience: Option<Duration>,
) -> Result<Vec<Process>> {
    let (began, mut backoff) = (Instant::now(), Backoff::up_to(Duration::from_millis(100)));
    let mut seen = BTreeMap::new();
    // One reading of /proc can miss a process that forks and exits during it.
    let mut empty_readings = 0;
    while empty_readings < 2 {
        let rows = find();
        empty_readings = if rows.is_empty() {
            empty_readings + 1
        } else {
            0
        };
        if let Some(row) = rows
            .first()
            .filter(|_| patience.is_some_and(|patience| began.elapsed() > patience))
        {
            return Err(Error::Machine(format!(
                "{}, left by a dead run, cannot be killed",
                row.describe()
            )));
        }
        for row in &rows {
            seen.entry((row.started, row.pid)).or_insert_with(|| {
                let process = row.describe();
                row.ask_to_end();
                process
            });
            if began.elapsed() >= grace {
                row.signal(Signal::KILL);
            }
        }
        backoff.sleep();
    }
    Ok(seen.into_values().collect())
}
