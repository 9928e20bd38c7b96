//! The values that Python's own syntax tree holds as constants.

use tree_sitter::Node;

use super::{Module, children, unparenthesised};

#[derive(Debug, PartialEq)]
pub enum Literal {
    None,
    Bool(bool),
    Number(f64),
    Text(String),
}

impl Literal {
    pub fn of(module: &Module, node: Node) -> Option<Self> {
        let node = unparenthesised(node);
        Some(match node.kind() {
            "none" => Self::None,
            "true" => Self::Bool(true),
            "false" => Self::Bool(false),
            "integer" | "float" => Self::Number(number(module.text(node))?),
            "string" => Self::Text(string(module.text(node))?),
            "concatenated_string" => Self::Text(
                children(node)
                    .into_iter()
                    .map(|one| string(module.text(one)))
                    .collect::<Option<_>>()?,
            ),
            _ => return None,
        })
    }
}

fn number(written: &str) -> Option<f64> {
    let digits = written.replace('_', "").to_lowercase();
    let radix = match digits.get(..2) {
        Some("0x") => 16,
        Some("0o") => 8,
        Some("0b") => 2,
        _ => return digits.parse().ok(),
    };
    u64::from_str_radix(&digits[2..], radix)
        .ok()
        .map(|number| number as f64)
}

/// `None` for bytes and f-strings.
fn string(written: &str) -> Option<String> {
    let (prefix, quoted) = written.split_at(written.find(['"', '\''])?);
    let quotes = if quoted.starts_with("\"\"\"") || quoted.starts_with("'''") {
        3
    } else {
        1
    };
    let body = quoted
        .get(quotes..quoted.len().checked_sub(quotes)?)?
        .replace("\r\n", "\n");
    match prefix {
        "r" | "R" => Some(body),
        "" | "u" | "U" => unescaped(&body),
        _ => None,
    }
}

/// Escapes that no name or reason needs, such as `\N{...}`, stay as written.
fn unescaped(body: &str) -> Option<String> {
    let (mut text, mut rest) = (String::new(), body.chars());
    while let Some(c) = rest.next() {
        if c != '\\' {
            text.push(c);
            continue;
        }
        match rest.next()? {
            '\n' => {}
            'n' => text.push('\n'),
            'r' => text.push('\r'),
            't' => text.push('\t'),
            c @ ('\\' | '"' | '\'') => text.push(c),
            c @ ('x' | 'u' | 'U') => {
                let count = [('x', 2), ('u', 4)]
                    .iter()
                    .find(|(own, _)| *own == c)
                    .map_or(8, |(_, count)| *count);
                let code =
                    u32::from_str_radix(&String::from_iter(rest.by_ref().take(count)), 16).ok()?;
                text.push(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
            }
            c => text.extend(['\\', c]),
        }
    }
    Some(text)
}
