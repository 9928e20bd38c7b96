//! Asks nextest which tests exist and how each must be run, once for all workers of a suite.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use indexmap::IndexMap;
use nextest_metadata::{
    NextestExitCode, RustTestCaseSummary, RustTestSuiteSummary, TestListSummary,
};
use serde::{Deserialize, Serialize};

use super::cargo::args::SuiteArgs;
use super::cargo::binaries::Build;
use super::cargo::command::{self, stderr_text};
use super::cargo::environment::Environment;
use super::cargo::platforms::Platforms;
use super::cargo::target_runner;
use super::profile::Profile;
use super::profile_rules::ListedTests;

/// The file in the suite's shared folder that caches the listing.
const CACHE_FILE: &str = "nextest-tests.json";

const NEXTEST_IS_MISSING: &str =
    "Rust suites need cargo-nextest: install it with `cargo install cargo-nextest --locked`";

/// A suite's tests, with everything that a worker needs in order to run them without nextest.
#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    /// The binaries by their ids, in nextest's order.
    pub binaries: IndexMap<String, Binary>,
    pub build: Build,
    pub profile: Profile,
}

/// A test binary.
#[derive(Serialize, Deserialize)]
pub struct Binary {
    pub path: String,
    /// The working directory of the binary's tests.
    pub folder: PathBuf,
    pub environment: Environment,
    /// Cargo's target runner with its arguments, or an empty list.
    #[serde(rename = "runner")]
    pub target_runner: Vec<String>,
    /// The key is the test's path in the binary, such as `cache::tests::evicts`.
    pub tests: BTreeMap<String, RunMode>,
}

/// Whether and how a listed test is run.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunMode {
    Run,
    /// The test is marked `#[ignore]`, but the suite's `args` ask for it.
    RunIgnored,
    /// The test is marked `#[ignore]`, and is reported as skipped.
    Skip,
    /// The suite's `args` or nextest's default filter leave the test out.
    Deselected,
}

/// One test of a listing.
#[derive(Clone, Copy)]
pub struct Test<'a> {
    /// The runner's name for the test, which consists of `binary_id` and `path`.
    pub name: &'a str,
    pub binary_id: &'a str,
    /// The test's path in its binary.
    pub path: &'a str,
    pub binary: &'a Binary,
    pub mode: RunMode,
}

/// Why there is no listing.
pub enum ListingError {
    /// The code does not build, or a binary cannot list its tests. The details have been printed.
    BuildFailed(String),
    Misconfigured(String),
    Io(io::Error),
}

impl From<io::Error> for ListingError {
    fn from(cause: io::Error) -> Self {
        Self::Io(cause)
    }
}

impl Listing {
    /// Returns the listing that is cached in the shared folder. The first caller creates it, while
    /// the others wait.
    pub fn load_or_create(shared_folder: &Path, args: &[String]) -> Result<Self, ListingError> {
        fs::create_dir_all(shared_folder)?;
        let lock = File::create(shared_folder.join("nextest.lock"))?;
        lock.lock()?;

        let cache_file = shared_folder.join(CACHE_FILE);
        if let Ok(json) = fs::read(&cache_file)
            && let Ok(listing) = serde_json::from_slice(&json)
        {
            return Ok(listing);
        }
        let listing = Self::create(shared_folder, SuiteArgs::new(args))?;
        let json = serde_json::to_vec(&listing).map_err(io::Error::from)?;
        fs::write(cache_file, json)?;
        Ok(listing)
    }

    fn create(shared_folder: &Path, args: SuiteArgs) -> Result<Self, ListingError> {
        let output = run_nextest_list(args)?;
        let mut summary: TestListSummary =
            serde_json::from_slice(&output.stdout).map_err(io::Error::from)?;
        summary
            .rust_suites
            .retain(|_, suite| !suite.test_cases.is_empty());
        if summary.rust_suites.is_empty() {
            return Ok(Self::default());
        }
        Self::from_summary(shared_folder, args, &summary, &stderr_text(&output))
            .map_err(ListingError::Misconfigured)
    }

