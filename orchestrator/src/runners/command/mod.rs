//! Command suites. Each command in the project file is one test, which passes if it exits with 0.
//!
//! `worker.rs` runs the commands. If one writes JUnit, `junit_files.rs` finds the files of this
//! attempt, `junit_xml.rs` reads their cases, and `judge.rs` decides how the command has ended.

mod judge;
mod junit_files;
mod junit_watch;
mod junit_xml;
mod worker;

pub use junit_watch::JunitWatch;

use std::ffi::OsString;
use std::io;

use super::builtin_worker;
use super::query::Query;
use super::runner::{Launch, Runner};
use crate::error::Result;
use crate::project::config::{Suite, without_parameters};
use crate::project::syntax::pattern::Pattern;
use worker::CommandWorker;

/// The first argument that makes this binary a worker for a command suite.
const WORKER_MODE: &str = "__command";

/// The runner of command suites. A test's name is its key in `commands`.
pub struct Commands;

impl Runner for Commands {
    fn name(&self) -> &'static str {
        "command"
    }

    fn command(&self, _launch: &Launch) -> Result<Vec<OsString>> {
        Ok(builtin_worker::command(WORKER_MODE))
    }

    fn serve(&self, mode: &str) -> Option<io::Result<()>> {
        match mode {
            WORKER_MODE => Some(builtin_worker::serve::<CommandWorker>()),
            _ => None,
        }
    }

    /// An entry is one name, whatever spaces or quotes it has, or a pattern with `*`.
    fn parse_selector(&self, suite: &Suite, text: &str) -> Result<Query, String> {
        let name = suite.without_prefix(text).trim_end_matches('/');
        let pattern = Pattern::new(name);
        let mut matches: Vec<String> = suite.commands.keys().cloned().collect();
        matches.retain(|command| pattern.matches(command));
        if matches.is_empty() {
            return Ok(Query::of_name(name));
        }
        Ok(Query {
            paths: matches,
            ..Query::default()
        })
    }

    fn declared_tests<'s>(&self, suite: &'s Suite) -> Option<Vec<&'s str>> {
        Some(suite.commands().map(|(name, _)| name).collect())
    }

    fn names_are_paths(&self) -> bool {
        false
    }

    fn file<'n>(&self, name: &'n str) -> &'n str {
        without_parameters(name)
    }
}
