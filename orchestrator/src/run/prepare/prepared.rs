//! The result of preparing a stage.

use crate::run::store_link::SharedJob;
use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use crate::error::Result;
use crate::plan::format::Plan;
use crate::plan::planned::Amendment;
use crate::plan::select::catalog::{Collection, UncollectedPath};
use crate::results::journal::fault::Fault;
use crate::run::session::stage_session::Session;
use crate::runners::runner::Runner;

/// A plan that is ready to run on this machine, with what was learnt while preparing it.
pub struct PreparedPlan {
    /// The plan as it will run here.
    pub plan: Plan,
    /// The plan as it was given, if it was made earlier.
    pub given: Option<Plan>,
    /// How each part that runs here differs from the given plan, by the part's index.
    pub amendments: BTreeMap<usize, Amendment>,
    /// The output of each of the plan's unimportable entries. It differs between machines, so it
    /// cannot be part of the plan.
    pub import_errors: BTreeMap<String, String>,
    /// The faults that the collection has revealed.
    pub faults: Vec<Fault>,
    /// A summary for each suite that was collected here.
    pub collected: BTreeMap<String, CollectionSummary>,
    /// Set for a job of a shared run.
    pub shared: Option<SharedJob>,
}

impl PreparedPlan {
    pub fn new(session: &Session, mut plan: Plan) -> Result<Self> {
        plan.assign_requirements(&session.project.config, &session.stage)?;
        Ok(Self {
            plan,
            given: None,
            amendments: BTreeMap::new(),
            import_errors: BTreeMap::new(),
            faults: Vec::new(),
            collected: BTreeMap::new(),
            shared: None,
        })
    }

    /// The plan for which this run answers. For a job of a shared run, that changes as it goes.
    pub fn own_plan(&self) -> Cow<'_, Plan> {
        match &self.shared {
            Some(job) => Cow::Owned(job.own_plan(&self.plan)),
            None => Cow::Borrowed(&self.plan),
        }
    }

    pub fn into_own_plan(self) -> Plan {
        match &self.shared {
            Some(job) => job.own_plan(&self.plan),
            None => self.plan,
        }
    }

    /// For a plan that is run with no collection, as when an earlier run is repeated.
    pub fn unchecked(session: &Session, plan: Plan) -> Result<Self> {
        Ok(Self {
            given: Some(plan.clone()),
            ..Self::new(session, plan)?
        })
    }
}

/// The little that a run needs to keep of a suite's collection.
pub struct CollectionSummary {
    /// The files and folders whose import crashes or hangs the process.
    pub fatal_imports: Vec<UncollectedPath>,
    /// Whether any file failed or skipped at import.
    pub has_uncollected_files: bool,
    pub tests_per_function: HashMap<String, usize>,
}

impl CollectionSummary {
    pub fn of(collection: &Collection) -> Self {
        let fatal = collection.uncollected.iter().filter(|file| file.fatal);
        Self {
            fatal_imports: fatal.cloned().collect(),
            has_uncollected_files: !collection.uncollected.is_empty(),
            tests_per_function: count_by_function(collection.runner(), &collection.collected.tests),
        }
    }
}

/// Counts the tests of each test function. A function has several if it has parameters.
pub fn count_by_function(runner: &dyn Runner, tests: &[String]) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    for test in tests {
        *counts.entry(runner.function(test).to_owned()).or_default() += 1;
    }
    counts
}
