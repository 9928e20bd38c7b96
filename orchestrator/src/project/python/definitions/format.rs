//! What is known of a Python file's functions and statements. Records store [`Summary`].

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

/// One version of a Python file.
#[derive(Debug, Default)]
pub struct Definitions {
    /// The top-level statements in order. Those under `if` and `try` count as top-level.
    pub statements: Vec<Statement>,
    /// The top-level functions and the methods, in order. Each includes the functions inside it.
    pub functions: Vec<Function>,
    /// The names in `__all__`, if that is made of literals.
    pub exports: Option<BTreeSet<String>>,
    /// The indexes of the statements that bind each name. Star imports are under `*`.
    pub bindings: HashMap<String, Vec<usize>>,
    /// The index of each function, by its name.
    pub function_indexes: HashMap<String, usize>,
}

/// A function or a method.
#[derive(Debug, Default)]
pub struct Function {
    /// Such as `Class.method`. If a name comes again, a number follows it.
    pub name: String,
    /// The line of the first decorator, or else of `def`.
    pub first_line: u32,
    pub body_line: u32,
    pub last_line: u32,
    /// A hash of all of it but the docstring.
    pub hash: String,
    pub code: Code,
    pub kept_state: KeptState,
    /// It is a method that changes its object after that was made, or a `cached_property`.
    pub changes_own_object: bool,
}

/// What a function itself keeps from one call to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeptState {
    #[default]
    Nothing,
    /// An inner function changes a variable of the outer one.
    InClosure,
    /// It changes the default value of a parameter.
    InDefault,
    /// A decorator keeps its results, so that a later call does not enter it.
    Results,
}

/// The names in a piece of code.
#[derive(Debug, Default)]
pub struct Code {
    pub mentions: BTreeSet<Mention>,
    /// Each mention of a chain, with the first and last line of its statement.
    pub places: Vec<(Mention, Option<(u32, u32)>)>,
    /// What it changes, apart from objects that it made itself or was given. `Called` stands for
    /// the result of a call.
    pub writes: BTreeSet<Mention>,
    /// Those of `writes` that it only counts up or down.
    pub counters: BTreeSet<Mention>,
    /// The attributes of `self` that hold a container which it changes.
    pub filled_attributes: BTreeSet<String>,
    /// The modules that it imports. A relative name starts with its dots.
    pub imports: BTreeSet<String>,
}

/// A use of a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mention {
    Called(Reference),
    /// An import statement binds it, and fails if it is gone.
    Imported(Reference),
    /// Only among writes: the value is an argument of a call, which may fill it.
    Passed(Reference),
    /// The value is used in any other way, which may include reading what it holds.
    Value(Reference),
    /// An attribute of an unknown object, or a string that could name one.
    Attribute(String),
    /// A name that any module may bind, as in the string "package.module:name".
    Word(String),
    /// Any name of this module, as through `globals()`.
    OwnModule,
    /// Any name of any module, as through `sys.modules[name]`.
    AnyModule,
}

/// A chain of names with dots between them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reference {
    /// The chain starts with a name of this module, or a built-in one.
    Global(String),
    /// The chain, which may be empty, starts in this module.
    Imported { module: String, chain: String },
}

/// A top-level statement. An import of several names is one statement for each.
#[derive(Debug, Default)]
pub struct Statement {
    pub summary: Summary,
    /// The mentions of the code that runs at import.
    pub mentions: BTreeSet<Mention>,
    /// All that it calls at import.
    pub calls: BTreeSet<Reference>,
    /// For an import, what its name stands for.
    pub target: Option<Reference>,
    /// For an undecorated function, the mentions in its annotations.
    pub annotations: BTreeSet<Mention>,
    /// It assigns a container with nothing in it, which is therefore there to be filled.
    pub makes_empty_container: bool,
    /// For a class, whether it learns of its subclasses.
    pub watches_subclasses: bool,
}

