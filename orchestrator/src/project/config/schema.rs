//! JSON Schema for the project file and for lists, in the draft that editors read.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{Schema, json_schema};
use serde_json::{Value, json};

use super::Config;

pub fn project() -> Schema {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(as_yaml_is_read));
    let mut schema = settings.into_generator().into_root_schema_for::<Config>();
    schema.insert("title".into(), "ci-run.yml".into());
    schema.insert("required".into(), json!(["suites"]));
    schema
}

/// We read `8000` and `true` as text where text is wanted, and a key with no value as an empty list or map.
fn as_yaml_is_read(schema: &mut Schema) {
    if ["enum", "const", "pattern"]
        .iter()
        .any(|key| schema.get(*key).is_some())
    {
        return;
    }
    let Some(declared) = schema.get_mut("type") else {
        return;
    };
    let mut types = declared
        .as_array()
        .cloned()
        .unwrap_or_else(|| vec![declared.clone()]);
    let also: &[&str] = match types.first().and_then(Value::as_str) {
        Some("string") => &["number", "boolean"],
        Some("array" | "object") => &["null"],
        _ => return,
    };
    for other in also {
        if !types.iter().any(|own| own == other) {
            types.push((*other).into());
        }
    }
    *declared = types.into();
}

pub fn lists() -> Schema {
    let scalar = json!({"type": ["string", "number", "boolean"]});
    let values = json!({"anyOf": [scalar, {"type": "array", "items": scalar}]});
    let bounds = json!({
        "type": "object",
        "propertyNames": {"enum": ["gt", "gte", "lt", "lte"]},
        "additionalProperties": {"type": ["number", "string"], "pattern": "^[-+]?[0-9_.]+$"},
    });
    let group = |description: &str, each: &Value| json!({"description": description, "type": ["object", "null"], "additionalProperties": each});
    let condition = json!({
        "description": "Matches when every key passes. A key whose fact is not declared passes.",
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "terms": group("Facts that must equal the value, or one in a list.", &values),
            "ranges": group("Facts that must be numbers within every bound.", &bounds),
            "wildcards": group("Facts that must match one of the globs as a whole, in any case.", &values),
        },
    });
    let entry = json!({"description": "[full:SCOPE/]NAME [MARKER]... Quote one that holds `: `.", "type": "string"});
    let block = json!({
        "type": "object",
        "required": ["condition", "tests"],
        "properties": {"condition": condition, "tests": {"type": "array", "items": entry}},
        "propertyNames": {"not": {"enum": crate::project::lists::condition::GROUPS}},
    });
    let case = json!({"type": "object", "required": ["case"], "properties": {"case": entry}});
    json_schema!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A test list",
        "type": "object",
        "if": {"required": ["tests"], "properties": {"tests": {"type": "array", "contains": case}}},
        "then": {"properties": {"tests": {"items": {"anyOf": [case, entry]}}}},
        "else": {
            "required": ["version"],
            "properties": {"version": {"const": "0.0.1"}},
            "additionalProperties": {"description": "A context.", "type": "array", "items": block},
        },
    })
}
