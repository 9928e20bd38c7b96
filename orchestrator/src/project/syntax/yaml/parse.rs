//! Builds a tree from the events of the YAML parser, resolving aliases and `<<` merge keys.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, Span};

use super::node::{Node, Pair, Value};
use super::syntax_errors::explain_syntax_error;
use crate::error::Diagnostic;
use crate::project::syntax::source::Source;

const MAX_DEPTH: usize = 32;
/// The limit on the number of values to which all aliases of a file expand, together. Aliases of
/// aliases can otherwise make a tiny file stand for billions of values.
const MAX_ALIASED_VALUES: usize = 1_000_000;
/// The anchor id that the parser gives a node that has no anchor.
const NO_ANCHOR: usize = 0;

/// Parses the file's only document. An empty file gives a null.
///
/// Mistakes that leave the rest of the file readable, such as a repeated key, are added to
/// `errors`. Any other mistake makes the call fail.
pub fn parse(source: &Source, errors: &mut Vec<Diagnostic>) -> Result<Node, Vec<Diagnostic>> {
    source.check_not_corrupted()?;
    let mut builder = TreeBuilder {
        source,
        errors,
        open_collections: Vec::new(),
        anchors: HashMap::new(),
        value_count: 0,
        aliased_value_count: 0,
    };
    let mut root = None;
    for event in Parser::new_from_str(source.text) {
        let (event, span) = event.map_err(|error| explain_syntax_error(source, &error))?;
        let Some(document) = builder.handle(event, span).map_err(|error| vec![error])? else {
            continue;
        };
        if document.is_null() {
            continue;
        }
        if root.is_some() {
            let error = source.error(document.line, "a second YAML document");
            return Err(vec![error.help("remove the `---` above")]);
        }
        root = Some(document);
    }
    Ok(root.unwrap_or_else(empty_document))
}

fn empty_document() -> Node {
    Node {
        line: 0,
        value: Value::Scalar {
            text: "".into(),
            plain: true,
        },
    }
}

/// A list or map that has started, and has not ended yet.
struct OpenCollection {
    line: u32,
    anchor_id: usize,
    value_count_at_start: usize,
    /// The items of a list, or the keys and values of a map in turn.
    children: Vec<Node>,
}

enum CollectionKind {
    List,
    Map,
}

/// A node that an alias can refer to.
struct Anchored {
    node: Node,
    /// The number of values in the node, with its aliases expanded.
    value_count: usize,
}

struct TreeBuilder<'a> {
    source: &'a Source<'a>,
    errors: &'a mut Vec<Diagnostic>,
    /// The collections around the current position, the innermost last.
    open_collections: Vec<OpenCollection>,
    /// The anchored nodes that are complete, by the parser's anchor id.
    anchors: HashMap<usize, Anchored>,
    /// The number of values so far, with aliases expanded.
    value_count: usize,
    /// How many of those values came from aliases.
    aliased_value_count: usize,
}

