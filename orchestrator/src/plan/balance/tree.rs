//! Tests nested by their groups, so that a group can be placed whole or opened.

use std::cmp::{Ordering, Reverse};
use std::collections::HashSet;
use std::rc::Rc;

use super::cost;
use super::job::Job;

/// The children in a bundle. A node with four times as many has them bundled.
const BUNDLE: usize = 128;

/// A test, or several that are better kept together.
pub struct Node {
    pub test: Option<usize>,
    /// Largest first.
    pub children: Vec<Rc<Node>>,
    /// Every group of every test below, once.
    pub groups: Vec<u32>,
    /// Without set-up.
    pub seconds: f64,
    /// With set-up: the length of a part that holds only this.
    pub size: f64,
    /// The shortest test below.
    pub shortest: f64,
    /// The least set-up of any test below: the price of splitting this.
    pub entry: f64,
    /// The least size of a child.
    pub smallest: f64,
    /// Not a group, but siblings of like size, which can be passed over at once when none fits.
    pub bundle: bool,
    /// What siblings are sorted by: the size, or for a bundle that of its largest child.
    rank: f64,
}

impl Node {
    pub fn leaf(test: usize, seconds: f64, groups: Vec<u32>, setup: &[f64]) -> Rc<Self> {
        let entry = cost(&groups, setup);
        let (size, children) = (seconds + entry, Vec::new());
        Rc::new(Self {
            test: Some(test),
            children,
            groups,
            seconds,
            size,
            shortest: seconds,
            entry,
            smallest: size,
            bundle: false,
            rank: size,
        })
    }

    pub fn each_test(&self, visit: &mut impl FnMut(usize)) {
        self.test.into_iter().for_each(&mut *visit);
        self.children
            .iter()
            .for_each(|child| child.each_test(visit));
    }
}

pub struct Joiner<'a> {
    setup: &'a [f64],
    seen: Vec<bool>,
}

impl<'a> Joiner<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self {
            setup: &job.setup,
            seen: vec![false; job.setup.len()],
        }
    }

    pub fn without(&mut self, node: &Rc<Node>, tests: &HashSet<usize>) -> Option<Rc<Node>> {
        if let Some(test) = node.test {
            return (!tests.contains(&test)).then(|| node.clone());
        }
        let children = node
            .children
            .iter()
            .filter_map(|child| self.without(child, tests))
            .collect();
        self.join(children, node.bundle)
    }

    fn group(&mut self, mut children: Vec<Rc<Node>>) -> Option<Rc<Node>> {
        if children.len() >= 4 * BUNDLE {
            children.sort_by_cached_key(|child| Reverse(child.size.to_bits()));
            children = children
                .chunks(BUNDLE)
                .filter_map(|alike| self.join(alike.to_vec(), true))
                .collect();
        }
        self.join(children, false)
    }

    pub fn join(&mut self, mut children: Vec<Rc<Node>>, bundle: bool) -> Option<Rc<Node>> {
        if children.len() < 2 {
            return children.pop();
        }
        children.sort_by(|a, b| b.rank.total_cmp(&a.rank));
        let (mut groups, mut seconds, mut shortest, mut entry) =
            (Vec::new(), 0.0, f64::INFINITY, f64::INFINITY);
        for child in &children {
            groups.extend(
                child
                    .groups
                    .iter()
                    .filter(|&&group| !std::mem::replace(&mut self.seen[group as usize], true)),
            );
            seconds += child.seconds;
            shortest = shortest.min(child.shortest);
            entry = entry.min(child.entry);
        }
        groups
            .iter()
            .for_each(|&group| self.seen[group as usize] = false);
        let size = seconds + cost(&groups, self.setup);
        let smallest = children[children.len() - 1].size;
        let rank = if bundle { children[0].rank } else { size };
        Some(Rc::new(Node {
            test: None,
            children,
            groups,
            seconds,
            size,
            shortest,
            entry,
            smallest,
            bundle,
            rank,
        }))
    }
}

/// One way to nest. Groups may cross, as a server and a file do, and then no one way is best.
pub struct Nesting {
    /// For each test, its groups from the outermost in.
    paths: Vec<Vec<u32>>,
    /// For each test, its place when sorted by path.
    ranks: Vec<usize>,
}

