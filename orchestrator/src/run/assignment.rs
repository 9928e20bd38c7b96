//! The work of each part: its planned tests, or the steps that repeat an earlier run.

use crate::plan::format::Plan;

/// The tests that one part of the plan is to run, in order.
pub struct Assignment {
    pub part: usize,
    pub steps: Vec<Step>,
}

/// One test to run. The fields other than `test` are set only to repeat an earlier run exactly.
#[derive(Default)]
pub struct Step {
    /// The id of one of the plan's tests.
    pub test: String,
    /// Start a new worker for this test. Unless the list is empty, the worker imports only these
    /// files and those of its tests.
    pub new_worker: Option<Vec<String>>,
    /// The servers to restart for that new worker.
    pub fresh_servers: Vec<String>,
    /// Stay in the worker of the previous step, even if the two tests need different servers.
    pub keeps_worker: bool,
}

impl Assignment {
    pub fn as_planned(plan: &Plan, part: usize) -> Self {
        let tests = &plan.partition.parts[part].tests;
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
