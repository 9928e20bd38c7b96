//! Decides from a file's text whether it defines a given class or function.

use std::sync::LazyLock;

use regex::Regex;

use super::scope::{Definition, Scope};
use crate::project::python::module::Module;

/// These base classes contribute no tests.
const BASES_WITHOUT_TESTS: [&str; 4] = ["object", "TestCase", "IsolatedAsyncioTestCase", "ABC"];

/// Matches the ways in which Python code can bind a name that its text does not show.
static REFLECTION: LazyLock<Regex> = LazyLock::new(|| {
    let calls = r"(?m)(^|[^.A-Za-z0-9_])((globals|locals|vars)\(\)|(exec|setattr)\()";
    let others = r"sys\.modules\[__name__|f_globals|f_locals|^[ \t]+global [Tt]est";
    Regex::new(&format!("{calls}|{others}")).expect("a valid expression")
});

/// The classes and functions of one file.
#[derive(Debug)]
pub struct Outline {
    pub scope: Scope,
    /// The file may bind names that its text does not show.
    uses_reflection: bool,
}

/// The result of looking up a class or function.
#[derive(Debug, PartialEq)]
pub enum Lookup<'o> {
    Function,
    Class,
    /// Only importing the file can tell.
    Unknown,
    /// One of the names is certainly not defined.
    Missing {
        /// The index of the missing name among the names that were looked up.
        depth: usize,
        /// The names that are defined at that depth.
        defined_names: Vec<&'o str>,
    },
}

impl Outline {
    pub fn of(module: &Module) -> Self {
        Self {
            scope: Scope::of_module(module),
            uses_reflection: REFLECTION.is_match(module.text(module.root())),
        }
    }

    /// Follows names such as `["TestModel", "test_forward"]` down from the module.
    pub fn find(&self, names: &[&str]) -> Lookup<'_> {
        // Inside a class, these are the bodies of the class and of all its bases.
        let mut scopes = vec![&self.scope];
        for (depth, name) in names.iter().enumerate() {
            if scopes.iter().any(|scope| scope.may_rebind(name)) {
                return Lookup::Unknown;
            }
            let definitions: Vec<_> = scopes
                .iter()
                .flat_map(|scope| scope.definitions_of(name))
                .collect();
            if definitions.is_empty() {
                return self.missing_or_unknown(&scopes, name, depth);
            }
            let is_last_name = depth + 1 == names.len();
            if is_last_name {
                return class_or_function(&definitions);
            }
            match self.bodies_with_bases(definitions) {
                Some(bodies) => scopes = bodies,
                None => return Lookup::Unknown,
            }
        }
        Lookup::Unknown
    }

    /// Decides whether a name that no statement defines may still exist after an import.
    fn missing_or_unknown<'o>(&self, scopes: &[&'o Scope], name: &str, depth: usize) -> Lookup<'o> {
        if self.uses_reflection || scopes.iter().any(|scope| scope.may_have_hidden_names) {
            return Lookup::Unknown;
        }
        let mut defined_names = Vec::new();
        for definition in scopes.iter().flat_map(|scope| &scope.definitions) {
            // Decorators such as `parameterized` name the tests that they generate after the
            // definition that they decorate.
            if name.starts_with(&definition.name) && definition.has_unknown_decorator() {
                return Lookup::Unknown;
            }
            defined_names.push(definition.name.as_str());
        }
        Lookup::Missing {
            depth,
            defined_names,
        }
    }

    /// Returns the bodies of these classes and of all their bases, or `None` if the classes may
    /// have members that this file does not show.
    fn bodies_with_bases<'o>(&'o self, classes: Vec<&'o Definition>) -> Option<Vec<&'o Scope>> {
        let mut bodies: Vec<&Scope> = Vec::new();
        let mut unvisited = classes;
        while let Some(definition) = unvisited.pop() {
            let class = definition.class.as_ref()?;
            let changes_subclasses = !class.scope.definitions_of("__init_subclass__").is_empty();
            if definition.has_unknown_decorator() || changes_subclasses {
                return None;
            }
            if bodies.iter().any(|&body| std::ptr::eq(body, &class.scope)) {
                continue;
            }
            bodies.push(&class.scope);
            for base in &class.bases {
                unvisited.extend(self.definitions_of_base(base)?);
            }
        }
        Some(bodies)
    }

    /// Returns `None` if the base class may contribute tests that this file does not show.
    fn definitions_of_base(&self, base: &str) -> Option<Vec<&Definition>> {
        let definitions = self.scope.definitions_of(base);
        let is_known = if definitions.is_empty() {
            let bare_name = base
                .trim_start_matches("unittest.")
                .trim_start_matches("abc.");
            BASES_WITHOUT_TESTS.contains(&bare_name)
        } else {
            !self.scope.may_rebind(base)
        };
        is_known.then_some(definitions)
    }
}

fn class_or_function(definitions: &[&Definition]) -> Lookup<'static> {
    let all_are_classes = definitions
        .iter()
        .all(|definition| definition.class.is_some());
    if all_are_classes {
        Lookup::Class
    } else {
        Lookup::Function
    }
}
