//! The messages between ci-run and the processes of a suite.
//!
//! Each process has a socket of its own, which carries one JSON object per line. ci-run sends
//! [`Order`]s, and the process sends [`Reply`]s. A worker's conversation goes like this, where the
//! replies in brackets are optional and may repeat:
//!
//! ```text
//! ci-run          worker
//! Start      ->
//!            <-   [Importing] [NotCollected]
//!            <-   Collected                      or Misconfigured, and then it exits
//! Select     ->
//!            <-   Ready
//! Run        ->                                  once for each test
//!            <-   [Waiting, Began] [Profiled]
//!            <-   Done
//! Finish     ->                                  the worker exits
//! ```
//!
//! A *lister*, which only collects, stops at `Collected`.
//! A controller receives `Start`, and after all
//! workers have exited, `EndSession`, which it answers with `SessionEnded`.
//!
//! Ids, files and paths are the runner's own, without the suite's prefix. A worker flushes its
//! output before each reply and then waits for an order, so everything in its output pipe by then
//! belongs to what it just did.
//!
//! The Python worker uses the JSON names, which differ from the Rust names where `serde(rename)`
//! says so.

mod orders;
mod ranks;
mod replies;

pub use orders::{
    BenchSettings, CommandSettings, ControllerSettings, Filter, Order, Role, Select,
    SessionResults, Start,
};
pub use ranks::{OnTimeout, RankNode, RankSettings};
pub use replies::{Collected, Done, FilterMatches, Problem, ProblemCode, Ready, Reply};

/// The environment variable that holds the path of the socket. Unlike a file descriptor, a path
/// gets through any wrapper.
pub const ADDRESS_VARIABLE: &str = "CI_RUN_CONTROL";

/// The environment variable that holds the folder for the files that tests leave behind.
pub const ARTIFACTS_VARIABLE: &str = "CI_RUN_ARTIFACTS";

/// The environment variable that holds the range of ports that tests may use.
pub const PORTS_VARIABLE: &str = "CI_RUN_PORTS";

/// The environment variable that holds the index of the node on which a rank or a server runs.
pub const NODE_VARIABLE: &str = "CI_RUN_NODE";
/// A Python worker that gets this real-time signal prints the stacks of all its threads.
pub const STACK_SIGNAL: i32 = 44;
