//! Finds the selected tests whose estimate exceeds their timeout.

use super::group::GroupCatalogs;
use crate::plan::check::finding::Finding;
use crate::plan::check::input::{CheckInput, StageWithEntries};
use crate::plan::check::overruns::{EstimatedTest, Overruns};
use crate::plan::costs::Costs;
use crate::plan::select::selection::Selection;

pub fn check(input: &CheckInput, groups: &[GroupCatalogs]) -> Vec<Finding> {
    let mut overruns = Overruns::new(input.config);
    for group in groups {
        for stage in &group.collected.stages {
            if overruns.are_possible_in(stage) {
                check_stage(input, group, stage, &mut overruns);
            }
        }
    }
    overruns.into_findings()
}

fn check_stage(
    input: &CheckInput,
    group: &GroupCatalogs,
    stage: &StageWithEntries,
    overruns: &mut Overruns,
) {
    let catalog = group.catalog_for(stage);
    let waivers = input.waivers.for_stage(&stage.definition);
    let selection = Selection::best_effort(catalog, stage.entries.as_deref(), |_, _| {});
    let costs = Costs::new(
        catalog,
        &stage.definition,
        &selection.tests,
        &stage.durations,
    );
    for (test, estimate) in selection.tests.iter().zip(&costs.estimates) {
        if estimate.recorded && !test.is_skipped(&waivers) {
            let estimated = EstimatedTest {
                suite: &input.config.suites[test.suite],
                id: test.id,
                entries: &test.entries,
                estimate_s: estimate.seconds,
            };
            overruns.check(stage, &estimated);
        }
    }
}
