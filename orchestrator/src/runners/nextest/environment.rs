//! Learns the variables that nextest gives each test binary by standing in for the binary while nextest lists tests.
//!
//! That covers Cargo's variables, build scripts', `[env]` and the library path without copying anyone's rules.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use crate::host::hash::sha256;

/// The first argument that makes this binary the stand-in: `__nextest-record FOLDER BINARY ARGS...`.
pub const RECORDER: &str = "__nextest-record";

const RUN_ID: &str = "NEXTEST_RUN_ID";
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// How the names start that nextest sets for a package's tests, and not for a set-up script.
const ONLY_FOR_TESTS: [&str; 8] = [
    "CARGO_BIN_EXE_",
    "CARGO_MANIFEST_",
    "CARGO_PKG_",
    "NEXTEST_BINARY_ID",
    "NEXTEST_BIN_EXE_",
    "NEXTEST_EXECUTION_MODE",
    "NEXTEST_TEST_PHASE",
    "OUT_DIR",
];

type Variables = BTreeMap<String, String>;

/// The `--config` value that makes nextest start test binaries through [`record`].
pub fn recording_into(folder: &Path) -> io::Result<String> {
    // A JSON list of strings is also a TOML one.
    let runner =
        serde_json::to_string(&(crate::host::binary::for_descendants(), RECORDER, folder))?;
    Ok(format!("target.'cfg(all())'.runner={runner}"))
}

pub fn record() -> io::Result<()> {
    let mut args = env::args_os().skip(2);
    let (folder, binary) = args
        .next()
        .zip(args.next())
        .ok_or_else(|| io::Error::other("no binary to run"))?;
    // nextest lists each binary twice, perhaps at once.
    let draft = tempfile::NamedTempFile::new_in(&folder)?;
    fs::write(&draft, serde_json::to_vec(&own_variables())?)?;
    draft.persist(recording(folder.as_ref(), &binary.to_string_lossy()))?;
    Ok(())
}

fn recording(folder: &Path, binary: &str) -> PathBuf {
    folder.join(sha256(binary.as_bytes()))
}

fn own_variables() -> Variables {
    env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .collect()
}

/// How a test binary's variables differ from its worker's. It holds none of the caller's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    /// These give way to a worker's own, as `[env]` does: a part's GPU mask must stand.
    added: Variables,
    replaced: Variables,
    /// Goes in front of the worker's library path.
    libraries: Vec<PathBuf>,
}

impl Environment {
    pub fn recorded(folder: &Path, binary: &str) -> io::Result<Self> {
        Ok(Self::between(
            &own_variables(),
            serde_json::from_slice(&fs::read(recording(folder, binary))?)?,
        ))
    }

    fn between(ours: &Variables, mut theirs: Variables) -> Self {
        let folders = |path: Option<&String>| {
            path.into_iter()
                .flat_map(env::split_paths)
                .collect::<Vec<_>>()
        };
        let inherited = folders(ours.get(LIBRARY_PATH));
        let mut libraries = folders(theirs.remove(LIBRARY_PATH).as_ref());
        libraries.retain(|folder| !inherited.contains(folder));
        theirs.retain(|name, value| ours.get(name) != Some(value));
        let (replaced, added) = theirs
            .into_iter()
            .partition(|(name, _)| ours.contains_key(name));
        Self {
            added,
            replaced,
            libraries,
        }
    }

    pub fn for_setup_script(&self) -> Self {
        let mut environment = self.clone();
        for variables in [&mut environment.added, &mut environment.replaced] {
            variables.retain(|name, _| !ONLY_FOR_TESTS.iter().any(|start| name.starts_with(start)));
        }
        environment
    }

    /// The id that nextest made up while listing. It serves for the whole run.
    pub fn run_id(&self) -> &str {
        self.added
            .get(RUN_ID)
            .or_else(|| self.replaced.get(RUN_ID))
            .map_or("", String::as_str)
    }

    pub fn apply(&self, command: &mut Command) {
        command
            .envs(
                self.added
                    .iter()
                    .filter(|(name, _)| env::var_os(name).is_none()),
            )
            .envs(&self.replaced);
        let inherited = env::var_os(LIBRARY_PATH).filter(|path| !path.is_empty());
        let folders = self
            .libraries
            .iter()
            .cloned()
            .chain(inherited.iter().flat_map(env::split_paths));
        command.envs(env::join_paths(folders).map(|path| (LIBRARY_PATH, path)));
    }
}
