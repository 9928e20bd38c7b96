//! Stores the machine's queue in the lock folder.
//!
//! Each claim is a JSON file, which its holders keep locked. One more file, the counter, holds the
//! last ticket number. The lock on the counter guards every change to the queue.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Arc, Mutex, MutexGuard};

use super::cancel::Cancel;
use super::policy::Claim;
use super::wakeup::{self, QUEUE_POLL_INTERVAL, QueueSnapshot};
use crate::error::{Error, Result};
use crate::host::backoff::Backoff;
use crate::host::debug_log::OrLog;
use crate::host::locks::folder::{LockFolder, is_held, was_acquired};
use crate::host::locks::lease_handle::{LeaseFiles, LeaseHandle};
use crate::host::mutex::lock;
use crate::host::random;

const COUNTER_FILE: &str = "counter";

/// The claims of all runs on the machine.
pub struct ClaimStore {
    pub folder: LockFolder,
}

/// The sole right to change the queue, among all threads and processes.
///
/// Functions that need this right take a reference to the lock as proof.
pub struct QueueLock {
    counter: File,
    _thread_lock: MutexGuard<'static, ()>,
}

impl Drop for QueueLock {
    fn drop(&mut self) {
        // Closing the file would not release the lock while a child process, between its fork and
        // its exec, has a copy of the descriptor.
        self.counter.unlock().or_log("unlock the queue of leases");
    }
}

/// A claim of this process. It leaves the queue when the last clone of its hold is dropped.
pub struct OwnClaim {
    pub claim: Claim,
    pub hold: LeaseHandle,
}

impl ClaimStore {
    pub fn open() -> Result<Self> {
        let folder = LockFolder::open("claims")?;
        Ok(Self { folder })
    }

    /// Turns a failure to use the lock folder into a machine fault.
    pub fn fault(&self, cause: io::Error) -> Error {
        self.folder.fault(cause)
    }

    /// Locks the queue, or returns `None` once cancelled.
    ///
    /// The lock is polled so that the wait can be cancelled, since its holder may be suspended.
    pub fn lock(&self, cancel: &Cancel) -> io::Result<Option<QueueLock>> {
        static THREAD_LOCK: Mutex<()> = Mutex::new(());

        self.folder.recreate_if_removed()?;
        let counter = self.folder.open_permanent(COUNTER_FILE)?;
        let mut backoff = Backoff::up_to(QUEUE_POLL_INTERVAL);
        while !cancel.is_cancelled() {
            let thread_lock = lock(&THREAD_LOCK);
            if was_acquired(counter.try_lock())? {
                return Ok(Some(QueueLock {
                    counter,
                    _thread_lock: thread_lock,
                }));
            }
            drop(thread_lock);
            backoff.sleep();
        }
        Ok(None)
    }

    /// The claims that still have a holder, in ticket order. The files of the others are deleted.
    ///
    /// An unreadable claim is an error, since it may hold any device. A caller without the
    /// [`QueueLock`] can also get this error from a claim that is just being rewritten.
    pub fn live_claims(&self) -> io::Result<Vec<Claim>> {
        let mut claims = Vec::new();
        for name in self.folder.names()? {
            if name == COUNTER_FILE {
                continue;
            }
            let file = match self.folder.open_read_only(&name) {
                Ok(file) => file,
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                Err(cause) => return Err(cause),
            };
            if is_held(&file)? {
                claims.push(read_claim(file, &name)?);
            } else {
                fs::remove_file(self.folder.path(&name)).or_log("remove a claim with no holder");
            }
        }
        claims.sort_by_key(|claim| claim.ticket);
        Ok(claims)
    }

    /// Reads the queue without locking it, to detect a change. Anything unreadable counts as empty.
    pub fn snapshot(&self) -> QueueSnapshot {
        let counter = self.folder.open_read_only(COUNTER_FILE);
        let last_ticket = counter.and_then(|counter| read_last_ticket(&counter));
        QueueSnapshot {
            last_ticket: last_ticket.unwrap_or_default(),
            claims: self.live_claims().unwrap_or_default(),
        }
    }

