//! One round of planning: some tests, to be added to parts that may hold others already.

use std::rc::Rc;

use super::tree::Node;
use super::{Item, cost, distinct};

/// Tests recorded as taking no time are still shared out.
const LEAST_SECONDS: f64 = 1e-5;
/// Added to every set-up, so that of two equal choices the one that touches fewer groups wins.
const TOUCH_SECONDS: f64 = 1e-8;

/// A second GPU need costs a part a new worker, which counts as touching this many groups.
const TOUCHES_OF_A_NEED: usize = 20;

/// What a part holds before the round.
#[derive(Clone, Default)]
pub struct Base {
    pub seconds: f64,
    pub groups: Vec<u32>,
}

impl Base {
    pub fn of(items: &[Item], members: &[usize], setup: &[f64]) -> Self {
        let groups = distinct(
            members
                .iter()
                .flat_map(|&index| items[index].groups.iter().copied()),
        );
        let seconds = members.iter().fold(cost(&groups, setup), |sum, &index| {
            sum + items[index].seconds
        });
        Self { seconds, groups }
    }
}

/// What a part gets in the round.
#[derive(Clone, Default)]
pub struct Part {
    /// Indexes into `Job::tests`.
    pub tests: Vec<usize>,
    /// The whole part's length, base included.
    pub seconds: f64,
    /// The set-up that these tests add, and the number of groups it is for.
    pub setup: f64,
    pub touched: usize,
}

pub fn longest(parts: &[Part]) -> f64 {
    parts.iter().map(|part| part.seconds).fold(0.0, f64::max)
}

pub struct Job {
    pub tests: Vec<Rc<Node>>,
    pub gpus: Vec<u32>,
    pub setup: Vec<f64>,
    pub bases: Vec<Base>,
    /// For each test, the part that has paid for most of its set-up already, if one has.
    pub homes: Vec<Option<usize>>,
    indexes: Vec<usize>,
}

impl Job {
    pub fn new(items: &[Item], indexes: &[usize], setup: &[f64], mut bases: Vec<Base>) -> Self {
        // Groups are numbered afresh, so that tests outside the round cannot sway it through the caller's numbers.
        let mut numbers = vec![None; setup.len()];
        let mut costs = Vec::new();
        let mut tests = Vec::new();
        for (test, &index) in indexes.iter().enumerate() {
            let groups = distinct(items[index].groups.iter().map(|&group| {
                *numbers[group as usize].get_or_insert_with(|| {
                    costs.push(setup[group as usize] + TOUCH_SECONDS);
                    costs.len() as u32 - 1
                })
            }));
            tests.push(Node::leaf(
                test,
                items[index].seconds.max(LEAST_SECONDS),
                groups,
                &costs,
            ));
        }
        for base in &mut bases {
            base.groups = distinct(
                base.groups
                    .iter()
                    .filter_map(|&group| numbers[group as usize]),
            );
        }
        let gpus = indexes.iter().map(|&index| items[index].gpus).collect();
        let homes = homes(&tests, &bases, &costs);
        Self {
            tests,
            gpus,
            setup: costs,
            bases,
            homes,
            indexes: indexes.to_vec(),
        }
    }

    /// Adds the round's result to each part's items.
    pub fn deliver(&self, parts: Vec<Part>, members: &mut [Vec<usize>]) {
        for (part, members) in parts.iter().zip(members) {
            members.extend(part.tests.iter().map(|&test| self.indexes[test]));
            members.sort_unstable();
        }
    }
}

fn homes(tests: &[Rc<Node>], bases: &[Base], setup: &[f64]) -> Vec<Option<usize>> {
    let mut holders = vec![Vec::new(); setup.len()];
    for (number, base) in bases.iter().enumerate() {
        base.groups
            .iter()
            .for_each(|&group| holders[group as usize].push(number));
    }
    let home = |test: &Rc<Node>| {
        let paid = |number: usize| {
            let held = test
                .groups
                .iter()
                .filter(|group| bases[number].groups.binary_search(group).is_ok());
            held.fold(0.0, |sum, &group| sum + setup[group as usize])
        };
        // A few holders of each group will do. Tests of one file ask the same few, and other files other ones.
        let turn = *test.groups.last()? as usize;
        let asked = test.groups.iter().map(|&group| &holders[group as usize]);
        let asked = asked
            .flat_map(|all| (0..all.len().min(4)).map(move |next| all[(turn + next) % all.len()]));
        let best = asked
            .map(|number| (paid(number), number))
            .max_by(|a, b| a.0.total_cmp(&b.0));
        best.filter(|&(paid, _)| paid >= test.entry / 2.0)
            .map(|(_, number)| number)
    };
    tests.iter().map(home).collect()
}

/// Adds tests to one part at a time, and knows which groups that part has paid for.
pub struct Till<'a> {
    job: &'a Job,
    paid_in: Vec<u64>,
    turn: u64,
    needs: Vec<u32>,
    pub part: Part,
    /// The work done so far, which stands in for a clock.
    pub steps: usize,
}

impl<'a> Till<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self {
            job,
            paid_in: vec![0; job.setup.len()],
            turn: 0,
            needs: Vec::new(),
            part: Part::default(),
            steps: 0,
        }
    }

    /// Starts on the part with this number, which gets `tests` at once.
    pub fn open(&mut self, number: usize, tests: &[usize]) {
        let Job {
            bases,
            tests: nodes,
            ..
        } = self.job;
        self.turn += 1;
        self.needs.clear();
        self.steps += 1 + bases[number].groups.len();
        bases[number]
            .groups
            .iter()
            .for_each(|&group| self.paid_in[group as usize] = self.turn);
        self.part = Part {
            seconds: bases[number].seconds,
            ..Part::default()
        };
        tests.iter().for_each(|&test| self.add(&nodes[test]));
    }

    pub fn close(&mut self) -> Part {
        std::mem::take(&mut self.part)
    }

    /// The set-up that the open part would add for this node.
    pub fn unpaid(&self, node: &Node) -> f64 {
        let unpaid = node
            .groups
            .iter()
            .filter(|&&group| self.paid_in[group as usize] != self.turn);
        unpaid.fold(0.0, |sum, &group| sum + self.job.setup[group as usize])
    }

    pub fn add(&mut self, node: &Node) {
        self.steps += 1;
        let Some(test) = node.test else {
            return node.children.iter().for_each(|child| self.add(child));
        };
        self.part.tests.push(test);
        self.part.seconds += node.seconds;
        if !self.needs.contains(&self.job.gpus[test]) {
            self.part.touched += TOUCHES_OF_A_NEED * self.needs.len().min(1);
            self.needs.push(self.job.gpus[test]);
        }
        for &group in &node.groups {
            if std::mem::replace(&mut self.paid_in[group as usize], self.turn) != self.turn {
                self.part.seconds += self.job.setup[group as usize];
                self.part.setup += self.job.setup[group as usize];
                self.part.touched += 1;
            }
        }
    }
}
