//! Reads the definitions of functions and classes.

use tree_sitter::Node;

use super::format::{Code, Function, KeptState, Kind, Mention, Reference, Statement};
use super::locals::Locals;
use super::mentions::MentionReader;
use super::syntax_hash::{SyntaxHash, docstring};
use crate::project::python::module::{
    Module, children, children_of_field, line_number, undecorated,
};

/// A decorator with one of these in its name keeps the results of its function, or compiles it.
pub const CACHING_WORDS: [&str; 6] = ["cache", "memo", "once", "jit", "compile", "singleton"];
/// These decorators do not look at the annotations.
const PLAIN_DECORATORS: [&str; 14] = [
    "abstractmethod",
    "cache",
    "cached_property",
    "classmethod",
    "contextmanager",
    "final",
    "inference_mode",
    "lru_cache",
    "no_grad",
    "overload",
    "override",
    "property",
    "setter",
    "staticmethod",
];
/// These methods make an object, so what they assign is no change to it.
const CONSTRUCTORS: [&str; 4] = ["__init__", "__new__", "__post_init__", "__setstate__"];
/// The worker reports what these leave in their class, as it does for any fixture.
const CLASS_FIXTURES: [&str; 4] = [
    "setup_class",
    "teardown_class",
    "setUpClass",
    "tearDownClass",
];

/// Reads one top-level function or class.
pub struct DefinitionReader<'m, 'a, 't> {
    module: &'m Module<'a>,
    /// Whether the file is one of tests, to judge by its name.
    is_test_file: bool,
    /// Reads the code that runs at import.
    at_import: MentionReader<'m, 'a, 't>,
    hash: SyntaxHash,
    docstrings: SyntaxHash,
    tests: SyntaxHash,
    statement: Statement,
    functions: Vec<Function>,
}

impl<'m, 'a, 't> DefinitionReader<'m, 'a, 't> {
    /// `conditions` holds the syntax of the statements around the definition.
    pub fn new(module: &'m Module<'a>, is_test_file: bool, conditions: SyntaxHash) -> Self {
        Self {
            module,
            is_test_file,
            at_import: MentionReader::new(module),
            hash: conditions,
            docstrings: SyntaxHash::default(),
            tests: SyntaxHash::default(),
            statement: Statement::default(),
            functions: Vec::new(),
        }
    }

    pub fn read(mut self, node: Node<'t>) -> (Statement, Vec<Function>) {
        let definition = undecorated(node);
        let name = self.module.field(definition, "name");
        let is_class = definition.kind() == "class_definition";
        if is_class {
            self.read_class(node, name);
        } else {
            if node != definition {
                let mut decoration = self.hash.clone();
                decoration.add_text(name);
                decoration.add_without(self.module, node, Some(definition));
                self.statement.summary.decoration_hash = decoration.finish();
            }
            self.read_function(node, name, false);
            self.at_import.read_defaults(definition);
        }

        let summary = &mut self.statement.summary;
        let is_test = self.is_test_file && name.to_lowercase().starts_with("test");
        summary.kind = match (is_test, is_class) {
            (true, _) => Kind::Test,
            (false, true) => Kind::Class,
            (false, false) => Kind::Function,
        };
        summary.names = vec![name.to_owned()];
        summary.hash = self.hash.finish();
        summary.docstrings_hash = self.docstrings.finish();
        summary.tests_hash = self.tests.finish();
        summary.imports = self.at_import.code.imports;
        summary.writes = self.at_import.code.writes;
        self.statement.mentions = self.at_import.code.mentions;
        self.statement.calls = self.at_import.calls;
        (self.statement, self.functions)
    }

    fn read_class(&mut self, node: Node<'t>, name: &str) {
        let class = undecorated(node);
        let Some(body) = class.child_by_field_name("body") else {
            return;
        };
        self.hash.add_without(self.module, node, Some(body));
        self.read_decorators(node);
        for argument in children_of_field(class, "superclasses") {
            self.at_import.read(argument);
            let summary = &mut self.statement.summary;
            if self.module.field(argument, "name") == "metaclass" {
                let value = argument.child_by_field_name("value").unwrap_or(argument);
                let mut metaclasses = self.at_import.leading_references(value);
                metaclasses.retain(|metaclass| metaclass.last_name() != "ABCMeta");
                self.statement.watches_subclasses |= !metaclasses.is_empty();
            } else {
                summary
                    .bases
                    .extend(self.at_import.leading_references(argument));
            }
        }

        let first_method = self.functions.len();
        let docstring = docstring(self.module, body);
        for member in children(body) {
            let definition = undecorated(member);
            let member_name = self.module.field(definition, "name");
            let full_name = format!("{name}.{member_name}");
            match definition.kind() {
                _ if Some(member) == docstring => self.docstrings.add(self.module, member),
                "class_definition" => self.read_class(member, &full_name),
                "function_definition" => {
                    self.statement.watches_subclasses |= member_name == "__init_subclass__";
                    let is_test = self.is_test_file
                        && name.contains("Test")
                        && member_name.starts_with("test");
                    self.read_function(member, &full_name, is_test);
                }
                _ => {
                    self.hash.add(self.module, member);
                    let earlier_calls = std::mem::take(&mut self.at_import.calls);
                    self.at_import.read(member);
                    self.statement
                        .summary
                        .calls_in_body
                        .extend(self.at_import.calls.iter().cloned());
                    self.at_import.calls.extend(earlier_calls);
                }
            }
        }
        self.hash.add_text("end");

        // All objects of a class share the containers that its body makes.
        let class_variables = Locals::of_statement(self.module, body).values;
        for method in &mut self.functions[first_method..] {
            for attribute in &method.code.filled_attributes {
                let mut values = class_variables
                    .get(attribute.as_str())
                    .into_iter()
                    .flatten();
                if values.any(|&value| is_container(self.module, value)) {
                    method
                        .code
                        .writes
                        .insert(Mention::Attribute(attribute.clone()));
                }
            }
            if !method.changes_own_object {
                method.code.filled_attributes.clear();
            }
        }
    }

