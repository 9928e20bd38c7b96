//! The tests that exist, as their runners named them.

use std::collections::{BTreeMap, HashMap};

use crate::error::Diagnostic;
use crate::project::config::{Config, RunnerKind};
use crate::runners::protocol::{Collected, Filter};
use crate::runners::registry::{runner_of, runner_of_kind};
use crate::runners::runner::Runner;
use crate::runners::test_id::TestId;

/// What one suite's runner found. Its names lack the suite's prefix.
#[derive(Debug, Default)]
pub struct Collection {
    pub runner: RunnerKind,
    pub paths: Vec<String>,
    /// The only files and folders that were imported, if the command line named some.
    pub files: Option<Vec<String>>,
    pub filters: Vec<Filter>,
    pub collected: Collected,
    pub unusable: Vec<Unusable>,
}

impl Collection {
    pub fn runner(&self) -> &'static dyn Runner {
        runner_of_kind(self.runner)
    }
}

/// A file or folder that yields no tests, because it failed to import or skipped itself. "" is the whole suite.
#[derive(Clone, Debug, PartialEq)]
pub struct Unusable {
    pub node: String,
    pub skipped: bool,
    /// Importing it ended or hung the process, so no worker may try.
    pub fatal: bool,
    pub reason: String,
    pub output: String,
}

impl Unusable {
    /// As plans and reports name it.
    pub fn name(&self, suite: &str, prefix: &str) -> String {
        if self.node.is_empty() {
            format!("suite {suite}")
        } else {
            format!("{prefix}{}", self.node)
        }
    }
}

pub struct Catalog<'c> {
    pub config: &'c Config,
    pub collections: &'c BTreeMap<String, Collection>,
    /// Suite after suite, each in its collected order.
    pub tests: Vec<Found<'c>>,
    /// Indexes into `tests`, in the order of their ids.
    sorted: Vec<usize>,
}

pub struct Found<'c> {
    pub id: TestId,
    pub suite: &'c str,
    /// Its place in the suite's collection.
    pub position: usize,
    /// Which of its function's cases it is, and of how many.
    pub case: Option<(u32, u32)>,
}

impl<'c> Catalog<'c> {
    pub fn new(config: &'c Config, collections: &'c BTreeMap<String, Collection>) -> Self {
        let mut tests = Vec::new();
        for (suite, about) in &config.suites {
            let names = collections
                .get(suite)
                .map_or(&[][..], |collection| &collection.collected.tests);
            for (position, (name, case)) in
                names.iter().zip(cases(runner_of(about), names)).enumerate()
            {
                tests.push(Found {
                    id: TestId::new(about, name),
                    suite,
                    position,
                    case,
                });
            }
        }
        let mut sorted: Vec<_> = (0..tests.len()).collect();
        sorted.sort_by_key(|&index| &tests[index].id);
        Self {
            config,
            collections,
            tests,
            sorted,
        }
    }

    pub fn runner(&self, suite: &str) -> &'static dyn Runner {
        runner_of(&self.config.suites[suite])
    }

    pub fn find(&self, id: &str) -> Option<usize> {
        self.starting_with(id)
            .next()
            .filter(|&index| self.tests[index].id == id)
    }

    pub fn starting_with(&self, start: &str) -> impl Iterator<Item = usize> {
        let first = self
            .sorted
            .partition_point(|&index| self.tests[index].id.as_str() < start);
        self.sorted[first..]
            .iter()
            .copied()
            .take_while(move |&index| self.tests[index].id.starts_with(start))
    }

    /// Whether a filter that the test's suite was collected with keeps it; an error if the expression is wrong.
    pub fn keeps(&self, filter: &Filter, test: usize) -> Result<bool, &'c str> {
        let Found {
            suite, position, ..
        } = self.tests[test];
        let collection = &self.collections[suite];
        match collection
            .filters
            .iter()
            .zip(&collection.collected.kept)
            .find(|(own, _)| *own == filter)
        {
            Some((_, Ok(kept))) => Ok(kept.binary_search(&position).is_ok()),
            Some((_, Err(cause))) => Err(cause),
            None => Ok(false),
        }
    }

    /// Ids that stand for more than one test.
    pub fn clashes(&self) -> Vec<Diagnostic> {
        self.clashing()
            .into_iter()
            .map(|(_, clash)| clash)
            .collect()
    }

    /// Each clash, with the second of its two tests.
    pub fn clashing(&self) -> Vec<(&Found<'c>, Diagnostic)> {
        let pairs = self
            .sorted
            .windows(2)
            .map(|pair| (&self.tests[pair[0]], &self.tests[pair[1]]));
        let clash = |(a, b): (&Found, &Found)| match a.suite == b.suite {
            true => Diagnostic::new(format!("suite {} collects `{}` twice", a.suite, a.id))
                .help("give its parameters distinct ids, and name no path twice in `args`"),
            false => Diagnostic::new(format!(
                "suites {} and {} both have the test `{}`",
                a.suite, b.suite, a.id
            ))
            .help("give one of the suites a `prefix`"),
        };
        pairs
            .filter(|(a, b)| a.id == b.id)
            .map(|pair| (pair.1, clash(pair)))
            .collect()
    }
}

/// For each id with parameters: which of its function's cases it is, from 0, and how many those are.
pub fn cases(runner: &dyn Runner, ids: &[String]) -> Vec<Option<(u32, u32)>> {
    let function = |id| Some(runner.function(id)).filter(|function| *function != id);
    let mut counts = HashMap::<&str, u32>::new();
    let mut numbers = Vec::new();
    for id in ids {
        numbers.push(function(id).map(|function| {
            let count = counts.entry(function).or_default();
            *count += 1;
            (function, *count - 1)
        }));
    }
    numbers
        .into_iter()
        .map(|one| one.map(|(function, number)| (number, counts[function])))
        .collect()
}
