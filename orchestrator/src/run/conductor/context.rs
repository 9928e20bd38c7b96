//! The things that all parts of a run read, and that never change during the run.

use index_vec::IndexVec;

use crate::host::gpu::Pool;
use crate::project::config::{Config, Suite};
use crate::results::perf::rules::sampling::Gate;
use crate::run::options::Options;
use crate::run::prepare::prepared::PreparedPlan;
use crate::run::schedule::indexes::{SuiteIndex, TestIndex};
use crate::run::schedule::workload::Workload;
use crate::run::session::stage_session::Session;
use crate::run::worker::part_resources::WorkerSpec;
use crate::runners::registry::runner_of;
use crate::runners::runner::Runner;

/// The inputs of the conductor.
pub struct RunContext<'r> {
    pub session: &'r Session<'r>,
    pub prepared: &'r PreparedPlan,
    pub workload: &'r Workload,
    pub options: &'r Options,
    pub pool: &'r Pool,
    /// `None` if this run judges no benchmarks.
    pub gate: Option<&'r Gate<'r>>,
    /// What the workers of each suite are started for.
    pub worker_specs: IndexVec<SuiteIndex, WorkerSpec>,
}

impl<'r> RunContext<'r> {
    pub fn config(&self) -> &'r Config {
        &self.session.project.config
    }

    pub fn suite_config(&self, suite: SuiteIndex) -> &'r Suite {
        &self.config().suites[suite.index()]
    }

    pub fn runner(&self, suite: SuiteIndex) -> &'static dyn Runner {
        runner_of(self.suite_config(suite))
    }

    /// The name by which the runner knows a test: its id without the suite's prefix.
    pub fn test_name(&self, test: TestIndex) -> &'r str {
        self.workload.tests[test].id.name()
    }
}
