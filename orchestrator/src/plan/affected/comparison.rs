//! Holds one record against the checkout, to find the groups that have used something that changed.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use index_vec::{IndexVec, index_vec};

use super::checkout::{ABSENT, Checkout};
use super::names::{Cause, Key, ModuleFile, Modules, Reach};
use super::record::RanFunction;
use super::record::RecordedModule;
use super::record::{Aspect, Conditions, GroupIndex, ModuleIndex, Record, Use, UseIndex};

/// Code without a file that holds one of these words may read any name.
const WORDS_THAT_READ_ANY_NAME: [&str; 5] = ["getattr", "vars", "dir", "getmembers", "__dict__"];

/// How a record differs from the present.
pub struct Comparison {
    /// For each group, a change that it or a group that it links to has met.
    pub causes: IndexVec<GroupIndex, Option<Cause>>,
    /// Whether the group has met the change itself.
    pub is_direct: IndexVec<GroupIndex, bool>,
    /// The modules whose import may now fail, although no test is known to behave differently.
    pub in_doubt: BTreeSet<ModuleIndex>,
    linked_from: IndexVec<GroupIndex, Vec<GroupIndex>>,
}

/// The change that a use has met, if any. Some changes do not matter during an import.
#[derive(Clone, Default)]
struct UseCauses {
    at_import: Option<Cause>,
    elsewhere: Option<Cause>,
}

impl UseCauses {
    fn everywhere(cause: Option<Cause>) -> Self {
        Self {
            at_import: cause.clone(),
            elsewhere: cause,
        }
    }
}

impl Comparison {
    pub fn new(record: &Record, now: &Conditions, checkout: &dyn Checkout) -> Self {
        let variables = changed_variables(&record.conditions, now);
        let mut causes_of_uses: IndexVec<UseIndex, UseCauses> = record
            .uses
            .iter()
            .map(|used| {
                UseCauses::everywhere(cause_outside_python(record, used, &variables, checkout))
            })
            .collect();
        let mut in_doubt = add_python_causes(record, checkout, &mut causes_of_uses);
        in_doubt.extend(
            record
                .modules
                .indices()
                .filter(|&module| record.modules[module].is_unproven),
        );

        let mut causes = IndexVec::new();
        let mut linked_from = index_vec![Vec::new(); record.groups.len()];
        for (index, group) in record.groups.iter_enumerated() {
            let mut of_uses = group.uses.iter().map(|&used| &causes_of_uses[used]);
            causes.push(of_uses.find_map(|causes| match group.is_import {
                true => causes.at_import.clone(),
                false => causes.elsewhere.clone(),
            }));
            for &linked in &group.links {
                linked_from[linked].push(index);
            }
        }
        let is_direct = causes.iter().map(Option::is_some).collect();
        let mut comparison = Self {
            causes,
            is_direct,
            in_doubt,
            linked_from,
        };
        comparison.causes = comparison.spread_along_links(comparison.causes.clone());
        comparison
    }

    /// Marks the groups that have imported the module, themselves or through their links.
    pub fn importers(
        &self,
        record: &Record,
        module: ModuleIndex,
    ) -> IndexVec<GroupIndex, Option<()>> {
        let import = record.uses.position(|used| *used == Use::Import(module));
        let groups = record.groups.iter();
        let direct = groups.map(|group| {
            import
                .filter(|import| group.uses.contains(import))
                .map(drop)
        });
        self.spread_along_links(direct.collect())
    }

    /// Gives each group without a value that of the nearest group which it links to.
    fn spread_along_links<T: Clone>(
        &self,
        mut values: IndexVec<GroupIndex, Option<T>>,
    ) -> IndexVec<GroupIndex, Option<T>> {
        let mut open: VecDeque<_> = values
            .indices()
            .filter(|&group| values[group].is_some())
            .collect();
        while let Some(group) = open.pop_front() {
            for &user in &self.linked_from[group] {
                if values[user].is_none() {
                    values[user] = values[group].clone();
                    open.push_back(user);
                }
            }
        }
        values
    }
}

fn changed_variables<'c>(then: &'c Conditions, now: &'c Conditions) -> Vec<&'c str> {
    let names: BTreeSet<_> = then.variables.keys().chain(now.variables.keys()).collect();
    let changed = names
        .into_iter()
        .filter(|&name| then.variables.get(name) != now.variables.get(name));
    changed.map(String::as_str).collect()
}

fn cause_outside_python(
    record: &Record,
    used: &Use,
    variables: &[&str],
    checkout: &dyn Checkout,
) -> Option<Cause> {
    // Native code and shells read variables unseen, so a file that holds the name counts as a reader.
    // `PATH` is in very many files, and the trace shows who has started a program.
    let names_variable = |path: &str| {
        let names: Vec<_> = variables
            .iter()
            .copied()
            .filter(|&name| name != "PATH")
            .collect();
        let name = checkout.variable_named_in(path, &names)?;
        Some(Cause::new(
            "",
            format!("the variable {name} changed, which {path} names"),
        ))
    };
    match used {
        Use::Path(aspect, path, then) => {
            let now = checkout.state(*aspect, path);
            let text = match aspect {
                Aspect::Content if now == *then => return names_variable(path),
                _ if now == *then => return None,
                Aspect::Module => format!("the files for the module {path} changed"),
                _ if now == ABSENT => format!("{path} is gone"),
                _ if then == ABSENT => format!("{path} exists now"),
                Aspect::Listing => format!("the folder {path} holds other files"),
                Aspect::Content | Aspect::Presence => format!("{path} changed"),
            };
            Some(Cause::new(path, text))
        }
        Use::Import(module) => names_variable(&record.modules[*module].path),
        // Code that searches the environment builds names from a prefix, or from those of fields.
        Use::Variable(name) if name == "*" => {
            let name = variables
                .iter()
                .filter(|&&name| name != "PATH")
                .find(|name| {
                    let start = name
                        .split_inclusive('_')
                        .next()
                        .unwrap_or(name)
                        .to_lowercase();
                    record
                        .modules
                        .iter()
                        .any(|module| checkout.holds_text(&module.path, &start))
                })?;
            Some(Cause::new(
                "",
                format!("the variable {name} changed, and it searches the environment"),
            ))
        }
        Use::Variable(name) if variables.contains(&name.as_str()) => {
            Some(Cause::new("", format!("the variable {name} changed")))
        }
        Use::Unseen(reason) => Some(Cause::new("", reason.clone())),
        _ => None,
    }
}

