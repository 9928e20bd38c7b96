//! Finds the tests in a queue that a take-over may move, and those that can move only together.

use std::collections::BTreeMap;

use super::queue::TestQueue;
use crate::run::schedule::indexes::{TestIndex, TieIndex};
use crate::run::schedule::status::PartStatus;
use crate::run::schedule::workload::Workload;

/// Queued tests that can move only together: a single test, or a whole tie. The last comes first.
pub struct Unit {
    pub members: Vec<Member>,
}

/// A test, with its position in the queue.
pub struct Member {
    pub position: usize,
    pub test: TestIndex,
}

impl Unit {
    /// The tests of a tie have the same suite and need, so one of them stands for all.
    pub fn any_test(&self) -> TestIndex {
        self.members[0].test
    }
}

/// The units of a part's queue that could run in another part, last first. Retries, further
/// samples and ties that have begun stay where they are.
pub fn movable_units(queue: &TestQueue, status: &PartStatus) -> Vec<Unit> {
    let workload = queue.workload;
    // A part that is not running a test is about to start its first, and has set up for it.
    let is_running = status.running_test().is_some();
    let first_movable = if is_running { status.claimed_count } else { 1 };
    let entries = queue.iter().enumerate().skip(first_movable);

    let mut units: Vec<Unit> = Vec::new();
    let mut unit_of_bond: BTreeMap<usize, usize> = BTreeMap::new();
    for (position, queued) in entries.rev() {
        if queued.failures > 0 || queued.round > 0 {
            continue;
        }
        let test = queued.test;
        let member = Member { position, test };
        if let Some(bond) = bond_of(workload, test) {
            if let Some(&unit) = unit_of_bond.get(&bond) {
                units[unit].members.push(member);
                continue;
            }
            unit_of_bond.insert(bond, units.len());
        }
        units.push(Unit {
            members: vec![member],
        });
    }
    units.retain(|unit| is_complete(workload, unit));
    units
}

/// A number that the tests share which must move together. In a shared run those are the tests of
/// one claim, which hold whole ties.
fn bond_of(workload: &Workload, test: TestIndex) -> Option<usize> {
    match workload.unit_of(test) {
        Some(unit) => Some(unit.index()),
        None => workload.tests[test].tie.map(TieIndex::index),
    }
}

fn is_complete(workload: &Workload, unit: &Unit) -> bool {
    if workload.sharing.is_some() {
        return true;
    }
    match workload.tests[unit.any_test()].tie {
        Some(tie) => workload.ties[tie].len() == unit.members.len(),
        None => true,
    }
}
