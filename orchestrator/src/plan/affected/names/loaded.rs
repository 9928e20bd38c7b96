//! Tells whether an import that was added or removed changes which modules get loaded.

use std::collections::HashSet;

use super::libraries;
use super::modules::{Modules, Target};
use crate::plan::affected::record::ModuleIndex;
use crate::project::python::definitions::{Kind, Reference};

/// The modules that importing one file loads in both of its versions.
pub struct Loaded<'l> {
    modules: &'l Modules,
    importer: ModuleIndex,
    names: HashSet<String>,
}

impl<'l> Loaded<'l> {
    /// `added` has the file and the hash of each statement that the old version lacked.
    pub fn by(
        modules: &'l Modules,
        importer: ModuleIndex,
        added: &HashSet<(ModuleIndex, &str)>,
    ) -> Self {
        let mut names = HashSet::new();
        let mut open_names: Vec<String> = modules.files[importer].names.iter().cloned().collect();
        let mut open_files = vec![importer];
        while !open_files.is_empty() {
            for module in std::mem::take(&mut open_files) {
                for statement in &modules.definitions(module).statements {
                    let summary = &statement.summary;
                    if summary.kind == Kind::Import
                        && !summary.never_runs
                        && !added.contains(&(module, &summary.hash))
                    {
                        open_names.extend(
                            summary
                                .imports
                                .iter()
                                .filter_map(|name| modules.absolute_name(module, name)),
                        );
                    }
                }
            }
            for name in open_names.drain(..) {
                for name in Modules::with_parents(&name) {
                    if names.insert(name.to_owned()) {
                        open_files.extend(modules.named(name));
                    }
                }
            }
        }
        Self {
            modules,
            importer,
            names,
        }
    }

    /// Whether the file could import this without running any further module's code.
    pub fn includes(&self, import: &str) -> bool {
        let Some(name) = self.modules.absolute_name(self.importer, import) else {
            return false;
        };
        if self.names.contains(&name) {
            return true;
        }
        let Some((parent, last)) = name.rsplit_once('.') else {
            return libraries::is_plain_module(&name) && !self.modules.is_of_project(&name);
        };
        if !self.modules.is_of_project(parent) {
            return libraries::is_plain_module(parent) || self.names.contains(parent);
        }
        // In `from package import name`, the name is either defined there or a further module.
        let reference = Reference::Imported {
            module: parent.to_owned(),
            chain: last.to_owned(),
        };
        let targets = self.modules.resolve(self.importer, &reference).targets;
        let is_package =
            |&module: &ModuleIndex| self.modules.files[module].path.ends_with("__init__.py");
        let files = self.modules.named(parent);
        let may_be_module = (files.is_empty() || files.iter().any(is_package))
            && targets.iter().any(|(target, _)| {
                *target == Target::Unknown || *target == Target::Module(name.clone())
            });
        self.names.contains(parent) && !may_be_module
    }
}
