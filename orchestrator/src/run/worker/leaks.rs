//! Which test started a process that its worker left behind.

use std::collections::BTreeMap;

use crate::host::process::table::{Moment, Process};
use crate::run::schedule::work::TestIx;

/// When each of one worker's tests began, and when the worker was told to end.
pub struct Timeline {
    turns: Vec<(Moment, Option<TestIx>)>,
    /// Not in a PID namespace, whose pids say nothing about the order of ours.
    pids_compare: bool,
}

impl Timeline {
    pub fn new(pids_compare: bool) -> Self {
        Self {
            turns: Vec::new(),
            pids_compare,
        }
    }

    pub fn begin(&mut self, test: Option<TestIx>) {
        self.turns.push((Moment::now(), test));
    }

    /// Under None are those that began outside any test, or too close to a change of test to tell.
    pub fn blame(&self, leaked: Vec<Process>) -> BTreeMap<Option<TestIx>, Vec<Process>> {
        let mut blamed = BTreeMap::<_, Vec<_>>::new();
        leaked.into_iter().for_each(|process| {
            blamed
                .entry(self.test_at(process.origin))
                .or_default()
                .push(process)
        });
        blamed
    }

    fn test_at(&self, birth: Moment) -> Option<TestIx> {
        let (began, test) = self
            .turns
            .iter()
            .rfind(|(began, _)| match self.pids_compare {
                true => *began < birth,
                false => began.tick <= birth.tick,
            })?;
        test.filter(|_| self.pids_compare || began.tick < birth.tick)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pids_settle_the_order_within_a_tick_where_they_compare() {
        let turns = [(10, 100, Some(0)), (10, 102, Some(1)), (20, 110, None)];
        let turns = turns.map(|(tick, pid, test)| (Moment { tick, pid }, test));
        let cases = [
            (9, 90, None, None),
            (10, 100, None, None),
            (10, 102, Some(0), None),
            (10, 103, Some(1), None),
            (15, 7, Some(1), Some(1)),
            (21, 120, None, None),
        ];
        for (tick, pid, with_pids, without) in cases {
            let at = |pids_compare| {
                Timeline {
                    turns: turns.to_vec(),
                    pids_compare,
                }
                .test_at(Moment { tick, pid })
            };
            assert_eq!((at(true), at(false)), (with_pids, without), "{tick} {pid}");
        }
    }
}
