//! Resolves the names in a project's Python files, through their imports.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use index_vec::IndexVec;

use crate::plan::affected::record::ModuleIndex;
use crate::project::python::definitions::{Definitions, Kind, Mention, Reference};

/// Something that code can depend on, and that an edit or a write can change.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Name(ModuleIndex, String),
    AllNames(ModuleIndex),
    PytestNames(ModuleIndex),
    /// This name in any module.
    Word(String),
    /// Any name in any module.
    AnyName,
    /// This attribute of any object.
    Attribute(String),
    /// A dotted name outside the project.
    External(String),
    /// The docstring and the annotations of a function.
    Description(ModuleIndex, String),
}

/// What a name stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// A module or package of the project.
    Module(String),
    /// A function, class or variable, where it is defined.
    Definition(ModuleIndex, String),
    External(String),
    Builtin(String),
    Unknown,
}

pub struct ModuleFile {
    pub path: String,
    pub names: BTreeSet<String>,
    pub definitions: Arc<Definitions>,
}

/// The Python files that a run has imported.
pub struct Modules {
    pub files: IndexVec<ModuleIndex, ModuleFile>,
    by_name: BTreeMap<String, Vec<ModuleIndex>>,
    /// The names of all modules and of the packages around them, some of which have no file.
    known_names: HashSet<String>,
    /// For each file, the package at which its relative imports start.
    packages: IndexVec<ModuleIndex, Option<String>>,
    /// For each file, the modules from which it imports `*`.
    star_sources: IndexVec<ModuleIndex, Vec<String>>,
    lookups: RefCell<HashMap<(ModuleIndex, String), Vec<Target>>>,
}

/// Where a chain of names leads.
#[derive(Default)]
pub struct Resolved {
    /// Every name on the way.
    pub keys: Vec<Key>,
    /// Each target, with the attribute of it with which the chain goes on, if it does.
    pub targets: Vec<(Target, Option<String>)>,
}

impl Modules {
    pub fn new(files: IndexVec<ModuleIndex, ModuleFile>) -> Self {
        let mut by_name: BTreeMap<String, Vec<ModuleIndex>> = BTreeMap::new();
        let mut known_names = HashSet::new();
        for (module, file) in files.iter_enumerated() {
            for name in &file.names {
                by_name.entry(name.clone()).or_default().push(module);
                known_names.extend(Self::with_parents(name).map(str::to_owned));
            }
        }
        let mut modules = Self {
            packages: packages_of(&files),
            files,
            by_name,
            known_names,
            star_sources: IndexVec::new(),
            lookups: RefCell::default(),
        };
        for module in modules.files.indices() {
            let stars = modules.definitions(module).statements_binding("*");
            let sources = stars.flat_map(|star| &star.summary.imports);
            let sources = sources
                .filter_map(|source| modules.absolute_name(module, source))
                .collect();
            modules.star_sources.push(sources);
        }
        modules
    }

    /// For `a.b.c`, these are `a`, `a.b` and `a.b.c`.
    pub fn with_parents(name: &str) -> impl Iterator<Item = &str> {
        let parents = name.match_indices('.').map(|(end, _)| &name[..end]);
        parents.chain([name])
    }

    pub fn definitions(&self, module: ModuleIndex) -> &Definitions {
        &self.files[module].definitions
    }

    pub fn named(&self, name: &str) -> &[ModuleIndex] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn is_of_project(&self, name: &str) -> bool {
        self.known_names.contains(name)
    }

    pub fn star_sources(&self, module: ModuleIndex) -> &[String] {
        &self.star_sources[module]
    }

    /// The name that an import in this module means, unless it is relative to an unknown package.
    pub fn absolute_name(&self, module: ModuleIndex, name: &str) -> Option<String> {
        let rest = name.trim_start_matches('.');
        if rest.len() == name.len() {
            return Some(name.to_owned());
        }
        let mut package = self.packages[module].as_deref()?;
        for _ in 1..name.len() - rest.len() {
            package = package.rsplit_once('.')?.0;
        }
        Some(if rest.is_empty() {
            package.to_owned()
        } else {
            format!("{package}.{rest}")
        })
    }

