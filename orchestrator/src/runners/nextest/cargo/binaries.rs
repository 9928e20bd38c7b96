//! Saves the metadata of the test binaries that nextest has built, so that nextest can be asked
//! about them again without another build.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use nextest_metadata::{BinaryListSummary, TestListSummary};
use serde::{Deserialize, Serialize};
use target_spec::Platform;

use super::args::SuiteArgs;
use super::command::{nextest_list, stdout_of};
use super::environment;

/// The runner's name for a test: its binary's id, a space, and its path in that binary.
pub fn test_name(binary_id: &str, path: &str) -> String {
    format!("{binary_id} {path}")
}

/// A finished build of a suite's test binaries.
#[derive(Default, Serialize, Deserialize)]
pub struct Build {
    pub workspace_root: PathBuf,
    pub target_folder: PathBuf,
    /// The arguments that make nextest reuse these binaries, with the suite's settings for Cargo.
    #[serde(rename = "reuse")]
    reuse_args: Vec<String>,
    /// The arguments that choose nextest's config files and profile.
    #[serde(rename = "settings")]
    config_args: Vec<String>,
}

impl Build {
    /// Saves the metadata of the build that `summary` describes in the suite's shared folder.
    pub fn save(
        shared_folder: &Path,
        args: SuiteArgs,
        summary: &TestListSummary,
        target: &Platform,
    ) -> Result<Self, String> {
        let binaries_file = shared_folder.join("nextest-binaries.json");
        write_file(&binaries_file, &binaries_metadata(summary)?)?;

        let metadata = cargo_metadata(args, target)?;
        let metadata_file = shared_folder.join("cargo-metadata.json");
        write_file(&metadata_file, &metadata)?;
        let workspace_root = workspace_root(args, &metadata)?;

        let mut reuse_args = args.forward(&["--config", "--workspace-remap", "--user-config-file"]);
        reuse_args.push(format!("--binaries-metadata={}", binaries_file.display()));
        reuse_args.push(format!("--cargo-metadata={}", metadata_file.display()));
        if args.iter().any(|arg| arg == "--override-version-check") {
            reuse_args.push("--override-version-check".into());
        }
        let mut config_args = args.forward(&["--config-file", "--tool-config-file"]);
        config_args.push(format!("--profile={}", args.profile_name()));

        Ok(Self {
            workspace_root,
            target_folder: summary.rust_build_meta.target_directory.clone().into(),
            reuse_args,
            config_args,
        })
    }

    /// Asks nextest for the names of the tests that match a filterset.
    ///
    /// The suite's own filters are not passed on, because nextest would add their tests to these.
    pub fn tests_matching(&self, filterset: &str) -> Result<HashSet<String>, String> {
        let mut command = nextest_list();
        command.args(&self.reuse_args);
        command.args(&self.config_args);
        command.args(["--run-ignored=all", "--ignore-default-filter"]);
        command.arg(format!("--filterset={filterset}"));
        let json = stdout_of(command)?;
        let summary: TestListSummary =
            serde_json::from_slice(&json).map_err(|cause| cause.to_string())?;

        let mut tests = HashSet::new();
        for (binary_id, suite) in &summary.rust_suites {
            for (path, case) in &suite.test_cases {
                if case.filter_match.is_match() {
                    tests.insert(test_name(binary_id.as_str(), path.as_str()));
                }
            }
        }
        Ok(tests)
    }

    /// Records in `folder` the environment variables that nextest gives each binary. No test binary
    /// runs.
    ///
    /// Of the project's `nextest.toml`, nextest gets only `version_settings`, because a
    /// `list-wrapper` would take the recorder's place.
    pub fn record_environments(&self, folder: &Path, version_settings: &str) -> Result<(), String> {
        let config_file = folder.join("nextest.toml");
        write_file(&config_file, version_settings.as_bytes())?;
        let recorder = environment::recorder_config(folder).map_err(|cause| cause.to_string())?;

        let mut command = nextest_list();
        // The recorder comes first, because the first `--config` that names a target runner wins.
        command.arg("--config").arg(recorder);
        command.args(&self.reuse_args);
        command.arg("--profile=default");
        command.arg("--config-file").arg(config_file);
        stdout_of(command)?;
        Ok(())
    }
}

/// The JSON that nextest's `--binaries-metadata` takes.
fn binaries_metadata(summary: &TestListSummary) -> Result<Vec<u8>, String> {
    let rust_binaries = summary
        .rust_suites
        .iter()
        .map(|(binary_id, suite)| (binary_id.clone(), suite.binary.clone()))
        .collect();
    let binaries = BinaryListSummary {
        rust_build_meta: summary.rust_build_meta.clone(),
        rust_binaries,
    };
    serde_json::to_vec(&binaries).map_err(|cause| cause.to_string())
}

/// The output of `cargo metadata`, which nextest needs. Getting it once saves that time in each
/// later call of nextest.
fn cargo_metadata(args: SuiteArgs, target: &Platform) -> Result<Vec<u8>, String> {
    if let Some(file) = existing_metadata_file(args) {
        return fs::read(&file).map_err(|cause| format!("cannot read {}: {cause}", file.display()));
    }
    let mut command = Command::new("cargo");
    command.args(["metadata", "--format-version=1", "--all-features"]);
    command.args(["--filter-platform", target.triple_str()]);
    command.args(args.forward(&["--manifest-path", "--config"]));
    for arg in args.iter() {
        if matches!(arg, "--frozen" | "--locked" | "--offline") {
            command.arg(arg);
        }
    }
    stdout_of(command)
}

/// The file with Cargo's metadata that the suite names, or that comes with its archive.
fn existing_metadata_file(args: SuiteArgs) -> Option<PathBuf> {
    if let Some(file) = args.value("--cargo-metadata") {
        return Some(file.into());
    }
    let extracted_archive = Path::new(args.value("--extract-to")?);
    Some(extracted_archive.join("target/nextest/cargo-metadata.json"))
}

#[derive(Deserialize)]
struct CargoMetadata {
    workspace_root: PathBuf,
}

fn workspace_root(args: SuiteArgs, cargo_metadata: &[u8]) -> Result<PathBuf, String> {
    if let Some(root) = args.value("--workspace-remap") {
        return fs::canonicalize(root).map_err(|cause| format!("cannot find {root}: {cause}"));
    }
    let metadata: CargoMetadata = serde_json::from_slice(cargo_metadata)
        .map_err(|cause| format!("cannot read Cargo's metadata: {cause}"))?;
    Ok(metadata.workspace_root)
}

fn write_file(file: &Path, content: &[u8]) -> Result<(), String> {
    fs::write(file, content).map_err(|cause| format!("cannot write {}: {cause}", file.display()))
}
