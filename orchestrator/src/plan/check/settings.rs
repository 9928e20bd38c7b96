//! Patterns and baselines that name no test. Nothing fails for them: their tests just lose what they should get.

use std::collections::{BTreeMap, HashSet};

use super::collected::Survey;
use super::finding::{Code, Finding, some_of};
use crate::error::Location;
use crate::project::config::Config;
use crate::project::metrics::{Cases, possible_tests};
use crate::project::syntax::pattern::Pattern;
use crate::runners::test_id::{TestId, name_covers};

/// What the collections of the whole project have shown.
pub struct KnownTests {
    ids: HashSet<TestId>,
    /// Files and folders that failed or skipped at import, and may hold any test. For a whole suite, its prefix.
    unread: Vec<String>,
}

impl KnownTests {
    pub fn new(config: &Config, surveys: &[Survey]) -> Self {
        let mut known = Self {
            ids: HashSet::new(),
            unread: Vec::new(),
        };
        for (suite, collection) in surveys
            .iter()
            .flat_map(|survey| survey.listed.iter().chain(&survey.whole))
        {
            let prefixed = |name: &String| format!("{}{name}", config.suites[suite].prefix);
            let collected = &collection.collected;
            known.ids.extend(
                collected
                    .tests
                    .iter()
                    .chain(&collected.deselected)
                    .map(|name| TestId::new(&config.suites[suite], name)),
            );
            known
                .unread
                .extend(collection.unusable.iter().map(|one| prefixed(&one.node)));
        }
        known
    }

    /// `locate(section, key)` gives a line of the project file.
    pub fn unmatched_patterns(
        &self,
        config: &Config,
        locate: impl Fn(&str, &str) -> Location,
    ) -> Vec<Finding> {
        let mut lists = vec![(locate("perf", "tests"), &config.perf.tests)];
        lists.extend(
            config
                .perf
                .rules
                .iter()
                .map(|rule| (locate("perf", "rules"), &rule.tests)),
        );
        lists.extend(
            config
                .needs
                .iter()
                .map(|need| (locate("needs", "needs"), &need.tests)),
        );
        lists.extend(
            config
                .servers
                .iter()
                .map(|(name, server)| (locate("servers", name), &server.tests)),
        );
        let help =
            "correct it or remove it; a pattern name_covers a whole id, and only * is special";
        let mut findings = Vec::new();
        for (location, patterns) in lists {
            for pattern in patterns.iter().filter(|pattern| !self.may_match(pattern)) {
                findings.push(Code::UnmatchedPattern.at(
                    &location,
                    format!("`{pattern}` matches no test"),
                    help,
                ));
            }
        }
        findings
    }

    fn may_match(&self, pattern: &Pattern) -> bool {
        let text = pattern.to_string();
        let start = text.split('*').next().unwrap_or_default();
        let could_hold = |path: &String| path.starts_with(start) || start.starts_with(path);
        self.unread.iter().any(could_hold) || self.ids.iter().any(|id| pattern.matches(id))
    }

    /// A test's parameters can depend on the hardware, so a case is stale only when its function is gone.
    pub fn stale_baselines(&self, baselines: &BTreeMap<String, Cases>) -> Vec<Finding> {
        let functions: HashSet<_> = self.ids.iter().map(TestId::function).collect();
        let may_exist = |test: &str| {
            let could_hold = |path: &String| name_covers(path, test) || test.starts_with(path);
            functions.contains(TestId::guess(test).function()) || self.unread.iter().any(could_hold)
        };
        let mut findings = Vec::new();
        for (file, cases) in baselines {
            let stale: Vec<_> = cases
                .keys()
                .filter(|case| !possible_tests(case).any(may_exist))
                .collect();
            if !stale.is_empty() {
                let location = Location {
                    file: file.as_str().into(),
                    line: 0,
                    text: String::new(),
                };
                let names = some_of(stale.into_iter().map(String::as_str), 5);
                let help = "if the test was renamed, rename its cases here, or it is no longer judged; else remove them";
                findings.push(Code::StaleBaseline.at(
                    &location,
                    format!("no test has these cases: {names}"),
                    help,
                ));
            }
        }
        findings
    }
}
