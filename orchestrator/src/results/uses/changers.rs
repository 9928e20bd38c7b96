//! Finds the functions whose running may change the object that a top-level name holds.

use super::python::FunctionIndex;
use crate::plan::affected::names::{Key, Modules};
use crate::plan::affected::record::ModuleIndex;
use crate::project::python::definitions::{
    CACHING_WORDS, Function, KeptState, Kind, Mention, Reference,
};
use std::collections::HashSet;

/// How many calls are followed from a statement to the classes whose objects it may make.
const MAX_CALL_STEPS: usize = 4;

/// The functions whose running may change the object that a top-level name holds: the methods of
/// the classes that its statement may instantiate, and a function that the statement caches.
pub fn changers_of(modules: &Modules, module: ModuleIndex, name: &str) -> Vec<FunctionIndex> {
    let definitions = modules.definitions(module);
    let mut changers = Vec::new();
    let mut open: Vec<(ModuleIndex, &Reference)> = Vec::new();
    for statement in definitions.statements_binding(name) {
        let is_definition = matches!(
            statement.summary.kind,
            Kind::Function | Kind::Class | Kind::Test
        );
        for callee in &statement.calls {
            if is_definition && statement.summary.callees.contains(callee) {
                changers.extend(changers_of_decorator(modules, module, callee));
            } else {
                open.push((module, callee));
            }
        }
        for callee in &statement.summary.calls_in_body {
            let inner_class = format!("{name}.{}.", callee.last_name());
            for (index, method) in definitions.functions.iter().enumerate() {
                if method.changes_own_object && method.name.starts_with(&inner_class) {
                    changers.push((module, index));
                }
            }
        }
        // A library may call a function that it is given only once, and keep the result.
        let caches = |callee: &Reference| {
            CACHING_WORDS
                .iter()
                .any(|word| callee.last_name().contains(word))
        };
        let is_foreign = || {
            !modules
                .foreign_objects_called(module, &Reference::Global(name.to_owned()))
                .is_empty()
        };
        if statement.summary.kind == Kind::Assignment
            && (statement.calls.iter().any(caches) || is_foreign())
        {
            for reference in statement.mentions.iter().filter_map(Mention::reference) {
                for (home, name) in modules.resolve(module, reference).definitions() {
                    changers.extend(
                        modules
                            .definitions(home)
                            .function_indexes
                            .get(name)
                            .map(|&index| (home, index)),
                    );
                }
            }
        }
    }
    if let Some(function) = definitions
        .function(name)
        .filter(|function| function.kept_state == KeptState::Results)
    {
        open.extend(references_in(function).map(|reference| (module, reference)));
    }

    // Later statements may put further objects into it.
    if modules.is_variable(module, name) {
        let key = Key::Name(module, name.to_owned());
        for statement in definitions
            .statements
            .iter()
            .filter(|statement| statement.summary.kind == Kind::Effect)
        {
            if statement
                .summary
                .writes
                .iter()
                .any(|write| modules.written_keys(module, write).contains(&key))
            {
                open.extend(statement.calls.iter().map(|callee| (module, callee)));
            }
        }
    }

    let mut seen = HashSet::new();
    for _ in 0..MAX_CALL_STEPS {
        for (module, reference) in std::mem::take(&mut open) {
            for (home, name) in modules.resolve(module, reference).definitions() {
                if seen.insert((home, name.to_owned())) {
                    follow_definition(modules, home, name, &mut changers, &mut open);
                }
            }
        }
    }
    changers
}

/// A decorator that is a class keeps results if it changes on a call, or fills a container.
fn changers_of_decorator(
    modules: &Modules,
    module: ModuleIndex,
    decorator: &Reference,
) -> Vec<FunctionIndex> {
    let mut changers = Vec::new();
    for (home, name) in modules.resolve(module, decorator).definitions() {
        for (index, method) in modules.definitions(home).functions.iter().enumerate() {
            let is_call = method.name.ends_with(".__call__") || method.name.ends_with(".__get__");
            let keeps_results = is_call || !method.code.filled_attributes.is_empty();
            if method.owner() == name && method.changes_own_object && keeps_results {
                changers.push((home, index));
            }
        }
    }
    changers
}

/// Adds a class's changing methods, and what a function, a constructor or a base class leads to.
fn follow_definition<'m>(
    modules: &'m Modules,
    module: ModuleIndex,
    name: &str,
    changers: &mut Vec<FunctionIndex>,
    open: &mut Vec<(ModuleIndex, &'m Reference)>,
) {
    let definitions = modules.definitions(module);
    for statement in definitions.statements_binding(name) {
        open.extend(statement.summary.bases.iter().map(|base| (module, base)));
    }
    for (index, function) in definitions
        .functions
        .iter()
        .enumerate()
        .filter(|(_, function)| function.owner() == name)
    {
        if function.changes_own_object {
            changers.push((module, index));
        }
        if function.name == name || function.name.ends_with("init__") {
            open.extend(references_in(function).map(|reference| (module, reference)));
        }
    }
}

fn references_in(function: &Function) -> impl Iterator<Item = &Reference> {
    function.code.mentions.iter().filter_map(Mention::reference)
}
