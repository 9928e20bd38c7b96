//! Finds out which environment variables nextest gives each test binary.
//!
//! nextest is told to list the tests with this binary as Cargo's target runner. In that mode, the
//! *recorder*, this binary saves its environment instead of starting the test binary. That covers
//! Cargo's variables, those of build scripts, `[env]` and the library path, without a copy of the
//! rules for any of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use crate::host::binary;
use crate::host::hash::sha256;
use crate::runners::builtin_worker;

/// The first argument that makes this binary the recorder. `FOLDER BINARY ARGS...` follow it.
pub const RECORDER_MODE: &str = "__nextest-record";

const RUN_ID: &str = "NEXTEST_RUN_ID";
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// The prefixes of the variables that nextest sets for tests, but not for set-up scripts.
const TEST_ONLY_PREFIXES: [&str; 8] = [
    "CARGO_BIN_EXE_",
    "CARGO_MANIFEST_",
    "CARGO_PKG_",
    "NEXTEST_BINARY_ID",
    "NEXTEST_BIN_EXE_",
    "NEXTEST_EXECUTION_MODE",
    "NEXTEST_TEST_PHASE",
    "OUT_DIR",
];

/// Environment variables, by name.
pub type Variables = BTreeMap<String, String>;

/// The `--config` value that makes nextest start the recorder in place of each test binary.
pub fn recorder_config(folder: &Path) -> io::Result<String> {
    let program = binary::for_descendants();
    // A list of strings in JSON is also valid TOML.
    let argv = serde_json::to_string(&[&program, Path::new(RECORDER_MODE), folder])?;
    Ok(format!("target.'cfg(all())'.runner={argv}"))
}

/// The recorder's main function, which saves the environment of this process.
pub fn record() -> io::Result<()> {
    let mut args = builtin_worker::arguments();
    let missing_argument = || io::Error::other("no binary to run");
    let folder = PathBuf::from(args.next().ok_or_else(missing_argument)?);
    let test_binary = args.next().ok_or_else(missing_argument)?;

    // The file is replaced atomically, since nextest lists each binary twice, perhaps concurrently.
    let draft = tempfile::NamedTempFile::new_in(&folder)?;
    fs::write(&draft, serde_json::to_vec(&current_variables())?)?;
    draft.persist(recording_path(&folder, &test_binary.to_string_lossy()))?;
    Ok(())
}

fn recording_path(folder: &Path, test_binary: &str) -> PathBuf {
    folder.join(sha256(test_binary.as_bytes()))
}

/// The variables of this process, except those that are not UTF-8.
fn current_variables() -> Variables {
    let mut variables = Variables::new();
    for (name, value) in env::vars_os() {
        if let Ok(name) = name.into_string()
            && let Ok(value) = value.into_string()
        {
            variables.insert(name, value);
        }
    }
    variables
}

/// How a test binary's environment differs from that of its worker.
///
/// Only the difference is kept, so none of the user's own variables is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    /// The variables that nextest adds. As with Cargo's `[env]`, a worker's own value takes
    /// precedence, because a part's GPU mask must not be overridden.
    added: Variables,
    /// The variables that nextest overrides.
    replaced: Variables,
    /// The folders that go in front of the worker's library path.
    libraries: Vec<PathBuf>,
}

impl Environment {
    /// Reads the recorder's file for a test binary, and compares it with this process's variables.
    pub fn from_recording(folder: &Path, test_binary: &str) -> io::Result<Self> {
        let json = fs::read(recording_path(folder, test_binary))?;
        let recorded = serde_json::from_slice(&json)?;
        Ok(Self::difference(&current_variables(), recorded))
    }

    fn difference(inherited: &Variables, recorded: Variables) -> Self {
        let mut environment = Self::default();
        let inherited_libraries = library_folders(inherited);
        for folder in library_folders(&recorded) {
            if !inherited_libraries.contains(&folder) {
                environment.libraries.push(folder);
            }
        }
        for (name, value) in recorded {
            if name == LIBRARY_PATH || inherited.get(&name) == Some(&value) {
                continue;
            }
            if inherited.contains_key(&name) {
                environment.replaced.insert(name, value);
            } else {
                environment.added.insert(name, value);
            }
        }
        environment
    }

    /// This environment without the variables that only tests get.
    pub fn for_setup_script(&self) -> Self {
        let mut environment = self.clone();
        environment.added.retain(|name, _| !is_test_only(name));
        environment.replaced.retain(|name, _| !is_test_only(name));
        environment
    }

    /// The run id that nextest generated while listing. All tests of the run get this one.
    pub fn run_id(&self) -> &str {
        self.added
            .get(RUN_ID)
            .or_else(|| self.replaced.get(RUN_ID))
            .map_or("", String::as_str)
    }

    /// Sets the variables on a command that otherwise inherits those of this process.
    pub fn apply(&self, command: &mut Command) {
        for (name, value) in &self.added {
            if env::var_os(name).is_none() {
                command.env(name, value);
            }
        }
        command.envs(&self.replaced);

        let mut folders = self.libraries.clone();
        let inherited_path = env::var_os(LIBRARY_PATH).unwrap_or_default();
        if !inherited_path.is_empty() {
            folders.extend(env::split_paths(&inherited_path));
        }
        if let Ok(path) = env::join_paths(folders) {
            command.env(LIBRARY_PATH, path);
        }
    }
}

fn library_folders(variables: &Variables) -> Vec<PathBuf> {
    match variables.get(LIBRARY_PATH) {
        Some(path) => env::split_paths(path).collect(),
        None => Vec::new(),
    }
}

fn is_test_only(variable: &str) -> bool {
    TEST_ONLY_PREFIXES
        .iter()
        .any(|prefix| variable.starts_with(prefix))
}
