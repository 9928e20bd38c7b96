//! What each part is to run: its planned tests, or the steps that repeat an earlier run.

use crate::plan::format::Plan;

/// What one part of the plan is to run.
pub struct Assignment {
    pub part: usize,
    pub steps: Vec<Step>,
}

#[derive(Default)]
pub struct Step {
    /// The id of one of the plan's tests.
    pub test: String,
    /// Start a new worker here, which imports only these files and those of its tests, if any are given.
    pub new_worker: Option<Vec<String>>,
    /// Servers to start anew for that worker.
    pub fresh_servers: Vec<String>,
    /// Stay in the worker of the step before, whichever servers the two need.
    pub joined: bool,
}

impl Assignment {
    pub fn as_planned(plan: &Plan, part: usize) -> Self {
        let tests = &plan.layout.parts[part].tests;
        Self {
            part,
            steps: tests.iter().map(|test| Step::new(test)).collect(),
        }
    }
}

impl Step {
    pub fn new(test: &str) -> Self {
        Self {
            test: test.to_owned(),
            ..Self::default()
        }
    }
}
