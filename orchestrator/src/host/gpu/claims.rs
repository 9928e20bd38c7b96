//! The machine's queue on disk: a locked file for each claim, and a counter whose lock guards every change.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::queue::Claim;
use crate::error::Result;
use crate::host::backoff::Backoff;
use crate::host::locks::folder::{Folder, Held, Hold, is_held, taken};
use crate::host::random;

const COUNTER: &str = "counter";
/// How often one waiter of this process looks for changes made by other processes.
pub const POLL: Duration = Duration::from_millis(50);

/// Ends a wait for a lease, from any thread.
#[derive(Clone, Default)]
pub struct Cancel(Arc<Cancellation>);

#[derive(Default)]
struct Cancellation {
    has_come: AtomicBool,
    sleepers: Mutex<Vec<Thread>>,
}

impl Cancel {
    pub fn cancel(&self) {
        self.0.has_come.store(true, Ordering::SeqCst);
        self.0
            .sleepers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .for_each(Thread::unpark);
        ring();
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.has_come.load(Ordering::SeqCst)
    }

    /// Has a cancel unpark the calling thread.
    pub fn wake_this_thread(&self) {
        self.0
            .sleepers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(std::thread::current());
    }
}

/// What this process's waiters sleep on.
struct Bell {
    rings: u64,
    /// When the queue was last read, with its last ticket and its claims.
    polled: Option<(Instant, (u64, Vec<Claim>))>,
}

static BELL: Mutex<Bell> = Mutex::new(Bell {
    rings: 0,
    polled: None,
});
static RUNG: Condvar = Condvar::new();

fn bell() -> MutexGuard<'static, Bell> {
    BELL.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn ring() {
    bell().rings += 1;
    RUNG.notify_all();
}

pub fn rings() -> u64 {
    bell().rings
}

pub struct Claims(pub Folder);

/// The sole right to change the queue.
pub struct Turn {
    counter: File,
    _in_process: MutexGuard<'static, ()>,
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing would not be enough while a child between fork and exec has a copy.
        let _ = self.counter.unlock();
    }
}

/// Our own claim. It leaves the queue with the last copy of its hold.
pub struct Filed {
    pub claim: Claim,
    pub hold: Hold,
}

impl Claims {
    pub fn open() -> Result<Self> {
        Folder::open("claims").map(Self)
    }

    /// None when cancelled: the process whose turn it is may have been suspended.
    pub fn turn(&self, cancel: &Cancel) -> io::Result<Option<Turn>> {
        static IN_PROCESS: Mutex<()> = Mutex::new(());
        self.0.restore()?;
        let (counter, mut backoff) = (self.0.permanent(COUNTER, true)?, Backoff::up_to(POLL));
        while !cancel.is_cancelled() {
            let in_process = IN_PROCESS.lock().unwrap_or_else(PoisonError::into_inner);
            if taken(counter.try_lock())? {
                return Ok(Some(Turn {
                    counter,
                    _in_process: in_process,
                }));
            }
            drop(in_process);
            backoff.sleep();
        }
        Ok(None)
    }

    /// The claims that still have a holder, by ticket. One that cannot be read is an error, since it may hold any
    /// device. Outside a turn, that may be one which is being rewritten.
    pub fn live(&self) -> io::Result<Vec<Claim>> {
        let mut claims: Vec<Claim> = Vec::new();
        for name in self.0.names()?.iter().filter(|name| *name != COUNTER) {
            let file = match self.0.existing(name, false) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                file => file?,
            };
            if is_held(&file)? {
                // A shorter record may have been written over a longer one.
                let claim = serde_json::Deserializer::from_str(&io::read_to_string(file)?)
                    .into_iter()
                    .next();
                let unreadable =
                    || io::Error::other(format!("the claim {name} of a live run cannot be read"));
                claims.push(claim.and_then(Result::ok).ok_or_else(unreadable)?);
            } else {
                let _ = fs::remove_file(self.0.path(name));
            }
        }
        claims.sort_by_key(|claim| claim.ticket);
        Ok(claims)
    }

    /// A place at the back of the queue.
    pub fn take_ticket(&self, turn: &Turn) -> io::Result<u64> {
        let ticket = last_ticket(&turn.counter)? + 1;
        turn.counter.write_all_at(&ticket.to_le_bytes(), 0)?;
        Ok(ticket)
    }

    /// Puts a claim in the queue, at the place of its ticket.
    pub fn file(&self, _: &Turn, claim: Claim) -> io::Result<Filed> {
        let claim = Claim {
            id: random::number(),
            ..claim
        };
        let name = format!("{:016x}", claim.id);
        let (file, path) = (
            self.0.publish(&name, &serde_json::to_vec(&claim)?)?,
            self.0.path(&name),
        );
        let release = move || {
            let _ = fs::remove_file(path);
            ring();
        };
        let held = Held {
            files: vec![file],
            claim: Some(claim.id),
            on_release: Some(Box::new(release)),
        };
        Ok(Filed {
            claim,
            hold: Hold(Arc::new(held)),
        })
    }

    /// Puts a claim back in the queue if its file has been removed.
    pub fn refile_if_removed(&self, turn: &Turn, filed: &mut Filed) -> io::Result<()> {
        if filed.hold.0.files[0].metadata()?.nlink() == 0 {
            *filed = self.file(
                turn,
                Claim {
                    ticket: self.take_ticket(turn)?,
                    ..filed.claim.clone()
                },
            )?;
        }
        Ok(())
    }

    /// Sleeps until the queue may differ from what it was when `rings()` gave `since`.
    pub fn await_change(&self, since: u64) {
        let mut bell = bell();
        while bell.rings == since {
            bell = RUNG
                .wait_timeout(bell, POLL)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
            if bell.rings == since
                && bell
                    .polled
                    .as_ref()
                    .is_none_or(|(at, _)| at.elapsed() >= POLL)
            {
                // The ticket shows a claim that came, made a waiter wait, and left between two readings.
                let ticket = self
                    .0
                    .existing(COUNTER, false)
                    .and_then(|counter| last_ticket(&counter));
                let now = (ticket.unwrap_or_default(), self.live().unwrap_or_default());
                if bell
                    .polled
                    .as_ref()
                    .is_none_or(|(_, before)| *before != now)
                {
                    bell.rings += 1;
                    RUNG.notify_all();
                }
                bell.polled = Some((Instant::now(), now));
            }
        }
    }
}

fn last_ticket(counter: &File) -> io::Result<u64> {
    let mut bytes = [0; 8];
    counter.read_at(&mut bytes, 0)?;
    Ok(u64::from_le_bytes(bytes))
}

impl Filed {
    pub fn update(&mut self, _: &Turn, change: impl FnOnce(&mut Claim)) -> io::Result<()> {
        let before = self.claim.clone();
        change(&mut self.claim);
        if self.claim != before {
            self.hold.0.files[0].write_all_at(&serde_json::to_vec(&self.claim)?, 0)?;
            ring();
        }
        Ok(())
    }
}

/// The pids of the runs that hold each device, by its UUID.
pub fn holders() -> Result<BTreeMap<String, Vec<u32>>> {
    let claims = Claims::open()?;
    let mut holders: BTreeMap<String, Vec<u32>> = BTreeMap::new();
    // A second reading gets past a claim that was being rewritten.
    for claim in claims
        .live()
        .or_else(|_| claims.live())
        .map_err(|cause| claims.0.fault(cause))?
    {
        claim
            .devices
            .into_iter()
            .flatten()
            .for_each(|uuid| holders.entry(uuid).or_default().push(claim.pid));
    }
    Ok(holders)
}
