//! Combines what each rank made of a test into one result.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::runners::ending::Ending;
use crate::runners::protocol::Done;

/// The results of one test so far.
pub struct TestResults {
    rank_count: usize,
    by_rank: BTreeMap<usize, Done>,
    /// The ranks with a red result, in the order in which they failed.
    failed: Vec<usize>,
    dead: BTreeSet<usize>,
}

impl TestResults {
    pub fn new(rank_count: usize) -> Self {
        Self {
            rank_count,
            by_rank: BTreeMap::new(),
            failed: Vec::new(),
            dead: BTreeSet::new(),
        }
    }

    /// Replaces any earlier result of the rank.
    pub fn add(&mut self, rank: usize, done: Done) {
        if !done.ending.is_red() {
            self.failed.retain(|&other| other != rank);
        } else if !self.failed.contains(&rank) {
            self.failed.push(rank);
        }
        self.by_rank.insert(rank, done);
    }

    /// Notes a failure that stands if the rank never gets through the test's teardown.
    pub fn add_failing(&mut self, rank: usize, reason: Option<String>) {
        self.add(rank, Done::new(Ending::Failed, reason, 0.0));
    }

    /// `how` completes the sentence "its process ...".
    pub fn add_death(&mut self, rank: usize, how: &str) {
        self.dead.insert(rank);
        let reason = format!("its process {how} mid-test");
        self.add(rank, Done::new(Ending::Crashed, Some(reason), 0.0));
    }

    pub fn has_dead_rank(&self) -> bool {
        !self.dead.is_empty()
    }

    /// Whether every rank has failed, and all are alive.
    pub fn all_ranks_fail(&self) -> bool {
        self.failed.len() == self.rank_count && !self.has_dead_rank()
    }

    /// The first rank to crash, or else the first to fail. A crash comes first because the other
    /// ranks often notice the broken connection before the crash is reported.
    pub fn blamed_rank(&self) -> Option<usize> {
        let has_crashed = |rank: &&usize| self.by_rank[rank].ending == Ending::Crashed;
        let first_to_crash = self.failed.iter().find(has_crashed);
        first_to_crash.or(self.failed.first()).copied()
    }

    pub fn combine(mut self, elapsed: Duration) -> Done {
        let blamed = self.blamed_rank();
        let deciding_rank = blamed.unwrap_or_else(|| self.most_telling_green_rank());
        let all_agree = self.all_agree_with(deciding_rank);
        // Ranks that took different paths through a test may differ in their next collective.
        let are_out_of_step = blamed.is_some() && !all_agree;

        let mut combined = self
            .by_rank
            .remove(&deciding_rank)
            .unwrap_or_else(|| Done::not_run("no rank ran it".into()));
        if blamed.is_some() && !all_agree {
            let reason = combined.reason.as_deref().unwrap_or("failed");
            combined.reason = Some(format!("rank {deciding_rank}: {reason}"));
        }
        combined.duration_s = elapsed.as_secs_f64();
        combined.needs_new_worker |= are_out_of_step;
        for other in self.by_rank.into_values() {
            add_side_effects(&mut combined, other);
        }
        combined
    }

    /// A test that passes on some ranks and skips on the others has passed.
    fn most_telling_green_rank(&self) -> usize {
        let precedence = |done: &Done| match done.ending {
            Ending::Xfailed => 0,
            Ending::Xpassed => 1,
            Ending::Passed => 2,
            _ => 3,
        };
        let best = self.by_rank.iter().min_by_key(|(_, done)| precedence(done));
        best.map_or(0, |(&rank, _)| rank)
    }

    fn all_agree_with(&self, rank: usize) -> bool {
        let Some(expected) = self.by_rank.get(&rank) else {
            return false;
        };
        let agrees = |done: &Done| done.ending == expected.ending && done.reason == expected.reason;
        self.by_rank.len() == self.rank_count && self.by_rank.values().all(agrees)
    }
}

/// Adds what another rank reports beside the test's ending.
fn add_side_effects(combined: &mut Done, other: Done) {
    combined.needs_new_worker |= other.needs_new_worker;
    combined.quit |= other.quit;
    combined.stop_reason = combined.stop_reason.take().or(other.stop_reason);
    add_new(&mut combined.shared_failures, other.shared_failures);
    add_new(&mut combined.properties, other.properties);
    add_new(&mut combined.suite_properties, other.suite_properties);
}

fn add_new<T: PartialEq>(known: &mut Vec<T>, additions: Vec<T>) {
    for addition in additions {
        if !known.contains(&addition) {
            known.push(addition);
        }
    }
}
