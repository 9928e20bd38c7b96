//! How a run behaves, apart from which tests it runs.

use crate::plan::affected::decision::Mode;

/// The choices that hold for one command only. Those that `repro` must repeat are in `Settings`.
#[derive(Debug, Default)]
pub struct Options {
    /// How many parts may run at once. `None` sets no limit.
    pub jobs: Option<usize>,
    /// An idle part may take over tests from a busy one.
    pub steal: bool,
    /// The run stops at the first test that stays red.
    pub fail_fast: bool,
    pub terminal: Option<Terminal>,
    /// The console shows the output of workers and servers as it comes.
    pub stream: bool,
    /// Even a terminal gets a line for each test, in place of the lines that are redrawn.
    pub verbose: bool,
    /// The console gets no line for a green test.
    pub hides_passes: bool,
    /// Stdout is reserved for a JSON document.
    pub json: bool,
    /// The console shows no progress, except for waits for GPUs or locks.
    pub quiet: bool,
    /// The value of `--affected`. A plan that was made earlier has its own.
    pub affected: Option<Mode>,
    pub purpose: Purpose,
}

/// On whose behalf the tests run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    /// The user's own run, which becomes the `latest`.
    #[default]
    Run,
    /// A job of a pipeline, which may run beside other jobs in one checkout.
    Job,
    /// `repro` or `bisect` runs some of an earlier run again.
    Replay,
}

/// Why workers get the caller's terminal. Parts then run one at a time, and with no timeouts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Terminal {
    /// `--no-capture`: tests read from the terminal and print to it.
    Output,
    /// `--pdb`: a failing test also opens the debugger.
    Debugger,
}