    pub fn is_variable(&self, module: ModuleIndex, name: &str) -> bool {
        let mut statements = self.definitions(module).statements_binding(name);
        !statements.any(|statement| {
            matches!(
                statement.summary.kind,
                Kind::Function | Kind::Class | Kind::Test
            )
        })
    }

    /// The keys on which code with this mention depends.
    pub fn keys(&self, module: ModuleIndex, mention: &Mention) -> Vec<Key> {
        match mention {
            Mention::Called(reference)
            | Mention::Imported(reference)
            | Mention::Passed(reference) => self.resolve(module, reference).keys,
            Mention::Value(reference) => {
                let Resolved { mut keys, targets } = self.resolve(module, reference);
                for (target, _) in targets {
                    match target {
                        // Whoever holds a module can read any name in it, and in its submodules.
                        Target::Module(name) => {
                            let inside = format!("{name}.");
                            let held = self
                                .by_name
                                .iter()
                                .filter(|(other, _)| **other == name || other.starts_with(&inside));
                            keys.extend(
                                held.flat_map(|(_, files)| files)
                                    .copied()
                                    .map(Key::AllNames),
                            );
                        }
                        Target::Definition(home, name) => keys.push(Key::Description(home, name)),
                        _ => {}
                    }
                }
                keys
            }
            Mention::Attribute(name) => vec![Key::Attribute(name.clone())],
            Mention::Word(name) => vec![Key::Word(name.clone()), Key::Attribute(name.clone())],
            Mention::OwnModule => vec![Key::AllNames(module)],
            Mention::AnyModule => vec![Key::AnyName],
        }
    }

    pub fn resolve(&self, module: ModuleIndex, reference: &Reference) -> Resolved {
        let mut resolved = Resolved::default();
        let (Reference::Global(chain) | Reference::Imported { chain, .. }) = reference;
        let mut names = chain
            .split('.')
            .filter(|name| !name.is_empty() && *name != "*");
        let mut targets = match reference {
            Reference::Global(_) => {
                self.global(module, names.next().unwrap_or_default(), &mut resolved)
            }
            Reference::Imported { module: name, .. } => vec![self.imported_module(module, name)],
        };
        for name in names {
            let mut next_targets = Vec::new();
            for target in targets {
                next_targets.extend(self.attribute(target, name, &mut resolved));
            }
            targets = next_targets;
            if !resolved.targets.is_empty() {
                resolved.keys.push(Key::Attribute(name.to_owned()));
            }
        }
        resolved
            .targets
            .extend(targets.into_iter().map(|target| (target, None)));
        for (target, _) in &resolved.targets {
            match target {
                Target::Definition(home, name) => {
                    resolved.keys.push(Key::Name(*home, name.clone()))
                }
                Target::External(name) => {
                    let names = Self::with_parents(name).skip(1);
                    resolved
                        .keys
                        .extend(names.map(|name| Key::External(name.to_owned())));
                }
                _ => {}
            }
        }
        resolved
    }

    fn global(&self, module: ModuleIndex, name: &str, resolved: &mut Resolved) -> Vec<Target> {
        resolved.keys.push(Key::Name(module, name.to_owned()));
        let targets = self.look_up(module, name);
        if !targets.is_empty() {
            return targets;
        }
        let mut sources = self.star_sources[module].iter();
        match sources.find(|source| !self.is_of_project(source)) {
            Some(source) => vec![Target::External(format!("{source}.{name}"))],
            None => vec![Target::Builtin(name.to_owned())],
        }
    }

    fn imported_module(&self, importer: ModuleIndex, name: &str) -> Target {
        match self.absolute_name(importer, name) {
            Some(name) if self.is_of_project(&name) => Target::Module(name),
            Some(name) => Target::External(name),
            None => Target::Unknown,
        }
    }

