//! Spreads the edits to a project's Python files to everything that they may change.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::rc::Rc;

use super::edits::Edits;
use super::effects::EffectFinder;
use super::libraries;
use super::modules::{Key, Modules};
use crate::plan::affected::record::{ModuleIndex, RecordedModule};
use crate::project::python::definitions::{Function, Kind, Mention, Summary};

/// The change because of which a test must run.
#[derive(Clone, Debug)]
pub struct Cause {
    pub path: Rc<str>,
    pub text: Rc<str>,
}

/// How a key has changed, from the weakest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    /// It matters to no import: a test writes it, or it is a docstring, which decorators only copy.
    AfterImport,
    /// It holds the same functions as before, but one has another signature or docstring.
    InDetail,
    /// An import puts something else into it. Putting things there is no use of the others.
    Filled,
    Rebound,
}

/// Everything that some edits may change.
pub struct Reach<'r> {
    pub(super) modules: &'r Modules,
    finder: EffectFinder<'r>,
    /// The statements that mention each key.
    pub(super) mentioned_by: HashMap<Key, Vec<(ModuleIndex, usize)>>,
    /// For each key, the descriptions of the plain functions whose annotations mention it.
    annotated_with: HashMap<Key, Vec<Key>>,
    star_importers: HashMap<ModuleIndex, Vec<ModuleIndex>>,
    changed: HashMap<Key, (Change, Cause)>,
    to_spread: VecDeque<Key>,
    reached_statements: HashSet<(ModuleIndex, usize)>,
    /// The functions and classes whose definition gives another result.
    redefined: HashMap<(ModuleIndex, String), Cause>,
    /// The modules whose import may now do anything.
    pub with_other_effects: HashMap<ModuleIndex, Cause>,
    /// The modules whose import may now fail.
    pub in_doubt: HashSet<ModuleIndex>,
}

impl Cause {
    pub fn new(path: &str, text: String) -> Self {
        Self {
            path: path.into(),
            text: text.into(),
        }
    }
}

