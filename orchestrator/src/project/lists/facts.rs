//! What is declared about a stage or machine, for conditions to test.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde_json::Value;

/// Values are text, because TensorRT-LLM's CI sends numbers both as strings and as numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Facts(BTreeMap<String, String>);

impl Facts {
    /// Reads the query of `--match`. A null is an absent fact.
    pub fn from_json(text: &str) -> Result<Self, String> {
        let query: BTreeMap<String, Value> =
            serde_json::from_str(text).map_err(|cause| cause.to_string())?;
        let mut facts = Self::default();
        for (name, value) in query {
            match value {
                Value::Null => {}
                Value::String(text) => facts.set(&name, Some(&text)),
                Value::Bool(_) | Value::Number(_) => facts.set(&name, Some(&value.to_string())),
                _ => {
                    return Err(format!(
                        "the fact `{name}` must be text, a number or a boolean"
                    ));
                }
            }
        }
        Ok(facts)
    }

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

    /// `sm90` for a compute capability of 9.0.
    pub fn sm_scope(&self) -> Option<String> {
        Some(format!(
            "sm{:.0}",
            number(self.get("compute_capability")?)? * 10.0
        ))
    }
}

pub fn number(text: &str) -> Option<f64> {
    text.trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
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
