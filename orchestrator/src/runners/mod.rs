//! The adapters that make each kind of suite speak one protocol. Starting, timing and ending workers is the caller's.

pub mod bench;
pub mod groups;
pub mod native;
mod nextest;
pub mod profiler;
pub mod protocol;
mod pytest;
mod script;
pub mod selector;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

use crate::error::Result;
use crate::host::binary;

pub use script::script_files;

/// A Python worker that gets this real-time signal prints the stacks of all its threads.
pub const STACK_SIGNAL: i32 = 44;
const BENCH_WORKER: &str = "__bench";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Pytest,
    Nextest,
    Script,
    Bench,
}

/// What a worker's command line depends on. The rest, such as the paths to look in, travels in [`protocol::Start`].
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub python: &'a OsStr,
    /// Absolute, and the worker's working directory.
    pub root: &'a Path,
    pub args: &'a [String],
    pub wrapper: &'a [String],
    /// The globs of the suite's files, if they register themselves.
    pub registered: &'a [String],
    /// Absolute, and the same as [`protocol::Start::shared`].
    pub shared: &'a Path,
    /// Stop in the debugger where a test fails.
    pub pdb: bool,
}

/// The command that starts a process of the suite, which then calls at [`protocol::ADDRESS_VARIABLE`].
pub fn launch(kind: Kind, launch: &Launch) -> Result<Vec<OsString>> {
    match kind {
        Kind::Pytest => pytest::command(launch),
        Kind::Script => {
            let mut argv = vec![
                binary::FOR_CHILDREN.into(),
                script::WORKER.into(),
                launch.python.into(),
            ];
            argv.extend(launch.registered.iter().map(OsString::from));
            Ok(argv)
        }
        Kind::Nextest => Ok(vec![binary::FOR_CHILDREN.into(), nextest::WORKER.into()]),
        Kind::Bench => Ok(vec![binary::FOR_CHILDREN.into(), BENCH_WORKER.into()]),
    }
}

/// Serves as a worker if this process was started as one. The one for benchmarks owns servers, so it lives elsewhere.
pub fn internal_main(serve_bench: fn() -> std::io::Result<()>) -> Option<ExitCode> {
    let served = match std::env::args_os().nth(1)?.to_str()? {
        nextest::WORKER => nextest::serve(),
        script::WORKER => script::serve(),
        BENCH_WORKER => serve_bench(),
        nextest::RECORDER => nextest::record(),
        _ => return None,
    };
    Some(
        served
            .inspect_err(|cause| eprintln!("ci-run's worker cannot go on: {cause}"))
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS),
    )
}