    /// Adds the settings and the environments to nextest's list of tests.
    fn from_summary(
        shared_folder: &Path,
        args: SuiteArgs,
        summary: &TestListSummary,
        warnings: &str,
    ) -> Result<Self, String> {
        let platforms = Platforms::of(summary)?;
        let build = Build::save(shared_folder, args, summary, &platforms.target)?;
        let listed = ListedTests {
            summary,
            warnings,
            build: &build,
            platforms: &platforms,
        };
        let profile = Profile::read(args, &listed)?;

        // The recorded environments hold the user's secrets, so they stay out of the results
        // folder, and are deleted when this function returns.
        let recordings = tempfile::tempdir()
            .map_err(|cause| format!("cannot make a temporary folder: {cause}"))?;
        build.record_environments(recordings.path(), &profile.version_settings)?;

        let mut binaries = IndexMap::new();
        for (binary_id, suite) in &summary.rust_suites {
            let binary = Binary::new(suite, args, &platforms, recordings.path())?;
            binaries.insert(binary_id.to_string(), binary);
        }
        Ok(Self {
            binaries,
            build,
            profile,
        })
    }

    /// Looks a test up by the runner's name for it.
    pub fn find<'a>(&'a self, name: &'a str) -> Option<Test<'a>> {
        // Any space may be the separator: a custom harness may put spaces in a test's path, and
        // Cargo allows them in a target's name.
        for (space, _) in name.match_indices(' ') {
            let binary_id = &name[..space];
            let path = &name[space + 1..];
            if let Some(binary) = self.binaries.get(binary_id)
                && let Some(&mode) = binary.tests.get(path)
            {
                return Some(Test {
                    name,
                    binary_id,
                    path,
                    binary,
                    mode,
                });
            }
        }
        None
    }
}

impl Binary {
    /// Describes a binary, which nextest calls a suite. `recordings` is the folder that holds the
    /// recorded environments.
    fn new(
        suite: &RustTestSuiteSummary,
        args: SuiteArgs,
        platforms: &Platforms,
        recordings: &Path,
    ) -> Result<Self, String> {
        let id = &suite.binary.binary_id;
        let path = suite.binary.binary_path.to_string();
        let environment = Environment::from_recording(recordings, &path).map_err(|cause| {
            format!("nextest listed {id} without the target runner that it was given: {cause}")
        })?;
        let platform = platforms.get(suite.binary.build_platform);
        let target_runner = target_runner::find(platform, args)?;
        let tests = suite
            .test_cases
            .iter()
            .map(|(test_path, case)| (test_path.to_string(), run_mode(case, args)))
            .collect();
        Ok(Self {
            path,
            folder: suite.cwd.clone().into(),
            environment,
            target_runner,
            tests,
        })
    }
}

fn run_mode(case: &RustTestCaseSummary, args: SuiteArgs) -> RunMode {
    if !case.filter_match.is_match() {
        RunMode::Deselected
    } else if !case.ignored {
        RunMode::Run
    } else if args.mention_ignored_tests() {
        RunMode::RunIgnored
    } else {
        RunMode::Skip
    }
}

/// Builds and lists the tests, and passes on what nextest prints to stderr.
fn run_nextest_list(args: SuiteArgs) -> Result<Output, ListingError> {
    if args.value("--archive-file").is_some() && args.value("--extract-to").is_none() {
        let reason = "--archive-file needs --extract-to, \
                      or nextest deletes the tests once it has listed them";
        return Err(ListingError::Misconfigured(reason.into()));
    }
    let mut list = command::nextest_list();
    if !args.mention_ignored_tests() {
        // Otherwise an ignored test could not be told from one that a filter leaves out.
        list.arg("--run-ignored=all");
    }
    list.args(args.iter());
    let output = command::run(list).map_err(ListingError::Misconfigured)?;
    if !output.status.success() {
        return Err(explain_failure(&output)?);
    }
    io::stderr().write_all(&output.stderr)?;
    Ok(output)
}

/// Works out why `cargo nextest list` has failed.
fn explain_failure(output: &Output) -> io::Result<ListingError> {
    // Cargo has the same exit code for an unknown subcommand as for a failed build.
    if !is_nextest_installed()? {
        return Ok(ListingError::Misconfigured(NEXTEST_IS_MISSING.into()));
    }
    let stderr = stderr_text(output);
    match output.status.code() {
        Some(NextestExitCode::BUILD_FAILED | NextestExitCode::TEST_LIST_CREATION_FAILED) | None => {
            io::stderr().write_all(&output.stderr)?;
            let reason = match stderr.lines().find(|line| line.starts_with("error")) {
                Some(first_error) => first_error.to_owned(),
                None => format!("cargo nextest list: {}", output.status),
            };
            Ok(ListingError::BuildFailed(reason))
        }
        Some(_) => {
            let reason = format!("cargo nextest list: {stderr}");
            Ok(ListingError::Misconfigured(reason))
        }
    }
}

fn is_nextest_installed() -> io::Result<bool> {
    let mut command = Command::new("cargo");
    command.args(["nextest", "--version"]);
    Ok(command.output()?.status.success())
}