    /// What an attribute of the target stands for. A chain ends at the first object of the project.
    fn attribute(&self, target: Target, name: &str, resolved: &mut Resolved) -> Vec<Target> {
        let mut targets = Vec::new();
        match target {
            Target::Definition(..) | Target::Builtin(_) => {
                resolved.targets.push((target, Some(name.to_owned())));
                return targets;
            }
            Target::External(outer) => targets.push(Target::External(format!("{outer}.{name}"))),
            Target::Module(module_name) => {
                for &module in self.named(&module_name) {
                    resolved.keys.push(Key::Name(module, name.to_owned()));
                    targets.extend(self.look_up(module, name));
                }
                let submodule = Target::Module(format!("{module_name}.{name}"));
                if matches!(&submodule, Target::Module(name) if self.is_of_project(name))
                    && !targets.contains(&submodule)
                {
                    targets.push(submodule);
                }
            }
            Target::Unknown => {}
        }
        if targets.is_empty() {
            targets.push(Target::Unknown);
        }
        if targets.contains(&Target::Unknown) {
            resolved.keys.push(Key::Word(name.to_owned()));
            resolved.keys.push(Key::Attribute(name.to_owned()));
        }
        targets
    }

    /// What the module binds the name to, on any of its branches.
    fn look_up(&self, module: ModuleIndex, name: &str) -> Vec<Target> {
        let key = (module, name.to_owned());
        if let Some(targets) = self.lookups.borrow().get(&key) {
            return targets.clone();
        }
        // Imports may form a circle, which ends at this empty result.
        self.lookups.borrow_mut().insert(key.clone(), Vec::new());
        let mut found = Vec::new();
        for statement in self.definitions(module).statements_binding(name) {
            match &statement.target {
                Some(reference) => {
                    let targets = self.resolve(module, reference).targets;
                    found.extend(targets.into_iter().map(|(target, _)| target));
                }
                None => found.push(Target::Definition(module, name.to_owned())),
            }
        }
        for source in &self.star_sources[module] {
            for &source in self.named(source) {
                let definitions = self.definitions(source);
                let may_bind = definitions.bindings.contains_key(name)
                    || !self.star_sources[source].is_empty();
                if may_bind && Self::is_exported(definitions.exports.as_ref(), name) {
                    found.extend(self.look_up(source, name));
                }
            }
        }
        let mut targets = Vec::new();
        for target in found {
            if !targets.contains(&target) {
                targets.push(target);
            }
        }
        self.lookups.borrow_mut().insert(key, targets.clone());
        targets
    }

    /// Whether `import *` may bring the name. An `__all__` that is computed could hold any.
    pub fn is_exported(exports: Option<&BTreeSet<String>>, name: &str) -> bool {
        exports.is_none_or(|exports| exports.contains(name)) && !name.starts_with("__")
    }
}

impl Resolved {
    pub fn definitions(&self) -> impl Iterator<Item = (ModuleIndex, &str)> {
        self.targets.iter().filter_map(|(target, _)| match target {
            Target::Definition(module, name) => Some((*module, name.as_str())),
            _ => None,
        })
    }
}

/// A file that ran as the main program has no name, so its package is that of its folder.
fn packages_of(files: &IndexVec<ModuleIndex, ModuleFile>) -> IndexVec<ModuleIndex, Option<String>> {
    let folder_of = |file: &ModuleFile| {
        file.path
            .rsplit_once('/')
            .map_or("", |(folder, _)| folder)
            .to_owned()
    };
    let own_package = |file: &ModuleFile| {
        let name = file.names.iter().max_by_key(|name| name.len())?;
        if file.path.ends_with("__init__.py") {
            return Some(name.clone());
        }
        Some(name.rsplit_once('.')?.0.to_owned())
    };
    let by_folder: HashMap<_, _> = files
        .iter()
        .filter_map(|file| Some((folder_of(file), own_package(file)?)))
        .collect();
    files
        .iter()
        .map(|file| own_package(file).or_else(|| by_folder.get(&folder_of(file)).cloned()))
        .collect()
}
