//! YAML as a tree that keeps each value's line and its text as written.

mod flow;
mod typed;

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, ScanError, Span};

use super::source::{Source, none};
use crate::error::Diagnostic;

pub use typed::deserialize;

const MAX_DEPTH: usize = 32;
/// Values that all aliases of a file may stand for, together.
const MAX_ALIASED: usize = 1_000_000;

#[derive(Clone)]
pub struct Node {
    pub line: u32,
    pub value: Value,
}

#[derive(Clone)]
pub enum Value {
    /// `plain` means unquoted.
    Scalar {
        text: Rc<str>,
        plain: bool,
    },
    List(Rc<[Node]>),
    Map(Rc<[Pair]>),
}

#[derive(Clone)]
pub struct Pair {
    pub key: Rc<str>,
    pub line: u32,
    pub node: Node,
    /// Already reported, so left out of the next try at deserializing.
    rejected: Cell<bool>,
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar { text, plain: true } if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn list(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn map(&self) -> Option<&[Pair]> {
        match &self.value {
            Value::Map(pairs) => Some(pairs),
            _ => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.map()?
            .iter()
            .find(|pair| &*pair.key == key)
            .map(|pair| &pair.node)
    }

    /// The line of the value at a path of keys and indices, or of as much of the path as exists.
    pub fn line_of(&self, path: &[&str]) -> u32 {
        let (mut node, mut line) = (self, 0);
        for step in path {
            let pair = node
                .map()
                .and_then(|pairs| pairs.iter().find(|pair| &*pair.key == *step));
            let item = || {
                node.list()?
                    .get(step.parse::<usize>().ok()?)
                    .map(|item| (item, item.line))
            };
            let Some(next) = pair.map(|pair| (&pair.node, pair.line)).or_else(item) else {
                break;
            };
            (node, line) = next;
        }
        line
    }

    /// What this is, for "expected ..., found ...".
    pub fn describe(&self) -> String {
        match &self.value {
            _ if self.is_null() => "nothing".into(),
            Value::Scalar { text, .. } => format!("`{text}`"),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a map".into(),
        }
    }
}

/// The spellings of YAML 1.1, by which TensorRT-LLM reads its lists.
pub fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 3]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    among(["true", "yes", "on"])
        .then_some(true)
        .or(among(["false", "no", "off"]).then_some(false))
}

/// Reads the file's one document. Faults that leave the rest readable are added to `errors`.
pub fn parse(source: &Source, errors: &mut Vec<Diagnostic>) -> Result<Node, Vec<Diagnostic>> {
    source.refuse_damage()?;
    let mut builder = Builder {
        source,
        errors,
        open: Vec::new(),
        anchors: HashMap::new(),
        values: 0,
        aliased: 0,
    };
    let mut root: Option<Node> = None;
    for event in Parser::new_from_str(source.text) {
        let (event, span) = event.map_err(|error| syntax_errors(source, &error))?;
        match builder.take(event, span).map_err(|error| vec![error])? {
            Some(document) if document.is_null() => {}
            Some(document) if root.is_some() => {
                return Err(vec![
                    source
                        .error(document.line, "a second YAML document")
                        .help("remove the `---` above"),
                ]);
            }
            Some(document) => root = Some(document),
            None => {}
        }
    }
    Ok(root.unwrap_or(Node {
        line: 0,
        value: Value::Scalar {
            text: "".into(),
            plain: true,
        },
    }))
}

/// The parser's own words rarely name the cause, so the usual ones are looked for first.
fn syntax_errors(source: &Source, error: &ScanError) -> Vec<Diagnostic> {
    let cause = |line: &str| {
        let content = line.trim_start();
        let indentation = &line[..line.len() - content.len()];
        if content.is_empty() || content.starts_with('#') {
            None
        } else if indentation.contains('\t') {
            Some((
                "a tab in the indentation, which YAML forbids",
                "indent with spaces",
            ))
        } else if indentation.contains('\u{a0}')
            || content.contains(":\u{a0}")
            || content.starts_with("-\u{a0}")
        {
            Some((
                "a no-break space where YAML needs a plain one",
                "type the spaces of this line again",
            ))
        } else {
            line.starts_with("```")
                .then_some(("a Markdown code fence", "remove this line"))
        }
    };
    let explain =
        |(line, text)| cause(text).map(|(message, help)| source.error(line, message).help(help));
    none(source.lines().filter_map(explain).collect()).err().unwrap_or_else(|| {
        let line = (error.marker().line() as u32).min(source.lines().count() as u32);
        let help = "check the indentation, and quote a value that holds `: ` or starts with one of * & ! { [ % @";
        vec![source.error(line, format!("not valid YAML: {}", error.info())).help(help)]
    })
}

