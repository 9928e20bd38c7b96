//! Makes the record of a run from its traces.

use std::collections::HashMap;
use std::path::Path;

use super::attribution::observe;
use super::disk::{self, ChangeTime, Disk};
use super::imports::link_imports;
use super::inherited_state::link_inherited_state;
use super::paths::Places;
use super::python::PythonFiles;
use super::scopes::{Observations, PathIndex, PathUse, Role, ScopeIndex, Seen, SeenIndex, Trace};
use crate::plan::affected::checkout::{ABSENT, Checkout};
use crate::plan::affected::record::RanFunction;
use crate::plan::affected::record::{
    Aspect, Conditions, Group, GroupIndex, Pass, Record, RecordBuilder, RecordedModule, Use,
    UseIndex,
};
use crate::runners::recorder::notes::ScopeKind;

/// A test whose pass may be reused.
pub struct PassedTest<'p> {
    pub id: &'p str,
    /// The name by which its runner knows it.
    pub name: &'p str,
    pub suite: &'p str,
    /// The trees without which it could not have run, apart from its worker.
    pub needs: Vec<Role>,
    pub seconds: f64,
    pub timeout_s: Option<f64>,
}

/// `commit` is where the tests ran, as [`Pass::commit`] has it.
pub fn make_record(
    traces: Vec<Trace>,
    tests: &[PassedTest],
    places: &Places,
    conditions: Conditions,
    commit: Option<&str>,
) -> Record {
    let mut observations = observe(traces, places);
    let disk = Disk::new(&places.repository);
    let python = PythonFiles::read(&observations, places, &disk);
    link_imports(&mut observations, &python);
    link_inherited_state(&mut observations, &python);
    let scopes = scopes_of_tests(&mut observations, tests);

    let mut assembler = Assembler {
        observations: &observations,
        python: &python,
        places,
        disk: &disk,
        builder: RecordBuilder::default(),
        groups: HashMap::new(),
        uses: HashMap::new(),
    };
    assembler.add_modules();
    for (test, scope) in tests.iter().zip(scopes) {
        let pass = Pass {
            group: assembler.add_groups_from(scope),
            seconds: test.seconds,
            timeout_s: test.timeout_s,
            commit: commit.map(str::to_owned),
        };
        assembler.builder.tests.insert(test.id.to_owned(), pass);
    }
    assembler.builder.finish(conditions)
}

/// Returns for each test a scope that links to all of its attempts, and to the trees that served it.
fn scopes_of_tests(observations: &mut Observations, tests: &[PassedTest]) -> Vec<ScopeIndex> {
    let mut whole_trees: HashMap<Role, ScopeIndex> = HashMap::new();
    let mut attempts: HashMap<(String, String), Vec<ScopeIndex>> = HashMap::new();
    for index in 0..observations.trees.len() {
        let tree = &observations.trees[index];
        let mut roots = tree.processes.clone();
        let is_complete = tree.is_complete;
        if let Role::Worker(suite) = &tree.trace.role {
            roots.clear();
            for ((_, name), &scope) in tree
                .named
                .iter()
                .filter(|((kind, _), _)| *kind == ScopeKind::Test)
            {
                if is_complete && tree.finished.contains(&scope) {
                    attempts
                        .entry((suite.clone(), name.clone()))
                        .or_default()
                        .push(scope);
                }
            }
            continue;
        }
        let role = tree.trace.role.clone();
        let whole = *whole_trees
            .entry(role)
            .or_insert_with(|| observations.new_scope(index, None));
        observations.scopes[whole].links.extend(roots);
        if !is_complete {
            observations.add(
                whole,
                Seen::Unseen("one of its servers, or `prepare`, could not be watched".into()),
            );
        }
    }

    let mut scopes = Vec::new();
    for test in tests {
        let attempts = attempts
            .remove(&(test.suite.to_owned(), test.name.to_owned()))
            .unwrap_or_default();
        let needed: Option<Vec<_>> = test
            .needs
            .iter()
            .map(|role| whole_trees.get(role).copied())
            .collect();
        let scope = match (attempts.split_first(), needed) {
            (Some((&first, others)), Some(needed)) => {
                observations.scopes[first]
                    .links
                    .extend(others.iter().chain(&needed));
                first
            }
            _ => {
                let scope = observations.new_scope(0, None);
                observations.add(
                    scope,
                    Seen::Unseen("it ran where it could not be watched".into()),
                );
                scope
            }
        };
        scopes.push(scope);
    }
    scopes
}

/// What something seen becomes in the record.
#[derive(Clone, Copy)]
struct Converted {
    used: UseIndex,
    /// The path on which it rests, and when that last changed.
    last_change: Option<(PathIndex, ChangeTime)>,
}

/// The time of a change that has certainly happened during the run.
const DURING_THE_RUN: ChangeTime = (i64::MAX, 0);

struct Assembler<'a> {
    observations: &'a Observations,
    python: &'a PythonFiles,
    places: &'a Places,
    disk: &'a Disk,
    builder: RecordBuilder,
    groups: HashMap<ScopeIndex, GroupIndex>,
    /// By what was seen, and by whether its scope has known lines.
    uses: HashMap<(SeenIndex, bool), Option<Converted>>,
}

