//! Bisects on the length to pack to, then packs a few parts at a time again: to shorten the plan, and then to tidy it.

use std::rc::Rc;

use super::job::{Job, Part, longest};
use super::pack::{Packer, Style};
use super::plain;
use super::tree::{Nesting, Node};

/// Plans that differ by less than this share are equally long.
const TOLERANCE: f64 = 1e-4;
/// The steps that each bisection, the shortening and the tidying may take: at least, and more for each test.
const START_STEPS: (usize, usize) = (1_000_000, 20);
const SHORTEN_STEPS: (usize, usize) = (1_500_000, 20);
const TIDY_STEPS: (usize, usize) = (200_000, 10);
/// The packings tried on each few parts, since building their tree costs more than one does.
const TRIES: usize = 6;

/// Returns a part for each base. No plan is shorter than `bound`.
pub fn shortest(job: &Job, bound: f64) -> Vec<Part> {
    let bases = || job.bases.iter().map(|base| base.seconds);
    let mean = (bases().sum::<f64>() + job.tests.iter().map(|test| test.seconds).sum::<f64>())
        / job.bases.len() as f64;
    let goal = bases().fold(bound.max(mean), f64::max) * (1.0 + TOLERANCE);
    let mut search = Search {
        job,
        nestings: Nesting::all(job),
        packer: Packer::new(job),
        goal,
        plan: Vec::new(),
    };
    search.start();
    if job.bases.len() > 1 {
        search.shorten();
        if longest(&search.plan) > goal
            && let plain = plain::longest_first(job)
            && longest(&plain) * (1.0 + TOLERANCE) < longest(&search.plan)
        {
            search.plan = plain;
            search.shorten();
        }
        search.tidy();
    }
    search.plan
}

/// What is wrong with parts that are short enough, in seconds: the set-up paid and, far less, each group touched and
/// unevenness, which turns into length when tests run slower than recorded.
fn untidiness(parts: &[Part], length: f64) -> f64 {
    let of = |part: &Part| {
        part.setup
            + part.touched as f64 * length * TOLERANCE
            + part.seconds * part.seconds / length / 20.0
    };
    parts.iter().map(of).sum()
}

fn setup(parts: &[Part]) -> f64 {
    parts.iter().map(|part| part.setup).sum()
}

struct Search<'a> {
    job: &'a Job,
    nestings: Vec<Nesting>,
    packer: Packer<'a>,
    /// A plan this short is as good as the shortest.
    goal: f64,
    plan: Vec<Part>,
}

