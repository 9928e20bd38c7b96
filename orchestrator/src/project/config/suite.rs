//! The keys of one suite, as they are written in the `suites` section.

use super::ranks::Ranks;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bench::Bench;
use super::command::{Command, WrittenCommand};
use super::severity::Severity;
use crate::project::syntax::values::Regex;

/// A regular expression for the errors after which all further CUDA work in a process fails. Each
/// error appears as `cudaGetErrorString` words it, and by its names in the runtime and driver APIs.
const STICKY_CUDA_ERRORS: &str = "an illegal memory access was encountered\
    |device-side assert triggered\
    |unspecified launch failure\
    |an illegal instruction was encountered\
    |misaligned address\
    |hardware stack error\
    |invalid program counter\
    |the launch timed out and was terminated\
    |uncorrectable ECC error encountered\
    |operation not supported on global/shared address space\
    |tensor memory not completely freed\
    |Invalid access of peer GPU memory over nvlink or a hardware error\
    |cudaError(IllegalAddress|Assert|LaunchFailure|IllegalInstruction|MisalignedAddress\
        |HardwareStackError|InvalidPc|LaunchTimeout|ECCUncorrectable|InvalidAddressSpace)\
    |CUDA_ERROR_(ILLEGAL_ADDRESS|ASSERT|LAUNCH_FAILED|ILLEGAL_INSTRUCTION|MISALIGNED_ADDRESS\
        |HARDWARE_STACK_ERROR|INVALID_PC|LAUNCH_TIMEOUT|ECC_UNCORRECTABLE|INVALID_ADDRESS_SPACE)";

/// A set of tests that share a runner and its settings.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Suite {
    /// How the suite's tests are listed and run. Default: pytest.
    pub runner: RunnerKind,
    /// The runner's working directory, and pytest's rootdir. Default: the project root.
    pub root: PathBuf,
    /// The suite takes the list entries that start with one of these strings. Among suites, the
    /// longest match wins. Default: `prefix` if that is set, and otherwise every entry that no
    /// other suite takes.
    #[serde(rename = "match")]
    pub matches: Vec<String>,
    /// Text to put in front of each test id, for suites whose ids would otherwise clash.
    pub prefix: String,
    /// If true, entries and waivers must be exact test ids.
    pub exact: bool,
    /// Commands to run once, in the project root, before collection. Each is a list of arguments.
    pub setup: Vec<Vec<String>>,
    /// Commands to run once, in the project root, only where the suite's tests run. Planning does
    /// not run them, so they suit downloads.
    pub prepare: Vec<Vec<String>>,
    /// The Python interpreter of a pytest or script suite. Default: python3.
    pub python: String,
    /// Arguments for the runner.
    pub args: Vec<String>,
    /// Environment variables for the tests.
    pub env: IndexMap<String, String>,
    /// Folders under `root` to put at the front of `PYTHONPATH`.
    pub pythonpath: Vec<String>,
    /// If true, each pytest worker imports every test file, as plain pytest does. If false, a
    /// worker imports only the files of its own tests. Default: true.
    pub import_all: bool,
    /// Starts a new pytest process for each file, or for each test, which imports only that file.
    pub worker_per: Option<WorkerPer>,
    /// Runs the tests of each file, of each class or of the whole suite in one process, in order.
    pub keep_together: Option<KeepTogether>,
    /// A command to put in front of each worker's command, such as `[compute-sanitizer]`.
    pub wrapper: Vec<String>,
    /// How many copies of the worker the `wrapper` starts: a number, `gpus` or `nodes`. Every copy
    /// runs every test.
    pub ranks: Option<Ranks>,
    /// After a failure that matches one of these regular expressions, the worker is replaced.
    /// Default: CUDA's sticky errors, after which all CUDA work in the process fails.
    pub restart_on: Vec<Regex>,
    /// A command to run for each process of a timed-out test, before that process is killed.
    /// `{pid}` is the process's id.
    pub on_timeout: Vec<String>,
    /// What to do when a worker crashes or hangs after its last test. Default: fail.
    pub unclean_exit: Severity,
    /// The Linux namespaces in which each part is isolated from the others.
    pub isolate: Vec<Namespace>,
    /// Globs, under `root`, for files that register themselves with `register_*_ci` calls.
    pub registered: Vec<String>,
    /// The server and client commands of a bench suite.
    pub bench: Option<Bench>,
    /// The tests of a command suite, by name. Each is a list of arguments, or a map with `run`.
    pub commands: IndexMap<String, WrittenCommand>,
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
            prepare: Vec::new(),
            python: "python3".into(),
            args: Vec::new(),
            env: IndexMap::new(),
            pythonpath: Vec::new(),
            import_all: true,
            worker_per: None,
            keep_together: None,
            wrapper: Vec::new(),
            ranks: None,
            restart_on: vec![STICKY_CUDA_ERRORS.parse().expect("a valid expression")],
            on_timeout: Vec::new(),
            unclean_exit: Severity::Fail,
            isolate: Vec::new(),
            registered: Vec::new(),
            bench: None,
            commands: IndexMap::new(),
        }
    }
}

impl Suite {
    /// The commands with their names, in the order of the project file.
    pub fn commands(&self) -> impl Iterator<Item = (&str, &Command)> {
        self.commands
            .iter()
            .map(|(name, written)| (name.as_str(), &written.0))
    }

    pub fn command(&self, name: &str) -> Option<&Command> {
        self.commands.get(name).map(|written| &written.0)
    }

    /// The name without the suite's prefix, which is how the suite's runner knows it.
    pub fn without_prefix<'n>(&self, name: &'n str) -> &'n str {
        name.strip_prefix(&self.prefix).unwrap_or(name)
    }

    /// The length of the suite's longest `match` string that the entry starts with, or `None` if
    /// the suite does not take the entry. A suite with no `match` or `prefix` takes every entry,
    /// with a length of 0.
    pub(super) fn match_length(&self, entry: &str) -> Option<usize> {
        let prefixes = if self.matches.is_empty() {
            std::slice::from_ref(&self.prefix)
        } else {
            &self.matches
        };
        let path = entry
            .trim_start_matches(['"', '\''])
            .trim_start_matches("./");
        // `match: [api/]` also takes the folder itself, which an entry writes as `api`.
        let first_argument = path.split([' ', '"', '\'']).next().unwrap_or(path);
        let as_folder = format!("{first_argument}/");
        let spellings = [entry, path, &as_folder];
        prefixes
            .iter()
            .filter(|prefix| spellings.iter().any(|text| text.starts_with(*prefix)))
            .map(String::len)
            .max()
    }
}

// The behaviour of each kind is in its implementation of `runners::Runner`.
/// The way in which a suite's tests are listed and run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Runner", rename_all = "snake_case")]
pub enum RunnerKind {
    #[default]
    Pytest,
    Nextest,
    Script,
    Bench,
    Command,
}

/// A kind of Linux namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Namespace {
    Network,
    Pid,
}

/// The unit whose tests must share a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeepTogether {
    File,
    Class,
    Suite,
}

/// The unit whose tests share their process with no others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WorkerPer {
    File,
    Test,
}
