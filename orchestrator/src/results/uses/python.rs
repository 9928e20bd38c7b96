//! The Python files that a run has executed, with their definitions.

use std::collections::{BTreeSet, HashMap};

use super::disk::Disk;
use super::paths::Places;
use super::scopes::{Observations, PathIndex, ScopeIndex, Seen};
use crate::plan::affected::checkout::Checkout;
use crate::plan::affected::names::{ModuleFile, Modules};
use crate::plan::affected::record::ModuleIndex;
use crate::project::python::definitions::Function;

/// A function, by its module and its index there.
pub type FunctionIndex = (ModuleIndex, usize);

pub struct PythonFiles {
    pub modules: Modules,
    /// A file that cannot be analysed is missing here.
    by_path: HashMap<PathIndex, ModuleIndex>,
}

impl PythonFiles {
    pub fn read(observations: &Observations, places: &Places, disk: &Disk) -> Self {
        let mut executed = BTreeSet::new();
        for seen in observations.all_seen() {
            if let Seen::Import(path) = seen {
                executed.insert(*path);
            }
        }
        let names: Vec<_> = executed
            .iter()
            .map(|&path| places.recorded_name(observations.path(path)))
            .collect();
        let definitions = disk.definitions(&names.iter().map(String::as_str).collect::<Vec<_>>());

        let mut files = index_vec::IndexVec::new();
        let mut by_path = HashMap::new();
        for ((index, path), definitions) in executed.into_iter().zip(names).zip(definitions) {
            if let Some(definitions) = definitions {
                let names = observations
                    .module_names
                    .get(&index)
                    .cloned()
                    .unwrap_or_default();
                by_path.insert(
                    index,
                    files.push(ModuleFile {
                        path,
                        names,
                        definitions,
                    }),
                );
            }
        }
        Self {
            modules: Modules::new(files),
            by_path,
        }
    }

    pub fn module(&self, path: PathIndex) -> Option<ModuleIndex> {
        self.by_path.get(&path).copied()
    }

    pub fn function(&self, (module, index): FunctionIndex) -> &Function {
        &self.modules.definitions(module).functions[index]
    }

    /// The function that holds the code, unless that belongs to a top-level statement.
    pub fn function_at(&self, path: PathIndex, line: i32) -> Option<FunctionIndex> {
        let module = self.module(path)?;
        Some((module, self.modules.definitions(module).function_at(line)?))
    }

    pub fn functions_in(
        &self,
        observations: &Observations,
        scope: ScopeIndex,
    ) -> BTreeSet<FunctionIndex> {
        let functions = observations.seen_in(scope).filter_map(|seen| match *seen {
            Seen::Ran(path, line) => self.function_at(path, line),
            _ => None,
        });
        functions.collect()
    }

    pub fn imported_in(&self, observations: &Observations, scope: ScopeIndex) -> Vec<ModuleIndex> {
        let modules = observations.seen_in(scope).filter_map(|seen| match *seen {
            Seen::Import(path) => self.module(path),
            _ => None,
        });
        modules.collect()
    }
}
