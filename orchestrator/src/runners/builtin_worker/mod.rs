//! The code that the workers inside this binary share, which are all but pytest's.
//!
//! Such a worker receives orders from ci-run through [`Control`], and starts a [`child`] process
//! for each test. Workers do not write the debug log, because their stderr is a test's output.
//! Start with `main_loop.rs`, which defines the [`Worker`] trait.

pub mod child;
mod control;
mod main_loop;
mod output;
mod timer;

pub use control::Control;
pub use main_loop::{CollectError, RunOrder, Worker, arguments, command, reject_filters, serve};
