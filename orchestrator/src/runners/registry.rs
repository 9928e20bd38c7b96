//! The list of all runners. A new runner must be added here.

use std::process::ExitCode;

use super::bench::Bench;
use super::command::Commands;
use super::nextest::Nextest;
use super::protocol::Filter;
use super::pytest::Pytest;
use super::runner::Runner;
use super::script::Script;
use crate::project::config::{RunnerKind, Suite};

const ALL: [&dyn Runner; 5] = [&Pytest, &Nextest, &Script, &Bench, &Commands];

/// The runner that `runner:` in the project file names.
pub fn runner_of_kind(kind: RunnerKind) -> &'static dyn Runner {
    match kind {
        RunnerKind::Pytest => &Pytest,
        RunnerKind::Nextest => &Nextest,
        RunnerKind::Script => &Script,
        RunnerKind::Bench => &Bench,
        RunnerKind::Command => &Commands,
    }
}

pub fn runner_of(suite: &Suite) -> &'static dyn Runner {
    runner_of_kind(suite.runner)
}

/// The names of the runners that can evaluate this kind of filter, for messages.
pub fn runners_that_understand(filter: &Filter) -> Vec<&'static str> {
    ALL.iter()
        .filter(|runner| runner.understands(filter))
        .map(|runner| runner.name())
        .collect()
}

/// The runner whose names look like this text. Only for text that comes with no suite, such as a
/// typed name.
pub fn guess_kind(text: &str) -> RunnerKind {
    // A file has an extension. Cargo allows no dot in a package's name, nor Rust in a module's.
    let has_extension = Pytest.file(text).contains('.');
    let starts_with_binary = text
        .split_once(' ')
        .is_some_and(|(binary, _)| !binary.contains('['));
    if starts_with_binary && !has_extension {
        RunnerKind::Nextest
    } else {
        RunnerKind::Pytest
    }
}

/// Serves as a runner's worker or helper, if this process was started as one.
pub fn serve_if_asked() -> Option<ExitCode> {
    let mode = std::env::args_os().nth(1)?;
    let mode = mode.to_str()?;
    let result = ALL.iter().find_map(|runner| runner.serve(mode))?;
    match result {
        Ok(()) => Some(ExitCode::SUCCESS),
        Err(cause) => {
            eprintln!("ci-run's worker cannot go on: {cause}");
            Some(ExitCode::FAILURE)
        }
    }
}
