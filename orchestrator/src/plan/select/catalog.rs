//! The catalog: all tests that the runners collected, indexed by id.

use std::collections::{BTreeMap, HashMap};

use index_vec::{IndexVec, define_index_type};

use crate::error::Diagnostic;
use crate::plan::planned::Case;
use crate::project::config::{Config, RunnerKind};
use crate::runners::protocol::{Collected, Filter};
use crate::runners::registry::{runner_of, runner_of_kind};
use crate::runners::runner::Runner;
use crate::runners::test_id::TestId;

/// The result of collecting one suite. The names in it lack the suite's prefix.
#[derive(Debug, Default)]
pub struct Collection {
    pub runner: RunnerKind,
    /// The paths that were collected. An empty list means the runner's own default.
    pub paths: Vec<String>,
    /// The only files and folders that were imported, if the command line named some.
    pub files: Option<Vec<String>>,
    /// The filters that the runner evaluated, in the order of `collected.kept`.
    pub filters: Vec<Filter>,
    pub collected: Collected,
    pub uncollected: Vec<UncollectedPath>,
}

impl Collection {
    pub fn runner(&self) -> &'static dyn Runner {
        runner_of_kind(self.runner)
    }
}

/// A file or folder that yields no tests, because it failed to import or skipped itself.
#[derive(Clone, Debug, PartialEq)]
pub struct UncollectedPath {
    /// The path under the suite's root. An empty path stands for the whole suite.
    pub path: String,
    /// Whether the file skipped itself, as opposed to failing.
    pub skipped: bool,
    /// Whether the import crashed or hung the process, in which case no worker may try it again.
    pub fatal: bool,
    pub reason: String,
    pub output: String,
}

impl UncollectedPath {
    pub fn is_whole_suite(&self) -> bool {
        self.path.is_empty()
    }

    /// The name under which plans and reports show this path.
    pub fn name(&self, suite: &str, prefix: &str) -> String {
        if self.is_whole_suite() {
            suite_row_id(suite)
        } else {
            format!("{prefix}{}", self.path)
        }
    }
}

/// The id that stands for a whole suite in plans and reports.
pub fn suite_row_id(suite: &str) -> String {
    format!("suite {suite}")
}

define_index_type! {
    /// An index into [`Catalog::tests`].
    pub struct CatalogIndex = u32;
}

/// The collected tests of all suites.
pub struct Catalog<'c> {
    pub config: &'c Config,
    /// The collections by suite name.
    pub collections: &'c BTreeMap<String, Collection>,
    /// The tests of one suite after another, each suite in its collected order.
    pub tests: IndexVec<CatalogIndex, CatalogTest<'c>>,
    sorted_by_id: Vec<CatalogIndex>,
}

/// One collected test.
pub struct CatalogTest<'c> {
    pub id: TestId,
    pub suite: &'c str,
    /// The test's index in its suite's collection.
    pub position: usize,
    /// See [`case_numbers`].
    pub case: Option<Case>,
}

/// Two tests that have the same id.
pub struct DuplicateId<'c> {
    /// The second of the two.
    pub test: &'c CatalogTest<'c>,
    pub error: Diagnostic,
}

impl<'c> Catalog<'c> {
    pub fn new(config: &'c Config, collections: &'c BTreeMap<String, Collection>) -> Self {
        let mut tests: IndexVec<CatalogIndex, CatalogTest> = IndexVec::new();
        for (suite_name, suite) in &config.suites {
            let Some(collection) = collections.get(suite_name) else {
                continue;
            };
            let names = &collection.collected.tests;
            let cases = case_numbers(runner_of(suite), names);
            for (position, name) in names.iter().enumerate() {
                tests.push(CatalogTest {
                    id: TestId::new(suite, name),
                    suite: suite_name,
                    position,
                    case: cases[position],
                });
            }
        }
        let mut sorted_by_id: Vec<_> = tests.indices().collect();
        sorted_by_id.sort_by_key(|&test| &tests[test].id);
        Self {
            config,
            collections,
            tests,
            sorted_by_id,
        }
    }

