//! Finds which objects a piece of code changes.

use super::format::{KeptState, Mention, Reference};
use super::mentions::{MAX_ALIAS_STEPS, MentionReader, inner_object};
use crate::project::python::module::{children, is_identifier_char};
use tree_sitter::Node;

impl<'a, 't> MentionReader<'_, 'a, 't> {
    pub(super) fn note_assignment(&mut self, target: Node<'t>) {
        match target.kind() {
            "identifier" => {
                let name = self.module.text(target);
                if self
                    .scopes
                    .last()
                    .is_some_and(|scope| scope.nonlocals.contains(name))
                {
                    self.kept_state = self.kept_state.max(KeptState::InClosure);
                }
                self.note_global_assignment(name);
            }
            "attribute" if self.module.field(target, "object") == "self" => {
                self.changes_self = true
            }
            "attribute" => self.note_change(target, None, MAX_ALIAS_STEPS),
            "subscript" => {
                if let Some(container) = target.child_by_field_name("value") {
                    let key = target.child_by_field_name("subscript");
                    self.note_change(container, key, MAX_ALIAS_STEPS);
                }
            }
            _ => {
                for part in children(target) {
                    self.note_assignment(part);
                }
            }
        }
    }

    pub(super) fn note_global_assignment(&mut self, name: &str) {
        if self
            .scopes
            .last()
            .is_some_and(|scope| scope.globals.contains(name))
        {
            self.code
                .writes
                .insert(Mention::Value(Reference::Global(name.to_owned())));
        }
    }

    /// Notes that the object which this expression leads to is changed, at `key` if that is known.
    pub(super) fn note_change(&mut self, object: Node<'t>, key: Option<Node>, alias_steps: usize) {
        let text = self.module.text(object);
        let on_class = ["cls.", "type(self).", "self.__class__."];
        if let Some(rest) = on_class.iter().find_map(|start| text.strip_prefix(start)) {
            let name = rest
                .split(|character| !is_identifier_char(character))
                .next();
            self.code
                .writes
                .insert(Mention::Attribute(name.unwrap_or_default().to_owned()));
            return;
        }
        let Some(chain) = self.chain(object) else {
            if text == "globals()" {
                self.code.writes.insert(Mention::OwnModule);
            } else if let Some(callee) = object.child_by_field_name("function")
                && let Some(chain) = self.chain(callee)
            {
                let references = self.references(&chain);
                self.code
                    .writes
                    .extend(references.into_iter().map(Mention::Called));
            } else if let Some(inner) = inner_object(object) {
                self.note_change(inner, None, alias_steps);
            }
            return;
        };
        if chain.last() == Some(&"environ")
            && let Some(variable) = self.literal(key)
        {
            self.code
                .writes
                .insert(Mention::Attribute(variable.to_owned()));
            return;
        }
        let references = self.references(&chain);
        self.code
            .writes
            .extend(references.into_iter().map(Mention::Value));
        if let Some(depth) = self.scope_of(chain[0]) {
            self.note_change_of_local(&chain, depth, alias_steps);
        }
    }

    pub(super) fn note_change_of_local(
        &mut self,
        chain: &[&'a str],
        depth: usize,
        alias_steps: usize,
    ) {
        let scope = &self.scopes[depth];
        if chain[0] == "self" {
            self.changes_self = true;
            let attribute = chain.get(1).filter(|name| !name.starts_with("__"));
            self.code
                .filled_attributes
                .extend(attribute.map(|&name| name.to_owned()));
            return;
        }
        if scope.with_shared_default.contains(chain[0]) {
            self.kept_state = self.kept_state.max(KeptState::InDefault);
        } else if depth + 1 < self.function_depth {
            self.kept_state = self.kept_state.max(KeptState::InClosure);
        }
        if alias_steps > 0 {
            for value in scope.values.get(chain[0]).cloned().unwrap_or_default() {
                self.note_change(value, None, alias_steps - 1);
            }
        }
    }
}
