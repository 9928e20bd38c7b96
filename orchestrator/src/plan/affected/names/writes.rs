//! Resolves what code writes to the keys whose values that changes.

use super::libraries;
use super::modules::{Key, Modules, Target};
use crate::plan::affected::record::ModuleIndex;
use crate::project::python::definitions::{KeptState, Kind, Mention, Reference};

impl Modules {
    /// The keys whose values change through this write.
    pub fn written_keys(&self, module: ModuleIndex, write: &Mention) -> Vec<Key> {
        if let Mention::Passed(reference) = write {
            let resolved = self.resolve(module, reference);
            let empty = resolved.definitions().filter(|&(home, name)| {
                self.definitions(home)
                    .statements_binding(name)
                    .any(|statement| statement.makes_empty_container)
            });
            return empty
                .map(|(home, name)| Key::Name(home, name.to_owned()))
                .collect();
        }
        let Some(reference) = write.reference() else {
            return self.keys(module, write);
        };
        let is_result_of_call = matches!(write, Mention::Called(_));
        let mut keys = Vec::new();
        for target in self.resolve(module, reference).targets {
            match target {
                (Target::Definition(home, name), None)
                    if is_result_of_call && self.is_alias(home, &name) => {}
                (Target::Definition(home, name), _) if self.is_variable(home, &name) => {
                    keys.push(Key::Name(home, name));
                }
                (Target::Definition(home, name), None) if is_result_of_call => {
                    keys.extend(self.possible_results(home, &name));
                }
                _ if is_result_of_call => {}
                (Target::Definition(..), Some(attribute)) => keys.push(Key::Attribute(attribute)),
                (Target::Definition(home, name), None) => keys.push(Key::Name(home, name)),
                // A variable that only a `global` statement binds looks like a built-in one.
                (Target::Builtin(name), _) => keys.push(Key::Name(module, name)),
                // `numpy.add(...)` is no change to `numpy`.
                (Target::External(name), _) if name.contains('.') => keys.push(Key::External(name)),
                (Target::Unknown, _) => keys.push(Key::Word(reference.last_name().to_owned())),
                (Target::External(_) | Target::Module(_), _) => {}
            }
        }
        keys
    }

    /// Whether the name is a variable that is assigned without any call, as in `old = new`.
    pub(super) fn is_alias(&self, module: ModuleIndex, name: &str) -> bool {
        let mut statements = self.definitions(module).statements_binding(name);
        statements.all(|statement| {
            statement.summary.kind == Kind::Assignment && statement.calls.is_empty()
        })
    }

    /// The variables whose methods this call may run, if a library made their objects. Nothing is
    /// known of such a method, so it may change its object.
    pub fn foreign_objects_called(&self, module: ModuleIndex, callee: &Reference) -> Vec<Key> {
        let is_foreign_maker = |home, maker: &Reference| {
            let targets = self.resolve(home, maker).targets;
            targets.iter().any(|(target, _)| matches!(target, Target::External(name) if libraries::makes_changing_object(name)))
        };
        let mut keys = Vec::new();
        for (home, name) in self.resolve(module, callee).definitions() {
            let statements = self.definitions(home).statements_binding(name);
            let mut makers = statements.flat_map(|statement| &statement.calls);
            if self.is_variable(home, name) && makers.any(|maker| is_foreign_maker(home, maker)) {
                keys.push(Key::Name(home, name.to_owned()));
            }
        }
        keys
    }

    /// The lasting objects that a function may return: its cached results, or variables.
    pub(super) fn possible_results(&self, module: ModuleIndex, name: &str) -> Vec<Key> {
        let Some(function) = self.definitions(module).function(name) else {
            return Vec::new();
        };
        let mut keys = Vec::new();
        if function.kept_state == KeptState::Results {
            keys.push(Key::Name(module, name.to_owned()));
        }
        for reference in function.code.mentions.iter().filter_map(Mention::reference) {
            for (home, name) in self.resolve(module, reference).definitions() {
                if self.is_variable(home, name) {
                    keys.push(Key::Name(home, name.to_owned()));
                }
            }
        }
        keys
    }
}
