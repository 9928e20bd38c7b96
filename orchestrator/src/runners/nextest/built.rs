//! The test binaries that nextest has built, kept so that it can be asked about them again without Cargo.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use nextest_metadata::{BinaryListSummary, BuildPlatform, TestListSummary};
use serde::{Deserialize, Serialize};
use target_spec::Platform;

use super::environment;
use super::options::Options;

#[derive(Default, Serialize, Deserialize)]
pub struct Build {
    pub workspace_root: PathBuf,
    pub target_folder: PathBuf,
    /// The options that make nextest take these binaries, under the suite's settings for Cargo.
    reuse: Vec<String>,
    /// The options that choose nextest's own settings.
    settings: Vec<String>,
}

/// The platform that builds, and the one that is built for.
pub struct Machines {
    pub host: Platform,
    pub target: Platform,
}

impl Machines {
    pub fn of(summary: &TestListSummary) -> Result<Self, String> {
        let platforms = summary
            .rust_build_meta
            .platforms
            .as_ref()
            .ok_or("cargo-nextest is too old: update it")?;
        let host = &platforms.host.platform;
        let target = platforms
            .targets
            .first()
            .map_or(host, |target| &target.platform);
        let unknown =
            |cause| format!("cannot tell which platform the tests are built for: {cause}");
        Ok(Self {
            host: host.to_platform().map_err(unknown)?,
            target: target.to_platform().map_err(unknown)?,
        })
    }

    /// The tests of procedural macros are built for the host.
    pub fn platform_of(&self, built_for: BuildPlatform) -> &Platform {
        match built_for {
            BuildPlatform::Host => &self.host,
            BuildPlatform::Target => &self.target,
        }
    }
}

#[derive(Deserialize)]
struct CargoMetadata {
    workspace_root: PathBuf,
}

impl Build {
    /// Keeps what it needs in `shared`.
    pub fn new(
        shared: &Path,
        options: Options,
        summary: &TestListSummary,
        target: &Platform,
    ) -> Result<Self, String> {
        let rust_binaries = summary
            .rust_suites
            .iter()
            .map(|(id, suite)| (id.clone(), suite.binary.clone()))
            .collect();
        let binaries = BinaryListSummary {
            rust_build_meta: summary.rust_build_meta.clone(),
            rust_binaries,
        };
        let binaries_file = shared.join("nextest-binaries.json");
        write(
            &binaries_file,
            &serde_json::to_vec(&binaries).map_err(|cause| cause.to_string())?,
        )?;

        let metadata = cargo_metadata(options, target)?;
        let metadata_file = shared.join("cargo-metadata.json");
        write(&metadata_file, &metadata)?;
        let workspace_root = match options.one("--workspace-remap") {
            Some(root) => {
                fs::canonicalize(root).map_err(|cause| format!("cannot find {root}: {cause}"))?
            }
            None => {
                let read = serde_json::from_slice::<CargoMetadata>(&metadata);
                read.map_err(|cause| format!("cannot read Cargo's metadata: {cause}"))?
                    .workspace_root
            }
        };

        let mut reuse = options.repeat(&["--config", "--workspace-remap", "--user-config-file"]);
        reuse.push(format!("--binaries-metadata={}", binaries_file.display()));
        reuse.push(format!("--cargo-metadata={}", metadata_file.display()));
        reuse.extend(
            options
                .0
                .iter()
                .find(|word| *word == "--override-version-check")
                .cloned(),
        );
        let mut settings = options.repeat(&["--config-file", "--tool-config-file"]);
        settings.push(format!("--profile={}", options.profile()));
        let target_folder = summary.rust_build_meta.target_directory.clone().into();
        Ok(Self {
            workspace_root,
            target_folder,
            reuse,
            settings,
        })
    }

    /// The ids that a filterset keeps. The suite's own filters stay out of it: nextest would add them to this one.
    pub fn matching(&self, filterset: &str) -> Result<HashSet<String>, String> {
        let mut command = list_command();
        command.args(&self.reuse).args(&self.settings);
        command
            .args(["--run-ignored=all", "--ignore-default-filter"])
            .arg(format!("--filterset={filterset}"));
        let summary: TestListSummary =
            serde_json::from_slice(&stdout_of(command)?).map_err(|cause| cause.to_string())?;
        let ids = summary.rust_suites.iter().flat_map(|(id, suite)| {
            let kept = suite
                .test_cases
                .iter()
                .filter(|(_, case)| case.filter_match.is_match());
            kept.map(|(name, _)| test_id(id.as_str(), name.as_str()))
        });
        Ok(ids.collect())
    }

    /// Writes the variables that nextest gives each binary into `folder`. No test binary runs.
    ///
    /// Of the project's settings, nextest gets only `version_settings`: a `list-wrapper` would displace the recorder.
    pub fn record_variables(&self, folder: &Path, version_settings: &str) -> Result<(), String> {
        let settings = folder.join("nextest.toml");
        write(&settings, version_settings.as_bytes())?;
        let mut command = list_command();
        // The first `--config` that names a runner wins.
        command
            .arg("--config")
            .arg(environment::recording_into(folder).map_err(|cause| cause.to_string())?);
        command
            .args(&self.reuse)
            .arg("--profile=default")
            .arg("--config-file")
            .arg(settings);
        stdout_of(command).map(drop)
    }
}

/// What `cargo metadata` tells nextest. Asking once saves that time in each later call of nextest.
fn cargo_metadata(options: Options, target: &Platform) -> Result<Vec<u8>, String> {
    let extracted = options
        .one("--extract-to")
        .map(|to| Path::new(to).join("target/nextest/cargo-metadata.json"));
    if let Some(file) = options
        .one("--cargo-metadata")
        .map(PathBuf::from)
        .or(extracted)
    {
        return fs::read(&file).map_err(|cause| format!("cannot read {}: {cause}", file.display()));
    }
    let mut command = Command::new("cargo");
    command.args([
        "metadata",
        "--format-version=1",
        "--all-features",
        "--filter-platform",
        target.triple_str(),
    ]);
    command.args(options.repeat(&["--manifest-path", "--config"]));
    command.args(
        options
            .0
            .iter()
            .filter(|word| ["--frozen", "--locked", "--offline"].contains(&word.as_str())),
    );
    stdout_of(command)
}

pub fn test_id(binary: &str, name: &str) -> String {
    format!("{binary} {name}")
}

pub fn list_command() -> Command {
    let mut command = Command::new("cargo");
    command.args(["nextest", "list", "--message-format=json"]);
    command
}

/// What a command said on standard error, as plain text.
pub fn complaint(output: &Output) -> String {
    console::strip_ansi_codes(String::from_utf8_lossy(&output.stderr).trim()).into_owned()
}

fn stdout_of(mut command: Command) -> Result<Vec<u8>, String> {
    let output = command
        .output()
        .map_err(|cause| format!("cannot run cargo: {cause}"))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(complaint(&output))
    }
}

fn write(file: &Path, content: &[u8]) -> Result<(), String> {
    fs::write(file, content).map_err(|cause| format!("cannot write {}: {cause}", file.display()))
}
