//! Tests that exist and that no entry selects.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::collected::View;
use super::finding::{Code, Finding, some_of};
use super::subject::Subject;
use crate::plan::select::catalog::{Catalog, Collection};
use crate::project::lists::entry::Entry;
use crate::project::python::sources::{Seen, Sources};
use crate::runners::protocol::Filter;
use crate::runners::registry::runner_of;
use crate::runners::test_id::TestId;

const NAMED_IN_A_GAP: usize = 50;

pub fn check<'v>(
    subject: &Subject,
    views: &'v [View],
    mut selected: HashSet<&'v str>,
    sources: &Sources,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (entry, lost) in gaps(subject, views) {
        let message = format!(
            "in none of the parts that are listed: {}",
            some_of(lost.iter().copied(), NAMED_IN_A_GAP)
        );
        let help = "put each in a part, or list the file once, without -m or -k: ci-run divides it by time";
        findings.push(Code::PartitionGap.at(&entry.location, message, help));
        selected.extend(lost);
    }
    if subject.complete {
        findings.extend(unlisted(subject, views, &selected, sources));
        findings.extend(unlisted_and_broken(subject, views));
    }
    findings
}

/// A filter for each `partN` that this one mentions: a test that `part0 and not slow` drops is still in a part.
pub fn part_filters(filter: &Filter) -> Vec<Filter> {
    let (text, make): (_, fn(String) -> Filter) = match filter {
        Filter::Keyword(text) => (text, Filter::Keyword),
        Filter::Marker(text) => (text, Filter::Marker),
        Filter::Filterset(_) => return Vec::new(),
    };
    let is_part = |word: &&str| {
        word.strip_prefix("part")
            .is_some_and(|number| number.parse::<u32>().is_ok())
    };
    text.split([' ', '(', ')'])
        .filter(is_part)
        .map(|word| make(word.to_owned()))
        .collect()
}

/// Stages may share a file's parts out among them, so the parts of all stages count, in whatever context.
fn gaps<'s, 'v>(subject: &'s Subject, views: &'v [View]) -> Vec<(&'s Entry, BTreeSet<&'v str>)> {
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for entry in subject
        .entries()
        .filter(|entry| entry.text.contains("part"))
    {
        for suite in subject.config.suites_for(&entry.text) {
            let query = runner_of(&subject.config.suites[suite])
                .parse_entry(&subject.config.suites[suite], &entry.text)
                .unwrap_or_default();
            let parts: Vec<_> = query.filters.iter().flat_map(part_filters).collect();
            if !parts.is_empty() {
                families
                    .entry((suite, query.paths.clone()))
                    .or_default()
                    .push((entry, query, parts));
            }
        }
    }
    let mut gaps = Vec::new();
    for ((suite, paths), members) in families {
        let prefix = subject.config.suites[suite].prefix.len();
        let left_out = |name: &str| {
            members.iter().all(|(_, query, _)| {
                query
                    .ignore
                    .iter()
                    .any(|path| runner_of(&subject.config.suites[suite]).covers(path, name))
                    || query.deselect.iter().any(|start| name.starts_with(start))
            })
        };
        let mut lost = BTreeSet::new();
        for View {
            listed: catalog,
            survey,
            ..
        } in views
        {
            let is_member =
                |entry: &Entry| members.iter().any(|(member, ..)| member.text == entry.text);
            let lists = survey
                .stages
                .iter()
                .filter_map(|one| one.entries.as_deref())
                .chain([&*subject.unreached]);
            if lists.flatten().any(is_member) {
                let in_a_part = |test| {
                    members
                        .iter()
                        .flat_map(|(.., parts)| parts)
                        .any(|part| catalog.keeps(part, test) == Ok(true))
                };
                let tests = paths
                    .iter()
                    .flat_map(|path| catalog.under(suite, path))
                    .filter(|&test| !in_a_part(test));
                lost.extend(
                    tests
                        .map(|test| catalog.tests[test].id.as_str())
                        .filter(|id| !left_out(&id[prefix..])),
                );
            }
        }
        // Another entry of the same list may pick up the rest.
        let beside = |entry: &&Entry| {
            members
                .iter()
                .any(|(member, ..)| member.location.file == entry.location.file)
        };
        for entry in subject.entries().filter(beside) {
            if lost.is_empty() {
                break;
            }
            views
                .iter()
                .flat_map(|view| ids(&view.listed, entry))
                .for_each(|id| _ = lost.remove(id));
        }
        gaps.extend((!lost.is_empty()).then_some((members[0].0, lost)));
    }
    gaps
}