    /// Takes the number for a position at the back of the queue.
    pub fn take_ticket(&self, lock: &QueueLock) -> io::Result<u64> {
        let ticket = read_last_ticket(&lock.counter)? + 1;
        lock.counter.write_all_at(&ticket.to_le_bytes(), 0)?;
        Ok(ticket)
    }

    /// Gives a claim a new id, and adds it to the queue at the position of its ticket.
    pub fn add(&self, _lock: &QueueLock, mut claim: Claim) -> io::Result<OwnClaim> {
        claim.id = random::number();
        let name = format!("{:016x}", claim.id);
        let file = self
            .folder
            .create_locked(&name, &serde_json::to_vec(&claim)?)?;

        let path = self.folder.path(&name);
        let leave_queue = move || {
            fs::remove_file(path).or_log("remove a released claim");
            wakeup::notify_waiters();
        };
        let hold = LeaseHandle(Arc::new(LeaseFiles {
            files: vec![file],
            claim: Some(claim.id),
            on_release: Some(Box::new(leave_queue)),
        }));
        Ok(OwnClaim { claim, hold })
    }

    /// If someone has deleted a waiting claim's file, adds the claim again with a new ticket.
    pub fn restore_if_deleted(&self, lock: &QueueLock, own_claim: &mut OwnClaim) -> io::Result<()> {
        if own_claim.file().metadata()?.nlink() > 0 {
            return Ok(());
        }
        let claim = Claim {
            ticket: self.take_ticket(lock)?,
            ..own_claim.claim.clone()
        };
        tracing::debug!(
            ticket = own_claim.claim.ticket,
            new_ticket = claim.ticket,
            "the file of a waiting claim was deleted, so the claim queues again"
        );
        *own_claim = self.add(lock, claim)?;
        Ok(())
    }
}

impl OwnClaim {
    /// Applies `change` to the claim. If that makes a difference, rewrites the claim's file and
    /// wakes the waiters.
    pub fn update(&mut self, _lock: &QueueLock, change: impl FnOnce(&mut Claim)) -> io::Result<()> {
        let before = self.claim.clone();
        change(&mut self.claim);
        if self.claim != before {
            let json = serde_json::to_vec(&self.claim)?;
            self.file().write_all_at(&json, 0)?;
            wakeup::notify_waiters();
        }
        Ok(())
    }

    fn file(&self) -> &File {
        &self.hold.0.files[0]
    }
}

/// For each leased device's UUID, the pids of the runs that hold the device.
pub fn holders_by_device() -> Result<BTreeMap<String, Vec<u32>>> {
    let store = ClaimStore::open()?;
    // The queue is not locked here, so one retry is needed if a claim was just being rewritten.
    let claims = store
        .live_claims()
        .or_else(|_| store.live_claims())
        .map_err(|cause| store.fault(cause))?;

    let mut holders: BTreeMap<String, Vec<u32>> = BTreeMap::new();
    for claim in &claims {
        for uuid in claim.granted_devices() {
            holders.entry(uuid.clone()).or_default().push(claim.pid);
        }
    }
    Ok(holders)
}

fn read_claim(file: File, name: &str) -> io::Result<Claim> {
    let text = io::read_to_string(file)?;
    // Only the first JSON value counts. An update overwrites the file without truncating it, so the
    // tail of an older, longer version may follow.
    let mut values = serde_json::Deserializer::from_str(&text).into_iter();
    match values.next() {
        Some(Ok(claim)) => Ok(claim),
        _ => Err(io::Error::other(format!(
            "the claim {name} of a live run cannot be read"
        ))),
    }
}

/// A new counter file is empty, which reads as 0.
fn read_last_ticket(counter: &File) -> io::Result<u64> {
    let mut bytes = [0; 8];
    counter.read_at(&mut bytes, 0)?;
    Ok(u64::from_le_bytes(bytes))
}
