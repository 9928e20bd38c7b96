//! Serving benchmarks. Each pair of a server config and a client config in a YAML file is one test.

mod commands;
pub mod config_file;
mod labels;
pub mod load;
mod trial;
mod worker;

use std::ffi::OsString;
use std::io;

use super::runner::{Launch, Runner};
use crate::error::Result;
use crate::host::binary;

pub use trial::SERVER;

/// The first argument that makes this binary a worker for a bench suite.
const WORKER: &str = "__bench";

pub struct Bench;

impl Runner for Bench {
    fn name(&self) -> &'static str {
        "bench"
    }

    fn command(&self, _launch: &Launch) -> Result<Vec<OsString>> {
        Ok(vec![binary::FOR_CHILDREN.into(), WORKER.into()])
    }

    fn serve(&self, mode: &str) -> Option<io::Result<()>> {
        (mode == WORKER).then(worker::serve)
    }

    fn takes_all_samples(&self) -> bool {
        true
    }
}
