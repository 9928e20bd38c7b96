//! Rust suites. nextest builds, lists and filters the tests, and our worker then runs each as nextest would.

mod attempts;
mod built;
mod config;
mod environment;
mod listing;
mod options;
mod profile;
mod services;
mod setup;
mod slots;
mod target_runner;
mod transcript;
mod values;
mod waiting;
mod worker;

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

use super::protocol::Filter;
use super::query::Query;
use super::runner::{JunitNames, Launch, Runner};
use crate::error::Result;
use crate::host::binary;
use crate::project::config::Suite;

/// The first argument that makes this binary a worker for a Rust suite.
const WORKER: &str = "__nextest";

/// A name is a binary's id, a space, and the test's path: `engine::bin/serve http::reads`.
pub struct Nextest;

impl Runner for Nextest {
    fn name(&self) -> &'static str {
        "nextest"
    }

    fn command(&self, _launch: &Launch) -> Result<Vec<OsString>> {
        Ok(vec![binary::FOR_CHILDREN.into(), WORKER.into()])
    }

    fn serve(&self, mode: &str) -> Option<io::Result<()>> {
        match mode {
            WORKER => Some(worker::serve()),
            environment::RECORDER => Some(environment::record()),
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

/// People write a filterset in quotes, as in a shell, or without them.
fn without_quotes(expression: &str) -> &str {
    let inner = ['"', '\'']
        .into_iter()
        .find_map(|quote| expression.strip_prefix(quote)?.strip_suffix(quote));
    inner.unwrap_or(expression)
}
