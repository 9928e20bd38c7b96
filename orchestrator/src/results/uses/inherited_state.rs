//! Links each scope to the earlier ones that may have left something for it in the same process.
//!
//! A test that finds a cache filled does not run the code that filled it. So whenever a scope may
//! have changed some lasting state, all that it used counts for the later scopes which mention that
//! state. The source says which functions change what.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use super::changers::changers_of;
use super::python::{FunctionIndex, PythonFiles};
use super::scopes::{Observations, ScopeIndex, Seen};
use crate::plan::affected::names::{Key, Modules};
use crate::plan::affected::record::ModuleIndex;
use crate::project::python::definitions::{Function, KeptState, Kind, Mention};
use crate::runners::recorder::notes::ScopeKind;

/// Code that holds one of these names may call a native library that was loaded earlier.
const NATIVE_CODE_WORDS: [&str; 7] = [
    "ctypes",
    "cffi",
    "dlopen",
    "ops",
    "cpp_extension",
    "load_library",
    "ffi",
];

/// Something that outlasts a test.
#[derive(Clone, PartialEq, Eq, Hash)]
enum State {
    Of(Key),
    /// The closure or the default values of a function.
    InFunction(FunctionIndex),
    InFixture(ScopeIndex),
    NativeLibraries,
}

/// The states that some code reads and writes, as indexes into [`Analysis::states`].
#[derive(Clone, Default)]
struct Accesses {
    reads: Vec<usize>,
    writes: Vec<usize>,
}

struct Analysis<'a> {
    python: &'a PythonFiles,
    ran_at_import: HashSet<FunctionIndex>,
    states: IndexSet<State>,
    of_functions: HashMap<FunctionIndex, Accesses>,
    /// For each state that holds objects, the methods through which those change.
    changers: HashMap<usize, Vec<FunctionIndex>>,
}

pub fn link_inherited_state(observations: &mut Observations, python: &PythonFiles) {
    let imports = observations
        .scopes
        .indices()
        .filter(|&scope| observations.scopes[scope].kind == Some(ScopeKind::Import));
    let mut analysis = Analysis {
        python,
        ran_at_import: imports
            .flat_map(|scope| python.functions_in(observations, scope))
            .collect(),
        states: IndexSet::new(),
        of_functions: HashMap::new(),
        changers: HashMap::new(),
    };
    for tree in 0..observations.trees.len() {
        // For each state, a scope that links to all of its writers so far.
        let mut writers: HashMap<usize, ScopeIndex> = HashMap::new();
        for scope in observations.trees[tree].finished.clone() {
            let accesses = analysis.accesses_of_scope(observations, scope);
            for state in &accesses.reads {
                if let Some(&earlier) = writers.get(state) {
                    tracing::trace!(?scope, state = %analysis.describe(*state), "inherits state");
                    observations.link(scope, earlier);
                }
            }
            for state in accesses.writes {
                let mut all_writers = scope;
                if let Some(earlier) = writers
                    .get(&state)
                    .filter(|earlier| !observations.scopes[scope].links.contains(earlier))
                {
                    all_writers = observations.new_scope(tree, None);
                    observations.link(all_writers, *earlier);
                    observations.link(all_writers, scope);
                }
                writers.insert(state, all_writers);
            }
        }
    }
}

