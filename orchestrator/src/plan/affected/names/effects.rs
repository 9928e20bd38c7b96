//! Says what a top-level statement may do at import, beyond binding its names.

use std::collections::HashSet;

use super::libraries;
use super::modules::{Key, Modules, Target};
use crate::plan::affected::record::ModuleIndex;
use crate::project::python::definitions::{Function, Kind, Mention, Reference, Summary};

/// A longer line of base classes is taken to watch its subclasses.
const MAX_ANCESTORS: usize = 20;

#[derive(Default)]
pub struct Effects {
    /// It may do anything, so it matters to every test that imports its module.
    pub are_unknown: bool,
    /// What it is known to change, which matters to other tests too.
    pub writes: Vec<Key>,
}

pub struct EffectFinder<'f> {
    pub modules: &'f Modules,
    /// The functions that ran during any import, by their names.
    pub ran_at_import: HashSet<(ModuleIndex, &'f str)>,
}

impl EffectFinder<'_> {
    /// This leaves out the effects of the modules that the statement imports.
    pub fn effects(&self, module: ModuleIndex, statement: &Summary) -> Effects {
        let mut effects = Effects::default();
        if statement.never_runs {
            return effects;
        }
        effects.are_unknown = statement.kind == Kind::Effect
            || statement.names.iter().any(|name| is_module_hook(name));
        for write in &statement.writes {
            effects
                .writes
                .extend(self.modules.written_keys(module, write));
        }
        let is_decorator = !matches!(statement.kind, Kind::Assignment | Kind::Effect);
        for callee in statement.callees.iter().chain(&statement.calls_in_body) {
            self.add_call(module, callee, is_decorator, &mut effects);
        }
        if !statement.bases.is_empty() {
            effects.writes.push(Key::Attribute("__subclasses__".into()));
        }
        for base in &statement.bases {
            self.add_base(module, base, MAX_ANCESTORS, &mut effects);
        }
        effects
    }

    fn add_call(
        &self,
        module: ModuleIndex,
        callee: &Reference,
        is_decorator: bool,
        effects: &mut Effects,
    ) {
        for (target, _) in self.modules.resolve(module, callee).targets {
            let is_known = match target {
                Target::Builtin(name) => libraries::is_plain_builtin(&name),
                Target::External(name) => libraries::is_plain_callable(&name),
                Target::Definition(home, name) if self.modules.is_variable(home, &name) => {
                    if !is_decorator && libraries::is_reading_method(callee.last_name()) {
                        continue;
                    }
                    effects.writes.push(Key::Name(home, name));
                    false
                }
                // The record shows what the project's own decorators run.
                Target::Definition(home, name) => {
                    self.add_writes_of(home, &name, effects) && is_decorator
                }
                Target::Module(_) | Target::Unknown => false,
            };
            effects.are_unknown |= !is_known;
        }
    }

    fn add_base(
        &self,
        module: ModuleIndex,
        base: &Reference,
        steps_left: usize,
        effects: &mut Effects,
    ) {
        for (target, _) in self.modules.resolve(module, base).targets {
            match target {
                Target::Builtin(_) => {}
                Target::External(name) => {
                    effects.are_unknown |= !libraries::is_plain_callable(&name)
                }
                Target::Definition(home, name)
                    if steps_left > 0 && !self.modules.is_variable(home, &name) =>
                {
                    for class in self.modules.definitions(home).statements_binding(&name) {
                        if class.watches_subclasses {
                            effects.are_unknown = true;
                            self.add_writes_of(home, &name, effects);
                        }
                        // `class A(A)` names another `A`, which is among the targets already.
                        for base in class
                            .summary
                            .bases
                            .iter()
                            .filter(|base| **base != Reference::Global(name.clone()))
                        {
                            self.add_base(home, base, steps_left - 1, effects);
                        }
                    }
                }
                _ => effects.are_unknown = true,
            }
        }
    }

    /// Adds what a function or class writes, with all that it called during imports. Returns
    /// whether that is all: it has been seen to run, and hands nothing to another registry.
    fn add_writes_of(&self, module: ModuleIndex, name: &str, effects: &mut Effects) -> bool {
        let mut has_run = false;
        let mut registers_elsewhere = false;
        let start = (module, name.to_owned());
        let mut seen = HashSet::from([start.clone()]);
        let mut open = vec![start.clone()];
        while let Some(owner) = open.pop() {
            let module = owner.0;
            for function in self.modules.definitions(module).functions_of(&owner.1) {
                let ran = self
                    .ran_at_import
                    .contains(&(module, function.name.as_str()));
                if !ran && (module, &function.name) != (start.0, &start.1) {
                    continue;
                }
                has_run |= ran;
                effects
                    .writes
                    .extend(self.modules.writes_of(module, function));
                registers_elsewhere |= calls_registry(function);
                for reference in function.code.mentions.iter().filter_map(Mention::reference) {
                    for (home, name) in self.modules.resolve(module, reference).definitions() {
                        if seen.insert((home, name.to_owned())) {
                            open.push((home, name.to_owned()));
                        }
                    }
                }
            }
        }
        has_run && !registers_elsewhere
    }
}

impl Modules {
    /// What a function changes, if the object that it runs on is a lasting one.
    pub(super) fn writes_of(&self, module: ModuleIndex, function: &Function) -> Vec<Key> {
        let code = &function.code;
        let writes = code
            .writes
            .difference(&code.counters)
            .flat_map(|write| self.written_keys(module, write));
        let filled = code.filled_attributes.iter().cloned().map(Key::Attribute);
        writes.chain(filled).collect()
    }
}

/// Python itself reads these names of a module.
fn is_module_hook(name: &str) -> bool {
    matches!(
        name,
        "__getattr__" | "__dir__" | "__path__" | "__package__" | "__name__" | "*"
    )
}

fn calls_registry(function: &Function) -> bool {
    function.code.mentions.iter().any(|mention| {
        let name = mention.last_name();
        let is_called = matches!(mention, Mention::Called(_) | Mention::Attribute(_));
        is_called
            && (name.starts_with("register") || matches!(name, "fixture" | "custom_op" | "impl"))
    })
}
