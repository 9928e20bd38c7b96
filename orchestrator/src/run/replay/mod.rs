//! Looks into an earlier run: what a part really ran, and which of that makes a test fail. No files, clock or processes.

pub mod bisect;
pub mod earlier;
pub mod history;
pub mod repro;
pub mod search;
pub mod suspects;
#[cfg(test)]
mod tests;

use crate::host::hash::hash;
use crate::plan::format::{Layout, Part, Plan};
use history::Worker;

/// A partial plan in which that part has these workers' tests and the others have none, so that it keeps its name.
pub fn plan_of(original: &Plan, part: usize, workers: &[Worker]) -> Plan {
    let ids = || workers.iter().flat_map(Worker::tests);
    let mut parts: Vec<_> = (0..original.layout.parts.len())
        .map(|index| Part::new(index, 0.0, Vec::new()))
        .collect();
    parts[part] = Part::new(
        part,
        ids().map(|id| original.tests[id].estimate_s).sum(),
        ids().cloned().collect(),
    );
    let lower_bound_s = parts[part].estimate_s;
    let mut plan = Plan {
        layout: Layout::new(parts, lower_bound_s, None),
        stage: original.stage.clone(),
        selection_id: original.selection_id.clone(),
        partial: true,
        tests: ids()
            .map(|id| (id.clone(), original.tests[id].clone()))
            .collect(),
        setup: original.setup.clone(),
        suites: original.suites.clone(),
        named_files: original.named_files.clone(),
        ..Plan::default()
    };
    plan.suites
        .retain(|name, _| plan.tests.values().any(|test| test.suite == *name));
    plan.layout.id = hash(&plan);
    plan
}
