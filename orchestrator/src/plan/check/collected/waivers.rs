//! Finds waivers that name no collected test.

use std::collections::{BTreeSet, HashSet};

use super::group::{GroupCatalogs, existing_ids};
use crate::plan::check::finding::{CORRECT_OR_REMOVE, Finding};
use crate::plan::check::input::{CheckInput, group_by_collection};
use crate::plan::check::source_text::waivers::{check_waiver, stale_waiver};
use crate::plan::select::catalog::Collection;
use crate::plan::select::explain::Suggestions;
use crate::project::config::Suite;
use crate::project::lists::waivers::NameGlob;
use crate::project::python::sources::Sources;
use crate::runners::registry::runner_of;
use crate::runners::test_id::{TestId, name_covers};

pub fn check(input: &CheckInput, groups: &[GroupCatalogs], sources: &Sources) -> Vec<Finding> {
    let mut waivable = WaivableNames::default();
    for group in groups {
        for (suite_name, collection) in group.collected.collections() {
            waivable.add(&input.config.suites[suite_name], collection);
        }
    }
    let stages_collect_alike = all_stages_collect_alike(input);

    let mut findings = Vec::new();
    for waiver in input.waivers_of_tests() {
        if waivable.may_contain(&waiver.name) {
            continue;
        }
        // Under `--stage`, the test may be in a file that was not collected, or may exist only with
        // another stage's arguments. Then only the file's text can prove the waiver stale.
        let id = TestId::in_project(input.config, &waiver.name);
        let collection_is_proof =
            input.is_whole_project || (stages_collect_alike && waivable.files.contains(id.file()));
        if collection_is_proof {
            let help = if Suggestions::after(findings.len()) == Suggestions::Search {
                help_with_suggestions(groups, &waiver.name)
            } else {
                CORRECT_OR_REMOVE.to_owned()
            };
            findings.push(stale_waiver(waiver, &help));
        } else if let Some(finding) = check_waiver(input.config, waiver, sources) {
            findings.push(finding);
        }
    }
    findings
}

/// Whether all stages of the project give their runners the same arguments and environment as the
/// stages that are being checked.
fn all_stages_collect_alike(input: &CheckInput) -> bool {
    let checked_config = &input.stages[0].definition.config;
    let mut all_configs = input.config.stages.values();
    all_configs.all(|config| config.runner_inputs() == checked_config.runner_inputs())
        && group_by_collection(input.config, &input.stages).len() == 1
}

fn help_with_suggestions(groups: &[GroupCatalogs], name: &str) -> String {
    for group in groups {
        for catalog in [&group.listed, &group.whole] {
            let similar_names = catalog.similar_names(name);
            if !similar_names.is_empty() {
                let list = similar_names.join("\n");
                return format!("remove it, or correct it; the nearest are:\n{list}");
            }
        }
    }
    CORRECT_OR_REMOVE.to_owned()
}

/// The names by which a waiver can refer to a test that exists.
#[derive(Default)]
struct WaivableNames<'a> {
    names: HashSet<String>,
    /// The files in which tests were collected.
    files: HashSet<String>,
    unread_paths: BTreeSet<UnreadPath<'a>>,
}

impl<'a> WaivableNames<'a> {
    fn add(&mut self, suite: &'a Suite, collection: &'a Collection) {
        // In an `exact` suite, a waiver must give the id itself, which is the first covering name.
        let names_per_test = if suite.exact { 1 } else { usize::MAX };
        for id in existing_ids(suite, collection) {
            let names = id.covering_names().take(names_per_test);
            self.names.extend(names.map(str::to_owned));
            self.files.insert(id.file().to_owned());
        }
        for file in &collection.uncollected {
            self.unread_paths.insert(UnreadPath {
                prefix: &suite.prefix,
                path: &file.path,
                may_hold_python_files: runner_of(suite).names_are_paths(),
            });
        }
    }

    fn may_contain(&self, name: &str) -> bool {
        self.names.contains(name)
            || self.unread_paths.iter().any(|path| path.may_hold(name))
            || NameGlob::of(name).is_some_and(|glob| self.may_match(&glob))
    }

    fn may_match(&self, glob: &NameGlob) -> bool {
        let may_hold_match = |unread: &UnreadPath| {
            let path = format!("{}{}", unread.prefix, unread.path);
            glob.files.may_match_within(&path)
        };
        self.names.iter().any(|name| glob.matches(name))
            || self.unread_paths.iter().any(may_hold_match)
    }
}

/// A file, folder or suite that failed or was skipped during collection, so its tests are unknown.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct UnreadPath<'a> {
    /// The prefix of the path's suite.
    prefix: &'a str,
    path: &'a str,
    may_hold_python_files: bool,
}

impl UnreadPath<'_> {
    fn may_hold(&self, waived_name: &str) -> bool {
        let Some(name) = waived_name.strip_prefix(self.prefix) else {
            return false;
        };
        if name.contains(".py") && !self.may_hold_python_files {
            return false;
        }
        name_covers(self.path, name)
    }
}
