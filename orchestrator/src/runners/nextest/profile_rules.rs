//! Works out which tests each rule of a profile applies to.

use std::collections::{HashMap, HashSet};

use nextest_metadata::TestListSummary;
use serde::{Deserialize, Serialize};
use target_spec::{Platform, TargetSpec};

use super::cargo::binaries::{Build, test_name};
use super::cargo::platforms::Platforms;
use super::config::file::{PlatformCondition, Rule, Settings};

/// The result of `cargo nextest list`, and the means to ask nextest more about those tests.
pub struct ListedTests<'a> {
    pub summary: &'a TestListSummary,
    /// The text that nextest printed to stderr.
    pub warnings: &'a str,
    pub build: &'a Build,
    pub platforms: &'a Platforms,
}

/// Settings, with the tests that they apply to.
#[derive(Serialize, Deserialize)]
pub struct Layer {
    /// The tests' names, or `None` for every test.
    tests: Option<HashSet<String>>,
    pub settings: Settings,
}

impl Layer {
    pub fn for_all_tests(settings: Settings) -> Self {
        Self {
            tests: None,
            settings,
        }
    }

    pub fn applies_to(&self, test: &str) -> bool {
        self.tests.as_ref().is_none_or(|tests| tests.contains(test))
    }
}

/// Returns a layer for each rule that applies to some test. nextest itself evaluates the filters.
pub fn layers_of_rules(rules: &[&Rule], listed: &ListedTests) -> Result<Vec<Layer>, String> {
    // Each call of nextest takes time, so it is asked once for each filter, and only if needed.
    let mut matches_by_filter = HashMap::new();
    let mut layers = Vec::new();
    for rule in rules {
        if !rule.settings.affect_running() {
            continue;
        }
        let mut tests = tests_on_platform(rule.platform.as_ref(), listed)?;
        if let Some(filter) = rule.filter.as_deref()
            && filter != "all()"
            && !tests.is_empty()
        {
            if !matches_by_filter.contains_key(filter) {
                matches_by_filter.insert(filter, listed.build.tests_matching(filter)?);
            }
            let matching_tests = &matches_by_filter[filter];
            tests.retain(|test| matching_tests.contains(test));
        }
        if !tests.is_empty() {
            layers.push(Layer {
                tests: Some(tests),
                settings: rule.settings.clone(),
            });
        }
    }
    Ok(layers)
}

/// The names of the tests whose binaries meet a rule's `platform`.
fn tests_on_platform(
    condition: Option<&PlatformCondition>,
    listed: &ListedTests,
) -> Result<HashSet<String>, String> {
    let mut tests = HashSet::new();
    for (binary_id, suite) in &listed.summary.rust_suites {
        let binary_platform = listed.platforms.get(suite.binary.build_platform);
        if let Some(condition) = condition
            && !is_met(condition, &listed.platforms.host, binary_platform)?
        {
            continue;
        }
        for path in suite.test_cases.keys() {
            tests.insert(test_name(binary_id.as_str(), path.as_str()));
        }
    }
    Ok(tests)
}

fn is_met(
    condition: &PlatformCondition,
    host_platform: &Platform,
    binary_platform: &Platform,
) -> Result<bool, String> {
    match condition {
        PlatformCondition::Target(target) => spec_matches(Some(target), binary_platform),
        PlatformCondition::Table { host, target } => {
            if !spec_matches(host.as_deref(), host_platform)? {
                return Ok(false);
            }
            spec_matches(target.as_deref(), binary_platform)
        }
    }
}

/// Evaluates a target triple or a `cfg()` expression. Every platform matches an absent one.
fn spec_matches(spec: Option<&str>, platform: &Platform) -> Result<bool, String> {
    let Some(spec) = spec else {
        return Ok(true);
    };
    let spec =
        TargetSpec::new(spec.to_owned()).map_err(|cause| format!("platform `{spec}`: {cause}"))?;
    // As in nextest, a condition that cannot be decided, such as a target feature, counts as true.
    Ok(spec.eval(platform).unwrap_or(true))
}
