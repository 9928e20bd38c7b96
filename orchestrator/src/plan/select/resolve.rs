//! One entry against the tests that exist.

use super::catalog::{Catalog, Unusable};
use crate::error::Diagnostic;
use crate::project::lists::entry::Entry;
use crate::project::syntax::nearest::nearest;
use crate::runners::query::Query;
use crate::runners::registry::runner_of;
use crate::runners::test_id::TestId;

#[derive(Default)]
pub struct Resolution<'c> {
    /// Indexes into the catalog's tests.
    pub tests: Vec<usize>,
    /// What it needs but could not look into, each with its suite.
    pub unusable: Vec<(&'c str, &'c Unusable)>,
    /// The whole line is a test's id, so what looks like a marker in it is not one.
    pub literal: bool,
    pub problem: Option<Problem>,
}

/// Why an entry is wrong. Finding the nearest ids is dear, so that waits for [`Catalog::explain`].
#[derive(Debug, PartialEq)]
pub enum Problem {
    NoSuite,
    Syntax(String),
    /// This name, with its suite's prefix, is no test and holds none.
    Unknown(String),
    /// It names tests, but its suite takes only exact ids.
    NotExact(String),
    /// It names only tests that the suite's own options leave out.
    Deselected(String),
    /// Its paths hold so many tests, and its options leave none.
    Empty(usize),
}

