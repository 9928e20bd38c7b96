//! From the tree back to text.

use std::sync::LazyLock;

use regex::Regex;

use super::{Node, Value, boolean};

/// Left as written, so that the next reader makes of `1e-5` or `1_000` what it would have made of the original.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"\.inf|0x[0-9a-f_]+|(\d[\d_]*\.?[\d_]*|\.\d+)(e[-+]?\d+)?";
    Regex::new(&format!("(?i)^[-+]?({forms})$")).expect("a valid expression")
});

impl Node {
    /// YAML on one line. It is JSON too, unless a key is a number or a number is spelt as only YAML allows.
    pub fn flow(&self) -> String {
        let scalar = |text: &str, plain: bool| match plain && NUMBER.is_match(text) {
            true => text.to_owned(),
            false => serde_json::Value::from(text).to_string(),
        };
        match &self.value {
            _ if self.is_null() => "null".into(),
            Value::Scalar { text, plain } => boolean(text)
                .filter(|_| *plain)
                .map_or_else(|| scalar(text, *plain), |truth| truth.to_string()),
            Value::List(items) => format!(
                "[{}]",
                Vec::from_iter(items.iter().map(Self::flow)).join(", ")
            ),
            Value::Map(pairs) => {
                let pairs = pairs
                    .iter()
                    .map(|pair| format!("{}: {}", scalar(&pair.key, true), pair.node.flow()));
                format!("{{{}}}", Vec::from_iter(pairs).join(", "))
            }
        }
    }
}