fn ids<'c>(catalog: &'c Catalog, entry: &Entry) -> Vec<&'c str> {
    catalog
        .resolve(entry)
        .tests
        .into_iter()
        .map(|test| catalog.tests[test].id.as_str())
        .collect()
}

fn unlisted(
    subject: &Subject,
    views: &[View],
    selected: &HashSet<&str>,
    sources: &Sources,
) -> Vec<Finding> {
    let mut files = BTreeMap::<_, BTreeSet<_>>::new();
    // A stage with no context takes all that these arguments collect.
    for view in views
        .iter()
        .filter(|view| view.survey.stages.iter().all(|one| one.entries.is_some()))
    {
        let listed: HashSet<_> = view
            .listed
            .tests
            .iter()
            .map(|test| test.id.file())
            .collect();
        let others = view
            .whole
            .tests
            .iter()
            .filter(|test| !listed.contains(test.id.file()));
        for test in view
            .listed
            .tests
            .iter()
            .chain(others)
            .filter(|test| !selected.contains(&*test.id))
        {
            // A file with no registration has a finding of its own.
            if is_own(subject, test.suite, &test.id)
                && !subject.lists.unregistered.contains_key(test.id.file())
            {
                let file = view.listed.runner(test.suite).file(test.id.name());
                files
                    .entry((test.suite, file))
                    .or_default()
                    .insert(&test.id);
            }
        }
    }
    let findings = files.into_iter().map(|((suite, file), ids)| {
        let line = ids
            .first()
            .and_then(|id| line_of(id, sources.get(&(suite.to_owned(), file.to_owned()))?));
        let place = subject.place(
            suite,
            if file.contains('.') { file } else { "" },
            line.unwrap_or(1),
        );
        let message = format!(
            "in no list, so never run: {}",
            some_of(ids.into_iter().map(TestId::as_str), 5)
        );
        Code::UnlistedTest.at(
            &place,
            message,
            "add an entry to a block that a stage selects, or remove the test",
        )
    });
    findings.collect()
}

/// Suites may share a root, and then each also collects the other's tests.
fn is_own(subject: &Subject, suite: &str, id: &str) -> bool {
    let config = subject.config;
    let root = |name: &str| subject.suites[name].root.as_str();
    let path = format!(
        "{}{}",
        root(suite),
        &id[config.suites[suite].prefix.len()..]
    );
    let as_seen_by = |other: &str| {
        Some(format!(
            "{}{}",
            config.suites[other].prefix,
            path.strip_prefix(root(other))?
        ))
    };
    let takes =
        |other: &str| as_seen_by(other).is_some_and(|id| config.suites_for(&id).contains(&other));
    let mut rivals = config
        .suites
        .iter()
        .filter(|(_, other)| other.runner == config.suites[suite].runner);
    takes(suite) || !rivals.any(|(other, _)| takes(other))
}

fn line_of(id: &TestId, seen: &Seen) -> Option<u32> {
    let Seen::Python { outline, .. } = seen else {
        return None;
    };
    let (mut scope, mut line) = (Some(&outline.scope), None);
    for name in id.scopes() {
        let Some(found) =
            scope.and_then(|scope| scope.definitions.iter().rfind(|one| one.name == name))
        else {
            break;
        };
        (scope, line) = (
            found.class.as_ref().map(|class| &class.scope),
            Some(found.location.line),
        );
    }
    line
}

/// No run is hurt by such a file, but it may hide tests.
fn unlisted_and_broken(subject: &Subject, views: &[View]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let Some(first) = views
        .first()
        .filter(|_| subject.stages.iter().all(|one| one.entries.is_some()))
    else {
        return findings;
    };
    for (suite, whole) in &first.survey.whole {
        for one in whole.unusable.iter().filter(|one| !one.skipped) {
            let fails = |found: Option<&Collection>| {
                found.is_some_and(|found| found.unusable.iter().any(|other| other.node == one.node))
            };
            let only_unlisted = |view: &View| {
                fails(view.survey.whole.get(suite)) && !fails(view.survey.listed.get(suite))
            };
            let id = format!("{}{}", subject.config.suites[suite].prefix, one.node);
            if views.iter().all(only_unlisted) && is_own(subject, suite, &id) {
                let message = format!(
                    "cannot be collected, and may hold tests that are in no list: {}",
                    one.reason
                );
                let help = "repair it, or leave it out with --ignore in the suite's `args`";
                findings.push(Code::UnlistedTest.at(
                    &subject.place(suite, &one.node, 1),
                    message,
                    help,
                ));
            }
        }
    }
    findings
}
