//! Writes a tree back as text, in YAML's one-line "flow" style.

use std::sync::LazyLock;

use regex::Regex;

use super::node::{Node, Pair, Value, parse_boolean};

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"\.inf|0x[0-9a-f_]+|(\d[\d_]*\.?[\d_]*|\.\d+)(e[-+]?\d+)?";
    Regex::new(&format!("(?i)^[-+]?({forms})$")).expect("a valid expression")
});

impl Node {
    /// The value as YAML on one line. The text is also valid JSON, unless a key is a number or a
    /// number has a form that only YAML allows.
    pub fn to_flow_style(&self) -> String {
        if self.is_null() {
            return "null".into();
        }
        match &self.value {
            Value::Scalar { text, plain: false } => quote(text),
            Value::Scalar { text, plain: true } => match parse_boolean(text) {
                Some(value) => value.to_string(),
                None => quote_unless_number(text),
            },
            Value::List(items) => format_list(items),
            Value::Map(pairs) => format_map(pairs),
        }
    }
}

fn format_list(items: &[Node]) -> String {
    let items: Vec<_> = items.iter().map(|item| item.to_flow_style()).collect();
    format!("[{}]", items.join(", "))
}

fn format_map(pairs: &[Pair]) -> String {
    let mut formatted = Vec::new();
    for pair in pairs {
        let key = quote_unless_number(&pair.key);
        let value = pair.node.to_flow_style();
        formatted.push(format!("{key}: {value}"));
    }
    format!("{{{}}}", formatted.join(", "))
}

/// A number is left as it was written. YAML parsers disagree about forms such as `1e-5` and
/// `1_000`, and the next parser must read the same value that it would have read in the original
/// file.
fn quote_unless_number(text: &str) -> String {
    if NUMBER.is_match(text) {
        text.to_owned()
    } else {
        quote(text)
    }
}

fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