/// Returns the modules whose import is in doubt.
fn add_python_causes(
    record: &Record,
    checkout: &dyn Checkout,
    causes: &mut IndexVec<UseIndex, UseCauses>,
) -> BTreeSet<ModuleIndex> {
    let mut edited: Vec<_> = record.modules.iter_enumerated().collect();
    edited.retain(|(_, old)| checkout.state(Aspect::Content, &old.path) != old.state);
    if edited.is_empty() {
        return BTreeSet::new();
    }

    let paths: Vec<&str> = record
        .modules
        .iter()
        .map(|module| module.path.as_str())
        .collect();
    let definitions = checkout.definitions(&paths);
    let files = record
        .modules
        .iter()
        .zip(&definitions)
        .map(|(old, definitions)| ModuleFile {
            path: old.path.clone(),
            names: old.names.clone(),
            definitions: definitions.clone().unwrap_or_default(),
        });
    let modules = Modules::new(files.collect());
    let mut reach = Reach::of(&modules, &edited, functions_run_at_import(record));
    add_writes_of_edited_functions(record, &edited, &modules, &mut reach);
    for &(module, old) in &edited {
        if definitions[module.index()].is_none() {
            let text = format!("{} is gone, or is no valid Python", old.path);
            reach
                .with_other_effects
                .insert(module, Cause::new(&old.path, text));
        }
    }

    for (used, causes) in record.uses.iter().zip(causes) {
        if causes.elsewhere.is_none() {
            *causes = python_causes(used, &modules, &reach);
        }
    }
    reach.in_doubt.into_iter().collect()
}

/// An edited function, or a new test, may leave something else for the tests after it.
fn add_writes_of_edited_functions(
    record: &Record,
    edited: &[(ModuleIndex, &RecordedModule)],
    modules: &Modules,
    reach: &mut Reach,
) {
    let mut old_hashes = HashMap::new();
    for used in &record.uses {
        if let Use::Function(module, function) = used {
            old_hashes.insert((*module, &function.name), &function.hash);
        }
    }
    for &(module, old) in edited {
        for function in &modules.definitions(module).functions {
            let is_test = function
                .name
                .rsplit('.')
                .next()
                .is_some_and(|name| name.starts_with("test"));
            let is_edited = old_hashes
                .get(&(module, &function.name))
                .is_some_and(|&hash| *hash != function.hash);
            let is_new_test = is_test
                && !old
                    .statements
                    .iter()
                    .any(|statement| statement.names == [function.owner()]);
            if is_edited || is_new_test {
                reach.add_writes_of_function(module, function, is_test);
            }
        }
    }
}

fn functions_run_at_import(record: &Record) -> HashSet<(ModuleIndex, &str)> {
    let imports = record.groups.iter().filter(|group| group.is_import);
    let mut functions = HashSet::new();
    for &used in imports.flat_map(|group| &group.uses) {
        if let Use::Function(module, function) = &record.uses[used] {
            functions.insert((*module, function.name.as_str()));
        }
    }
    functions
}

fn python_causes(used: &Use, modules: &Modules, reach: &Reach) -> UseCauses {
    let cause = match used {
        Use::Function(
            module,
            RanFunction {
                name,
                hash,
                unreached,
            },
        ) => {
            let function = modules.definitions(*module).function(name);
            let Some(function) = function.filter(|function| function.hash == *hash) else {
                let path = &modules.files[*module].path;
                return UseCauses::everywhere(Some(Cause::new(
                    path,
                    format!("{name} changed in {path}"),
                )));
            };
            let elsewhere = reach.cause_of_function(*module, function, unreached, false);
            let at_import = elsewhere
                .as_ref()
                .and_then(|_| reach.cause_of_function(*module, function, unreached, true));
            return UseCauses {
                at_import,
                elsewhere,
            };
        }
        Use::Import(module) => reach.with_other_effects.get(module),
        Use::Name(module, name) => reach.cause_of_key(&Key::Name(*module, name.clone())),
        Use::AllNames(module) => reach.cause_of_key(&Key::AllNames(*module)),
        Use::PytestNames(module) => reach.cause_of_key(&Key::PytestNames(*module)),
        Use::Word(word) if WORDS_THAT_READ_ANY_NAME.contains(&word.as_str()) => {
            reach.cause_of_key(&Key::AnyName)
        }
        Use::Word(word) => reach.cause_of_key(&Key::Word(word.clone())),
        Use::Path(..) | Use::Variable(_) | Use::Unseen(_) => None,
    };
    UseCauses::everywhere(cause.cloned())
}