impl Assembler<'_> {
    fn add_modules(&mut self) {
        for file in &self.python.modules.files {
            let state = self.disk.state(Aspect::Content, &file.path);
            let module = RecordedModule {
                names: file.names.clone(),
                ..RecordedModule::new(&file.path, state, &file.definitions)
            };
            self.builder.modules.insert(file.path.clone(), module);
        }
    }

    /// Adds a group for the scope and for each that it leads to, and returns the first.
    fn add_groups_from(&mut self, first: ScopeIndex) -> GroupIndex {
        let mut unfilled = Vec::new();
        let first = self.group_of(first, &mut unfilled);
        while let Some((index, group)) = unfilled.pop() {
            let scope = &self.observations.scopes[index];
            self.builder.groups[group] = Group {
                uses: self.uses_of(index),
                links: scope
                    .links
                    .iter()
                    .map(|&linked| self.group_of(linked, &mut unfilled))
                    .collect(),
                is_import: scope.kind == Some(ScopeKind::Import) || scope.is_driver,
            };
        }
        first
    }

    fn group_of(
        &mut self,
        scope: ScopeIndex,
        unfilled: &mut Vec<(ScopeIndex, GroupIndex)>,
    ) -> GroupIndex {
        *self.groups.entry(scope).or_insert_with(|| {
            let group = self.builder.groups.push(Group::default());
            unfilled.push((scope, group));
            group
        })
    }

    fn uses_of(&mut self, scope: ScopeIndex) -> Vec<UseIndex> {
        let observations = self.observations;
        let scope = &observations.scopes[scope];
        let started = observations
            .trees
            .get(scope.tree)
            .map(|tree| tree.trace.started);
        let mut uses = Vec::new();
        for &seen in &scope.seen {
            let key = (seen, scope.has_known_lines);
            if !self.uses.contains_key(&key) {
                let converted = self.convert(observations.seen(seen), scope.has_known_lines);
                self.uses.insert(key, converted);
            }
            let Some(Converted { used, last_change }) = self.uses[&key] else {
                continue;
            };
            uses.push(match last_change {
                // The test may have seen another state than the one that is there now.
                Some((path, time)) if Some(time) > started => {
                    let name = self.places.recorded_name(observations.path(path));
                    self.builder
                        .add_use(Use::Unseen(format!("{name} changed while it last ran")))
                }
                _ => used,
            });
        }
        uses.sort_unstable();
        uses.dedup();
        uses
    }

    fn convert(&mut self, seen: &Seen, has_known_lines: bool) -> Option<Converted> {
        let python = self.python;
        let mut last_change = None;
        let used = match *seen {
            Seen::Path(path_use, path) => return self.convert_path(path_use, path),
            Seen::Import(path) => {
                let time = disk::change_time(self.observations.path(path));
                last_change = Some((path, time.unwrap_or(DURING_THE_RUN)));
                match python.module(path) {
                    Some(module) => Use::Import(module),
                    // Without the names that it mentions, any other edit could reach it.
                    None => {
                        let name = self.places.recorded_name(self.observations.path(path));
                        Use::Unseen(format!("{name} cannot be analysed"))
                    }
                }
            }
            Seen::Ran(path, line) => {
                let index = python.function_at(path, line)?;
                let function = python.function(index);
                let has_run = |first, last| {
                    let mut lines = self
                        .observations
                        .early_lines
                        .range((path, first)..=(path, last));
                    !has_known_lines || lines.next().is_some()
                };
                Use::Function(
                    index.0,
                    RanFunction {
                        name: function.name.clone(),
                        hash: function.hash.clone(),
                        unreached: function.unreached_mentions(has_run),
                    },
                )
            }
            Seen::Name(path, ref name) => Use::Name(python.module(path)?, name.clone()),
            Seen::AllNames(path) => Use::AllNames(python.module(path)?),
            Seen::PytestNames(path) => Use::PytestNames(python.module(path)?),
            Seen::Word(ref word) => Use::Word(word.clone()),
            Seen::Variable(ref name) => Use::Variable(name.clone()),
            Seen::Unseen(ref reason) => Use::Unseen(reason.clone()),
        };
        Some(Converted {
            used: self.builder.add_use(used),
            last_change,
        })
    }

    fn convert_path(&mut self, path_use: PathUse, index: PathIndex) -> Option<Converted> {
        let observations = self.observations;
        let path = observations.path(index);
        // A look at a file that the run went on to make is part of making it.
        if path_use != PathUse::Read && observations.is_made(path) {
            return None;
        }
        let aspect = match path_use {
            PathUse::Read | PathUse::Examined => Aspect::Content,
            PathUse::Present | PathUse::Missing => Aspect::Presence,
            PathUse::Listed => Aspect::Listing,
            PathUse::SoughtAsModule => Aspect::Module,
        };
        let name = self.places.recorded_name(path);
        let mut state = self.disk.state(aspect, &name);

        // The time is read after the state, so that no change can fall between the two.
        let time = match aspect {
            Aspect::Module => disk::module_files(path)
                .iter()
                .filter(|file| file.is_file())
                .filter_map(|file| disk::change_time(file))
                .max(),
            _ if (state == ABSENT) != (path_use == PathUse::Missing) => Some(DURING_THE_RUN),
            Aspect::Listing if self.has_made_entry(path) => {
                state = disk::listing_state(path, |entry| !observations.made.contains(entry));
                None
            }
            Aspect::Listing => disk::change_time(path),
            Aspect::Content if path.is_file() => disk::change_time(path),
            Aspect::Content | Aspect::Presence => None,
        };
        Some(Converted {
            used: self.builder.add_use(Use::Path(aspect, name, state)),
            last_change: time.map(|time| (index, time)),
        })
    }

    fn has_made_entry(&self, folder: &Path) -> bool {
        self.observations
            .made
            .iter()
            .any(|made| made.parent() == Some(folder))
    }
}
