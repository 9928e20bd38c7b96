//! Links each scope to the imports that served it. Python imports a module once in a process, so a
//! trace shows only the first importer, and the others are found in the source.

use std::collections::{BTreeSet, HashSet};

use super::python::PythonFiles;
use super::scopes::{Observations, PathIndex, ScopeIndex, Seen};
use crate::plan::affected::names::Modules;
use crate::runners::recorder::notes::ScopeKind;

pub fn link_imports(observations: &mut Observations, python: &PythonFiles) {
    for scope in observations.scopes.indices() {
        let tree = &observations.trees[observations.scopes[scope].tree];
        let mut links = BTreeSet::new();
        for name in imported_names(observations, python, scope) {
            for name in Modules::with_parents(&name) {
                links.extend(tree.named.get(&(ScopeKind::Import, name.to_owned())));
            }
        }
        let mut without_loader = Vec::new();
        for file in files_loaded_elsewhere(observations, scope) {
            match tree.loaders.get(&file) {
                Some(&loader) => drop(links.insert(loader)),
                None => without_loader.push(file),
            }
        }

        for linked in links {
            observations.link(scope, linked);
        }
        for file in without_loader {
            observations.add(scope, Seen::Import(file));
        }
    }
}

fn imported_names(
    observations: &Observations,
    python: &PythonFiles,
    scope: ScopeIndex,
) -> HashSet<String> {
    let modules = &python.modules;
    let mut names = HashSet::new();
    for module in python.imported_in(observations, scope) {
        let statements = modules.definitions(module).statements.iter();
        let imports = statements.flat_map(|statement| &statement.summary.imports);
        names.extend(imports.filter_map(|name| modules.absolute_name(module, name)));
        // The packages around a module are imported before it.
        names.extend(modules.files[module].names.iter().cloned());
    }
    for function in python.functions_in(observations, scope) {
        let imports = python.function(function).code.imports.iter();
        names.extend(imports.filter_map(|name| modules.absolute_name(function.0, name)));
    }
    for seen in observations.seen_in(scope) {
        if let Seen::Word(word) = seen {
            names.insert(word.clone());
        }
    }
    names
}

/// The files whose code the scope has used without executing their top level itself.
fn files_loaded_elsewhere(observations: &Observations, scope: ScopeIndex) -> BTreeSet<PathIndex> {
    let mut used = BTreeSet::new();
    let mut loaded = BTreeSet::new();
    for seen in observations.seen_in(scope) {
        match *seen {
            Seen::Ran(file, _) | Seen::AllNames(file) => used.insert(file),
            Seen::Import(file) => loaded.insert(file),
            _ => false,
        };
    }
    &used - &loaded
}
