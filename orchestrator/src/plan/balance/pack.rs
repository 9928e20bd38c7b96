//! Fills parts one after another from a tree: whole groups first, largest first, then a piece of the cheapest to split.

use std::collections::HashSet;
use std::rc::Rc;

use super::dice::Dice;
use super::job::{Job, Part, Till};
use super::tree::{Joiner, Node};

/// A gap under this share of a part is not worth splitting a group for.
const SMALL_GAP: f64 = 5e-5;
/// The groups that one gap may be offered to.
const SPLIT_TRIES: usize = 3;

#[derive(Clone, Copy, Default)]
pub struct Style {
    /// The length to fill each part to. The last part takes whatever is left.
    pub length: f64,
    /// Whether a group that would fit in a part of its own may be split to fill a gap.
    pub fill_gaps: bool,
    /// The chance of passing over the obvious choice.
    pub whim: f64,
}

pub struct Packer<'a> {
    job: &'a Job,
    pub till: Till<'a>,
    pub joiner: Joiner<'a>,
    pub dice: Dice,
    style: Style,
}

impl<'a> Packer<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self {
            job,
            till: Till::new(job),
            joiner: Joiner::new(job),
            dice: Dice::default(),
            style: Style::default(),
        }
    }

    /// Shares the tree among the parts with these numbers.
    pub fn pack(&mut self, tree: &Rc<Node>, numbers: &[usize], style: Style) -> Vec<Part> {
        self.style = style;
        let mut parts = vec![Part::default(); numbers.len()];
        let mut rest = self.send_home(tree, numbers, &mut parts);
        for (place, (part, &number)) in parts.iter_mut().zip(numbers).enumerate() {
            self.till.open(number, &part.tests);
            match rest.take() {
                Some(node) if place + 1 == numbers.len() => self.till.add(&node),
                Some(node) if !self.take_whole(&node) => {
                    rest = self.take_piece(&node, style.fill_gaps)
                }
                _ => {}
            }
            *part = self.till.close();
        }
        parts
    }

    fn room(&self) -> f64 {
        self.style.length - self.till.part.seconds
    }

    fn roomy(&self) -> bool {
        self.till.part.tests.is_empty() || self.room() > self.style.length / 2.0
    }

    fn take_whole(&mut self, node: &Node) -> bool {
        self.till.steps += 1;
        let fits =
            node.seconds <= self.room() && node.seconds + self.till.unpaid(node) <= self.room();
        // A test too long for any part gets one to itself.
        let taken = fits
            || (node.test.is_some()
                && node.size > self.style.length
                && self.till.part.tests.is_empty());
        if taken {
            self.till.add(node);
        }
        taken
    }

    /// Gives each part the tests whose home it is, as far as they fit. Returns the rest.
    fn send_home(
        &mut self,
        tree: &Rc<Node>,
        numbers: &[usize],
        parts: &mut [Part],
    ) -> Option<Rc<Node>> {
        let job = self.job;
        if numbers
            .iter()
            .all(|&number| job.bases[number].groups.is_empty())
        {
            return Some(tree.clone());
        }
        let mut homing = Vec::new();
        tree.each_test(&mut |test| homing.extend(job.homes[test].map(|home| (home, test))));
        homing.sort_unstable();
        self.till.steps += 8 * homing.len();
        let mut taken = HashSet::new();
        for (part, &number) in parts.iter_mut().zip(numbers) {
            let start = homing.partition_point(|&(home, _)| home < number);
            self.till.open(number, &[]);
            if !self.dice.chance(self.style.whim) {
                let own = homing[start..]
                    .iter()
                    .take_while(|&&(home, _)| home == number);
                taken.extend(
                    own.map(|&(_, test)| test)
                        .filter(|&test| self.take_whole(&job.tests[test])),
                );
            }
            *part = self.till.close();
        }
        self.joiner.without(tree, &taken)
    }

    /// Takes what fits of a node that does not fit whole. Returns the rest.
    fn take_piece(&mut self, node: &Rc<Node>, fill_gaps: bool) -> Option<Rc<Node>> {
        if node.test.is_some() || (node.shortest > self.room() && !self.till.part.tests.is_empty())
        {
            return Some(node.clone());
        }
        let mut rest = Vec::with_capacity(node.children.len());
        for child in &node.children {
            if child.bundle {
                rest.extend(self.take_from_bundle(child));
            } else if self.dice.chance(self.style.whim) {
                rest.push(child.clone());
            } else if !self.take_whole(child) {
                // What must be split anyway goes first, so as to be cut into few pieces.
                let split = self.roomy()
                    && (child.size > self.style.length || self.dice.chance(self.style.whim));
                rest.extend(if split {
                    self.take_piece(child, self.style.fill_gaps)
                } else {
                    Some(child.clone())
                });
            }
        }
        if self.style.whim > 0.0 {
            rest.retain(|child| !self.take_whole(child));
        }
        if fill_gaps {
            self.fill_gap(&mut rest);
        }
        self.till.steps += rest.len() + node.groups.len() / 8;
        self.joiner.join(rest, node.bundle)
    }

    fn take_from_bundle(&mut self, bundle: &Rc<Node>) -> Option<Rc<Node>> {
        let paid = || bundle.size - bundle.seconds - self.till.unpaid(bundle);
        if !self.roomy()
            && (bundle.shortest > self.room() || bundle.smallest - paid() > self.room())
        {
            return Some(bundle.clone());
        }
        self.take_piece(bundle, false)
    }

    fn fill_gap(&mut self, rest: &mut Vec<Rc<Node>>) {
        let mut tried = Vec::new();
        for _ in 0..SPLIT_TRIES {
            let room = self.room();
            if room <= self.style.length * SMALL_GAP {
                break;
            }
            self.till.steps += rest.len();
            let cheapest = (rest.iter().enumerate())
                .filter(|(_, node)| node.test.is_none() && node.shortest <= room)
                .filter(|_| !self.dice.chance(self.style.whim))
                .min_by(|(_, a), (_, b)| a.entry.total_cmp(&b.entry));
            let Some((place, _)) = cheapest else { break };
            let node = rest.remove(place);
            tried.extend(self.take_piece(&node, true));
        }
        rest.append(&mut tried);
    }
}
