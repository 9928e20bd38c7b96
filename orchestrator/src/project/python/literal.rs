//! Evaluates the expressions that Python's `ast` module represents as constants.

use std::str::Chars;

use tree_sitter::Node;

use super::module::{Module, children, unparenthesised};

/// The value of a constant.
#[derive(Debug, PartialEq)]
pub enum Literal {
    None,
    Bool(bool),
    Number(f64),
    Text(String),
}

impl Literal {
    /// Returns `None` if the expression is not a constant of one of these types.
    pub fn of(module: &Module, expression: Node) -> Option<Self> {
        let node = unparenthesised(expression);
        match node.kind() {
            "none" => Some(Self::None),
            "true" => Some(Self::Bool(true)),
            "false" => Some(Self::Bool(false)),
            "integer" | "float" => parse_number(module.text(node)).map(Self::Number),
            "string" => parse_string(module.text(node)).map(Self::Text),
            "concatenated_string" => {
                let mut text = String::new();
                for piece in children(node) {
                    text += &parse_string(module.text(piece))?;
                }
                Some(Self::Text(text))
            }
            _ => None,
        }
    }
}

fn parse_number(source: &str) -> Option<f64> {
    let digits = source.replace('_', "").to_lowercase();
    let radix = match digits.get(..2) {
        Some("0x") => 16,
        Some("0o") => 8,
        Some("0b") => 2,
        _ => return digits.parse().ok(),
    };
    let number = u64::from_str_radix(&digits[2..], radix).ok()?;
    Some(number as f64)
}

/// Returns `None` for bytes and f-strings.
fn parse_string(source: &str) -> Option<String> {
    let first_quote = source.find(['"', '\''])?;
    let (prefix, quoted) = source.split_at(first_quote);
    let is_triple_quoted = quoted.starts_with("\"\"\"") || quoted.starts_with("'''");
    let quote_length = if is_triple_quoted { 3 } else { 1 };
    let body_end = quoted.len().checked_sub(quote_length)?;
    let body = quoted.get(quote_length..body_end)?.replace("\r\n", "\n");
    match prefix {
        "r" | "R" => Some(body),
        "" | "u" | "U" => unescape(&body),
        _ => None,
    }
}

/// Decodes the common escape sequences. The others, such as `\N{...}`, stay as written, because
/// no suite's name or reason for disabling needs them.
fn unescape(body: &str) -> Option<String> {
    let mut text = String::new();
    let mut rest = body.chars();
    while let Some(character) = rest.next() {
        if character != '\\' {
            text.push(character);
            continue;
        }
        let escaped = rest.next()?;
        match escaped {
            '\n' => {}
            'n' => text.push('\n'),
            'r' => text.push('\r'),
            't' => text.push('\t'),
            '\\' | '"' | '\'' => text.push(escaped),
            'x' => text.push(take_code_point(&mut rest, 2)?),
            'u' => text.push(take_code_point(&mut rest, 4)?),
            'U' => text.push(take_code_point(&mut rest, 8)?),
            _ => {
                text.push('\\');
                text.push(escaped);
            }
        }
    }
    Some(text)
}

/// Consumes the hexadecimal digits of an escape sequence.
fn take_code_point(rest: &mut Chars, digit_count: usize) -> Option<char> {
    let digits: String = rest.take(digit_count).collect();
    let code = u32::from_str_radix(&digits, 16).ok()?;
    Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
}
