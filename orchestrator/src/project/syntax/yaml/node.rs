//! The tree of a YAML document.

use std::cell::Cell;
use std::rc::Rc;

/// A value with the line on which it starts. Cloning is cheap, because the contents are shared.
#[derive(Clone)]
pub struct Node {
    pub line: u32,
    pub value: Value,
}

/// The contents of a node. A scalar stays text until its reader asks for a number or a boolean.
#[derive(Clone)]
pub enum Value {
    Scalar {
        text: Rc<str>,
        /// Whether the scalar is in YAML's plain style, which means unquoted.
        plain: bool,
    },
    List(Rc<[Node]>),
    Map(Rc<[Pair]>),
}

/// A key of a map, with its value.
#[derive(Clone)]
pub struct Pair {
    pub key: Rc<str>,
    /// The line of the key.
    pub line: u32,
    pub node: Node,
    /// Set once an error in this pair has been reported. The next try at deserializing skips it.
    pub(super) is_rejected: Cell<bool>,
}

impl Node {
    pub fn is_null(&self) -> bool {
        match &self.value {
            Value::Scalar { text, plain: true } => {
                matches!(&**text, "" | "~" | "null" | "Null" | "NULL")
            }
            _ => false,
        }
    }

    /// The text of a scalar, even of one that means null.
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

    /// The items of a list. Any other value counts as a list of one item.
    pub fn one_or_many(&self) -> &[Node] {
        self.list().unwrap_or(std::slice::from_ref(self))
    }

    pub fn map(&self) -> Option<&[Pair]> {
        match &self.value {
            Value::Map(pairs) => Some(pairs),
            _ => None,
        }
    }

    /// The value of a key, if this is a map that has the key.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.pair(key).map(|pair| &pair.node)
    }

    /// The line of the key or item at a path of keys and list indexes.
    ///
    /// If only the start of the path exists, this is the line of that start. If none of it exists,
    /// this is 0, which stands for the whole file.
    pub fn line_of(&self, path: &[&str]) -> u32 {
        let mut node = self;
        let mut line = 0;
        for step in path {
            if let Some(pair) = node.pair(step) {
                node = &pair.node;
                line = pair.line;
            } else if let Some(item) = node.item(step) {
                node = item;
                line = item.line;
            } else {
                break;
            }
        }
        line
    }

    /// Describes the value, for a message of the form "expected ..., found ...".
    pub fn describe(&self) -> String {
        if self.is_null() {
            return "nothing".into();
        }
        match &self.value {
            Value::Scalar { text, .. } => format!("`{text}`"),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a map".into(),
        }
    }

    fn pair(&self, key: &str) -> Option<&Pair> {
        self.map()?.iter().find(|pair| &*pair.key == key)
    }

    fn item(&self, index: &str) -> Option<&Node> {
        let index: usize = index.parse().ok()?;
        self.list()?.get(index)
    }
}

/// Parses the booleans of YAML 1.1, because TensorRT-LLM reads its lists with that version.
pub fn parse_boolean(text: &str) -> Option<bool> {
    if is_any_of(text, ["true", "yes", "on"]) {
        Some(true)
    } else if is_any_of(text, ["false", "no", "off"]) {
        Some(false)
    } else {
        None
    }
}

fn is_any_of(text: &str, spellings: [&str; 3]) -> bool {
    spellings
        .iter()
        .any(|spelling| text.eq_ignore_ascii_case(spelling))
}
