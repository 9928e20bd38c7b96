//! Rust suites. nextest builds, lists and filters the tests, and our worker then runs each of them
//! as nextest would.
//!
//! Start reading at `worker.rs`. Each module below uses only those above it:
//!
//! - `config/` is the format of `nextest.toml`.
//! - `cargo/` asks Cargo and nextest about the test binaries.
//! - `profile_rules.rs` and `profile.rs` work out which settings apply to each test.
//! - `listing.rs` gathers all of that once, for all workers of the suite.
//! - `execute/` runs one test.

mod cargo;
mod config;
mod execute;
mod listing;
mod profile;
mod profile_rules;
mod worker;

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

use super::builtin_worker;
use super::protocol::Filter;
use super::query::Query;
use super::runner::{JunitNames, Launch, Runner};
use crate::error::Result;
use crate::project::config::Suite;
use cargo::environment::{self, RECORDER_MODE};
use worker::NextestWorker;

/// The first argument that makes this binary a worker for a Rust suite.
const WORKER_MODE: &str = "__nextest";

/// The runner of Rust suites.
///
/// A test's name is its binary's id, a space, and its path: `engine::bin/serve http::reads`.
pub struct Nextest;

impl Runner for Nextest {
    fn name(&self) -> &'static str {
        "nextest"
    }

    fn command(&self, _launch: &Launch) -> Result<Vec<OsString>> {
        Ok(builtin_worker::command(WORKER_MODE))
    }

    fn serve(&self, mode: &str) -> Option<io::Result<()>> {
        match mode {
            WORKER_MODE => Some(builtin_worker::serve::<NextestWorker>()),
            RECORDER_MODE => Some(environment::record()),
            _ => None,
        }
    }

    fn describe_installation(&self, _python: &OsStr, _repository: &Path) -> Vec<OsString> {
        let rustc = std::env::var_os("RUSTC").unwrap_or("rustc".into());
        vec![rustc, "-vV".into()]
    }

    fn understands(&self, filter: &Filter) -> bool {
        matches!(filter, Filter::Filterset(_))
    }

    fn parse_selector(&self, suite: &Suite, text: &str) -> Result<Query, String> {
        let name = suite.without_prefix(text);
        let Some(expression) = name.strip_prefix("-E") else {
            return Ok(Query::of_name(name));
        };
        let filter = Filter::Filterset(without_quotes(expression.trim()).to_owned());
        Ok(Query {
            filters: vec![filter],
            ..Query::of_name(".")
        })
    }

    fn names_are_paths(&self) -> bool {
        false
    }

    fn file<'n>(&self, name: &'n str) -> &'n str {
        name.split_once(' ').map_or(name, |(binary, _)| binary)
    }

    fn junit_names(&self, binary: &str, rest: &str) -> JunitNames {
        JunitNames {
            class: binary.to_owned(),
            name: rest.strip_prefix(' ').unwrap_or(binary).to_owned(),
        }
    }
}

/// People write a filterset either in quotes, as in a shell, or without them.
fn without_quotes(expression: &str) -> &str {
    for quote in ['"', '\''] {
        if let Some(rest) = expression.strip_prefix(quote)
            && let Some(inner) = rest.strip_suffix(quote)
        {
            return inner;
        }
    }
    expression
}
