//! Lengths that no plan can beat.

use super::{Item, ROUNDING, cost, distinct};

pub struct Bounds {
    /// `sums[k]` is the time of the `k` longest tests.
    sums: Vec<f64>,
    /// Of each group that has tests and costs something: its set-up, and the time of its tests.
    groups: Vec<(f64, f64)>,
    slowest: Option<(usize, f64)>,
}

impl Bounds {
    pub fn new<'a>(items: impl Iterator<Item = &'a Item>, setup: &[f64]) -> Self {
        let mut work = vec![None; setup.len()];
        let mut times = Vec::new();
        let mut slowest = None;
        for (index, item) in items.enumerate() {
            let groups = distinct(item.groups.iter().copied());
            groups
                .iter()
                .for_each(|&group| *work[group as usize].get_or_insert(0.0) += item.seconds);
            let alone = item.seconds + cost(&groups, setup);
            if slowest.is_none_or(|(_, seconds)| alone > seconds) {
                slowest = Some((index, alone));
            }
            times.push(item.seconds);
        }
        times.sort_by(|a, b| b.total_cmp(a));
        let mut sums = vec![0.0];
        times
            .iter()
            .for_each(|seconds| sums.push(sums[sums.len() - 1] + seconds));
        let mut groups: Vec<(f64, f64)> = setup
            .iter()
            .zip(work)
            .filter_map(|(&setup, work)| Some((setup, work.filter(|_| setup > 0.0)?)))
            .collect();
        // The caller's numbering of groups must not reach the last digit of a sum.
        groups.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        Self {
            sums,
            groups,
            slowest,
        }
    }

    /// The test that takes longest alone, with its set-up, and that time.
    pub fn slowest(&self) -> Option<(usize, f64)> {
        self.slowest
    }

    pub fn longest_part(&self, parts: usize) -> f64 {
        let mut low = self.slowest.map_or(0.0, |(_, seconds)| seconds);
        let others = self
            .by_count(parts)
            .max(self.volume(f64::INFINITY) / parts as f64);
        if others > low * (1.0 + ROUNDING) {
            low = others;
        }
        let holds = |length: f64| self.volume(length) <= length * parts as f64 * (1.0 + ROUNDING);
        if holds(low) {
            return low;
        }
        let mut high = self.volume(f64::INFINITY);
        for _ in 0..50 {
            let middle = (low + high) / 2.0;
            *(if holds(middle) { &mut high } else { &mut low }) = middle;
        }
        low
    }

    /// Of the `k * parts + 1` longest tests, some part holds `k + 1`.
    fn by_count(&self, parts: usize) -> f64 {
        let ends = (1..self.sums.len()).step_by(parts).enumerate();
        ends.map(|(k, end)| self.sums[end] - self.sums[end - k - 1])
            .fold(0.0, f64::max)
    }

    /// All the time there is to spend if no part exceeds `length`: a group too long for one part is set up in several.
    fn volume(&self, length: f64) -> f64 {
        let copies = |setup: f64, work: f64| (work / (length - setup) - 1e-9).ceil().max(1.0);
        let tests = self.sums[self.sums.len() - 1];
        self.groups.iter().fold(tests, |sum, &(setup, work)| {
            sum + setup * copies(setup, work)
        })
    }
}
