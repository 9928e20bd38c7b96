//! Facts: the declared properties of a stage or machine, which conditions test.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::project::syntax::values::parse_finite_number;

/// Facts by name. Every value is kept as text, because TensorRT-LLM's CI sends numbers both as JSON
/// strings and as JSON numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Facts(BTreeMap<String, String>);

impl Facts {
    /// Parses the JSON object that `--match` takes. A fact whose value is null is not declared.
    pub fn from_json(text: &str) -> Result<Self, String> {
        let query: BTreeMap<String, Value> =
            serde_json::from_str(text).map_err(|cause| cause.to_string())?;
        let mut facts = Self::default();
        for (name, value) in query {
            match value {
                Value::Null => {}
                Value::String(text) => facts.set(&name, Some(&text)),
                Value::Bool(_) | Value::Number(_) => facts.set(&name, Some(&value.to_string())),
                Value::Array(_) | Value::Object(_) => {
                    return Err(format!(
                        "the fact `{name}` must be text, a number or a boolean"
                    ));
                }
            }
        }
        Ok(facts)
    }

    /// Declares a fact, or removes it if `value` is `None`.
    pub fn set(&mut self, name: &str, value: Option<&str>) {
        match value {
            Some(value) => self.0.insert(name.to_owned(), value.to_owned()),
            None => self.0.remove(name),
        };
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The scope that names the GPU's architecture, such as `sm90` for a compute capability of 9.0.
    pub fn sm_scope(&self) -> Option<String> {
        let compute_capability = parse_finite_number(self.get("compute_capability")?)?;
        Some(format!("sm{:.0}", compute_capability * 10.0))
    }
}

impl fmt::Display for Facts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pairs: Vec<_> = self
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        if pairs.is_empty() {
            f.write_str("none")
        } else {
            f.write_str(&pairs.join(", "))
        }
    }
}
