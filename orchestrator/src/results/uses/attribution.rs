//! Reads the trace of one tree, and gives each event to a scope.
//!
//! A driver's events go to its innermost scope. Every other process has one scope for its whole
//! life, which counts for each of a driver's scopes during which the process was alive.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;

use indexmap::IndexSet;

use super::paths::{Places, file_name};
use super::scopes::{
    Observations, PathIndex, PathUse, Role, ScopeIndex, Seen, SeenIndex, Trace, Tree,
};
use crate::host::json_lines;
use crate::host::process::trace::events::{Event, ProcessId};
use crate::runners::recorder::notes::{self, Note, ScopeKind};

pub(super) struct Process {
    pub(super) scope: ScopeIndex,
    is_driver: bool,
    /// The recorder works in it.
    pub(super) is_watched: bool,
    notes_lines: bool,
    /// A driver's open scopes, outermost first.
    open: Vec<(ScopeKind, String, ScopeIndex)>,
    /// The note that explains the process's next read or listing.
    pub(super) excuse: Option<Excuse>,
    /// The folders that it has listed since it started its program. Python does so as it starts.
    pub(super) early_listings: Vec<SeenIndex>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Excuse {
    Load,
    Incidental,
    Kept,
}

pub(super) struct TraceReader<'r> {
    pub(super) observations: &'r mut Observations,
    pub(super) places: &'r Places,
    pub(super) tree: Tree,
    tree_index: usize,
    pub(super) live: HashMap<ProcessId, Process>,
    /// The paths that this tree has made, each with the scopes that wrote it.
    pub(super) writers: HashMap<PathBuf, Vec<ScopeIndex>>,
    /// The paths that servers and `prepare` have made.
    pub(super) made_for_tests: &'r HashSet<PathBuf>,
    /// The Python files that a scope was about to execute. Those that it never did count as data.
    pub(super) loading: Vec<(ScopeIndex, PathIndex)>,
    executed: HashSet<PathIndex>,
    /// The modules that a scope holds, by name. Their files may be known only later.
    held_modules: Vec<(ScopeIndex, Option<ScopeKind>, String)>,
}

/// Reads all traces of a run.
pub fn observe(mut traces: Vec<Trace>, places: &Places) -> Observations {
    traces.sort_by(|left, right| left.role.cmp(&right.role));
    let mut observations = Observations::default();
    let mut made_for_tests = HashSet::new();
    for trace in traces {
        let serves_tests = !matches!(trace.role, Role::Worker(_));
        TraceReader::new(trace, &mut observations, places, &made_for_tests).read();
        if serves_tests {
            made_for_tests.clone_from(&observations.made);
        }
    }
    observations
}

impl Process {
    pub(super) fn current_scope(&self) -> ScopeIndex {
        self.open.last().map_or(self.scope, |&(_, _, scope)| scope)
    }

    pub(super) fn current_kind(&self) -> Option<ScopeKind> {
        self.open.last().map(|&(kind, ..)| kind)
    }
}

impl<'r> TraceReader<'r> {
    fn new(
        trace: Trace,
        observations: &'r mut Observations,
        places: &'r Places,
        made_for_tests: &'r HashSet<PathBuf>,
    ) -> Self {
        Self {
            tree_index: observations.trees.len(),
            observations,
            places,
            tree: Tree {
                trace,
                is_complete: false,
                named: HashMap::new(),
                finished: IndexSet::new(),
                processes: Vec::new(),
                loaders: HashMap::new(),
            },
            live: HashMap::new(),
            writers: HashMap::new(),
            made_for_tests,
            loading: Vec::new(),
            executed: HashSet::new(),
            held_modules: Vec::new(),
        }
    }

    fn read(mut self) {
        let events = File::open(&self.tree.trace.file)
            .into_iter()
            .flat_map(json_lines::receive_all);
        for event in events {
            match event {
                Event::Path(process, access, path) => self.on_path(process, access, &path),
                Event::Note(process, text) => {
                    for note in notes::parse(&text) {
                        self.on_note(process, note);
                    }
                }
                Event::Unseen(process, reason) => self.on_note(process, Note::Unseen(&reason)),
                Event::Connected(..) => {}
                Event::Exited(process) => drop(self.live.remove(&process)),
                Event::End => self.tree.is_complete = true,
            }
        }
        for (scope, path) in std::mem::take(&mut self.loading) {
            if !self.executed.contains(&path) {
                self.observations
                    .add(scope, Seen::Path(PathUse::Read, path));
            }
        }
        self.add_held_modules();
        self.observations.made.extend(self.writers.into_keys());
        self.observations.trees.push(self.tree);
    }

