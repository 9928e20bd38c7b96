//! How a run behaves, apart from which tests it runs.

#[derive(Debug, Default)]
pub struct Options {
    pub jobs: Option<usize>,
    pub steal: bool,
    pub fail_fast: bool,
    pub terminal: Option<Terminal>,
    /// Standard output is kept for a JSON document.
    pub json: bool,
    /// The console shows no progress, only a wait for GPUs or locks.
    pub quiet: bool,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    /// The user's own run, which becomes the `latest`.
    #[default]
    Run,
    /// A job of a pipeline, which may run beside others in one checkout.
    Job,
    /// `repro` or `bisect` runs some of an earlier run again.
    Replay,
}

/// Workers get the caller's terminal, one part at a time and with no timeouts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Terminal {
    Output,
    Debugger,
}
