//! Works out which test started a process that a worker left behind.

use std::collections::BTreeMap;

use crate::host::process::info::{Process, StartTime};
use crate::run::schedule::indexes::TestIndex;

/// Records when each of one worker's tests began, and when the worker was asked to exit.
pub struct Timeline {
    /// The start of each period, with the test that ran in it.
    periods: Vec<(StartTime, Option<TestIndex>)>,
    /// Whether pids can decide the order of two starts within one clock tick. They cannot if the
    /// worker has its own PID namespace, whose pids are unrelated to ours.
    pids_are_comparable: bool,
}

impl Timeline {
    pub fn new(pids_are_comparable: bool) -> Self {
        Self {
            periods: Vec::new(),
            pids_are_comparable,
        }
    }

    /// Records that this test begins now. `None` records that no test runs from now on.
    pub fn begin(&mut self, test: Option<TestIndex>) {
        self.periods.push((StartTime::now(), test));
    }

    /// Groups leaked processes by the test that started them. The key `None` has the processes that
    /// started outside any test, or too close to a change of test to tell.
    pub fn blame(&self, leaked: Vec<Process>) -> BTreeMap<Option<TestIndex>, Vec<Process>> {
        let mut by_test = BTreeMap::<_, Vec<_>>::new();
        for process in leaked {
            let test = self.test_at(process.origin);
            by_test.entry(test).or_default().push(process);
        }
        by_test
    }

    fn test_at(&self, process_start: StartTime) -> Option<TestIndex> {
        let mut periods = self.periods.iter();
        if self.pids_are_comparable {
            let (_, test) = periods.rfind(|(began, _)| *began < process_start)?;
            return *test;
        }
        let (began, test) = periods.rfind(|(began, _)| began.tick <= process_start.tick)?;
        let order_is_unknown = began.tick == process_start.tick;
        if order_is_unknown { None } else { *test }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moment(tick: u64, pid: i32) -> StartTime {
        StartTime { tick, pid }
    }

    fn test(index: usize) -> Option<TestIndex> {
        Some(TestIndex::new(index))
    }

    /// Tests 0 and 1 begin within the same tick, and the worker is asked to exit at tick 20.
    fn periods() -> Vec<(StartTime, Option<TestIndex>)> {
        vec![
            (moment(10, 100), test(0)),
            (moment(10, 102), test(1)),
            (moment(20, 110), None),
        ]
    }

    #[test]
    fn comparable_pids_decide_the_order_within_a_tick() {
        let timeline = Timeline {
            periods: periods(),
            pids_are_comparable: true,
        };
        assert_eq!(timeline.test_at(moment(9, 90)), None);
        assert_eq!(timeline.test_at(moment(10, 100)), None);
        assert_eq!(timeline.test_at(moment(10, 102)), test(0));
        assert_eq!(timeline.test_at(moment(10, 103)), test(1));
        assert_eq!(timeline.test_at(moment(15, 7)), test(1));
        assert_eq!(timeline.test_at(moment(21, 120)), None);
    }

    #[test]
    fn without_comparable_pids_no_test_is_blamed_in_the_tick_of_a_change() {
        let timeline = Timeline {
            periods: periods(),
            pids_are_comparable: false,
        };
        assert_eq!(timeline.test_at(moment(9, 90)), None);
        assert_eq!(timeline.test_at(moment(10, 100)), None);
        assert_eq!(timeline.test_at(moment(10, 102)), None);
        assert_eq!(timeline.test_at(moment(10, 103)), None);
        assert_eq!(timeline.test_at(moment(15, 7)), test(1));
        assert_eq!(timeline.test_at(moment(21, 120)), None);
    }
}