    pub fn runner(&self, suite: &str) -> &'static dyn Runner {
        runner_of(&self.config.suites[suite])
    }

    /// The test with exactly this id.
    pub fn find(&self, id: &str) -> Option<CatalogIndex> {
        self.starting_with(id)
            .next()
            .filter(|&test| self.tests[test].id == id)
    }

    /// The tests whose id starts with this text, in the order of their ids.
    pub fn starting_with(&self, start: &str) -> impl Iterator<Item = CatalogIndex> {
        let first = self
            .sorted_by_id
            .partition_point(|&test| self.tests[test].id.as_str() < start);
        self.sorted_by_id[first..]
            .iter()
            .copied()
            .take_while(move |&test| self.tests[test].id.starts_with(start))
    }

    /// The tests of a suite that a name covers. The name lacks the suite's prefix.
    pub fn covered_by(&self, suite_name: &str, name: &str) -> Vec<CatalogIndex> {
        let suite = &self.config.suites[suite_name];
        let runner = runner_of(suite);
        let start_of_name = if name == "." { "" } else { name };
        let start_of_id = format!("{}{start_of_name}", suite.prefix);
        self.starting_with(&start_of_id)
            .filter(|&test| self.tests[test].suite == suite_name)
            .filter(|&test| runner.covers(name, self.tests[test].id.name()))
            .collect()
    }

    /// Whether a filter keeps the test, or the runner's error message if the expression is invalid.
    ///
    /// A filter that the test's suite was not collected with keeps nothing.
    pub fn filter_keeps(&self, filter: &Filter, test: CatalogIndex) -> Result<bool, &'c str> {
        let test = &self.tests[test];
        let collection = &self.collections[test.suite];
        for (evaluated, result) in collection
            .filters
            .iter()
            .zip(&collection.collected.filter_matches)
        {
            if evaluated == filter {
                return match result {
                    Ok(kept) => Ok(kept.binary_search(&test.position).is_ok()),
                    Err(cause) => Err(cause),
                };
            }
        }
        Ok(false)
    }

    /// Finds the pairs of tests that have the same id.
    pub fn duplicate_ids(&self) -> Vec<DuplicateId<'_>> {
        let mut duplicates = Vec::new();
        for pair in self.sorted_by_id.windows(2) {
            let first = &self.tests[pair[0]];
            let second = &self.tests[pair[1]];
            if first.id == second.id {
                duplicates.push(DuplicateId {
                    test: second,
                    error: duplicate_id_error(first, second),
                });
            }
        }
        duplicates
    }
}

fn duplicate_id_error(first: &CatalogTest, second: &CatalogTest) -> Diagnostic {
    let id = &first.id;
    if first.suite == second.suite {
        return Diagnostic::new(format!("suite {} collects `{id}` twice", first.suite))
            .help("give its parameters distinct ids, and name no path twice in `args`");
    }
    let message = format!(
        "suites {} and {} both have the test `{id}`",
        first.suite, second.suite
    );
    Diagnostic::new(message).help("give one of the suites a `prefix`")
}

/// Numbers the cases of each function. A name without parameters gets `None`.
pub fn case_numbers(runner: &dyn Runner, names: &[String]) -> Vec<Option<Case>> {
    let mut case_counts = HashMap::<&str, u32>::new();
    let mut numbered = Vec::new();
    for name in names {
        let function = runner.function(name);
        if function == name {
            numbered.push(None);
            continue;
        }
        let count = case_counts.entry(function).or_default();
        numbered.push(Some((function, *count)));
        *count += 1;
    }
    numbered
        .into_iter()
        .map(|case| {
            case.map(|(function, number)| Case {
                number,
                count: case_counts[function],
            })
        })
        .collect()
}
