//! Decides which part runs which test, and in what order.
//!
//! Start at `stage`, which makes the plan of a stage. It takes the tests from `select`, their
//! times and needs from `costs`, and their division into parts from `balance`. `format` defines the
//! stored plan, and `amend` adapts a stored plan to the machine that runs it. `check`, `list` and
//! `split` hold the logic of the commands with those names.
//!
//! Planning uses no files, clock or processes. Only `list` reads the project's files.

pub mod affected;
pub mod agreement;
pub mod amend;
pub mod balance;
pub mod check;
mod costs;
mod estimate;
pub mod format;
pub mod id_file;
pub mod list;
mod order;
mod partition;
pub mod planned;
pub mod requirement;
pub mod select;
pub mod split;
pub mod stage;
mod ties;
pub mod timeouts;
