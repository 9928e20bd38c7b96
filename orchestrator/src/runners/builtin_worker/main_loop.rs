//! The main loop of the workers that are built into this binary.
//!
//! A runner with such a worker picks a mode, such as `__script`. Its `Runner::command` returns
//! [`command`] for that mode, which starts this binary again. In the new process, its
//! `Runner::serve` recognises the mode and calls [`serve`] with its own [`Worker`].

use std::ffi::OsString;
use std::io;

use super::control::Control;
use crate::host::binary;
use crate::runners::protocol::{Collected, Done, Filter, FilterMatches, Order, Reply, Start};
use crate::runners::recorder::notes::{self, ScopeKind};

/// The part of a built-in worker that differs from runner to runner.
///
/// The worker's working directory is the suite's root. Whatever it prints while a test runs becomes
/// that test's output. An I/O error from any method makes the worker exit.
pub trait Worker: Sized {
    /// Finds the tests that `start` asks for, and returns them with a worker that can run them.
    ///
    /// Use `control` to report progress, and files that cannot be collected.
    fn collect(start: Start, control: &mut Control) -> Result<(Self, Collected), CollectError>;

    /// Runs one test. A test that fails or cannot start is a `Done` like any other, not an error.
    ///
    /// Use `control` for replies that come before `Done`, such as `Waiting`.
    fn run(&mut self, order: &RunOrder, control: &mut Control) -> io::Result<Done>;

    /// Cleans up when there are no more tests to run.
    fn finish(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An order to run one test.
pub struct RunOrder {
    /// The test's name, as in `Collected::tests`.
    pub test: String,
    /// Whether ci-run has no further test planned for this worker.
    pub is_last: bool,
}

/// Why a worker exits without a list of tests.
pub enum CollectError {
    /// The suite cannot work as configured. The text tells the user why.
    Misconfigured(String),
    Io(io::Error),
}

impl From<io::Error> for CollectError {
    fn from(cause: io::Error) -> Self {
        Self::Io(cause)
    }
}

/// The command that starts this binary in `mode`. A runner may append arguments of its own.
pub fn command(mode: &str) -> Vec<OsString> {
    vec![binary::FOR_CHILDREN.into(), mode.into()]
}

/// In a process that was started in a mode, the arguments that follow the mode.
pub fn arguments() -> impl Iterator<Item = OsString> {
    std::env::args_os().skip(2)
}

/// Connects to ci-run, collects the tests, and then runs tests until ci-run has no more.
pub fn serve<W: Worker>() -> io::Result<()> {
    let Some((mut control, start)) = Control::open()? else {
        return Ok(());
    };
    notes::become_driver();
    let collection = notes::within(ScopeKind::Build, "", || W::collect(start, &mut control));
    let (mut worker, collected) = match collection {
        Ok(worker_and_tests) => worker_and_tests,
        Err(CollectError::Misconfigured(reason)) => {
            return control.send(&Reply::Misconfigured { reason });
        }
        Err(CollectError::Io(cause)) => return Err(cause),
    };
    control.send(&Reply::Collected(collected))?;

    // `Control` answers `Select` itself, so any order but `Run` means that the work is over.
    while let Order::Run { test, next } = control.receive()? {
        let order = RunOrder {
            test,
            is_last: next.is_none(),
        };
        let done = notes::within(ScopeKind::Test, &order.test, || {
            worker.run(&order, &mut control)
        })?;
        control.send(&Reply::Done(done))?;
    }
    worker.finish()
}

/// The answer to `Start::filters` of a runner that has no filter expressions.
pub fn reject_filters(filters: &[Filter], reason: &str) -> Vec<FilterMatches> {
    vec![Err(reason.to_owned()); filters.len()]
}
