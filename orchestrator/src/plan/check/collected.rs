//! Entries and waivers against what the runners collected.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::coverage;
use super::finding::{Code, Finding, some_of};
use super::subject::{Staged, Subject, collecting_alike};
use super::unimported::{self, CORRECT, stale_waiver};
use crate::plan::select::catalog::{Catalog, Collection, Unusable};
use crate::plan::select::resolve::Problem;
use crate::plan::select::selection::{SUGGESTIONS, Selection};
use crate::project::lists::entry::Entry;
use crate::project::lists::waivers::StageWaivers;
use crate::project::python::sources::Sources;
use crate::runners::registry::runner_of;
use crate::runners::test_id::{TestId, name_covers};

pub use super::coverage::part_filters;

pub type Collections = BTreeMap<String, Collection>;

/// The collections of stages that collect alike.
pub struct Survey<'s> {
    pub stages: Vec<&'s Staged>,
    /// Of the paths that entries name, as a run collects them.
    pub listed: Collections,
    /// Of whole suites; empty where nothing needs that.
    pub whole: Collections,
    /// Second takes, of the suites for which the two above do not confirm each other.
    pub listed_again: Collections,
    pub whole_again: Collections,
}

pub struct View<'v> {
    pub survey: &'v Survey<'v>,
    pub listed: Catalog<'v>,
    pub whole: Catalog<'v>,
}

pub fn check(subject: &Subject, surveys: &[Survey], sources: &Sources) -> Vec<Finding> {
    let catalog = |collections| Catalog::new(subject.config, collections);
    let views = surveys.iter().map(|survey| View {
        survey,
        listed: catalog(&survey.listed),
        whole: catalog(&survey.whole),
    });
    let views: Vec<_> = views.collect();
    let (mut judge, mut selected) = (
        Judge {
            subject,
            findings: Vec::new(),
            explained: HashSet::new(),
        },
        HashSet::new(),
    );
    for view in &views {
        for one in &view.survey.stages {
            let catalog = if one.entries.is_some() {
                &view.listed
            } else {
                &view.whole
            };
            selected.extend(judge.stage(catalog, one));
        }
        judge.stability(&view.survey.listed, &view.survey.listed_again);
        judge.stability(&view.survey.whole, &view.survey.whole_again);
        judge.clashes(&view.listed);
        if view.survey.stages.iter().any(|one| one.entries.is_none()) {
            judge.clashes(&view.whole);
        }
    }
    subject
        .unreached
        .iter()
        .for_each(|entry| selected.extend(judge.unreached(&views, entry)));
    let mut findings = judge.findings;
    findings.extend(stale_waivers(subject, &views, sources));
    findings.extend(coverage::check(subject, &views, selected, sources));
    findings
}

/// The Python files that hold tests, as `(suite, path)`.
pub fn files(surveys: &[Survey]) -> BTreeSet<(String, String)> {
    let mut files = BTreeSet::new();
    for (suite, collection) in surveys
        .iter()
        .flat_map(|survey| survey.listed.iter().chain(&survey.whole))
    {
        for file in by_file(collection)
            .into_keys()
            .filter(|file| file.ends_with(".py"))
        {
            files.insert((suite.clone(), file.to_owned()));
        }
    }
    files
}

/// The names of the collected functions and classes.
pub fn names<'s>(surveys: &'s [Survey]) -> HashSet<&'s str> {
    let collections = surveys
        .iter()
        .flat_map(|survey| survey.listed.values().chain(survey.whole.values()));
    collections
        .flat_map(|collection| {
            collection
                .collected
                .tests
                .iter()
                .map(|name| collection.runner().function(name))
        })
        .flat_map(|function| function.split("::"))
        .collect()
}

/// Whether `other` has the same ids for each file of `one`.
pub fn is_confirmed_by(one: &Collection, other: Option<&Collection>) -> bool {
    other.map(by_file).is_some_and(|other| {
        by_file(one)
            .iter()
            .all(|(file, ids)| other.get(file) == Some(ids))
    })
}

