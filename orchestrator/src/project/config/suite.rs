//! A suite: tests that one runner finds and runs.

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Bench, Severity};
use crate::project::syntax::values::Regex;

/// The errors after which all further CUDA work in a process fails, as `cudaGetErrorString` words them
/// and by their names in the runtime and driver APIs.
const STICKY_CUDA_ERRORS: &str = "an illegal memory access was encountered|device-side assert triggered\
    |unspecified launch failure|an illegal instruction was encountered|misaligned address|hardware stack error\
    |invalid program counter|the launch timed out and was terminated|uncorrectable ECC error encountered\
    |operation not supported on global/shared address space|tensor memory not completely freed\
    |Invalid access of peer GPU memory over nvlink or a hardware error\
    |cudaError(IllegalAddress|Assert|LaunchFailure|IllegalInstruction|MisalignedAddress|HardwareStackError|InvalidPc\
    |LaunchTimeout|ECCUncorrectable|InvalidAddressSpace)\
    |CUDA_ERROR_(ILLEGAL_ADDRESS|ASSERT|LAUNCH_FAILED|ILLEGAL_INSTRUCTION|MISALIGNED_ADDRESS|HARDWARE_STACK_ERROR\
    |INVALID_PC|LAUNCH_TIMEOUT|ECC_UNCORRECTABLE|INVALID_ADDRESS_SPACE)";

/// Tests that one runner finds and runs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Suite {
    /// Default: pytest.
    pub runner: RunnerKind,
    /// The runner's working directory, and pytest's rootdir. Default: the project root.
    pub root: PathBuf,
    /// The suite takes the entries that start with one of these; the longest wins. Default: all others.
    #[serde(rename = "match")]
    pub matches: Vec<String>,
    /// Goes in front of each test id, for suites whose ids would clash.
    pub prefix: String,
    /// Entries and waivers must be exact test ids.
    pub exact: bool,
    /// Commands, each a list of arguments, that run once in the project root before collection.
    pub setup: Vec<Vec<String>>,
    /// The interpreter of a pytest or script suite.
    pub python: String,
    /// Arguments for the runner.
    pub args: Vec<String>,
    /// Variables for the tests.
    pub env: IndexMap<String, String>,
    /// Folders under `root` that go in front of `PYTHONPATH`.
    pub pythonpath: Vec<String>,
    /// Each pytest worker imports all files, as plain pytest does. If false, only those of its own tests. Default: true.
    pub import_all: bool,
    /// The tests of each file, or of each class, run in one process.
    pub keep_together: Option<KeepTogether>,
    /// Goes in front of each worker's command.
    pub wrapper: Vec<String>,
    /// A failure that matches one of these ends its worker. Default: CUDA's sticky errors.
    pub restart_on: Vec<Regex>,
    /// A command that runs for each process, `{pid}`, of a test that timed out, before it is killed.
    pub on_timeout: Vec<String>,
    /// What follows when a worker crashes or hangs after its last test. Default: fail.
    pub unclean_exit: Severity,
    /// Namespaces that each part gets to itself.
    pub isolate: Vec<Namespace>,
    /// Globs, under `root`, of files that register themselves with `register_*_ci` calls.
    pub registered: Vec<String>,
    /// The server and the client of a bench suite.
    pub bench: Option<Bench>,
}

impl Default for Suite {
    fn default() -> Self {
        Self {
            runner: RunnerKind::Pytest,
            root: ".".into(),
            matches: Vec::new(),
            prefix: String::new(),
            exact: false,
            setup: Vec::new(),
            python: "python3".into(),
            args: Vec::new(),
            env: IndexMap::new(),
            pythonpath: Vec::new(),
            import_all: true,
            keep_together: None,
            wrapper: Vec::new(),
            restart_on: vec![STICKY_CUDA_ERRORS.parse().expect("a valid expression")],
            on_timeout: Vec::new(),
            unclean_exit: Severity::Fail,
            isolate: Vec::new(),
            registered: Vec::new(),
            bench: None,
        }
    }
}

impl Suite {
    /// The name without the suite's prefix, which is how the suite's runner knows it.
    pub fn without_prefix<'n>(&self, name: &'n str) -> &'n str {
        name.strip_prefix(&self.prefix).unwrap_or(name)
    }

    /// How much of the entry's start this suite asks for; 0 when it takes whatever is left.
    pub fn claim(&self, entry: &str) -> Option<usize> {
        let starts = if self.matches.is_empty() {
            std::slice::from_ref(&self.prefix)
        } else {
            &self.matches
        };
        let path = entry
            .trim_start_matches(['"', '\''])
            .trim_start_matches("./");
        // `match: [api/]` also takes the folder itself, written `api`.
        let folder = format!("{}/", path.split([' ', '"', '\'']).next().unwrap_or(path));
        let covers = |start: &&String| {
            [entry, path, &folder]
                .iter()
                .any(|text| text.starts_with(*start))
        };
        starts.iter().filter(covers).map(String::len).max()
    }
}

// A doc comment here would become a description in the schema. `runners::Runner` has the behaviour of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Runner", rename_all = "snake_case")]
pub enum RunnerKind {
    #[default]
    Pytest,
    Nextest,
    Script,
    Bench,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Namespace {
    Network,
    Pid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeepTogether {
    File,
    Class,
}
