//! The page's list of causes, which refers to the tests of its stages.

use serde::Serialize;

use super::indexes::{StageIndex, TestIndex};
use super::stage::StageData;
use crate::results::causes::group_by_cause;
use crate::results::verdict::Outcome;

/// Tests that have the same outcome, probably for the same cause.
#[derive(Debug, PartialEq, Serialize)]
pub struct Group {
    outcome: Outcome,
    /// Where the first of them failed, as `FILE:LINE in FUNCTION`.
    place: Option<String>,
    members: Vec<(StageIndex, TestIndex)>,
}

pub fn groups(stages: &[StageData]) -> Vec<Group> {
    let tests_by_stage = stages
        .iter()
        .map(|stage| stage.red_and_flaky.tests.as_slice());
    let mut groups = Vec::new();
    for cause in group_by_cause(tests_by_stage) {
        let members = cause.members.iter().map(|member| {
            let index = stages[member.stage].red_and_flaky.indexes[member.index];
            (StageIndex::new(member.stage), index)
        });
        groups.push(Group {
            outcome: cause.outcome,
            place: cause.first().place().map(|place| place.at.to_string()),
            members: members.collect(),
        });
    }
    groups
}
