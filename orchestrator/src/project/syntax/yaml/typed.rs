//! From the tree to typed structs, reporting every wrong key and value rather than the first.

use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor};

use super::{Node, Pair, Value, boolean};
use crate::error::Diagnostic;
use crate::project::syntax::nearest::choices;
use crate::project::syntax::source::Source;

/// Serde stops at the first fault, so each one is reported, taken out of the tree, and the rest tried again.
/// The value, if there is one, lacks whatever was reported.
pub fn deserialize<T: DeserializeOwned>(
    root: &Node,
    source: &Source,
    errors: &mut Vec<Diagnostic>,
) -> Option<T> {
    const MAX_REPORTED: usize = 200;
    for _ in 0..MAX_REPORTED {
        let fault = match T::deserialize(root) {
            Ok(value) => return Some(value),
            Err(fault) => fault,
        };
        if !fault.follows_another {
            errors.push(Diagnostic {
                help: fault.help,
                ..source.error(fault.line.unwrap_or(0), fault.message)
            });
        }
        if !fault.removed {
            break;
        }
    }
    None
}

#[derive(Debug, Default)]
pub struct Fault {
    message: String,
    help: Option<String>,
    line: Option<u32>,
    missing: Option<&'static str>,
    /// A key is missing only because its value was rejected.
    follows_another: bool,
    removed: bool,
}

impl Fault {
    fn expected(what: &str, node: &Node) -> Self {
        let help = match (what, &node.value) {
            ("text", Value::Map(_)) => {
                Some("YAML reads `{...}` and `a: b` as a map: put the text in quotes")
            }
            ("a list", Value::Scalar { .. }) => {
                Some("write each item apart, in brackets: [one, two]")
            }
            _ => None,
        };
        let message = format!("expected {what}, found {}", node.describe());
        Self {
            message,
            help: help.map(str::to_owned),
            ..Self::default()
        }
    }

    fn at(self, line: u32) -> Self {
        Self {
            line: self.line.or(Some(line)),
            ..self
        }
    }

    /// Blames the innermost key around the fault.
    fn remove(self, pair: &Pair) -> Self {
        if self.removed {
            return self;
        }
        pair.rejected.set(true);
        Self {
            removed: true,
            ..self.at(pair.line)
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self {
            message: message.to_string(),
            ..Self::default()
        }
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self {
            help: Some(choices(key, known.iter().copied())),
            ..Self::custom(format!("unknown key `{key}`"))
        }
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Self {
            help: Some(choices(word, known.iter().copied())),
            ..Self::custom(format!("unknown value `{word}`"))
        }
    }

    fn missing_field(key: &'static str) -> Self {
        Self {
            missing: Some(key),
            ..Self::custom(format!("the key `{key}` is missing"))
        }
    }
}

impl<'de> de::Deserializer<'de> for &Node {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match &self.value {
            Value::Scalar { text, .. } => visitor.visit_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_str(self.text().ok_or_else(|| Fault::expected("text", self))?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_bool(
            self.text()
                .and_then(boolean)
                .ok_or_else(|| Fault::expected("true or false", self))?,
        )
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let number = self.text().and_then(|text| text.parse().ok());
        visitor.visit_u32(number.ok_or_else(|| Fault::expected("a whole number, 0 or more", self))?)
    }

    fn deserialize_u16<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_u32(visitor)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_u32(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let number = self.text().and_then(|text| text.parse().ok());
        visitor.visit_f64(number.ok_or_else(|| Fault::expected("a number", self))?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let items = self
            .list()
            .or(self.is_null().then_some(&[]))
            .ok_or_else(|| Fault::expected("a list", self))?;
        visitor.visit_seq(Items(items.iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let pairs = self
            .map()
            .or(self.is_null().then_some(&[]))
            .ok_or_else(|| Fault::expected("a map", self))?;
        visitor
            .visit_map(Pairs {
                rest: pairs.iter(),
                current: None,
            })
            .map_err(|mut fault| {
                if let Some(key) = fault.missing.take() {
                    fault.follows_another = self.get(key).is_some();
                }
                fault
            })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        words: &[&str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let text = self
            .text()
            .ok_or_else(|| Fault::expected(&words.join(" or "), self))?;
        let word = words
            .iter()
            .find(|word| word.eq_ignore_ascii_case(&text.replace('-', "_")));
        visitor.visit_enum(StrDeserializer::new(word.unwrap_or(&text)))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 f32 char bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct identifier
        ignored_any
    }
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        self.0
            .next()
            .map(|item| seed.deserialize(item).map_err(|fault| fault.at(item.line)))
            .transpose()
    }
}

struct Pairs<'a> {
    rest: std::slice::Iter<'a, Pair>,
    current: Option<&'a Pair>,
}

impl<'de> de::MapAccess<'de> for Pairs<'_> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        self.current = self.rest.find(|pair| !pair.rejected.get());
        let Some(pair) = self.current else {
            return Ok(None);
        };
        seed.deserialize(StrDeserializer::<Fault>::new(&pair.key))
            .map(Some)
            .map_err(|fault| fault.remove(pair))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        let pair = self
            .current
            .ok_or_else(|| <Fault as de::Error>::custom("a value without a key"))?;
        seed.deserialize(&pair.node).map_err(|mut fault| {
            if !fault.removed {
                fault.message = format!("{}: {}", pair.key, fault.message);
            }
            fault.remove(pair)
        })
    }
}