impl Search<'_> {
    fn deadline(&self, (least, each): (usize, usize)) -> usize {
        self.packer.till.steps + least + each * self.job.tests.len()
    }

    fn start(&mut self) {
        (0..self.nestings.len()).for_each(|nesting| self.start_from(nesting, f64::INFINITY));
        let long = self.goal / 8.0;
        if longest(&self.plan) > self.goal && self.job.tests.iter().any(|test| test.seconds > long)
        {
            (0..self.nestings.len()).for_each(|nesting| self.start_from(nesting, long));
        }
    }

    fn start_from(&mut self, nesting: usize, loose: f64) {
        let tests = (0..self.job.tests.len()).collect();
        if let Some(tree) =
            self.nestings[nesting].tree(self.job, &mut self.packer.joiner, tests, loose)
        {
            self.bisect(&tree);
        }
    }

    /// Looks for the least length that the tree packs to. That lies under the goal where one test sets the goal.
    fn bisect(&mut self, tree: &Rc<Node>) {
        let deadline = self.deadline(START_STEPS);
        let count = self.job.bases.len() as f64;
        let (mut low, mut high, mut length) = (0.0, f64::INFINITY, self.goal);
        let mut stride = 1.0;
        loop {
            let overflow = self.offer(
                tree,
                Style {
                    length,
                    fill_gaps: true,
                    whim: 0.0,
                },
            );
            *(if overflow > 0.0 { &mut low } else { &mut high }) = length;
            let precision = length * if high <= self.goal { 0.01 } else { TOLERANCE };
            if high - low <= precision || -overflow / count <= precision && overflow <= 0.0 {
                break;
            }
            // However dear a packing is, the first guesses are too far off to stop at.
            if self.packer.till.steps > deadline && (stride > 2.0 || high <= self.goal) {
                return;
            }
            // Sharing out what the last part has over is a good guess; the stride grows in case it is not.
            stride *= 1.5;
            let guess =
                length + (overflow.abs() / count).max(precision).copysign(overflow) * stride;
            let middle = (low + high) / 2.0;
            length = if overflow > 0.0 {
                guess.min(middle)
            } else {
                guess.max(middle)
            };
        }
        self.offer(
            tree,
            Style {
                length: high.max(self.goal),
                fill_gaps: false,
                whim: 0.0,
            },
        );
    }

    /// Packs all the parts, and keeps the better plan. Returns how far the last part is over the length.
    fn offer(&mut self, tree: &Rc<Node>, style: Style) -> f64 {
        let bases = &self.job.bases;
        let mut numbers: Vec<usize> = (0..bases.len()).collect();
        numbers.sort_by(|&a, &b| bases[a].seconds.total_cmp(&bases[b].seconds));
        let parts = self.packer.pack(tree, &numbers, style);
        let last = parts.last().filter(|part| !part.tests.is_empty());
        let overflow = last.map_or(-style.length, |part| part.seconds - style.length);
        let grade = |parts: &[Part]| (longest(parts).max(self.goal), untidiness(parts, self.goal));
        if self.plan.is_empty() || grade(&parts) < grade(&self.plan) {
            self.plan.resize(numbers.len(), Part::default());
            self.adopt(&numbers, parts);
        }
        overflow
    }

    fn adopt(&mut self, numbers: &[usize], parts: Vec<Part>) {
        numbers
            .iter()
            .zip(parts)
            .for_each(|(&number, part)| self.plan[number] = part);
    }

    fn shorten(&mut self) {
        let deadline = self.deadline(SHORTEN_STEPS);
        // The less there is to win, the sooner a search that finds nothing ends.
        let most = (20 * self.job.tests.len()).min(1000) as f64;
        let patience = |length: f64, goal: f64| ((length / goal - 1.0) * 1e5).max(100.0).min(most);
        let (mut record, mut idle) = (longest(&self.plan), 0.0);
        while longest(&self.plan) > self.goal
            && idle < patience(record, self.goal)
            && self.packer.till.steps < deadline
        {
            self.repack(None, |new, old| {
                let (gain, saved) = (longest(old) - longest(new), setup(old) - setup(new));
                gain > longest(old) * TOLERANCE / 2.0 || (gain >= 0.0 && saved >= 0.0)
            });
            idle += 1.0;
            if longest(&self.plan) < record * (1.0 - TOLERANCE) {
                (record, idle) = (longest(&self.plan), 0.0);
            }
        }
    }

    /// Joins groups whose split shortens nothing, and evens out the parts below the longest.
    fn tidy(&mut self) {
        let deadline = self.deadline(TIDY_STEPS);
        let limit = longest(&self.plan).max(self.goal);
        let patience = (10 * self.plan.len()).min(4 * self.job.tests.len());
        let mut idle = 0;
        while idle < patience && self.packer.till.steps < deadline {
            let tidier = self.repack(Some(limit), |new, old| {
                longest(new) <= limit
                    && untidiness(new, limit) < untidiness(old, limit) - limit * 1e-9
            });
            idle = if tidier { 0 } else { idle + 1 };
        }
    }

    /// Packs the tests of a few parts again, to `limit` or their present length at most, and keeps what is `better`.
    fn repack(&mut self, limit: Option<f64>, better: impl Fn(&[Part], &[Part]) -> bool) -> bool {
        let numbers = self.pick_parts();
        let mut best: Vec<Part> = numbers
            .iter()
            .map(|&number| self.plan[number].clone())
            .collect();
        let tests: Vec<usize> = best
            .iter()
            .flat_map(|part| part.tests.iter().copied())
            .collect();
        let packer = &mut self.packer;
        packer.till.steps += 4 * tests.len() + self.plan.len();
        let loose = if packer.dice.chance(0.5) {
            f64::INFINITY
        } else {
            longest(&best) * packer.dice.share() / 4.0
        };
        let nesting = &self.nestings[packer.dice.below(self.nestings.len())];
        let Some(tree) = nesting.tree(self.job, &mut packer.joiner, tests, loose) else {
            return false;
        };
        let bases: f64 = numbers
            .iter()
            .map(|&number| self.job.bases[number].seconds)
            .sum();
        let even = (tree.size + bases) / numbers.len() as f64;
        let mut improved = false;
        for _ in 0..TRIES {
            let dice = &mut packer.dice;
            let high = limit.unwrap_or(longest(&best));
            let length =
                high - (high - even).max(0.0) * (dice.share() * 1.5 - 0.25).clamp(0.0, 1.0);
            let fill_gaps = dice.chance(if limit.is_some() { 0.3 } else { 0.8 });
            let style = Style {
                length,
                fill_gaps,
                whim: dice.share() * 0.5,
            };
            let parts = packer.pack(&tree, &numbers, style);
            if better(&parts, &best) {
                (best, improved) = (parts, true);
            }
        }
        self.adopt(&numbers, best);
        improved
    }

    /// Two to four parts in any order, often with the longest or the shortest among them.
    fn pick_parts(&mut self) -> Vec<usize> {
        let (dice, plan) = (&mut self.packer.dice, &self.plan);
        let by_length = |a: &usize, b: &usize| plan[*a].seconds.total_cmp(&plan[*b].seconds);
        let count = (2 + dice.below(5) / 2).min(plan.len());
        let mut numbers = Vec::new();
        numbers.extend(
            (0..plan.len())
                .max_by(by_length)
                .filter(|_| dice.chance(0.5)),
        );
        numbers.extend(
            (0..plan.len())
                .min_by(by_length)
                .filter(|_| dice.chance(0.3)),
        );
        numbers.dedup();
        while numbers.len() < count {
            let number = dice.below(plan.len());
            if !numbers.contains(&number) {
                numbers.push(number);
            }
        }
        numbers.rotate_left(dice.below(count));
        numbers
    }
}