    /// A test among the methods matters to no other test, so it stays out of the class's hash.
    fn read_function(&mut self, node: Node<'t>, name: &str, is_test_method: bool) {
        let module = self.module;
        let definition = undecorated(node);
        let Some(body) = definition.child_by_field_name("body") else {
            return;
        };
        let mut reader = MentionReader::new(module);
        let decorators = decorator_references(&reader, node);
        let has_decorator = |word: &str| {
            let mut names = decorators.iter().map(Reference::last_name);
            names.any(|name| name.to_lowercase().contains(word))
        };

        if is_test_method && !has_decorator("fixture") {
            self.tests.add_without(module, node, Some(body));
            for decorator in decorators_of(node) {
                reader.read(decorator);
            }
            self.at_import.calls.extend(reader.calls.iter().cloned());
        } else {
            self.hash.add_without(module, node, Some(body));
            // Calling a generator does not enter it, so becoming one changes the signature.
            self.hash
                .add_text(if yields(body) { "generator" } else { "plain" });
            self.read_decorators(node);
        }
        // A decorator may evaluate the annotations, as those of web frameworks do.
        let is_unknown = |decorator: &Reference| !PLAIN_DECORATORS.contains(&decorator.last_name());
        if !is_test_method && decorators.iter().any(is_unknown) {
            self.at_import.read_annotations(definition);
        } else if !name.contains('.') {
            let mut annotations = MentionReader::new(module);
            annotations.read_annotations(definition);
            self.statement.annotations = annotations.code.mentions;
        }
        reader.read_defaults(definition);
        reader.read_body(definition);

        let docstring = docstring(module, body);
        if let Some(docstring) = docstring {
            self.docstrings.add_text(name);
            self.docstrings.add(module, docstring);
        }
        let mut hash = SyntaxHash::default();
        hash.add_without(module, node, docstring);

        let own_name = module.field(definition, "name");
        if CLASS_FIXTURES.contains(&own_name) {
            reader
                .code
                .writes
                .retain(|write| write.reference().is_some());
        }
        if reader.kept_state == KeptState::InClosure && !reader.hands_on_function {
            reader.kept_state = KeptState::Nothing;
        }
        let is_cached_property =
            has_decorator("property") && (has_decorator("cache") || has_decorator("lazy"));
        if !is_cached_property && CACHING_WORDS.iter().any(|word| has_decorator(word)) {
            reader.kept_state = KeptState::Results;
        }
        self.functions.push(Function {
            name: name.to_owned(),
            first_line: line_number(node),
            body_line: line_number(body),
            last_line: node.end_position().row as u32 + 1,
            hash: hash.finish(),
            kept_state: reader.kept_state,
            changes_own_object: is_cached_property
                || (reader.changes_self && !CONSTRUCTORS.contains(&own_name)),
            code: with_looked_up_names(reader.code),
        });
    }

    fn read_decorators(&mut self, node: Node<'t>) {
        let references = decorator_references(&self.at_import, node);
        self.statement.summary.callees.extend(references);
        for decorator in decorators_of(node) {
            self.at_import.read_callee(decorator);
        }
    }
}

/// The expressions of a definition's decorators.
fn decorators_of(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let decorators = children(node)
        .into_iter()
        .filter(|child| child.kind() == "decorator");
    decorators.filter_map(|decorator| children(decorator).first().copied())
}

fn decorator_references<'t>(reader: &MentionReader<'_, '_, 't>, node: Node<'t>) -> Vec<Reference> {
    decorators_of(node)
        .flat_map(|decorator| reader.leading_references(decorator))
        .collect()
}

/// Any other object may be a descriptor, which stands for a value of each object's own.
pub fn is_container(module: &Module, value: Node) -> bool {
    let maker = module.field(value, "function").to_lowercase();
    let words = ["dict", "list", "set", "deque", "counter", "cache", "queue"];
    matches!(value.kind(), "list" | "dictionary" | "set")
        || words
            .iter()
            .any(|word| maker.trim_end_matches("ionary").ends_with(word))
}

fn yields(node: Node) -> bool {
    match node.kind() {
        "yield" => true,
        "function_definition" | "lambda" | "string" => false,
        _ => children(node).into_iter().any(yields),
    }
}

/// Where code gets a module from a call, any of its attributes may be a name in a submodule.
fn with_looked_up_names(mut code: Code) -> Code {
    let gets_module =
        |mention: &Mention| matches!(mention.last_name(), "import_module" | "__import__");
    if code.mentions.iter().any(gets_module) {
        let attributes = code.mentions.iter().filter_map(|mention| match mention {
            Mention::Attribute(name) => Some(Mention::Word(name.clone())),
            _ => None,
        });
        let words: Vec<_> = attributes.collect();
        code.mentions.extend(words);
    }
    code
}
