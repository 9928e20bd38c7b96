//! The classes and functions of a test file, and how far its text can be trusted to show them all.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::entry_point::EntryPoint;
use super::{Module, children};
use crate::error::Location;

/// Python itself refuses deeper indentation.
const DEEPEST: usize = 100;
const COMPOUND: [&str; 12] = [
    "block",
    "if_statement",
    "elif_clause",
    "else_clause",
    "try_statement",
    "except_clause",
    "finally_clause",
    "with_statement",
    "for_statement",
    "while_statement",
    "match_statement",
    "case_clause",
];
/// Calls into these libraries add no tests to their caller.
const INERT: [&str; 13] = [
    "pytest", "unittest", "mock", "patch", "sys", "os", "warnings", "logging", "logger", "random",
    "np", "torch", "print",
];
const PLAIN_BASES: [&str; 4] = ["object", "TestCase", "IsolatedAsyncioTestCase", "ABC"];

#[derive(Debug, Default)]
pub struct Outline {
    pub scope: Scope,
    /// Only for a file that runs as a script.
    pub entry_point: Option<EntryPoint>,
    /// It uses one of Python's means to bind names that its text does not show.
    reflective: bool,
}

/// The body of a module or class.
#[derive(Debug, Default)]
pub struct Scope {
    pub definitions: Vec<Definition>,
    /// The lines on which other statements, such as imports and assignments, use each name.
    mentions: BTreeMap<String, Vec<u32>>,
    /// A star import or a call may have added any name.
    open: bool,
}

#[derive(Debug)]
pub struct Definition {
    pub name: String,
    pub location: Location,
    /// Each without its arguments.
    pub decorators: Vec<String>,
    pub class: Option<Class>,
    /// The blocks of `if`, `try` and the like around it, outermost first.
    branch: Vec<usize>,
}

#[derive(Debug)]
pub struct Class {
    pub bases: Vec<String>,
    pub scope: Scope,
}

#[derive(Debug, PartialEq)]
pub enum Lookup<'o> {
    Function,
    Class,
    /// Only importing the file can tell.
    Unknown,
    /// The name at this depth is surely absent; these are defined in its place.
    Missing(usize, Vec<&'o str>),
}

impl Outline {
    pub fn of(module: &Module) -> Self {
        static REFLECTION: LazyLock<Regex> = LazyLock::new(|| {
            let calls = r"(?m)(^|[^.A-Za-z0-9_])((globals|locals|vars)\(\)|(exec|setattr)\()";
            Regex::new(&format!(
                r"{calls}|sys\.modules\[__name__|f_globals|f_locals|^[ \t]+global [Tt]est"
            ))
            .expect("a valid expression")
        });
        let mut scope = Scope::default();
        scope.read(module, module.root(), &[], 0);
        Self {
            scope,
            entry_point: None,
            reflective: REFLECTION.is_match(module.text(module.root())),
        }
    }

    /// Follows names such as `["TestModel", "test_forward"]` down from the module.
    pub fn find(&self, names: &[&str]) -> Lookup<'_> {
        let mut scopes = vec![&self.scope];
        for (depth, name) in names.iter().enumerate() {
            let defined = scopes.iter().flat_map(|scope| &scope.definitions);
            let same: Vec<_> = defined.clone().filter(|one| one.name == *name).collect();
            if scopes.iter().any(|scope| scope.may_rebind(name)) {
                return Lookup::Unknown;
            }
            if same.is_empty() {
                // `parameterized` and its kin name what they make after what they decorate.
                let makes_it =
                    |one: &Definition| name.starts_with(&one.name) && one.is_transformed();
                if self.reflective
                    || scopes.iter().any(|scope| scope.open)
                    || defined.clone().any(makes_it)
                {
                    return Lookup::Unknown;
                }
                return Lookup::Missing(depth, defined.map(|one| one.name.as_str()).collect());
            }
            if depth + 1 == names.len() {
                return if same.iter().all(|one| one.class.is_some()) {
                    Lookup::Class
                } else {
                    Lookup::Function
                };
            }
            match self.with_bases(same) {
                Some(inner) => scopes = inner,
                None => return Lookup::Unknown,
            }
        }
        Lookup::Unknown
    }

    /// The bodies of these classes and of all that they inherit from, if this file shows them all.
    fn with_bases<'o>(&'o self, mut classes: Vec<&'o Definition>) -> Option<Vec<&'o Scope>> {
        let mut scopes = Vec::<&Scope>::new();
        while let Some(definition) = classes.pop() {
            let class = definition
                .class
                .as_ref()
                .filter(|_| !definition.is_transformed())?;
            if class
                .scope
                .definitions
                .iter()
                .any(|one| one.name == "__init_subclass__")
            {
                return None;
            }
            if scopes.iter().any(|seen| std::ptr::eq(*seen, &class.scope)) {
                continue;
            }
            scopes.push(&class.scope);
            for base in &class.bases {
                let own: Vec<_> = self
                    .scope
                    .definitions
                    .iter()
                    .filter(|one| one.name == *base)
                    .collect();
                let known = match own.is_empty() {
                    true => PLAIN_BASES.contains(
                        &base
                            .trim_start_matches("unittest.")
                            .trim_start_matches("abc."),
                    ),
                    false => !self.scope.may_rebind(base),
                };
                classes.extend(known.then_some(own)?);
            }
        }
        Some(scopes)
    }
}

