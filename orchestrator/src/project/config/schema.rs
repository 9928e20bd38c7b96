//! The JSON Schemas of the project file and of test lists. Both use draft 7, which editors support.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{Schema, json_schema};
use serde_json::{Value, json};

use super::top_level::Config;
use crate::project::lists::condition::GROUPS;

/// The schema of `ci-run.yml`, which is derived from [`Config`].
pub fn project() -> Schema {
    let generator = SchemaSettings::draft07()
        .with_transform(RecursiveTransform(allow_coerced_types))
        .with_transform(RecursiveTransform(join_description_lines))
        .into_generator();
    let mut schema = generator.into_root_schema_for::<Config>();
    schema.insert("title".into(), "ci-run.yml".into());
    schema.insert("required".into(), json!(["suites"]));
    schema
}

/// Widens a type to all that our YAML reader accepts for it. The reader takes `8000` and `true` as
/// text where it expects text, and a key with no value as an empty list or map.
fn allow_coerced_types(schema: &mut Schema) {
    let restricts_values = ["enum", "const", "pattern"]
        .iter()
        .any(|key| schema.get(*key).is_some());
    if restricts_values {
        return;
    }
    let Some(declared) = schema.get_mut("type") else {
        return;
    };
    let mut types = match declared.as_array() {
        Some(types) => types.clone(),
        None => vec![declared.clone()],
    };
    let coerced_types: &[&str] = match types.first().and_then(Value::as_str) {
        Some("string") => &["number", "boolean"],
        Some("array" | "object") => &["null"],
        _ => return,
    };
    for &name in coerced_types {
        let coerced = Value::from(name);
        if !types.contains(&coerced) {
            types.push(coerced);
        }
    }
    *declared = types.into();
}

/// A description keeps the line breaks of its doc comment, and editors would show them.
fn join_description_lines(schema: &mut Schema) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

/// The schema of a YAML test list, in either shape: `tests: [{case: ...}]`, or contexts of blocks.
pub fn lists() -> Schema {
    let entry = json!({
        "description": "A test or selector, as [full:SCOPE/]NAME [MARKER]... \
                        Put quotes around an entry that contains `: `.",
        "type": "string",
    });
    let case = json!({"type": "object", "required": ["case"], "properties": {"case": entry}});
    let block = json!({
        "type": "object",
        "required": ["condition", "tests"],
        "properties": {"condition": condition(), "tests": {"type": "array", "items": entry}},
        "propertyNames": {"not": {"enum": GROUPS}},
    });
    let context = json!({
        "description": "A context: a named list of blocks, each with a condition and its tests.",
        "type": "array",
        "items": block,
    });
    json_schema!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A test list",
        "type": "object",
        "if": {"required": ["tests"], "properties": {"tests": {"type": "array", "contains": case}}},
        "then": {"properties": {"tests": {"items": {"anyOf": [case, entry]}}}},
        "else": {
            "required": ["version"],
            "properties": {"version": {"const": "0.0.1"}},
            "additionalProperties": context,
        },
    })
}

fn condition() -> Value {
    let scalar = json!({"type": ["string", "number", "boolean"]});
    let one_or_many = json!({"anyOf": [scalar, {"type": "array", "items": scalar}]});
    let bounds = json!({
        "type": "object",
        "propertyNames": {"enum": ["gt", "gte", "lt", "lte"]},
        "additionalProperties": {"type": ["number", "string"], "pattern": "^[-+]?[0-9_.]+$"},
    });
    let terms = map_of_facts(
        "Facts that must equal the given value, or one of a list of values.",
        &one_or_many,
    );
    let ranges = map_of_facts(
        "Facts that must be numbers within all the given bounds.",
        &bounds,
    );
    let wildcards = map_of_facts(
        "Facts whose whole value must match one of the given globs, ignoring case.",
        &one_or_many,
    );
    json!({
        "description": "The block applies to a stage whose facts pass every rule here. \
                        A rule about a fact that the stage does not declare always passes.",
        "type": "object",
        "additionalProperties": false,
        "properties": {"terms": terms, "ranges": ranges, "wildcards": wildcards},
    })
}

fn map_of_facts(description: &str, value_schema: &Value) -> Value {
    json!({
        "description": description,
        "type": ["object", "null"],
        "additionalProperties": value_schema,
    })
}
