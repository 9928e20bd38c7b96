//! The result of preparing a stage.

use std::collections::{BTreeMap, HashMap};

use crate::error::Result;
use crate::plan::format::Plan;
use crate::plan::planned::Amendment;
use crate::plan::select::catalog::Unusable;
use crate::results::journal::fault::Fault;
use crate::run::session::state::Session;
use crate::runners::runner::Runner;

/// A plan that is ready to run on this machine, with what preparing it has found.
pub struct Prepared {
    /// As it is to run here.
    pub plan: Plan,
    /// The plan as it was made earlier, if it was.
    pub given: Option<Plan>,
    /// How each part that runs here differs from that.
    pub amendments: BTreeMap<usize, Amendment>,
    /// What each of the plan's unimportable entries printed. It differs between machines, so the plan cannot hold it.
    pub import_errors: BTreeMap<String, String>,
    /// What the collection has shown to be wrong with the run.
    pub faults: Vec<Fault>,
    /// By suite, for those that were collected here.
    pub collected: BTreeMap<String, Outline>,
}

/// What a run keeps of a suite's collection.
#[derive(Default)]
pub struct Outline {
    /// The files and folders whose import ends or hangs the process.
    pub fatal: Vec<Unusable>,
    /// How many tests each function has.
    pub counts: HashMap<String, usize>,
}

impl Prepared {
    pub fn new(session: &Session, mut plan: Plan) -> Result<Self> {
        plan.assign_requirements(&session.project.config, &session.stage)?;
        Ok(Self {
            plan,
            given: None,
            amendments: BTreeMap::new(),
            import_errors: BTreeMap::new(),
            faults: Vec::new(),
            collected: BTreeMap::new(),
        })
    }

    /// A plan that is run with no collection, as when an earlier run is repeated.
    pub fn unchecked(session: &Session, plan: Plan) -> Result<Self> {
        Ok(Self {
            given: Some(plan.clone()),
            ..Self::new(session, plan)?
        })
    }
}

pub fn count_by_function(runner: &dyn Runner, tests: &[String]) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    for test in tests {
        *counts.entry(runner.function(test).to_owned()).or_default() += 1;
    }
    counts
}