    pub(super) fn process(&mut self, id: ProcessId) -> &mut Process {
        if !self.live.contains_key(&id) {
            let scope = self.observations.new_scope(self.tree_index, None);
            self.tree.processes.push(scope);
            for driver_scope in self.scopes_of_drivers() {
                self.observations.link(driver_scope, scope);
            }
            let process = Process {
                scope,
                is_driver: false,
                is_watched: false,
                notes_lines: false,
                open: Vec::new(),
                excuse: None,
                early_listings: Vec::new(),
            };
            self.live.insert(id, process);
        }
        self.live.get_mut(&id).expect("it has just been added")
    }

    pub(super) fn scopes_of_drivers(&self) -> Vec<ScopeIndex> {
        let drivers = self.live.values().filter(|process| process.is_driver);
        drivers.map(Process::current_scope).collect()
    }

    fn named_scope(&mut self, kind: ScopeKind, name: &str) -> ScopeIndex {
        let entry = self.tree.named.entry((kind, name.to_owned()));
        *entry.or_insert_with(|| self.observations.new_scope(self.tree_index, Some(kind)))
    }

    fn path_index(&mut self, path: &str) -> PathIndex {
        self.observations.path_index(Places::normalise(path))
    }

    pub(super) fn on_note(&mut self, id: ProcessId, note: Note) {
        let process = self.process(id);
        let scope = process.current_scope();
        let kind = process.current_kind();
        let whole_process = process.scope;
        let seen = match note {
            Note::Watched => return self.start_watching(id),
            Note::Driver => {
                process.is_driver = true;
                return self.observations.scopes[whole_process].is_driver = true;
            }
            Note::NotesLines => {
                process.notes_lines = true;
                return self.observations.scopes[whole_process].has_known_lines = true;
            }
            Note::Line { path, line } => {
                let path = self.path_index(path);
                self.observations.early_lines.insert((path, line));
                return;
            }
            Note::NextReadIsLoad => return process.excuse = Some(Excuse::Load),
            Note::NextIsIncidental => return process.excuse = Some(Excuse::Incidental),
            Note::NextReadIsKept => return process.excuse = Some(Excuse::Kept),
            Note::Enter(kind, name) => return self.enter(id, kind, name),
            Note::Leave(kind, name) => return self.leave(id, kind, name),
            Note::Link(kind, name) => {
                let linked = self.named_scope(kind, name);
                return self.observations.link(scope, linked);
            }
            Note::Mutable => return self.observations.scopes[scope].is_mutable = true,
            Note::Module { path, name } => {
                let path = self.path_index(path);
                self.observations
                    .module_names
                    .entry(path)
                    .or_default()
                    .insert(name.to_owned());
                return self.loading.push((scope, path));
            }
            Note::ImportedByCall(name) => {
                return self.held_modules.push((scope, kind, name.to_owned()));
            }
            Note::Kept(name) => {
                return self
                    .held_modules
                    .push((whole_process, None, name.to_owned()));
            }
            Note::Compiled { path, line } => {
                let path = self.path_index(path);
                self.observations.scopes[whole_process].has_known_lines = false;
                self.observations.add(whole_process, Seen::Ran(path, line));
                return;
            }
            Note::Sought {
                path,
                name,
                is_by_project,
            } => {
                let seen = Seen::Path(PathUse::SoughtAsModule, self.path_index(path));
                // Python looks only once for a module that it finds, so later importers share this.
                let shared = if is_by_project {
                    self.named_scope(ScopeKind::Import, name)
                } else {
                    whole_process
                };
                self.observations.add(shared, seen.clone());
                seen
            }
            Note::Executed(path) => {
                let is_driver = process.is_driver;
                let path = self.path_index(path);
                self.executed.insert(path);
                if is_driver {
                    self.tree.loaders.entry(path).or_insert(scope);
                }
                Seen::Import(path)
            }
            Note::Exposed(path) => {
                let path = self.path_index(path);
                self.names_for_holder(scope, kind, path)
            }
            Note::Ran { path, line } => Seen::Ran(self.path_index(path), line),
            Note::Defined { path, name } => Seen::Name(self.path_index(path), name.to_owned()),
            Note::Word(word) => Seen::Word(word.to_owned()),
            Note::Variable(name) => Seen::Variable(name.to_owned()),
            Note::Unseen(reason) => Seen::Unseen(format!("a process {reason}")),
        };
        self.observations.add(scope, seen);
    }