fn by_file(collection: &Collection) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut files = BTreeMap::<_, BTreeSet<_>>::new();
    for id in &collection.collected.tests {
        files
            .entry(collection.runner().file(id))
            .or_default()
            .insert(id.as_str());
    }
    files
}

struct Judge<'j> {
    subject: &'j Subject<'j>,
    findings: Vec<Finding>,
    /// Many stages share an entry, and explaining it is dear.
    explained: HashSet<(&'j str, u32, &'j str)>,
}

impl<'j> Judge<'j> {
    /// Returns the ids that the stage selects.
    fn stage(&mut self, catalog: &'j Catalog, one: &'j Staged) -> Vec<&'j str> {
        let wrong = |entry, problem| self.wrong(catalog, entry, &problem);
        let selection = Selection::leniently(catalog, one.entries.as_deref(), wrong);
        self.imports(
            catalog,
            &selection,
            &self.subject.waivers.for_stage(&one.stage),
        );
        if one.entries.is_none() && selection.tests.is_empty() && selection.blocked.is_empty() {
            let message = format!("stage {} selects no test", one.stage.name);
            let help = "its suites collected nothing: look at their `root` and `args`";
            self.findings
                .push(Code::EmptySelector.at(&one.location, message, help));
        }
        selection
            .tests
            .iter()
            .map(|test| test.id.as_str())
            .collect()
    }

    /// Such an entry has no arguments of its own, so it is wrong only if it is wrong under those of every stage.
    fn unreached(&mut self, views: &'j [View], entry: &'j Entry) -> Vec<&'j str> {
        let tries = views
            .iter()
            .map(|view| (&view.listed, view.listed.resolve(entry)));
        let best =
            tries.min_by_key(|(_, found)| (found.problem.is_some(), !found.unusable.is_empty()));
        let Some((catalog, _)) = best else {
            return Vec::new();
        };
        let wrong = |entry, problem| self.wrong(catalog, entry, &problem);
        let selection = Selection::leniently(catalog, Some(std::slice::from_ref(entry)), wrong);
        if !selection.blocked.is_empty() {
            self.imports(catalog, &selection, &self.subject.waivers.for_scopes(&[]));
        }
        selection
            .tests
            .iter()
            .map(|test| test.id.as_str())
            .collect()
    }

    fn wrong(&mut self, catalog: &Catalog, entry: &'j Entry, problem: &Problem) {
        let code = match problem {
            Problem::Syntax(_) => Code::BadSyntax,
            Problem::Empty(_) | Problem::Deselected(_) => Code::EmptySelector,
            Problem::NoSuite | Problem::Unknown(_) | Problem::NotExact(_) => Code::UnknownTest,
        };
        if self
            .explained
            .insert((&entry.location.file, entry.location.line, &entry.raw))
        {
            let explained = catalog.explain(entry, problem, self.explained.len() <= SUGGESTIONS);
            self.findings
                .push(code.of(explained, &entry.location, CORRECT));
        }
    }

    fn imports(&mut self, catalog: &Catalog, selection: &Selection, waivers: &StageWaivers) {
        for blocked in &selection.blocked {
            for (file, one) in blocked
                .by
                .iter()
                .filter(|(file, one)| !one.skipped && blocked.excuse(file, waivers).is_none())
            {
                let holds = |collection: &Collection| {
                    collection
                        .unusable
                        .iter()
                        .any(|own| std::ptr::eq(own, *one))
                };
                for (suite, _) in catalog
                    .collections
                    .iter()
                    .filter(|(_, collection)| holds(collection))
                {
                    let place = self.subject.place(suite, &one.node, line_of_failure(one));
                    let help =
                        "repair it, or waive it with SKIP; `ci-run plan` shows the traceback";
                    self.findings.push(Code::ImportError.at(
                        &place,
                        format!("cannot import {file}: {}", one.reason),
                        help,
                    ));
                }
            }
        }
    }

    fn stability(&mut self, first: &Collections, second: &Collections) {
        for (suite, again) in second {
            let (before, after, none) = (by_file(&first[suite]), by_file(again), BTreeSet::new());
            for file in BTreeSet::from_iter(before.keys().chain(after.keys())) {
                let (before, after) = (
                    before.get(file).unwrap_or(&none),
                    after.get(file).unwrap_or(&none),
                );
                if before != after {
                    let ids = some_of(before.symmetric_difference(after).copied(), 4);
                    let message = format!("two collections gave different ids; only one has {ids}");
                    let help =
                        "give the parameters fixed `ids`: no random values, addresses or times";
                    self.findings.push(Code::UnstableCollection.at(
                        &self.subject.place(suite, file, 1),
                        message,
                        help,
                    ));
                }
            }
        }
    }

    fn clashes(&mut self, catalog: &Catalog) {
        for (test, clash) in catalog.clashing() {
            let file = catalog.runner(test.suite).file(test.id.name());
            self.findings.push(Code::DuplicateId.of(
                clash,
                &self.subject.place(test.suite, file, 1),
                "",
            ));
        }
    }
}

