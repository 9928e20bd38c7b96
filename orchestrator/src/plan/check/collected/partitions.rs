//! Finds the tests that fall between the pieces of a file that the lists divide by hand.
//!
//! Lists may divide a file with entries such as `test_a.py -m part0` and `test_a.py -m part1`. A
//! test that has none of those markers never runs. In this file, a "part" is such a marker or
//! keyword, and not a part of a plan.

use std::collections::{BTreeMap, BTreeSet};

use super::group::GroupCatalogs;
use crate::plan::check::finding::{Code, Finding, abbreviated_list};
use crate::plan::check::input::CheckInput;
use crate::plan::select::catalog::Catalog;
use crate::project::lists::entry::Entry;
use crate::runners::protocol::Filter;
use crate::runners::query::Query;
use crate::runners::registry::runner_of;
use crate::runners::runner::Runner;

const MAX_IDS_IN_MESSAGE: usize = 50;

/// The tests of a divided file that are in none of its listed parts.
pub struct Gap<'a> {
    /// The first of the entries that divide the file.
    entry: &'a Entry,
    pub ids: BTreeSet<&'a str>,
}

impl Gap<'_> {
    pub fn finding(&self) -> Finding {
        let ids = abbreviated_list(self.ids.iter().copied(), MAX_IDS_IN_MESSAGE);
        let message = format!("in none of the parts that are listed: {ids}");
        let help = "put each in a part, or list the file once, without -m or -k: \
                    ci-run divides it by time";
        Finding::new(Code::PartitionGap, &self.entry.location, message, help)
    }
}

pub fn gaps<'a>(input: &'a CheckInput, groups: &'a [GroupCatalogs]) -> Vec<Gap<'a>> {
    let mut gaps = Vec::new();
    for partition in find_partitions(input) {
        let mut ids = BTreeSet::new();
        for group in groups {
            if partition.is_listed_for(input, group) {
                ids.extend(partition.ids_in_no_part(&group.listed));
            }
        }
        partition.remove_ids_listed_beside(input, groups, &mut ids);
        if !ids.is_empty() {
            let entry = partition.members[0].entry;
            gaps.push(Gap { entry, ids });
        }
    }
    gaps
}

/// Returns one filter for each `partN` that a filter mentions. The rest of the expression is
/// dropped, because a test that `part0 and not slow` leaves out is still in a part.
pub fn part_filters(filter: &Filter) -> Vec<Filter> {
    match filter {
        Filter::Keyword(expression) => part_names(expression).map(Filter::Keyword).collect(),
        Filter::Marker(expression) => part_names(expression).map(Filter::Marker).collect(),
        Filter::Filterset(_) => Vec::new(),
    }
}

fn part_names(expression: &str) -> impl Iterator<Item = String> {
    expression
        .split([' ', '(', ')'])
        .filter(|token| is_part_name(token))
        .map(str::to_owned)
}

fn is_part_name(token: &str) -> bool {
    token
        .strip_prefix("part")
        .is_some_and(|number| number.parse::<u32>().is_ok())
}

/// All the entries that select parts of the same paths in one suite.
struct Partition<'a> {
    suite_name: &'a str,
    paths: Vec<String>,
    /// There is at least one member.
    members: Vec<PartEntry<'a>>,
}

/// An entry whose filters mention at least one part.
struct PartEntry<'a> {
    entry: &'a Entry,
    query: Query,
    part_filters: Vec<Filter>,
}

/// Different stages may run different parts of a file, so a partition gathers the entries of all
/// stages and contexts.
fn find_partitions<'a>(input: &'a CheckInput) -> Vec<Partition<'a>> {
    let mut by_suite_and_paths: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in input.entries() {
        if !entry.text.contains("part") {
            continue;
        }
        for suite_name in input.config.suites_for(&entry.text) {
            let suite = &input.config.suites[suite_name];
            let query = runner_of(suite)
                .parse_entry(suite, &entry.text)
                .unwrap_or_default();
            let part_filters: Vec<_> = query.filters.iter().flat_map(part_filters).collect();
            if part_filters.is_empty() {
                continue;
            }
            let key = (suite_name, query.paths.clone());
            by_suite_and_paths.entry(key).or_default().push(PartEntry {
                entry,
                query,
                part_filters,
            });
        }
    }
    by_suite_and_paths
        .into_iter()
        .map(|((suite_name, paths), members)| Partition {
            suite_name,
            paths,
            members,
        })
        .collect()
}

impl Partition<'_> {
    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.members.iter().map(|member| member.entry)
    }

    /// Whether the group's collection was made for at least one of the partition's entries.
    fn is_listed_for(&self, input: &CheckInput, group: &GroupCatalogs) -> bool {
        let stages = group.collected.stages.iter();
        stages
            .flat_map(|stage| stage.listed_entries())
            .chain(&input.unselected_entries)
            .any(|entry| self.entries().any(|member| member.text == entry.text))
    }

    fn ids_in_no_part<'c>(&self, catalog: &'c Catalog) -> Vec<&'c str> {
        let runner = catalog.runner(self.suite_name);
        let mut ids = Vec::new();
        for path in &self.paths {
            for index in catalog.selected_by_path(self.suite_name, &self.members[0].query, path) {
                let id = &catalog.tests[index].id;
                let is_in_a_part = self
                    .members
                    .iter()
                    .flat_map(|member| &member.part_filters)
                    .any(|filter| catalog.filter_keeps(filter, index) == Ok(true));
                if !is_in_a_part && !self.excludes_on_purpose(runner, id.name()) {
                    ids.push(id.as_str());
                }
            }
        }
        ids
    }

    /// Whether every member leaves the test out with `--ignore` or `--deselect`.
    fn excludes_on_purpose(&self, runner: &dyn Runner, name: &str) -> bool {
        self.members
            .iter()
            .all(|member| runner.leaves_out(&member.query, name))
    }

    /// Removes the ids that any entry in the same list as a member selects, since such an entry may
    /// be there to run the tests that are in no part.
    fn remove_ids_listed_beside(
        &self,
        input: &CheckInput,
        groups: &[GroupCatalogs],
        ids: &mut BTreeSet<&str>,
    ) {
        for entry in input.entries() {
            if ids.is_empty() {
                return;
            }
            let list = &entry.location.file;
            if !self.entries().any(|member| member.location.file == *list) {
                continue;
            }
            for group in groups {
                for index in group.listed.resolve(entry).tests {
                    ids.remove(group.listed.tests[index].id.as_str());
                }
            }
        }
    }
}