impl<'c> Catalog<'c> {
    pub fn resolve(&self, entry: &Entry) -> Resolution<'c> {
        for (text, literal) in [(&entry.raw, entry.raw != entry.text), (&entry.text, false)] {
            if let Some(test) = self.find(text) {
                return Resolution {
                    tests: self.named_by_id_of(test),
                    literal,
                    ..Resolution::default()
                };
            }
        }
        let suites = self.config.suites_for(&entry.text).into_iter();
        let (right, wrong): (Vec<_>, Vec<_>) = suites
            .map(|suite| self.in_suite(suite, &entry.text))
            .partition(|one| one.problem.is_none());
        let joined = right.into_iter().reduce(|mut all, one| {
            all.tests.extend(one.tests);
            all.unusable.extend(one.unusable);
            all
        });
        let most_telling = wrong
            .into_iter()
            .min_by_key(|one| matches!(one.problem, Some(Problem::Unknown(_))));
        joined.or(most_telling).unwrap_or(Resolution {
            problem: Some(Problem::NoSuite),
            ..Resolution::default()
        })
    }

    /// A test and the others that its id name_covers, such as its copies.
    fn named_by_id_of(&self, test: usize) -> Vec<usize> {
        let found = &self.tests[test];
        let suite = &self.config.suites[found.suite];
        let mut tests = self.under(found.suite, found.id.name());
        if suite.exact {
            tests.retain(|&other| {
                other == test || self.tests[other].id.without_copy_number() == found.id.as_str()
            });
        }
        tests
    }

    fn in_suite(&self, name: &'c str, text: &str) -> Resolution<'c> {
        let suite = &self.config.suites[name];
        let wrong = |problem| Resolution {
            problem: Some(problem),
            ..Resolution::default()
        };
        let runner = runner_of(suite);
        let as_id = suite.without_prefix(text);
        let query = match runner.parse_entry(suite, text) {
            _ if self.is_one_name(name, as_id) => Query::of_name(as_id),
            Ok(query) => query,
            Err(cause) => return wrong(Problem::Syntax(cause)),
        };
        let mut found = Resolution::default();
        for path in &query.paths {
            let (tests, unusable) = (self.under(name, path), self.unusable_at(name, path));
            if tests.is_empty() && unusable.is_empty() {
                found
                    .problem
                    .get_or_insert_with(|| self.absence(name, path));
            } else if suite.exact && !tests.is_empty() {
                return wrong(Problem::NotExact(name.to_owned()));
            }
            let ignored = |one: &&Unusable| {
                query
                    .ignore
                    .iter()
                    .any(|path| runner.covers(path, &one.node))
            };
            found.unusable.extend(
                unusable
                    .into_iter()
                    .filter(|one| !ignored(one))
                    .map(|one| (name, one)),
            );
            found.tests.extend(tests);
        }
        if let Err(problem) = self.apply_options(name, &query, &mut found) {
            found.problem.get_or_insert(problem);
        }
        found
    }

    /// Whether a text with spaces or quotes is, as it stands, a path or what lies in one.
    fn is_one_name(&self, suite: &str, text: &str) -> bool {
        let is_odd = |text: &str| text.contains([' ', '"', '\'']);
        let ends_there = |one: &&Unusable| {
            text.strip_prefix(&one.node)
                .is_none_or(|rest| !is_odd(rest))
        };
        is_odd(text)
            && (!self.under(suite, text).is_empty()
                || self.unusable_at(suite, text).iter().any(ends_there))
    }

    fn apply_options(
        &self,
        suite: &str,
        query: &Query,
        found: &mut Resolution,
    ) -> Result<(), Problem> {
        let before = found.tests.len();
        let runner = self.runner(suite);
        let mut kept = Vec::new();
        for test in std::mem::take(&mut found.tests) {
            let name = self.tests[test].id.name();
            // pytest's --deselect takes any start of an id; its --ignore takes whole paths.
            let left_out = query.ignore.iter().any(|path| runner.covers(path, name))
                || query.deselect.iter().any(|start| name.starts_with(start));
            let verdicts: Result<Vec<_>, _> = query
                .filters
                .iter()
                .map(|filter| self.keeps(filter, test))
                .collect();
            if !verdicts
                .map_err(|cause| Problem::Syntax(cause.to_owned()))?
                .contains(&false)
                && !left_out
            {
                kept.push(test);
            }
        }
        found.tests = kept;
        if found.tests.is_empty() && found.unusable.is_empty() {
            Err(Problem::Empty(before))
        } else {
            Ok(())
        }
    }

    /// The suite's tests that a name name_covers.
    pub fn under(&self, suite: &str, path: &str) -> Vec<usize> {
        let about = &self.config.suites[suite];
        let start = format!("{}{}", about.prefix, if path == "." { "" } else { path });
        let own = self
            .starting_with(&start)
            .filter(|&test| self.tests[test].suite == suite);
        own.filter(|&test| runner_of(about).covers(path, self.tests[test].id.name()))
            .collect()
    }

    fn unusable_at(&self, suite: &str, path: &str) -> Vec<&'c Unusable> {
        let all = self
            .collections
            .get(suite)
            .into_iter()
            .flat_map(|collection| &collection.unusable);
        all.filter(|one| {
            self.runner(suite).covers(&one.node, path) || self.runner(suite).covers(path, &one.node)
        })
        .collect()
    }

    fn absence(&self, suite: &str, path: &str) -> Problem {
        let mut deselected = self
            .collections
            .get(suite)
            .into_iter()
            .flat_map(|one| &one.collected.deselected);
        match deselected.any(|name| self.runner(suite).covers(path, name)) {
            true => Problem::Deselected(suite.to_owned()),
            false => Problem::Unknown(format!("{}{path}", self.config.suites[suite].prefix)),
        }
    }

    /// With `suggest`, an unknown name is given the nearest real ones.
    pub fn explain(&self, entry: &Entry, problem: &Problem, suggest: bool) -> Diagnostic {
        let (message, help) = match problem {
            Problem::NoSuite => ("no suite takes this entry".into(), "add its start to a suite's `match`".into()),
            Problem::Syntax(cause) => (cause.clone(), "write a test id, or paths and options as for the runner".into()),
            Problem::Unknown(name) if name.starts_with('/') || name.starts_with("../") => (
                format!("`{name}` is not a path under the suite's root"),
                "start the path at the root, or give the suite a `root` that holds it".into(),
            ),
            Problem::Unknown(name) => {
                let near = if suggest { self.nearest(name) } else { Vec::new() };
                let help =
                    crate::project::syntax::nearest::suggest(&near, "correct the entry or remove it; paths start at the suite's root");
                (format!("no test matches `{name}`"), help)
            }
            Problem::NotExact(suite) => {
                let ids = self.starting_with(&entry.text).take(3).map(|test| self.tests[test].id.as_str());
                let help = format!("list each test, such as:\n{}", ids.collect::<Vec<_>>().join("\n"));
                (format!("suite {suite} is `exact`, and this is not one test's id"), help)
            }
            Problem::Deselected(suite) => (
                format!("the options of suite {suite} deselect every test of this entry"),
                "look for -m, -k or --deselect in the suite's or stage's `args`, and in pytest's addopts".into(),
            ),
            Problem::Empty(before) => (
                format!("its options keep none of the {before} tests under its paths"),
                "correct the expression or remove the entry".into(),
            ),
        };
        Diagnostic::new(message)
            .at(entry.location.clone())
            .help(help)
    }

    /// Ids for what looks like an id, and files for what looks like a path.
    pub fn nearest(&self, name: &str) -> Vec<&str> {
        let wanted = TestId::in_project(self.config, name);
        let file = wanted.file();
        let siblings: Vec<_> = self
            .starting_with(file)
            .map(|test| self.tests[test].id.as_str())
            .collect();
        if file != name && !siblings.is_empty() {
            return nearest(name, siblings, 3);
        }
        let ids = self.tests.iter().map(|test| &test.id);
        let mut names: Vec<_> = if file == name {
            ids.map(TestId::file).collect()
        } else {
            ids.map(TestId::as_str).collect()
        };
        names.dedup();
        nearest(name, names, 3)
    }
}