impl<'r> Reach<'r> {
    /// `old_versions` has the files that differ from those in `modules`.
    pub fn of(
        modules: &'r Modules,
        old_versions: &[(ModuleIndex, &'r RecordedModule)],
        ran_at_import: HashSet<(ModuleIndex, &'r str)>,
    ) -> Self {
        let mut reach = Self {
            modules,
            finder: EffectFinder {
                modules,
                ran_at_import,
            },
            mentioned_by: HashMap::new(),
            annotated_with: HashMap::new(),
            star_importers: HashMap::new(),
            changed: HashMap::new(),
            to_spread: VecDeque::new(),
            reached_statements: HashSet::new(),
            redefined: HashMap::new(),
            with_other_effects: HashMap::new(),
            in_doubt: HashSet::new(),
        };
        reach.index_statements();
        let edits: Vec<_> = old_versions
            .iter()
            .map(|&(module, old)| (module, Edits::between(old, modules.definitions(module))))
            .collect();
        let mut added = HashSet::new();
        for (module, edits) in &edits {
            added.extend(
                edits
                    .added
                    .iter()
                    .map(|summary| (*module, summary.hash.as_str())),
            );
        }
        for (module, edits) in &edits {
            reach.add_edits(*module, edits, &added);
        }
        while let Some(key) = reach.to_spread.pop_front() {
            reach.spread(&key);
        }
        reach
    }

    /// Notes what a function writes, and for a test also what the functions that it calls write.
    pub fn add_writes_of_function(
        &mut self,
        module: ModuleIndex,
        function: &Function,
        is_test: bool,
    ) {
        let modules = self.modules;
        let path = &modules.files[module].path;
        let cause = Cause::new(
            path,
            format!("what {} leaves behind changed in {path}", function.name),
        );
        let mut writers = vec![(module, function)];
        for mention in function.code.mentions.iter().filter(|_| is_test) {
            if let Mention::Called(callee) = mention {
                for (home, name) in modules.resolve(module, callee).definitions() {
                    writers.extend(
                        modules
                            .definitions(home)
                            .function(name)
                            .map(|callee| (home, callee)),
                    );
                }
            }
        }
        for (module, writer) in writers {
            for key in writer
                .code
                .writes
                .iter()
                .flat_map(|write| modules.written_keys(module, write))
            {
                self.mark(key, Change::AfterImport, &cause);
            }
        }
    }

    pub fn cause_of_key(&self, key: &Key) -> Option<&Cause> {
        self.changed.get(key).map(|(_, cause)| cause)
    }

    /// Why an unchanged function may now behave differently, if it may.
    pub fn cause_of_function(
        &self,
        module: ModuleIndex,
        function: &Function,
        unreached: &BTreeSet<Mention>,
        is_at_import: bool,
    ) -> Option<Cause> {
        if let Some(cause) = self.redefined.get(&(module, function.owner().to_owned())) {
            return Some(cause.clone());
        }
        if self.changed.is_empty() {
            return None;
        }
        let mentions = function.code.mentions.difference(unreached);
        let mut keys = mentions.flat_map(|mention| {
            let keys = self.modules.keys(module, mention);
            keys.into_iter().map(move |key| (mention, key))
        });
        let cause = keys.find_map(|(mention, key)| {
            let (change, cause) = self.changed.get(&key)?;
            let matters = match change {
                Change::Rebound => true,
                _ if matches!(mention, Mention::Imported(_)) => false,
                _ if !is_at_import => true,
                Change::Filled => !self.modules.writes_of(module, function).contains(&key),
                Change::AfterImport | Change::InDetail => false,
            };
            matters.then_some(cause)
        })?;
        let path = &self.modules.files[module].path;
        let text = format!("{}, which reaches {} in {path}", cause.text, function.name);
        Some(Cause::new(&cause.path, text))
    }

    fn index_statements(&mut self) {
        for (module, file) in self.modules.files.iter_enumerated() {
            for (position, statement) in file.definitions.statements.iter().enumerate() {
                for key in statement
                    .mentions
                    .iter()
                    .flat_map(|mention| self.modules.keys(module, mention))
                {
                    self.mentioned_by
                        .entry(key)
                        .or_default()
                        .push((module, position));
                }
            }
            for statement in &file.definitions.statements {
                for key in statement
                    .annotations
                    .iter()
                    .flat_map(|mention| self.modules.keys(module, mention))
                {
                    self.annotated_with
                        .entry(key)
                        .or_default()
                        .push(Key::Description(module, statement.summary.names[0].clone()));
                }
            }
            for source in self.modules.star_sources(module) {
                for &source in self.modules.named(source) {
                    self.star_importers.entry(source).or_default().push(module);
                }
            }
        }
    }

    /// The statement is as it was, but may now give another result.
    pub(super) fn add_statement(&mut self, module: ModuleIndex, summary: &Summary, cause: &Cause) {
        self.add_bindings(module, summary, cause);
        self.add_effects(module, summary, Change::Filled, cause);
    }

    pub(super) fn add_bindings(&mut self, module: ModuleIndex, summary: &Summary, cause: &Cause) {
        self.in_doubt.insert(module);
        if summary.kind == Kind::Docstring {
            self.mark_any_docstring(cause);
        }
        for name in &summary.names {
            self.redefined
                .entry((module, name.clone()))
                .or_insert_with(|| cause.clone());
            self.mark_name(module, name, cause);
        }
    }

    /// `change` is how the statement's writes change what they write to.
    pub(super) fn add_effects(
        &mut self,
        module: ModuleIndex,
        summary: &Summary,
        change: Change,
        cause: &Cause,
    ) {
        let effects = self.finder.effects(module, summary);
        if effects.are_unknown {
            self.add_unknown_effects(module, cause);
        }
        for key in effects.writes {
            self.mark(key, change, cause);
        }
    }

    pub(super) fn add_unknown_effects(&mut self, module: ModuleIndex, cause: &Cause) {
        let path = &self.modules.files[module].path;
        let text = format!(
            "{}, which may change what importing {path} does",
            cause.text
        );
        self.with_other_effects
            .entry(module)
            .or_insert(Cause::new(&cause.path, text));
    }

    pub(super) fn mark_any_docstring(&mut self, cause: &Cause) {
        self.mark(Key::Attribute("__doc__".into()), Change::AfterImport, cause);
        self.mark(
            Key::External("inspect.getdoc".into()),
            Change::AfterImport,
            cause,
        );
        self.mark(Key::Word("__doc__".into()), Change::AfterImport, cause);
    }

    fn mark_name(&mut self, module: ModuleIndex, name: &str, cause: &Cause) {
        if !self.mark(Key::Name(module, name.to_owned()), Change::Rebound, cause) {
            return;
        }
        self.mark(Key::AllNames(module), Change::Rebound, cause);
        self.mark(Key::Word(name.to_owned()), Change::Rebound, cause);
        if !name.to_lowercase().starts_with("test") {
            self.mark(Key::AnyName, Change::Rebound, cause);
        }
        if libraries::is_read_by_pytest(name) {
            self.mark(Key::PytestNames(module), Change::Rebound, cause);
        }
        if Modules::is_exported(self.modules.definitions(module).exports.as_ref(), name) {
            self.mark_in_star_importers(module, name, cause);
        }
    }

    pub(super) fn mark_in_star_importers(
        &mut self,
        module: ModuleIndex,
        name: &str,
        cause: &Cause,
    ) {
        for importer in self
            .star_importers
            .get(&module)
            .cloned()
            .unwrap_or_default()
        {
            self.mark_name(importer, name, cause);
        }
    }

    /// Returns whether the key had not changed in this way yet.
    pub(super) fn mark(&mut self, key: Key, change: Change, cause: &Cause) -> bool {
        if self
            .changed
            .get(&key)
            .is_some_and(|(known, _)| *known >= change)
        {
            return false;
        }
        tracing::trace!(?key, cause = %cause.text, "a change reaches");
        self.changed.insert(key.clone(), (change, cause.clone()));
        self.to_spread.push_back(key);
        true
    }

    fn spread(&mut self, key: &Key) {
        let modules = self.modules;
        let (change, cause) = self.changed[key].clone();
        for description in self.annotated_with.get(key).cloned().unwrap_or_default() {
            self.mark(description, change.min(Change::Filled), &cause);
        }
        for (module, position) in self.mentioned_by.get(key).cloned().unwrap_or_default() {
            let summary = &modules.definitions(module).statements[position].summary;
            let matters = match change {
                Change::Rebound => true,
                // An import hands on the same object, whose users mention its key themselves.
                Change::Filled | Change::InDetail => summary.kind != Kind::Import,
                Change::AfterImport => false,
            };
            if matters && self.reached_statements.insert((module, position)) {
                self.add_statement(module, summary, &cause);
            }
        }
    }
}
