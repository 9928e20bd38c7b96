//! Asks nextest which tests exist and how each is to be run, once for all of a suite's workers.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use indexmap::IndexMap;
use nextest_metadata::{NextestExitCode, RustTestCaseSummary, TestListSummary};
use serde::{Deserialize, Serialize};

use super::built::{Build, Machines, complaint, list_command};
use super::environment::Environment;
use super::options::Options;
use super::profile::{Listed, Profile};
use super::target_runner;

const LISTING: &str = "nextest-tests.json";

const INSTALL: &str =
    "Rust suites need cargo-nextest: install it with `cargo install cargo-nextest --locked`";

#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    /// By binary id, in nextest's order.
    pub binaries: IndexMap<String, Binary>,
    pub build: Build,
    pub profile: Profile,
}

#[derive(Serialize, Deserialize)]
pub struct Binary {
    pub path: String,
    pub folder: PathBuf,
    pub environment: Environment,
    /// Cargo's target runner, with its arguments.
    pub runner: Vec<String>,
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

/// One test of a listing.
#[derive(Clone, Copy)]
pub struct Test<'a> {
    pub id: &'a str,
    pub binary_id: &'a str,
    pub name: &'a str,
    pub binary: &'a Binary,
    pub mode: Mode,
}

impl Listing {
    /// The listing in `shared`; the first caller makes it while the others wait.
    pub fn shared(shared: &Path, args: &[String]) -> io::Result<Result<Self, Refusal>> {
        fs::create_dir_all(shared)?;
        let lock = File::create(shared.join("nextest.lock"))?;
        lock.lock()?;
        if let Some(listing) = fs::read(shared.join(LISTING))
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok())
        {
            return Ok(Ok(listing));
        }
        let made = Self::make(shared, Options(args))?;
        if let Ok(listing) = &made {
            fs::write(shared.join(LISTING), serde_json::to_vec(listing)?)?;
        }
        Ok(made)
    }

    fn make(shared: &Path, options: Options) -> io::Result<Result<Self, Refusal>> {
        if options.one("--archive-file").is_some() && options.one("--extract-to").is_none() {
            let reason = "--archive-file needs --extract-to, or nextest deletes the tests once it has listed them";
            return Ok(Err(Refusal::Misconfigured(reason.into())));
        }
        let mut command = list_command();
        command
            .args((!options.asks_for_ignored()).then_some("--run-ignored=all"))
            .args(options.0);
        let output = match command.output() {
            Ok(output) if output.status.success() => output,
            Ok(output) => return refusal(&output).map(Err),
            Err(cause) => {
                return Ok(Err(Refusal::Misconfigured(format!(
                    "cannot run cargo: {cause}"
                ))));
            }
        };
        io::stderr().write_all(&output.stderr)?;
        let mut summary: TestListSummary = serde_json::from_slice(&output.stdout)?;
        summary
            .rust_suites
            .retain(|_, suite| !suite.test_cases.is_empty());
        if summary.rust_suites.is_empty() {
            return Ok(Ok(Self::default()));
        }
        Ok(
            Self::describe(shared, options, &summary, &complaint(&output))
                .map_err(Refusal::Misconfigured),
        )
    }

    /// Adds to nextest's list what it takes to run the tests.
    fn describe(
        shared: &Path,
        options: Options,
        summary: &TestListSummary,
        warnings: &str,
    ) -> Result<Self, String> {
        let machines = Machines::of(summary)?;
        let build = Build::new(shared, options, summary, &machines.target)?;
        let profile = Profile::read(
            options,
            &Listed {
                summary,
                warnings,
                build: &build,
                machines: &machines,
            },
        )?;
        // Recordings hold the caller's secrets, so they stay out of the results and go at once.
        let recordings = tempfile::tempdir()
            .map_err(|cause| format!("cannot make a temporary folder: {cause}"))?;
        build.record_variables(recordings.path(), &profile.version_settings)?;
        let mut binaries = IndexMap::new();
        for (id, suite) in &summary.rust_suites {
            let path = suite.binary.binary_path.to_string();
            let environment = Environment::recorded(recordings.path(), &path).map_err(|cause| {
                format!("nextest listed {id} without the target runner that it was given: {cause}")
            })?;
            let runner =
                target_runner::find(machines.platform_of(suite.binary.build_platform), options)?;
            let asks_for_ignored = options.asks_for_ignored();
            let tests = suite
                .test_cases
                .iter()
                .map(|(name, case)| (name.to_string(), mode(case, asks_for_ignored)));
            let folder = suite.cwd.clone().into();
            binaries.insert(
                id.to_string(),
                Binary {
                    path,
                    folder,
                    environment,
                    runner,
                    tests: tests.collect(),
                },
            );
        }
        Ok(Self {
            binaries,
            build,
            profile,
        })
    }

    pub fn find<'a>(&'a self, id: &'a str) -> Option<Test<'a>> {
        // A custom harness may put spaces in a name, and Cargo allows them in a target's.
        id.match_indices(' ').find_map(|(at, _)| {
            let binary_id = &id[..at];
            let name = &id[at + 1..];
            let binary = self.binaries.get(binary_id)?;
            Some(Test {
                id,
                binary_id,
                name,
                binary,
                mode: *binary.tests.get(name)?,
            })
        })
    }
}

fn mode(case: &RustTestCaseSummary, asks_for_ignored: bool) -> Mode {
    match (case.filter_match.is_match(), case.ignored) {
        (false, _) => Mode::Deselected,
        (true, false) => Mode::Run,
        (true, true) if asks_for_ignored => Mode::RunIgnored,
        (true, true) => Mode::Skip,
    }
}

fn refusal(output: &Output) -> io::Result<Refusal> {
    // Cargo exits with the same status when it has no such command as when a build fails.
    if !Command::new("cargo")
        .args(["nextest", "--version"])
        .output()?
        .status
        .success()
    {
        return Ok(Refusal::Misconfigured(INSTALL.into()));
    }
    let said = complaint(output);
    match output.status.code() {
        Some(NextestExitCode::BUILD_FAILED | NextestExitCode::TEST_LIST_CREATION_FAILED) | None => {
            io::stderr().write_all(&output.stderr)?;
            let first = said.lines().find(|line| line.starts_with("error"));
            Ok(Refusal::Broken(first.map_or_else(
                || format!("cargo nextest list: {}", output.status),
                str::to_owned,
            )))
        }
        Some(_) => Ok(Refusal::Misconfigured(format!(
            "cargo nextest list: {said}"
        ))),
    }
}
