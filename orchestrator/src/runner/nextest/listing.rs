//! Asks nextest which tests exist, once for all of a suite's workers, and which of them a filterset keeps.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use indexmap::IndexMap;
use nextest_metadata::{BinaryListSummary, NextestExitCode, RustTestCaseSummary, TestListSummary};
use serde::{Deserialize, Serialize};

use super::environment::{self, Environment};

const LISTING: &str = "nextest-tests.json";
/// What nextest needs to list again without Cargo's help.
const BINARIES: &str = "nextest-binaries.json";

const INSTALL: &str = "Rust suites need cargo-nextest: install it with `cargo install cargo-nextest --locked`";

#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    /// By binary id, in nextest's order.
    pub binaries: IndexMap<String, Binary>,
}

#[derive(Serialize, Deserialize)]
pub struct Binary {
    pub path: String,
    pub folder: PathBuf,
    pub environment: Environment,
    pub tests: BTreeMap<String, Mode>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Run,
    /// Ignored, but the suite's `args` ask for it.
    RunIgnored,
    Skip,
    /// Left out by the suite's `args` or by nextest's default filter.
    Deselected,
}

pub enum Refusal {
    /// The code does not build, or a binary cannot list its tests. The details have been printed.
    Broken(String),
    Misconfigured(String),
}

pub fn test_id(binary: &str, name: &str) -> String {
    format!("{binary} {name}")
}

impl Listing {
    /// The listing in `shared`; the first caller makes it while the others wait.
    pub fn shared(shared: &Path, args: &[String]) -> io::Result<Result<Self, Refusal>> {
        fs::create_dir_all(shared)?;
        let lock = File::create(shared.join("nextest.lock"))?;
        lock.lock()?;
        if let Some(listing) = fs::read(shared.join(LISTING)).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
            return Ok(Ok(listing));
        }
        let made = Self::make(shared, args)?;
        if let Ok(listing) = &made {
            fs::write(shared.join(LISTING), serde_json::to_vec(listing)?)?;
        }
        Ok(made)
    }

    fn make(shared: &Path, args: &[String]) -> io::Result<Result<Self, Refusal>> {
        // Recordings hold the caller's secrets, so they stay out of the results and go at once.
        let recordings = tempfile::tempdir()?;
        let asks_for_ignored =
            args.iter().any(|arg| arg.starts_with("--run-ignored") || arg == "--ignored" || arg == "--include-ignored");
        let mut command = list_command();
        command.arg("--config").arg(environment::recording_into(recordings.path())?);
        command.args((!asks_for_ignored).then_some("--run-ignored=all")).args(args);
        let output = match command.output() {
            Ok(output) if output.status.success() => output,
            Ok(output) => return refusal(&output).map(Err),
            Err(cause) => return Ok(Err(Refusal::Misconfigured(format!("cannot run cargo: {cause}")))),
        };
        io::stderr().write_all(&output.stderr)?;
        let summary: TestListSummary = serde_json::from_slice(&output.stdout)?;
        let mut binaries = IndexMap::new();
        for (id, suite) in summary.rust_suites.iter().filter(|(_, suite)| !suite.test_cases.is_empty()) {
            let path = suite.binary.binary_path.to_string();
            let environment = Environment::recorded(recordings.path(), &path).map_err(|cause| {
                io::Error::other(format!("nextest listed {id} without the target runner that it was given: {cause}"))
            })?;
            let tests = suite.test_cases.iter().map(|(name, case)| (name.to_string(), mode(case, asks_for_ignored)));
            binaries.insert(
                id.to_string(),
                Binary { path, folder: suite.cwd.clone().into(), environment, tests: tests.collect() },
            );
        }
        let rust_binaries = summary.rust_suites.into_iter().map(|(id, suite)| (id, suite.binary)).collect();
        let built = BinaryListSummary { rust_build_meta: summary.rust_build_meta, rust_binaries };
        fs::write(shared.join(BINARIES), serde_json::to_vec(&built)?)?;
        Ok(Ok(Self { binaries }))
    }

    pub fn find<'a>(&self, test: &'a str) -> Option<(&Binary, &'a str, Mode)> {
        // A custom harness may put spaces in a name, and Cargo allows them in a target's.
        test.match_indices(' ').find_map(|(at, _)| {
            let (binary, name) = (self.binaries.get(&test[..at])?, &test[at + 1..]);
            Some((binary, name, *binary.tests.get(name)?))
        })
    }

    /// The ids that a filterset keeps. The suite's `args` stay out of it: nextest would add their `-E` to this one.
    pub fn matching(&self, shared: &Path, filterset: &str) -> Result<HashSet<String>, String> {
        let Some(member) = self.binaries.values().next() else { return Ok(HashSet::new()) };
        let mut command = list_command();
        command.current_dir(&member.folder).arg("--binaries-metadata").arg(shared.join(BINARIES));
        command.args(["--run-ignored=all", "--ignore-default-filter"]).arg(format!("--filterset={filterset}"));
        let output = command.output().map_err(|cause| format!("cannot run cargo: {cause}"))?;
        if !output.status.success() {
            return Err(complaint(&output));
        }
        let summary: TestListSummary = serde_json::from_slice(&output.stdout).map_err(|cause| cause.to_string())?;
        let ids = summary.rust_suites.iter().flat_map(|(id, suite)| {
            let kept = suite.test_cases.iter().filter(|(_, case)| case.filter_match.is_match());
            kept.map(|(name, _)| test_id(id.as_str(), name.as_str()))
        });
        Ok(ids.collect())
    }
}

fn list_command() -> Command {
    let mut command = Command::new("cargo");
    command.args(["nextest", "list", "--message-format=json"]);
    command
}

fn mode(case: &RustTestCaseSummary, asks_for_ignored: bool) -> Mode {
    match (case.filter_match.is_match(), case.ignored) {
        (false, _) => Mode::Deselected,
        (true, false) => Mode::Run,
        (true, true) if asks_for_ignored => Mode::RunIgnored,
        (true, true) => Mode::Skip,
    }
}

fn complaint(output: &Output) -> String {
    console::strip_ansi_codes(String::from_utf8_lossy(&output.stderr).trim()).into_owned()
}

fn refusal(output: &Output) -> io::Result<Refusal> {
    // Cargo exits with the same status when it has no such command as when a build fails.
    if !Command::new("cargo").args(["nextest", "--version"]).output()?.status.success() {
        return Ok(Refusal::Misconfigured(INSTALL.into()));
    }
    let said = complaint(output);
    match output.status.code() {
        Some(NextestExitCode::BUILD_FAILED | NextestExitCode::TEST_LIST_CREATION_FAILED) | None => {
            io::stderr().write_all(&output.stderr)?;
            let first = said.lines().find(|line| line.starts_with("error"));
            Ok(Refusal::Broken(first.map_or_else(|| format!("cargo nextest list: {}", output.status), str::to_owned)))
        }
        Some(_) => Ok(Refusal::Misconfigured(format!("cargo nextest list: {said}"))),
    }
}
