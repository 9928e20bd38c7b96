//! Builds the plan and the steps with which a part runs some recorded workers again.

use super::history::WorkerHistory;
use crate::host::hash::hash;
use crate::plan::format::{Part, Partition, Plan};
use crate::run::assignment::{Assignment, Step};

/// A partial plan in which `part` has the tests that these recorded workers were given. The other
/// parts stay, with no tests, so that the part keeps its name.
pub fn plan_for(original: &Plan, part: usize, workers: &[WorkerHistory]) -> Plan {
    let ids: Vec<_> = workers
        .iter()
        .flat_map(WorkerHistory::tests)
        .cloned()
        .collect();
    let tests = ids
        .iter()
        .map(|id| (id.clone(), original.tests[id].clone()))
        .collect();
    let estimate_s = ids.iter().map(|id| original.tests[id].estimate_s).sum();
    let mut parts: Vec<_> = (0..original.partition.parts.len())
        .map(|index| Part::new(index, 0.0, Vec::new()))
        .collect();
    parts[part] = Part::new(part, estimate_s, ids);

    let lower_bound_s = parts[part].estimate_s;
    let mut plan = Plan {
        partition: Partition::new(parts, lower_bound_s, None),
        stage: original.stage.clone(),
        selection_id: original.selection_id.clone(),
        partial: true,
        tests,
        setup: original.setup.clone(),
        suites: original.suites.clone(),
        named_files: original.named_files.clone(),
        ..Plan::default()
    };
    plan.suites
        .retain(|name, _| plan.tests.values().any(|test| test.suite == *name));
    plan.partition.id = hash(&plan);
    plan
}

/// The steps that start the same workers, with the same imports, servers and tests.
pub fn assignment_for(part: usize, workers: &[WorkerHistory]) -> Assignment {
    let steps = workers.iter().flat_map(steps_of_worker).collect();
    Assignment { part, steps }
}

fn steps_of_worker(worker: &WorkerHistory) -> Vec<Step> {
    let mut steps = Vec::new();
    for test in &worker.started {
        steps.push(Step {
            keeps_worker: true,
            ..Step::new(test)
        });
    }
    for test in &worker.unstarted {
        steps.push(Step::new(test));
    }
    if let Some(first) = steps.first_mut() {
        first.new_worker = Some(worker.imports.clone());
        first.fresh_servers = worker.fresh_servers.clone();
    }
    steps
}
