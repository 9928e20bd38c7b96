//! Says which keys each kind of edit changes at first hand.

use super::edits::Edits;
use super::libraries;
use super::loaded::Loaded;
use super::modules::{Key, Target};
use super::reach::{Cause, Change, Reach};
use crate::plan::affected::record::ModuleIndex;
use crate::project::python::definitions::{Kind, Reference, Summary};
use std::collections::HashSet;

impl Reach<'_> {
    pub(super) fn add_edits(
        &mut self,
        module: ModuleIndex,
        edits: &Edits,
        all_added: &HashSet<(ModuleIndex, &str)>,
    ) {
        let modules = self.modules;
        let path = &modules.files[module].path;
        let cause = |what: &str| Cause::new(path, format!("{what} changed in {path}"));
        self.in_doubt.insert(module);
        if edits.is_rearranged {
            self.add_unknown_effects(module, &cause("the order of the statements"));
        }

        let mut loaded = None;
        for summary in edits.removed.iter().chain(&edits.added) {
            let cause = cause(&describe(summary));
            let change = if edits.keeps_decoration_of(summary) {
                Change::InDetail
            } else {
                Change::Filled
            };
            self.add_bindings(module, summary, &cause);
            self.add_effects(module, summary, change, &cause);
            if self.may_concern_pytest(module, summary) {
                self.mark(Key::PytestNames(module), Change::Rebound, &cause);
            }
            for import in summary.imports.iter().filter(|_| !summary.never_runs) {
                let loaded = loaded.get_or_insert_with(|| Loaded::by(modules, module, all_added));
                if !loaded.includes(import) {
                    self.add_unknown_effects(module, &cause);
                }
            }
        }
        for name in edits.removed.iter().flat_map(|summary| &summary.names) {
            if !modules.definitions(module).bindings.contains_key(name) {
                self.break_imports_of(module, name, &cause(name));
            }
        }
        for name in &edits.other_exports {
            self.mark_in_star_importers(module, name, &cause("__all__"));
        }
        for summary in &edits.with_other_docstrings {
            self.add_docstring(
                module,
                summary,
                &cause(&format!("a docstring of {}", describe(summary))),
            );
        }
        for summary in &edits.with_other_tests {
            self.add_other_tests(
                module,
                summary,
                &cause(&format!("the tests of {}", describe(summary))),
            );
        }
    }

    /// A plugin may read any variable of a test file, and an import may bring in a fixture.
    pub(super) fn may_concern_pytest(&self, module: ModuleIndex, summary: &Summary) -> bool {
        match summary.kind {
            Kind::Import
                if summary
                    .imports
                    .iter()
                    .all(|name| libraries::is_plain_module(name)) =>
            {
                false
            }
            Kind::Import => summary
                .names
                .iter()
                .any(|name| self.may_be_fixture(module, name)),
            Kind::Assignment => !summary.never_runs,
            _ => false,
        }
    }

    pub(super) fn may_be_fixture(&self, module: ModuleIndex, name: &str) -> bool {
        let targets = self
            .modules
            .resolve(module, &Reference::Global(name.to_owned()))
            .targets;
        targets.iter().any(|(target, _)| match target {
            Target::Module(_) => false,
            Target::External(name) => name.contains('.'),
            Target::Definition(home, name) => {
                let statements = self.modules.definitions(*home).statements_binding(name);
                let mut callees = statements.flat_map(|statement| &statement.summary.callees);
                callees.any(|callee| callee.last_name().contains("fixture"))
            }
            Target::Builtin(_) | Target::Unknown => true,
        })
    }

    /// `from module import name` fails once the name is gone, whether or not anything uses it.
    pub(super) fn break_imports_of(&mut self, module: ModuleIndex, name: &str, cause: &Cause) {
        let key = Key::Name(module, name.to_owned());
        for (importer, position) in self.mentioned_by.get(&key).cloned().unwrap_or_default() {
            let summary = &self.modules.definitions(importer).statements[position].summary;
            if summary.kind == Kind::Import && !summary.never_runs {
                self.add_unknown_effects(importer, cause);
            }
        }
    }

    pub(super) fn add_docstring(&mut self, module: ModuleIndex, summary: &Summary, cause: &Cause) {
        self.mark_any_docstring(cause);
        if summary.kind == Kind::Test {
            return;
        }
        // A library's base class may publish the docstring, as pydantic's does in its schemas.
        let mut bases = summary
            .bases
            .iter()
            .flat_map(|base| self.modules.resolve(module, base).targets);
        if bases.any(|(base, _)| matches!(base, Target::External(name) if !libraries::is_plain_module(&name))) {
            return self.add_statement(module, summary, cause);
        }
        if summary.kind == Kind::Function {
            self.mark(
                Key::Description(module, summary.names[0].clone()),
                Change::Filled,
                cause,
            );
        }
        self.add_effects(module, summary, Change::InDetail, cause);
    }

    /// A new test matters to a program that runs the tests of this file, or of one that inherits it.
    pub(super) fn add_other_tests(&mut self, module: ModuleIndex, class: &Summary, cause: &Cause) {
        let key = Key::Name(module, class.names[0].clone());
        let users = self.mentioned_by.get(&key).cloned().unwrap_or_default();
        for module in users.into_iter().map(|(user, _)| user).chain([module]) {
            self.mark(Key::AllNames(module), Change::Rebound, cause);
        }
    }
}

fn describe(summary: &Summary) -> String {
    match (summary.kind, summary.names.first()) {
        (Kind::Import, _) => format!(
            "the import of {}",
            summary.imports.first().map_or("", String::as_str)
        ),
        (Kind::Docstring, _) => "a docstring".to_owned(),
        (Kind::Effect, _) | (_, None) => "a top-level statement".to_owned(),
        (_, Some(name)) => name.clone(),
    }
}
