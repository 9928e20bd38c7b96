//! Leases GPUs and named locks to parts, fairly among all runs on the machine.
//!
//! There is no daemon. Every run puts its requests as *claims* into one queue in the lock folder,
//! and applies the same pure function (`policy/`) to that queue to learn whether its turn has come.
//! Other versions of ci-run may share the queue, so the format of the claims, the counter and the
//! beacons must not change.
//!
//! # The life of a request
//!
//! A part's thread calls [`Pool::acquire`] (`acquire.rs`), and blocks in it while `waiter.rs` takes
//! the request through these steps:
//!
//! 1. **Ticket.** The request fails at once if the machine has too few suitable devices.
//!    Otherwise it takes the next number from the machine's counter (`claim_store.rs`). This ticket
//!    fixes its position among the requests of all runs.
//! 2. **Local queue.** The thread sleeps behind equal requests of the same process
//!    (`local_queues.rs`). Only the first two of them go on, which keeps the shared queue short.
//! 3. **Waiting claim.** The request becomes a locked file in the lock folder. A claim counts only
//!    while its file is locked, so the claims of a crashed run need no clean-up.
//! 4. **Attempt.** The waiter asks the driver about each device, and then locks the queue. It sets
//!    aside the devices that are busy or broken (`survey.rs`, `health.rs`), and asks the policy
//!    whether it may have some of the rest. If not, it reports the reason, sleeps until the queue
//!    changes (`wakeup.rs`) or the driver is due to be asked again, and repeats this step. The
//!    request fails if too few working devices remain.
//! 5. **Granted claim.** With the queue still locked, the waiter writes the devices into its claim.
//!    It also announces the lease outside the file system (`beacons.rs`), in case someone deletes
//!    the claim's file.
//! 6. **Probe.** Processes that dead runs left behind are killed, and each idle device must run a
//!    test kernel, once in each run. If a device fails, it is left out for the rest of the run, and
//!    the claim returns to step 4 with the same ticket.
//! 7. **Lease.** A request for a share of a device now waits until that much memory is free
//!    (`memory_wait.rs`). Then the caller gets a [`Lease`] (`lease.rs`), and passes its holds to
//!    every process tree that it starts. Between two such trees, the caller uses
//!    [`Pool::await_memory`] to wait until the first tree's memory is released.
//! 8. **Release.** When the `Lease` has been dropped and the last of those trees is gone, the claim
//!    is unlocked and deleted, and the waiters make their next attempt.
//!
//! A [`Cancel`] interrupts any of these waits from another thread.

mod acquire;
mod beacons;
mod cancel;
mod claim_store;
mod health;
mod lease;
mod local_queues;
mod memory_wait;
mod policy;
mod pool;
mod survey;
mod waiter;
mod wakeup;

pub use cancel::Cancel;
pub use claim_store::holders_by_device;
pub use health::OtherUsers;
pub use lease::Lease;
pub use policy::{Request, WaitReason};
pub use pool::Pool;