impl Nesting {
    /// Those that differ of three: the GPU need and then the widest group outermost; the dearest outermost; and the
    /// widest outermost with no heed to groups that cut across narrower ones, which every part may as well pay for.
    pub fn all(job: &Job) -> Vec<Self> {
        let mut widths = vec![0; job.setup.len()];
        job.tests
            .iter()
            .flat_map(|test| &test.groups)
            .for_each(|&group| widths[group as usize] += 1);
        let wider =
            |a: &u32, b: &u32| Reverse(widths[*a as usize]).cmp(&Reverse(widths[*b as usize]));
        let dearer = |a: &u32, b: &u32| {
            job.setup[*b as usize]
                .total_cmp(&job.setup[*a as usize])
                .then(wider(a, b))
        };
        let mixed_needs = job.gpus.iter().any(|&gpus| gpus != job.gpus[0]);
        let crossing = crossing(job, &widths);
        let mut uncrossed = paths(job, false, wider);
        uncrossed
            .iter_mut()
            .for_each(|path| path.retain(|&group| !crossing[group as usize]));
        let mut all = vec![paths(job, mixed_needs, wider)];
        for other in [paths(job, false, dearer), uncrossed] {
            if !all.contains(&other) {
                all.push(other);
            }
        }
        all.into_iter().map(Self::new).collect()
    }

    fn new(paths: Vec<Vec<u32>>) -> Self {
        let mut order: Vec<usize> = (0..paths.len()).collect();
        order.sort_by_key(|&test| &paths[test]);
        let mut ranks = vec![0; paths.len()];
        order
            .iter()
            .enumerate()
            .for_each(|(rank, &test)| ranks[test] = rank);
        Self { paths, ranks }
    }

    /// A tree of `tests`. Those longer than `loose` seconds stand apart from their groups, to be placed in their turn.
    pub fn tree(
        &self,
        job: &Job,
        joiner: &mut Joiner,
        tests: Vec<usize>,
        loose: f64,
    ) -> Option<Rc<Node>> {
        let (long, mut nested): (Vec<usize>, Vec<usize>) = tests
            .iter()
            .partition(|&&test| job.tests[test].seconds > loose);
        nested.sort_unstable_by_key(|&test| self.ranks[test]);
        let mut children = self.branches(job, joiner, &nested, 0);
        children.extend(long.iter().map(|&test| job.tests[test].clone()));
        joiner.group(children)
    }

    fn branches(
        &self,
        job: &Job,
        joiner: &mut Joiner,
        tests: &[usize],
        depth: usize,
    ) -> Vec<Rc<Node>> {
        let level = |test: &usize| self.paths[*test].get(depth);
        let branch = |run: &[usize]| match run {
            [test] => Some(job.tests[*test].clone()),
            _ => {
                let children = self.branches(job, joiner, run, depth + 1);
                joiner.group(children)
            }
        };
        tests
            .chunk_by(|a, b| level(a).is_some() && level(a) == level(b))
            .filter_map(branch)
            .collect()
    }
}

/// For each group, whether it holds some but not all of a group that is no wider.
fn crossing(job: &Job, widths: &[usize]) -> Vec<bool> {
    let mut first: Vec<Option<&Node>> = vec![None; widths.len()];
    let mut crossing = vec![false; widths.len()];
    for test in &job.tests {
        for &group in &test.groups {
            let other = *first[group as usize].get_or_insert(test);
            for (one, two) in [(&test.groups, &other.groups), (&other.groups, &test.groups)] {
                let wide = one
                    .iter()
                    .filter(|&&wide| widths[wide as usize] >= widths[group as usize]);
                wide.filter(|wide| !two.contains(wide))
                    .for_each(|&wide| crossing[wide as usize] = true);
            }
        }
    }
    crossing
}

fn paths(job: &Job, need_first: bool, outer: impl Fn(&u32, &u32) -> Ordering) -> Vec<Vec<u32>> {
    let path = |(test, &gpus): (&Rc<Node>, &u32)| {
        let mut path = test.groups.clone();
        path.sort_by(&outer);
        if need_first {
            path.insert(0, gpus);
        }
        path
    };
    job.tests.iter().zip(&job.gpus).map(path).collect()
}
