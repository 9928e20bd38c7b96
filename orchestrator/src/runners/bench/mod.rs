//! Serving benchmarks. Each pair of a server config and a client config in a YAML file is one test.
//!
//! `worker.rs` finds the files, which `config_file.rs` parses. For each test, `trial.rs` starts the
//! server and runs the client several times, and `samples.rs` turns the client's output into
//! metrics. `load/` is the client that is used if the suite names none.

mod benchmark;
mod client_output;
mod commands;
mod config_file;
mod labels;
pub mod load;
mod samples;
mod trial;
mod worker;

use std::ffi::OsString;
use std::io;

use super::builtin_worker;
use super::runner::{Launch, Runner};
use crate::error::Result;
use worker::BenchWorker;

pub use trial::SERVER;

/// The first argument that makes this binary a worker for a bench suite.
const WORKER_MODE: &str = "__bench";

/// The runner of bench suites. A test's name is `FILE::SERVER-CLIENT`.
pub struct Bench;

impl Runner for Bench {
    fn name(&self) -> &'static str {
        "bench"
    }

    fn command(&self, _launch: &Launch) -> Result<Vec<OsString>> {
        Ok(builtin_worker::command(WORKER_MODE))
    }

    fn serve(&self, mode: &str) -> Option<io::Result<()>> {
        match mode {
            WORKER_MODE => Some(builtin_worker::serve::<BenchWorker>()),
            _ => None,
        }
    }

    fn takes_all_samples(&self) -> bool {
        true
    }
}