impl TreeBuilder<'_> {
    /// Handles one event, and returns the document if the event completes it.
    fn handle(&mut self, event: Event, span: Span) -> Result<Option<Node>, Diagnostic> {
        let line = span.start.line() as u32;
        let node = match event {
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.start_collection(anchor_id, line)?;
                None
            }
            Event::SequenceEnd { .. } => self.end_collection(CollectionKind::List),
            Event::MappingEnd { .. } => self.end_collection(CollectionKind::Map),
            Event::Scalar {
                value,
                style,
                anchor_id,
                ..
            } => {
                let value = self.scalar(&value, style, span);
                let node = Node { line, value };
                self.record(&node, anchor_id, self.value_count);
                Some(node)
            }
            Event::Alias { anchor_id, .. } => Some(self.resolve_alias(anchor_id, line)?),
            _ => None,
        };
        Ok(node.and_then(|node| self.add_to_parent(node)))
    }

    fn start_collection(&mut self, anchor_id: usize, line: u32) -> Result<(), Diagnostic> {
        if self.open_collections.len() == MAX_DEPTH {
            let message = format!("nested deeper than the limit of {MAX_DEPTH} levels");
            return Err(self.source.error(line, message));
        }
        self.open_collections.push(OpenCollection {
            line,
            anchor_id,
            value_count_at_start: self.value_count,
            children: Vec::new(),
        });
        Ok(())
    }

    fn end_collection(&mut self, kind: CollectionKind) -> Option<Node> {
        let collection = self.open_collections.pop()?;
        let value = match kind {
            CollectionKind::List => Value::List(collection.children.into()),
            CollectionKind::Map => Value::Map(self.pair_up(collection.children).into()),
        };
        let node = Node {
            line: collection.line,
            value,
        };
        self.record(&node, collection.anchor_id, collection.value_count_at_start);
        Some(node)
    }

    fn scalar(&self, text: &str, style: ScalarStyle, span: Span) -> Value {
        let plain = matches!(style, ScalarStyle::Plain { .. });
        // The parser reports a missing value as `~`. Only the source shows whether that was typed.
        let is_missing = plain && text == "~" && span.slice(self.source.text) != Some("~");
        let text = if is_missing { "" } else { text };
        Value::Scalar {
            text: text.into(),
            plain,
        }
    }

    fn resolve_alias(&mut self, anchor_id: usize, line: u32) -> Result<Node, Diagnostic> {
        // The parser has rejected unknown anchors, so a missing one belongs to an open collection.
        let Some(anchored) = self.anchors.get(&anchor_id) else {
            let message = "an alias inside the value that it names";
            return Err(self.source.error(line, message));
        };
        // The alias itself counts as one value too.
        self.value_count += anchored.value_count + 1;
        self.aliased_value_count += anchored.value_count;
        if self.aliased_value_count > MAX_ALIASED_VALUES {
            let message = format!("aliases expand past the limit of {MAX_ALIASED_VALUES} values");
            return Err(self.source.error(line, message));
        }
        Ok(anchored.node.clone())
    }

    /// Counts a completed node, and remembers it for later aliases if it has an anchor.
    fn record(&mut self, node: &Node, anchor_id: usize, value_count_at_start: usize) {
        self.value_count += 1;
        if anchor_id != NO_ANCHOR {
            let anchored = Anchored {
                node: node.clone(),
                value_count: self.value_count - value_count_at_start,
            };
            self.anchors.insert(anchor_id, anchored);
        }
    }

    /// Adds a node to the innermost open collection. If there is none, the node is a whole
    /// document, and is returned.
    fn add_to_parent(&mut self, node: Node) -> Option<Node> {
        let Some(parent) = self.open_collections.last_mut() else {
            return Some(node);
        };
        parent.children.push(node);
        None
    }

    /// Turns alternating keys and values into pairs. A map's own keys win over the keys that `<<`
    /// merges in.
    fn pair_up(&mut self, children: Vec<Node>) -> Vec<Pair> {
        let mut pairs = Vec::new();
        let mut merged_pairs = Vec::new();
        let mut seen_keys: HashSet<Rc<str>> = HashSet::new();
        let mut children = children.into_iter();
        while let Some(key_node) = children.next()
            && let Some(node) = children.next()
        {
            let line = key_node.line;
            let Value::Scalar { text: key, plain } = key_node.value else {
                let error = self.source.error(line, "a list or map as a key");
                self.errors.push(error.help("put the text in quotes"));
                continue;
            };
            if plain && &*key == "<<" {
                merged_pairs.extend(self.pairs_to_merge(&node, line));
            } else if seen_keys.insert(key.clone()) {
                pairs.push(Pair {
                    key,
                    line,
                    node,
                    is_rejected: Cell::new(false),
                });
            } else {
                let message = format!("the key `{key}` appears twice in one map");
                let error = self.source.error(line, message);
                self.errors.push(error.help("join the two, or rename one"));
            }
        }
        for pair in merged_pairs {
            if seen_keys.insert(pair.key.clone()) {
                pairs.push(pair);
            }
        }
        pairs
    }

    /// The pairs in the value of a `<<` key, which is a map or a list of maps.
    fn pairs_to_merge(&mut self, value: &Node, line: u32) -> Vec<Pair> {
        let mut pairs = Vec::new();
        for base in value.one_or_many() {
            if let Some(base_pairs) = base.map() {
                pairs.extend_from_slice(base_pairs);
            } else {
                let message = "`<<` merges maps, and this is not one";
                self.errors.push(self.source.error(line, message));
            }
        }
        pairs
    }
}
