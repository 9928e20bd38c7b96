//! Reads calls, some of which reach names or change objects in ways that their syntax does not show.

use super::format::{Mention, Reference};
use super::mentions::{MAX_ALIAS_STEPS, MentionReader, is_table_of_globals};
use crate::project::python::module::children;
use tree_sitter::Node;

/// Methods whose names start with these change their object.
const CHANGING_METHODS: [&str; 20] = [
    "add",
    "append",
    "cache_clear",
    "clear",
    "copy_",
    "discard",
    "extend",
    "fill",
    "insert",
    "move_to",
    "pop",
    "push",
    "put",
    "register",
    "remove",
    "reset",
    "set",
    "sort",
    "unregister",
    "update",
];
/// These take an object and the name of one of its attributes. `object` is `mock.patch.object`.
const BY_ATTRIBUTE_NAME: [&str; 6] = ["getattr", "hasattr", "setattr", "delattr", "object", "spy"];
/// These return the module that their argument names.
const BY_MODULE_NAME: [&str; 3] = ["__import__", "import_module", "importorskip"];
/// These call the function that they are given, and do not keep it.
const USE_FUNCTION_AT_ONCE: [&str; 7] = ["filter", "map", "max", "min", "sort", "sorted", "sub"];
/// These do not change what they are given.
const ONLY_READ_ARGUMENTS: [&str; 10] = [
    "dict",
    "isinstance",
    "iter",
    "join",
    "len",
    "list",
    "print",
    "set",
    "sorted",
    "tuple",
];

impl<'t> MentionReader<'_, '_, 't> {
    pub(super) fn read_call(&mut self, call: Node<'t>) {
        let Some(callee) = call.child_by_field_name("function") else {
            return;
        };
        self.read_callee(callee);
        let Some(argument_list) = call.child_by_field_name("arguments") else {
            return;
        };
        if argument_list.kind() != "argument_list" {
            return self.read(argument_list);
        }
        let mut arguments = children(argument_list);
        let object = callee.child_by_field_name("object");
        let name = self
            .module
            .text(callee.child_by_field_name("attribute").unwrap_or(callee));

        if BY_MODULE_NAME.contains(&name) || (name == "get" && self.is_table_of_modules(object)) {
            // The recorder sees which module `import_module` returns.
            let is_literal = self.literal(arguments.first().copied()).is_some();
            if is_literal || name != "import_module" {
                self.read_module_name(arguments.first().copied());
            }
        }
        if matches!(name, "get" | "items" | "keys" | "values")
            && is_table_of_globals(object, self.module)
        {
            self.read_global_name(arguments.first().copied());
        }
        if object.is_none() && matches!(name, "globals" | "vars" | "dir") && arguments.is_empty() {
            self.add_with_place(Mention::OwnModule);
        }
        if let Some(object) = object
            && CHANGING_METHODS.iter().any(|start| name.starts_with(start))
            && !self.calls_method_of_base(object, &arguments)
        {
            self.note_change(object, arguments.first().copied(), MAX_ALIAS_STEPS);
        }
        if object.is_none() && matches!(name, "setattr" | "delattr") && !arguments.is_empty() {
            self.note_change(arguments[0], None, MAX_ALIAS_STEPS);
        }
        if BY_ATTRIBUTE_NAME.contains(&name)
            && let Some(attribute) = self.literal(arguments.get(1).copied())
            && let Some(mut chain) = self.chain(arguments[0])
        {
            chain.push(attribute);
            self.mention(&chain, Mention::Value);
            arguments.remove(0);
        }
        for argument in arguments
            .iter()
            .filter(|_| !ONLY_READ_ARGUMENTS.contains(&name))
        {
            if let Some(chain) = self.chain(
                argument
                    .child_by_field_name("value")
                    .filter(|_| argument.kind() == "keyword_argument")
                    .unwrap_or(*argument),
            ) {
                let references = self.references(&chain);
                self.code
                    .writes
                    .extend(references.into_iter().map(Mention::Passed));
            }
        }
        let handed_on_before = self.hands_on_function;
        self.read_all(arguments);
        if USE_FUNCTION_AT_ONCE.contains(&name) {
            self.hands_on_function = handed_on_before;
        }
    }

    /// `Base.add(self)` changes the object, and not the class.
    pub(super) fn calls_method_of_base(&self, object: Node, arguments: &[Node]) -> bool {
        let name = self
            .module
            .text(object)
            .rsplit('.')
            .next()
            .unwrap_or_default();
        let looks_like_class =
            name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase);
        looks_like_class
            && arguments
                .first()
                .is_some_and(|&first| self.module.text(first) == "self")
    }

    pub(super) fn is_table_of_modules(&self, node: Option<Node>) -> bool {
        node.is_some_and(|node| self.module.text(node) == "sys.modules")
    }

    pub(super) fn read_module_name(&mut self, argument: Option<Node<'t>>) {
        let mention = if let Some(name) = self.literal(argument) {
            self.code.imports.insert(name.to_owned());
            Mention::Value(Reference::Imported {
                module: name.to_owned(),
                chain: String::new(),
            })
        } else if argument.is_some_and(|argument| self.module.text(argument) == "__name__") {
            Mention::OwnModule
        } else {
            Mention::AnyModule
        };
        self.add_with_place(mention);
    }

    pub(super) fn read_global_name(&mut self, key: Option<Node>) {
        let name = self.literal(key);
        match name {
            Some(name) => drop(self.code.mentions.insert(Mention::Word(name.to_owned()))),
            None => self.add_with_place(Mention::AnyModule),
        }
    }
}