/// The file's line in its traceback, as pytest or Python prints one.
fn line_of_failure(one: &Unusable) -> u32 {
    let after = |mark: String| {
        let rest = one.output.split_once(&mark)?.1;
        rest.split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    after(format!("{}:", one.node))
        .or_else(|| after(format!("{}\", line ", one.node)))
        .unwrap_or(1)
}

fn stale_waivers(subject: &Subject, views: &[View], sources: &Sources) -> Vec<Finding> {
    let catalogs: Vec<_> = views
        .iter()
        .flat_map(|view| [&view.listed, &view.whole])
        .collect();
    let (mut known, mut files, mut doubts) = (HashSet::new(), HashSet::new(), BTreeSet::new());
    for (name, collection) in catalogs.iter().flat_map(|catalog| catalog.collections) {
        let suite = &subject.config.suites[name];
        for test in collection
            .collected
            .tests
            .iter()
            .chain(&collection.collected.deselected)
        {
            let id = TestId::new(suite, test);
            known.extend(
                id.covering_names()
                    .take(if suite.exact { 1 } else { usize::MAX })
                    .map(str::to_owned),
            );
            files.insert(id.file().to_owned());
        }
        doubts.extend(collection.unusable.iter().map(|one| {
            (
                &suite.prefix,
                &one.node,
                !runner_of(suite).names_are_paths(),
            )
        }));
    }
    let in_doubt = |name: &str| {
        let hides = |&(prefix, node, is_rust): &(&String, &String, bool)| {
            name.strip_prefix(prefix)
                .is_some_and(|name| name_covers(node, name) && !(is_rust && name.contains(".py")))
        };
        doubts.iter().any(hides)
    };
    // With one stage in view, another's arguments may yet bring a test about.
    let own = &subject.stages[0].stage.config;
    let alike = subject
        .config
        .stages
        .values()
        .all(|other| other.given() == own.given())
        && collecting_alike(subject.config, &subject.stages).len() == 1;
    let mut findings = Vec::new();
    for waiver in subject
        .waivers_of_tests()
        .filter(|waiver| !known.contains(&waiver.name) && !in_doubt(&waiver.name))
    {
        if subject.complete
            || alike && files.contains(TestId::in_project(subject.config, &waiver.name).file())
        {
            let catalogs = catalogs.iter().filter(|_| findings.len() < SUGGESTIONS);
            let near = catalogs
                .map(|catalog| catalog.nearest(&waiver.name))
                .find(|near| !near.is_empty());
            let help = near.map_or(CORRECT.into(), |near| {
                format!(
                    "remove it, or correct it; the nearest are:\n{}",
                    near.join("\n")
                )
            });
            findings.push(stale_waiver(&waiver.name, &waiver.location, &help));
        } else {
            findings.extend(unimported::stale(subject.config, waiver, sources));
        }
    }
    findings
}
