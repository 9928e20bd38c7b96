//! Fills a struct from a tree, and reports every wrong key and value rather than only the first.

use std::slice;
use std::str::FromStr;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Error as _, Visitor};

use super::deserialize_error::DeserializeError;
use super::node::{Node, Pair, Value, parse_boolean};
use crate::error::Diagnostic;
use crate::project::syntax::source::Source;

/// Each try finds one error, so this also limits the number of errors that are reported.
const MAX_TRIES: usize = 200;

type Result<T> = std::result::Result<T, DeserializeError>;

/// Deserializes the tree, and adds each mistake in it to `errors`.
///
/// Serde stops at the first error. To find the others, the key with the error is marked as
/// rejected, and the tree is deserialized again without it. The result, if there is one, therefore
/// lacks the keys that were reported.
pub fn deserialize<T: DeserializeOwned>(
    root: &Node,
    source: &Source,
    errors: &mut Vec<Diagnostic>,
) -> Option<T> {
    for _ in 0..MAX_TRIES {
        let error = match T::deserialize(root) {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let can_get_further = error.has_rejected_pair;
        if !error.is_follow_up {
            errors.push(error.into_diagnostic(source));
        }
        if !can_get_further {
            break;
        }
    }
    None
}

impl<'de> de::Deserializer<'de> for &Node {
    type Error = DeserializeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &self.value {
            Value::Scalar { text, .. } => visitor.visit_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &self.value {
            Value::Scalar { text, .. } => visitor.visit_str(text),
            Value::List(_) => Err(DeserializeError::expected("text", self)),
            Value::Map(_) => {
                let help = "YAML reads `{...}` and `a: b` as a map: put the text in quotes";
                Err(DeserializeError::expected("text", self).with_help(help))
            }
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.text().and_then(parse_boolean) {
            Some(value) => visitor.visit_bool(value),
            None => Err(DeserializeError::expected("true or false", self)),
        }
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_u32(parse_scalar(self, "a whole number, 0 or more")?)
    }

    fn deserialize_u16<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_u32(visitor)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_u32(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_f64(parse_scalar(self, "a number")?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    /// A key with no value counts as an empty list.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let items: &[Node] = match &self.value {
            Value::List(items) => items,
            Value::Scalar { .. } if self.is_null() => &[],
            Value::Scalar { .. } => {
                let help = "write the items as a list, in brackets: [one, two]";
                return Err(DeserializeError::expected("a list", self).with_help(help));
            }
            Value::Map(_) => return Err(DeserializeError::expected("a list", self)),
        };
        visitor.visit_seq(ItemAccess(items.iter()))
    }

    /// A key with no value counts as an empty map.
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let pairs: &[Pair] = match &self.value {
            Value::Map(pairs) => pairs,
            Value::Scalar { .. } if self.is_null() => &[],
            _ => return Err(DeserializeError::expected("a map", self)),
        };
        let access = PairAccess {
            remaining: pairs.iter(),
            current: None,
        };
        visitor
            .visit_map(access)
            .map_err(|error| error.in_map(self))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        _fields: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_map(visitor)
    }

    /// A variant may be written in any case, and with `-` for `_`.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &str,
        variants: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        let Some(text) = self.text() else {
            return Err(DeserializeError::expected(&variants.join(" or "), self));
        };
        let with_underscores = text.replace('-', "_");
        let known_variant = variants
            .iter()
            .find(|variant| variant.eq_ignore_ascii_case(&with_underscores));
        // An unknown variant is passed on as it was written, for serde to report.
        visitor.visit_enum(StrDeserializer::new(known_variant.unwrap_or(&text)))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 f32 char bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct identifier ignored_any
    }
}

fn parse_scalar<T: FromStr>(node: &Node, expectation: &str) -> Result<T> {
    node.text()
        .and_then(|text| text.parse().ok())
        .ok_or_else(|| DeserializeError::expected(expectation, node))
}

/// Gives serde the items of a list.
struct ItemAccess<'a>(slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for ItemAccess<'_> {
    type Error = DeserializeError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(item) = self.0.next() else {
            return Ok(None);
        };
        seed.deserialize(item)
            .map(Some)
            .map_err(|error| error.at_line(item.line))
    }
}

/// Gives serde the pairs of a map, except for those that an earlier try has rejected.
struct PairAccess<'a> {
    remaining: slice::Iter<'a, Pair>,
    /// The pair whose key serde has just read.
    current: Option<&'a Pair>,
}

impl<'de> de::MapAccess<'de> for PairAccess<'_> {
    type Error = DeserializeError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.current = self.remaining.find(|pair| !pair.is_rejected.get());
        let Some(pair) = self.current else {
            return Ok(None);
        };
        seed.deserialize(StrDeserializer::<DeserializeError>::new(&pair.key))
            .map(Some)
            .map_err(|error| error.in_pair(pair))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let Some(pair) = self.current else {
            return Err(DeserializeError::custom("a value without a key"));
        };
        seed.deserialize(&pair.node)
            .map_err(|error| error.in_value_of(pair))
    }
}