impl Scope {
    fn read(&mut self, module: &Module, node: Node, branch: &[usize], depth: usize) {
        if depth > 3 * DEEPEST {
            self.open = true;
            return;
        }
        for child in children(node) {
            match child.kind() {
                "function_definition" | "class_definition" | "decorated_definition" => {
                    self.define(module, child, branch, depth);
                }
                // pytest imports a file, so this never runs.
                "if_statement" if is_main_guard(module, child) => {}
                "block" => self.read(module, child, &[branch, &[child.id()]].concat(), depth + 1),
                kind if COMPOUND.contains(&kind) => self.read(module, child, branch, depth + 1),
                _ => self.mention(module, child),
            }
        }
    }

    fn define(&mut self, module: &Module, whole: Node, branch: &[usize], depth: usize) {
        let node = whole.child_by_field_name("definition").unwrap_or(whole);
        let decorators = children(whole)
            .into_iter()
            .filter(|child| child.kind() == "decorator");
        let callee = |one| {
            module
                .text(one)
                .split(['(', '#'])
                .next()
                .unwrap_or_default()
                .trim_matches(['@', ' ', '\r'])
        };
        let class = node
            .child_by_field_name("body")
            .filter(|_| node.kind() == "class_definition")
            .map(|body| {
                let bases = node
                    .child_by_field_name("superclasses")
                    .map(children)
                    .unwrap_or_default();
                let mut scope = Self::default();
                scope.read(module, body, &[], depth + 3);
                Class {
                    bases: bases
                        .into_iter()
                        .map(|base| module.text(base).to_owned())
                        .collect(),
                    scope,
                }
            });
        self.definitions.push(Definition {
            name: module.field(node, "name").to_owned(),
            location: module.location(node),
            decorators: decorators.map(|one| callee(one).to_owned()).collect(),
            class,
            branch: branch.to_vec(),
        });
    }

    fn mention(&mut self, module: &Module, statement: Node) {
        let calls = children(statement)
            .into_iter()
            .filter(|child| child.kind() == "call");
        let mut callees = calls.map(|call| module.field(call, "function"));
        self.open |=
            statement.kind() == "expression_statement" && callees.any(|callee| !is_inert(callee));
        let mut left = vec![statement];
        while let Some(node) = left.pop() {
            match node.kind() {
                "wildcard_import" => self.open = true,
                "identifier" => {
                    let lines = self
                        .mentions
                        .entry(module.text(node).to_owned())
                        .or_default();
                    lines.push(node.start_position().row as u32 + 1);
                }
                "string" => {}
                _ => left.extend(children(node)),
            }
        }
    }

    /// Another statement has the name in hand, and may bind it or add to its class.
    fn may_rebind(&self, name: &str) -> bool {
        self.mentions.contains_key(name)
    }

    /// Each definition that a later one of its name surely replaces, with that one.
    pub fn replaced(&self) -> Vec<(&Definition, &Definition)> {
        let mut by_name = BTreeMap::<&str, Vec<&Definition>>::new();
        self.definitions
            .iter()
            .for_each(|one| by_name.entry(&one.name).or_default().push(one));
        let mut pairs = Vec::new();
        for same in by_name.values() {
            for (index, &first) in same.iter().enumerate() {
                let second = same[index + 1..]
                    .iter()
                    .find(|second| first.branch.starts_with(&second.branch));
                pairs.extend(
                    second
                        .filter(|second| !self.survives(first, second))
                        .map(|&second| (first, second)),
                );
            }
        }
        pairs
    }

    /// The first lives on under another name or as a base, or the two are halves of one thing.
    fn survives(&self, first: &Definition, second: &Definition) -> bool {
        let between = |line: u32| first.location.line < line && line <= second.location.line;
        let inherits = |one: &Definition| {
            one.class
                .as_ref()
                .is_some_and(|class| class.bases.contains(&first.name))
        };
        let pairs_up = |name: &String| {
            let last = name.rsplit('.').next().unwrap_or(name);
            [
                "overload", "property", "setter", "getter", "deleter", "register", "expand",
            ]
            .contains(&last)
        };
        self.mentions
            .get(&first.name)
            .is_some_and(|lines| lines.iter().copied().any(between))
            || self
                .definitions
                .iter()
                .any(|one| between(one.location.line) && inherits(one))
            || first.decorators.iter().any(pairs_up)
    }
}

impl Definition {
    fn is_transformed(&self) -> bool {
        !self.decorators.iter().all(|name| is_inert(name))
    }
}

fn is_inert(callee: &str) -> bool {
    INERT.contains(&callee.split('.').next().unwrap_or(callee))
        || callee.starts_with("register_") && callee.ends_with("_ci")
}

fn is_main_guard(module: &Module, statement: Node) -> bool {
    let condition = module
        .field(statement, "condition")
        .replace([' ', '"', '\''], "");
    condition == "__name__==__main__" && statement.child_by_field_name("alternative").is_none()
}
