//! Finds baselines, and patterns in the project file, that match no test.
//!
//! Such a mistake fails no run. The tests that were meant silently lose their settings or baseline.

use std::collections::{BTreeMap, HashSet};

use super::group::{CollectedGroup, existing_ids};
use crate::error::Location;
use crate::plan::check::finding::{Code, Finding, MAX_NAMES, abbreviated_list};
use crate::project::config::Config;
use crate::project::metrics::{Cases, possible_tests};
use crate::project::syntax::pattern::Pattern;
use crate::runners::test_id::{TestId, name_covers};

/// All tests that the collections of the whole project have shown.
pub struct KnownTests {
    ids: HashSet<TestId>,
    /// The files and folders that failed or were skipped at import, and so may hold any test. Each
    /// starts with its suite's prefix, and the prefix alone stands for the whole suite.
    unread_paths: Vec<String>,
}

impl KnownTests {
    pub fn new(config: &Config, groups: &[CollectedGroup]) -> Self {
        let mut ids = HashSet::new();
        let mut unread_paths = Vec::new();
        for (suite_name, collection) in groups.iter().flat_map(|group| group.collections()) {
            let suite = &config.suites[suite_name];
            ids.extend(existing_ids(suite, collection));
            for file in &collection.uncollected {
                unread_paths.push(format!("{}{}", suite.prefix, file.path));
            }
        }
        Self { ids, unread_paths }
    }

    /// Checks the `tests` patterns under `perf`, `needs` and `servers`.
    ///
    /// `locate(section, key)` returns the line of that key in the project file.
    pub fn unmatched_patterns(
        &self,
        config: &Config,
        locate: impl Fn(&str, &str) -> Location,
    ) -> Vec<Finding> {
        let mut findings = self.check_patterns(&config.perf.tests, &locate("perf", "tests"));
        for rule in &config.perf.rules {
            findings.extend(self.check_patterns(&rule.tests, &locate("perf", "rules")));
        }
        for need in &config.needs {
            findings.extend(self.check_patterns(&need.tests, &locate("needs", "needs")));
        }
        for (name, server) in &config.servers {
            findings.extend(self.check_patterns(&server.tests, &locate("servers", name)));
        }
        findings
    }

    fn check_patterns(&self, patterns: &[Pattern], location: &Location) -> Vec<Finding> {
        let help = "correct it or remove it; a pattern covers a whole id, and only * is special";
        let mut findings = Vec::new();
        for pattern in patterns {
            if !self.may_match(pattern) {
                let message = format!("`{pattern}` matches no test");
                let finding = Finding::new(Code::UnmatchedPattern, location, message, help);
                findings.push(finding);
            }
        }
        findings
    }

    fn may_match(&self, pattern: &Pattern) -> bool {
        let text = pattern.to_string();
        let literal_start = text.split('*').next().unwrap_or_default();
        let may_match_unread_test = self
            .unread_paths
            .iter()
            .any(|path| path.starts_with(literal_start) || literal_start.starts_with(path));
        may_match_unread_test || self.ids.iter().any(|id| pattern.matches(id))
    }

    /// Reports each baseline file that has cases of tests that no longer exist.
    ///
    /// A test's parameters can depend on the hardware, so a case is stale only if its function is
    /// gone.
    pub fn stale_baselines(&self, cases_by_file: &BTreeMap<String, Cases>) -> Vec<Finding> {
        let functions: HashSet<_> = self.ids.iter().map(TestId::function).collect();
        let may_exist = |test: &str| {
            functions.contains(TestId::guess(test).function()) || self.may_be_unread(test)
        };
        let mut findings = Vec::new();
        for (file, cases) in cases_by_file {
            let stale_cases: Vec<_> = cases
                .keys()
                .map(String::as_str)
                .filter(|case| !possible_tests(case).any(may_exist))
                .collect();
            if !stale_cases.is_empty() {
                findings.push(stale_baseline(file, stale_cases));
            }
        }
        findings
    }

    fn may_be_unread(&self, test: &str) -> bool {
        self.unread_paths
            .iter()
            .any(|path| name_covers(path, test) || test.starts_with(path))
    }
}

fn stale_baseline(file: &str, stale_cases: Vec<&str>) -> Finding {
    let whole_file = Location::whole_file(file);
    let names = abbreviated_list(stale_cases, MAX_NAMES);
    let message = format!("no test has these cases: {names}");
    let help = "if the test was renamed, rename its cases here, or it is no longer judged; \
                else remove them";
    Finding::new(Code::StaleBaseline, &whole_file, message, help)
}
