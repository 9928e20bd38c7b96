//! What a run's traces have shown, by scope. A scope is a stretch of a driver's time, such as a
//! test or an import, or the whole life of any other process.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use index_vec::{IndexVec, define_index_type};
use indexmap::IndexSet;

use super::disk::ChangeTime;
use crate::runners::recorder::notes::ScopeKind;

define_index_type! { pub struct ScopeIndex = u32; }
define_index_type! { pub struct SeenIndex = u32; }
define_index_type! { pub struct PathIndex = u32; }

/// The file that holds the trace of one process tree.
#[derive(Clone)]
pub struct Trace {
    pub file: PathBuf,
    pub role: Role,
    /// The time before the tree started, by the clock of the file system.
    pub started: ChangeTime,
}

/// What a tree was for. Those that serve tests sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    /// A `prepare` command.
    Prepare,
    /// The server with this index in the project file.
    Server(usize),
    /// A worker of the suite with this name.
    Worker(String),
}

/// Something that a scope used.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Seen {
    Path(PathUse, PathIndex),
    /// The top-level code of a Python file ran.
    Import(PathIndex),
    /// The code that starts on this line ran.
    Ran(PathIndex, i32),
    Name(PathIndex, String),
    AllNames(PathIndex),
    PytestNames(PathIndex),
    Word(String),
    Variable(String),
    /// Why the scope's record is incomplete.
    Unseen(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PathUse {
    Read,
    /// Its size and time were looked at, which stand for its content.
    Examined,
    Present,
    Missing,
    Listed,
    SoughtAsModule,
}

#[derive(Default)]
pub struct Scope {
    /// `None` for a process.
    pub kind: Option<ScopeKind>,
    /// The index of its tree.
    pub tree: usize,
    pub seen: BTreeSet<SeenIndex>,
    /// The scopes on whose uses this one depends too.
    pub links: BTreeSet<ScopeIndex>,
    /// It is a driver's time outside its other scopes, in which it starts and ends.
    pub is_driver: bool,
    /// All its lines are in [`Observations::early_lines`].
    pub has_known_lines: bool,
    /// It is a fixture whose value tests can change.
    pub is_mutable: bool,
    pub loads_native_library: bool,
}

/// The scopes of one trace.
pub struct Tree {
    pub trace: Trace,
    pub is_complete: bool,
    pub named: HashMap<(ScopeKind, String), ScopeIndex>,
    /// The named scopes, in the order in which each first ended.
    pub finished: IndexSet<ScopeIndex>,
    pub processes: Vec<ScopeIndex>,
    /// For each Python file, the scope in which a driver first executed it.
    pub loaders: HashMap<PathIndex, ScopeIndex>,
}

/// All that the traces of a run have shown.
#[derive(Default)]
pub struct Observations {
    pub trees: Vec<Tree>,
    pub scopes: IndexVec<ScopeIndex, Scope>,
    seen: IndexSet<Seen>,
    paths: IndexSet<PathBuf>,
    /// The names under which each file was imported.
    pub module_names: HashMap<PathIndex, BTreeSet<String>>,
    /// The lines of functions that any driver ran before its first test.
    pub early_lines: BTreeSet<(PathIndex, u32)>,
    /// The paths that any tree has made.
    pub made: HashSet<PathBuf>,
}

impl Observations {
    pub fn path_index(&mut self, path: PathBuf) -> PathIndex {
        PathIndex::new(self.paths.insert_full(path).0)
    }

    pub fn path(&self, index: PathIndex) -> &Path {
        &self.paths[index.index()]
    }

    pub fn seen(&self, index: SeenIndex) -> &Seen {
        &self.seen[index.index()]
    }

    pub fn all_seen(&self) -> impl Iterator<Item = &Seen> {
        self.seen.iter()
    }

    pub fn seen_in(&self, scope: ScopeIndex) -> impl Iterator<Item = &Seen> {
        self.scopes[scope]
            .seen
            .iter()
            .map(|&index| self.seen(index))
    }

    pub fn add(&mut self, scope: ScopeIndex, seen: Seen) -> SeenIndex {
        let index = SeenIndex::new(self.seen.insert_full(seen).0);
        self.scopes[scope].seen.insert(index);
        index
    }

    pub fn new_scope(&mut self, tree: usize, kind: Option<ScopeKind>) -> ScopeIndex {
        self.scopes.push(Scope {
            kind,
            tree,
            ..Scope::default()
        })
    }

    pub fn link(&mut self, from: ScopeIndex, to: ScopeIndex) {
        if from != to {
            self.scopes[from].links.insert(to);
        }
    }

    /// Whether the run has made the path, or a folder around it.
    pub fn is_made(&self, path: &Path) -> bool {
        path.ancestors()
            .any(|ancestor| self.made.contains(ancestor))
    }
}