    fn start_watching(&mut self, id: ProcessId) {
        let process = self.process(id);
        process.is_watched = true;
        let scope = process.scope;
        for listing in std::mem::take(&mut process.early_listings) {
            self.observations.scopes[scope].seen.remove(&listing);
        }
    }

    fn enter(&mut self, id: ProcessId, kind: ScopeKind, name: &str) {
        if kind == ScopeKind::Test && self.live[&id].notes_lines {
            self.stop_knowing_lines(id);
        }
        let outer = self.live[&id].current_scope();
        let scope = match kind {
            ScopeKind::Search | ScopeKind::Build => self.live[&id].scope,
            _ => self.named_scope(kind, name),
        };
        if self.observations.scopes[scope].kind.is_some() {
            let is_first_time = !self.tree.finished.contains(&scope);
            let has_known_lines = &mut self.observations.scopes[scope].has_known_lines;
            *has_known_lines = self.live[&id].notes_lines && (is_first_time || *has_known_lines);
        }
        if kind == ScopeKind::Import {
            self.observations.link(outer, scope);
        }
        self.process(id).open.push((kind, name.to_owned(), scope));
        self.link_live_processes(id);
    }

    /// The rest of the driver's own time gets a further scope, which counts for the same tests.
    fn stop_knowing_lines(&mut self, id: ProcessId) {
        let later = self.observations.new_scope(self.tree_index, None);
        self.observations.scopes[later].is_driver = true;
        let process = self.process(id);
        process.notes_lines = false;
        let earlier = std::mem::replace(&mut process.scope, later);
        self.observations.link(later, earlier);
    }

    /// Imports in several threads may end in any order.
    fn leave(&mut self, id: ProcessId, kind: ScopeKind, name: &str) {
        let open = &mut self.process(id).open;
        let Some(position) = open
            .iter()
            .rposition(|open| open.0 == kind && open.1 == name)
        else {
            return;
        };
        let (_, _, scope) = open.remove(position);
        if self.observations.scopes[scope].kind.is_some() {
            self.tree.finished.insert(scope);
        }
        self.link_live_processes(id);
    }

    /// A process that a test has left running serves only later tests, and not the whole driver.
    fn link_live_processes(&mut self, driver: ProcessId) {
        let scope = self.live[&driver].current_scope();
        if scope != self.live[&driver].scope {
            for process in self.live.values() {
                self.observations.link(scope, process.scope);
            }
        }
    }

    /// pytest holds the file that it collects and each `conftest.py`, but reads only some names.
    fn names_for_holder(
        &self,
        holder: ScopeIndex,
        kind: Option<ScopeKind>,
        file: PathIndex,
    ) -> Seen {
        let path = self.observations.path(file);
        let file_scope = self
            .tree
            .named
            .get(&(ScopeKind::File, path.to_string_lossy().into_owned()));
        let is_conftest = kind == Some(ScopeKind::Search) && file_name(path) == "conftest.py";
        if is_conftest || file_scope == Some(&holder) {
            Seen::PytestNames(file)
        } else {
            Seen::AllNames(file)
        }
    }

    fn add_held_modules(&mut self) {
        let mut files_by_name: HashMap<String, Vec<PathIndex>> = HashMap::new();
        for (&file, names) in &self.observations.module_names {
            for name in names.iter().filter(|_| self.executed.contains(&file)) {
                files_by_name.entry(name.clone()).or_default().push(file);
            }
        }
        for (holder, kind, name) in std::mem::take(&mut self.held_modules) {
            if let Some(&import) = self.tree.named.get(&(ScopeKind::Import, name.clone())) {
                self.observations.link(holder, import);
            }
            for &file in files_by_name.get(&name).into_iter().flatten() {
                let seen = self.names_for_holder(holder, kind, file);
                self.observations.add(holder, seen);
            }
        }
    }
}