impl Analysis<'_> {
    fn describe(&self, state: usize) -> String {
        match &self.states[state] {
            State::Of(Key::Name(module, name)) => {
                format!("{name} in {}", self.python.modules.files[*module].path)
            }
            State::Of(key) => format!("{key:?}"),
            State::InFunction(function) => {
                format!("inside {}", self.python.function(*function).name)
            }
            State::InFixture(_) => "a fixture".to_owned(),
            State::NativeLibraries => "native libraries".to_owned(),
        }
    }

    fn indexes(&mut self, states: impl IntoIterator<Item = State>) -> Vec<usize> {
        states
            .into_iter()
            .map(|state| self.states.insert_full(state).0)
            .collect()
    }

    fn accesses_of_scope(&mut self, observations: &Observations, scope: ScopeIndex) -> Accesses {
        let python = self.python;
        let functions = python.functions_in(observations, scope);
        let mut accesses = self.accesses_outside_functions(observations, scope);
        for &function in &functions {
            if !self.of_functions.contains_key(&function) {
                let found = self.accesses_of_function(function);
                self.of_functions.insert(function, found);
            }
            accesses.reads.extend(&self.of_functions[&function].reads);
            accesses.writes.extend(&self.of_functions[&function].writes);
        }
        accesses.reads.sort_unstable();
        accesses.reads.dedup();

        for &state in &accesses.reads {
            let changers =
                self.changers
                    .entry(state)
                    .or_insert_with(|| match &self.states[state] {
                        State::Of(Key::Name(module, name)) => {
                            changers_of(&python.modules, *module, name)
                        }
                        _ => Vec::new(),
                    });
            if changers.iter().any(|changer| functions.contains(changer)) {
                accesses.writes.push(state);
            }
        }
        accesses.writes.sort_unstable();
        accesses.writes.dedup();
        accesses
    }

    fn accesses_outside_functions(
        &mut self,
        observations: &Observations,
        scope: ScopeIndex,
    ) -> Accesses {
        let modules = &self.python.modules;
        let mut reads = Vec::new();
        let mut writes = Vec::new();
        for module in self.python.imported_in(observations, scope) {
            for statement in &modules.definitions(module).statements {
                let summary = &statement.summary;
                if summary.kind != Kind::Import && !summary.never_runs {
                    reads.extend(states_read(modules, module, &statement.mentions));
                    let written = summary
                        .writes
                        .iter()
                        .flat_map(|write| modules.written_keys(module, write));
                    writes.extend(written.map(State::Of));
                }
            }
        }
        for seen in observations.seen_in(scope) {
            match seen {
                Seen::Name(path, name) => {
                    reads.extend(
                        self.python
                            .module(*path)
                            .map(|module| State::Of(Key::Name(module, name.clone()))),
                    );
                }
                Seen::Variable(name) => reads.push(State::Of(Key::Attribute(name.clone()))),
                _ => {}
            }
        }
        if observations.scopes[scope].loads_native_library {
            writes.push(State::NativeLibraries);
        }
        if observations.scopes[scope].kind == Some(ScopeKind::Test) {
            let links = observations.scopes[scope].links.iter();
            for &fixture in links.filter(|&&linked| observations.scopes[linked].is_mutable) {
                reads.push(State::InFixture(fixture));
                writes.push(State::InFixture(fixture));
            }
        }
        Accesses {
            reads: self.indexes(reads),
            writes: self.indexes(writes),
        }
    }

    fn accesses_of_function(&mut self, index: FunctionIndex) -> Accesses {
        let modules = &self.python.modules;
        let module = index.0;
        let function = self.python.function(index);
        let written = |writes: &std::collections::BTreeSet<Mention>| -> Vec<State> {
            writes
                .iter()
                .flat_map(|write| modules.written_keys(module, write))
                .map(State::Of)
                .collect()
        };
        let mut writes = written(&function.code.writes);
        for mention in &function.code.mentions {
            if let Mention::Called(callee) = mention {
                writes.extend(
                    modules
                        .foreign_objects_called(module, callee)
                        .into_iter()
                        .map(State::Of),
                );
            }
        }
        let mut reads = states_read(modules, module, &function.code.mentions);
        // A method reaches the variables of its class through `self`.
        if function.name.contains('.') {
            reads.push(State::Of(Key::Name(module, function.owner().to_owned())));
        }
        // A counter of its own, as for unique names, carries nothing from one caller to the next.
        let counters = written(&function.code.counters);
        reads.retain(|state| !counters.contains(state));

        let keeps_state_inside = match function.kept_state {
            KeptState::Nothing => false,
            // Only a closure that was made at import is sure to outlast a test.
            KeptState::InClosure => self.ran_at_import.contains(&index),
            KeptState::InDefault => true,
            KeptState::Results => {
                writes.push(State::Of(key_of(module, function)));
                true
            }
        };
        if keeps_state_inside {
            reads.push(State::InFunction(index));
            writes.push(State::InFunction(index));
        }
        Accesses {
            reads: self.indexes(reads),
            writes: self.indexes(writes),
        }
    }
}

/// The key that the callers of a function mention.
fn key_of(module: ModuleIndex, function: &Function) -> Key {
    let name = function.name.split(' ').next().unwrap_or_default();
    match name.rsplit_once('.') {
        Some((_, method)) => Key::Attribute(method.to_owned()),
        None => Key::Name(module, name.to_owned()),
    }
}

fn states_read<'m>(
    modules: &Modules,
    module: ModuleIndex,
    mentions: impl IntoIterator<Item = &'m Mention>,
) -> Vec<State> {
    let mut states = Vec::new();
    for key in mentions
        .into_iter()
        .flat_map(|mention| modules.keys(module, mention))
    {
        match &key {
            Key::External(name) | Key::Attribute(name)
                if name
                    .split('.')
                    .any(|word| NATIVE_CODE_WORDS.contains(&word)) =>
            {
                states.push(State::NativeLibraries);
            }
            // Decorators copy such attributes from one function to the next.
            Key::Attribute(name) if name.starts_with("__") && name.ends_with("__") => continue,
            // Whoever holds a module may read what any of its functions has left there.
            Key::AllNames(module) => {
                let names = modules.definitions(*module).bindings.keys();
                states.extend(names.map(|name| State::Of(Key::Name(*module, name.clone()))));
            }
            _ => {}
        }
        states.push(State::Of(key));
    }
    states
}
