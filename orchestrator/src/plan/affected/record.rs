//! What the tests of one run used. Later releases read records: add fields with defaults.
//!
//! Tests share most of what they use, so a record is a graph. A *group* has some uses and links to
//! other groups, and a test has used everything that can be reached from its own group.

use std::collections::{BTreeMap, BTreeSet};

use index_vec::{IndexVec, define_index_type};
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use crate::project::python::definitions::{Definitions, Mention, Summary};

pub const VERSION: u32 = 1;

define_index_type! { pub struct ModuleIndex = u32; }
define_index_type! { pub struct UseIndex = u32; }
define_index_type! { pub struct GroupIndex = u32; }

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub conditions: Conditions,
    pub modules: IndexVec<ModuleIndex, RecordedModule>,
    pub uses: IndexVec<UseIndex, Use>,
    pub groups: IndexVec<GroupIndex, Group>,
    /// The tests that passed, by id.
    pub tests: BTreeMap<String, Pass>,
}

/// What holds for all tests of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    /// A hash of each thing whose change makes every test run, by its name in messages.
    pub settings: BTreeMap<String, String>,
    /// The GPUs and their driver. `None` where the tests are to run on another machine.
    pub hardware: Option<String>,
    pub is_degraded: bool,
    /// A hash of each environment variable that is no secret and does not differ from job to job.
    pub variables: BTreeMap<String, String>,
}

/// A Python file of the project, as it was when it was imported.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RecordedModule {
    pub path: String,
    /// The names under which it was imported. A script has none.
    pub names: BTreeSet<String>,
    /// The state of the file, as for [`Aspect::Content`].
    pub state: String,
    pub statements: Vec<Summary>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exports: Option<BTreeSet<String>>,
    /// The passes were carried over from another version, and no test has imported this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unproven: bool,
}

/// One thing on which a test depends. A path is absolute, or starts at the top of the repository.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Use {
    /// A path, with the state that this aspect of it had.
    Path(Aspect, String, String),
    /// The effects of importing a module.
    Import(ModuleIndex),
    Function(ModuleIndex, RanFunction),
    Name(ModuleIndex, String),
    AllNames(ModuleIndex),
    /// The names that pytest itself looks for in a test file or a `conftest.py`.
    PytestNames(ModuleIndex),
    /// This name in any module.
    Word(String),
    Variable(String),
    /// Something that could not be recorded, and why. The test is never reused.
    Unseen(String),
}

/// A function that ran.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RanFunction {
    pub name: String,
    pub hash: String,
    /// Its mentions in statements that are known not to have run.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unreached: BTreeSet<Mention>,
}

/// What about a path matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aspect {
    Content,
    /// Whether it is a file, a folder, or nothing.
    Presence,
    /// The names in the folder.
    Listing,
    /// The files that Python would import for it, whatever their ending.
    Module,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uses: Vec<UseIndex>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<GroupIndex>,
    /// The uses are those of an import, or of the runner's start.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_import: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pass {
    pub group: GroupIndex,
    pub seconds: f64,
    /// The test's own `TIMEOUT`, if it had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_s: Option<f64>,
    /// The commit at which it ran, shortened, with `+` after it if there were edits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

/// The tests that were red or flaky in a run. Their earlier passes no longer count.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Failures {
    pub version: u32,
    pub tests: Vec<String>,
}

impl Record {
    /// Marks each group that can be reached from these.
    pub fn reachable(
        &self,
        from: impl IntoIterator<Item = GroupIndex>,
    ) -> IndexVec<GroupIndex, bool> {
        let mut is_reached = index_vec::index_vec![false; self.groups.len()];
        let mut open: Vec<_> = from.into_iter().collect();
        while let Some(group) = open.pop() {
            if !std::mem::replace(&mut is_reached[group], true) {
                open.extend(&self.groups[group].links);
            }
        }
        is_reached
    }

    /// Whether every index is in range, which a damaged record could not promise.
    pub fn is_sound(&self) -> bool {
        let has_group = |group: &GroupIndex| group.index() < self.groups.len();
        let is_sound_group = |group: &Group| {
            group.links.iter().all(has_group)
                && group.uses.iter().all(|used| used.index() < self.uses.len())
        };
        let mut modules = self.uses.iter().filter_map(Use::module);
        self.tests.values().all(|pass| has_group(&pass.group))
            && self.groups.iter().all(is_sound_group)
            && modules.all(|module| module.index() < self.modules.len())
    }
}

impl RecordedModule {
    pub fn new(path: &str, state: String, definitions: &Definitions) -> Self {
        let statements = definitions.statements.iter();
        Self {
            path: path.to_owned(),
            state,
            statements: statements
                .map(|statement| statement.summary.clone())
                .collect(),
            exports: definitions.exports.clone(),
            ..Self::default()
        }
    }
}

impl Use {
    pub fn module(&self) -> Option<ModuleIndex> {
        self.clone().module_mut().copied()
    }

    pub fn module_mut(&mut self) -> Option<&mut ModuleIndex> {
        match self {
            Self::Import(module)
            | Self::Function(module, ..)
            | Self::Name(module, _)
            | Self::AllNames(module)
            | Self::PytestNames(module) => Some(module),
            Self::Path(..) | Self::Word(_) | Self::Variable(_) | Self::Unseen(_) => None,
        }
    }
}

/// Builds a record in which each module and each use stands once.
#[derive(Default)]
pub struct RecordBuilder {
    pub modules: IndexMap<String, RecordedModule>,
    uses: IndexSet<Use>,
    pub groups: IndexVec<GroupIndex, Group>,
    pub tests: BTreeMap<String, Pass>,
}

impl RecordBuilder {
    pub fn add_use(&mut self, used: Use) -> UseIndex {
        UseIndex::new(self.uses.insert_full(used).0)
    }

    pub fn finish(self, conditions: Conditions) -> Record {
        Record {
            version: VERSION,
            conditions,
            modules: self.modules.into_values().collect(),
            uses: self.uses.into_iter().collect(),
            groups: self.groups,
            tests: self.tests,
        }
    }
}
