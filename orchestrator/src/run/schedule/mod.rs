//! Decides what every part of a run does next.
//!
//! The scheduler has no clock, files or processes. [`Scheduler::step`] takes the time and an
//! [event](events::Event), and returns [effects](events::Effect). The conductor carries those out,
//! and reports what came of them as further events.
//!
//! There are two halves, which `scheduler.rs` joins:
//!
//! - `part/` is the state machine of one part: its lease, servers, worker and timers. It runs
//!   whatever is at the front of the part's queue, and knows nothing about other parts.
//! - `supply/` decides what is in each queue: the planned tests, retries, further samples of a
//!   benchmark, and tests taken over from other parts. All that it knows of a part's state is the
//!   `PartStatus`.
//!
//! # The life of a part
//!
//! A part is `Unstarted` until fewer than `--jobs` parts are active. Then it is `Active`, and gets
//! what the test at the front of its queue requires, in this order:
//!
//! 1. **A lease**, which goes from `None` through `Requested` to `Held`. The part keeps the lease
//!    for as long as its tests have the same *need*: the same GPUs, memory and locks.
//! 2. **Free GPU memory.** After one of the part's processes has gone, nothing new starts until
//!    the driver has freed its memory. If that never happens, the part asks for another lease.
//! 3. **Servers**, which go from `Down` through `Starting` to `Up`. A server that dies or is
//!    stopped is `Stopping` until its process tree has gone, and then `Down` again.
//! 4. **A worker**, which is `Loading` while the servers start, and then `Idle`.
//!
//! The worker now alternates between `Idle` and `Running`. With each test it is told which test
//! comes next, because pytest keeps only the fixtures that the next test uses. That announcement
//! is binding: if the front of the queue is any other test, or none was announced, the worker is
//! asked to finish and is `Exiting`. A worker that hangs, or whose run stops, is `Killed`.
//!
//! When a worker has gone, its last state says what to blame: the running test, the file that it
//! was importing, or the suite. The part is then between workers. Only there does it stop the
//! servers that it no longer needs and change its lease, before it returns to step 1.
//!
//! A part whose queue runs out may take over tests from another: as its worker is given its last
//! test, and again once that worker has gone. With nothing left to run, the part stops its servers,
//! releases its lease and is a `Spare`. A spare becomes `Active` again if it can take over tests
//! for GPUs that would otherwise stay idle. It is `Finished` as soon as there is no prospect of
//! that, which in a run whose tests all need the same number of GPUs is at once.
//!
//! A job of a shared run has one part. `claims.rs` makes that part wait for the store, and fills its
//! queue from other jobs.
//!
//! Stopping a run empties the queue of every part, so that each ends along this same path.

mod claims;
mod describe;
pub mod events;
pub mod indexes;
mod part;
mod scheduler;
mod status;
mod supply;
#[cfg(test)]
mod tests;
pub mod workload;

pub use scheduler::Scheduler;
pub use supply::queued_tests;