/// What must be known of a statement once it has been edited or removed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub kind: Kind,
    /// The names that it binds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    /// A hash of it and of its conditions, without docstrings and the bodies of functions.
    pub hash: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub docstrings_hash: String,
    /// For a decorated function, a hash of its name, its decorators and its conditions.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub decoration_hash: String,
    /// For a class of tests, a hash of its tests' signatures, which `hash` leaves out.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tests_hash: String,
    /// The decorators and the metaclass of a definition, or the calls of any other statement.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub callees: BTreeSet<Reference>,
    /// For a class, the calls of the other statements in its body.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub calls_in_body: BTreeSet<Reference>,
    /// For an import, the module that it names first. After `from . import`, that is the submodule.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub source: String,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub bases: BTreeSet<Reference>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub writes: BTreeSet<Mention>,
    /// As in [`Code::imports`].
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub imports: BTreeSet<String>,
    /// It stands under `if TYPE_CHECKING`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub never_runs: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Import,
    Function,
    Class,
    /// A function or class that pytest collects by its name.
    Test,
    /// An assignment to plain names, or the block under `if __name__ == "__main__"`.
    Assignment,
    /// An assignment to the `__doc__` of something.
    Docstring,
    /// Anything else, which is there for its effects.
    #[default]
    Effect,
}

impl Definitions {
    pub fn statements_binding(&self, name: &str) -> impl Iterator<Item = &Statement> {
        let indexes = self.bindings.get(name).into_iter().flatten();
        indexes.map(|&index| &self.statements[index])
    }

    pub fn function(&self, name: &str) -> Option<&Function> {
        let &index = self.function_indexes.get(name)?;
        Some(&self.functions[index])
    }

    /// The function of this top-level name, or the methods of the class.
    pub fn functions_of<'d>(&'d self, owner: &'d str) -> impl Iterator<Item = &'d Function> {
        let functions = self.functions.iter();
        functions.filter(move |function| function.owner() == owner)
    }

    /// The index of the function that holds the code which starts on this line. A lambda or a
    /// comprehension has a negative line, and belongs to a function only if it is in the body.
    pub fn function_at(&self, line: i32) -> Option<usize> {
        let number = line.unsigned_abs();
        let index = self
            .functions
            .partition_point(|function| function.last_line < number);
        let function = self.functions.get(index)?;
        let start = if line < 0 {
            function.body_line
        } else {
            function.first_line
        };
        (start <= number).then_some(index)
    }
}

impl Function {
    /// The mentions that stand only in statements of which no line has run. `has_run` takes a first
    /// and a last line.
    pub fn unreached_mentions(&self, has_run: impl Fn(u32, u32) -> bool) -> BTreeSet<Mention> {
        let mut reached = BTreeSet::new();
        let mut unreached = BTreeSet::new();
        for (mention, lines) in &self.code.places {
            match lines {
                Some((first, last)) if !has_run(*first, *last) => unreached.insert(mention),
                _ => reached.insert(mention),
            };
        }
        unreached.difference(&reached).copied().cloned().collect()
    }

    /// The top-level name under which the function is defined.
    pub fn owner(&self) -> &str {
        self.name.split(['.', ' ']).next().unwrap_or_default()
    }
}

impl Reference {
    /// The chain's last name.
    pub fn last_name(&self) -> &str {
        let (Self::Global(chain) | Self::Imported { chain, .. }) = self;
        chain.rsplit('.').next().unwrap_or_default()
    }

    pub fn followed_by(&self, names: &[&str]) -> Self {
        let mut longer = self.clone();
        let (Self::Global(chain) | Self::Imported { chain, .. }) = &mut longer;
        for name in names {
            if !chain.is_empty() {
                chain.push('.');
            }
            chain.push_str(name);
        }
        longer
    }
}

impl Mention {
    pub fn reference(&self) -> Option<&Reference> {
        match self {
            Self::Called(reference) | Self::Value(reference) => Some(reference),
            _ => None,
        }
    }

    /// The last name of a chain, or the attribute.
    pub fn last_name(&self) -> &str {
        match self {
            Self::Attribute(name) | Self::Word(name) => name,
            _ => self.reference().map_or("", Reference::last_name),
        }
    }
}