/// A list or map whose end has not come yet.
struct Open {
    line: u32,
    anchor: usize,
    values_before: usize,
    children: Vec<Node>,
}

struct Builder<'a> {
    source: &'a Source<'a>,
    errors: &'a mut Vec<Diagnostic>,
    open: Vec<Open>,
    /// Each anchored node, with the number of values in it.
    anchors: HashMap<usize, (Node, usize)>,
    values: usize,
    aliased: usize,
}

impl Builder<'_> {
    /// Returns a document when this event completes one.
    fn take(&mut self, event: Event, span: Span) -> Result<Option<Node>, Diagnostic> {
        let line = span.start.line() as u32;
        let (node, anchor, values_before) = match event {
            Event::SequenceStart {
                anchor_id: anchor, ..
            }
            | Event::MappingStart {
                anchor_id: anchor, ..
            } => {
                if self.open.len() == MAX_DEPTH {
                    return Err(self.source.error(
                        line,
                        format!("nested deeper than the limit of {MAX_DEPTH} levels"),
                    ));
                }
                self.open.push(Open {
                    line,
                    anchor,
                    values_before: self.values,
                    children: Vec::new(),
                });
                return Ok(None);
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open {
                    line,
                    anchor,
                    values_before,
                    children,
                }) = self.open.pop()
                else {
                    return Ok(None);
                };
                let is_list = matches!(event, Event::SequenceEnd { .. });
                let value = if is_list {
                    Value::List(children.into())
                } else {
                    Value::Map(self.pairs(children).into())
                };
                (Node { line, value }, anchor, values_before)
            }
            Event::Scalar {
                value,
                style,
                anchor_id,
                ..
            } => {
                let plain = matches!(style, ScalarStyle::Plain { .. });
                // The parser spells a missing value `~`.
                let missing = plain && value == "~" && span.slice(self.source.text) != Some("~");
                let text = if missing { "".into() } else { value.into() };
                (
                    Node {
                        line,
                        value: Value::Scalar { text, plain },
                    },
                    anchor_id,
                    self.values,
                )
            }
            Event::Alias { anchor_id, .. } => (self.alias(anchor_id, line)?, 0, 0),
            _ => return Ok(None),
        };
        self.values += 1;
        if anchor != 0 {
            self.anchors
                .insert(anchor, (node.clone(), self.values - values_before));
        }
        let Some(parent) = self.open.last_mut() else {
            return Ok(Some(node));
        };
        parent.children.push(node);
        Ok(None)
    }

    fn alias(&mut self, anchor: usize, line: u32) -> Result<Node, Diagnostic> {
        let found = self.anchors.get(&anchor);
        let (node, values) = found.ok_or_else(|| {
            self.source
                .error(line, "an alias inside the value that it names")
        })?;
        self.values += values;
        self.aliased += values;
        if self.aliased > MAX_ALIASED {
            return Err(self.source.error(
                line,
                format!("aliases expand past the limit of {MAX_ALIASED} values"),
            ));
        }
        Ok(node.clone())
    }

    /// Pairs keys with values. A map's own keys win over those that `<<` merges in.
    fn pairs(&mut self, children: Vec<Node>) -> Vec<Pair> {
        let (mut pairs, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        let mut children = children.into_iter();
        while let (Some(Node { line, value }), Some(node)) = (children.next(), children.next()) {
            match value {
                Value::Scalar { text, plain: true } if &*text == "<<" => {
                    for base in node.list().unwrap_or(std::slice::from_ref(&node)) {
                        match base.map() {
                            Some(base) => merged.extend_from_slice(base),
                            None => self.errors.push(
                                self.source
                                    .error(line, "`<<` merges maps, and this is not one"),
                            ),
                        }
                    }
                }
                Value::Scalar { text: key, .. } if seen.insert(key.clone()) => {
                    pairs.push(Pair {
                        key,
                        line,
                        node,
                        rejected: Cell::new(false),
                    });
                }
                Value::Scalar { text, .. } => {
                    let error = self
                        .source
                        .error(line, format!("the key `{text}` appears twice in one map"));
                    self.errors.push(error.help("join the two, or rename one"));
                }
                _ => self.errors.push(
                    self.source
                        .error(line, "a list or map as a key")
                        .help("put the text in quotes"),
                ),
            }
        }
        pairs.extend(
            merged
                .into_iter()
                .filter(|pair: &Pair| seen.insert(pair.key.clone())),
        );
        pairs
    }
}
