//! The mappings of the index, which give the type of each field of a record.

use serde_json::{Value, json};

/// The name and the type of each field that queries may use.
const FIELDS: [(&str, &str); 13] = [
    ("id", "keyword"),
    ("hardware", "keyword"),
    ("test", "keyword"),
    ("case", "keyword"),
    ("stage", "keyword"),
    ("commit", "keyword"),
    ("branch", "keyword"),
    ("green", "boolean"),
    ("post_merge", "boolean"),
    ("accepted", "boolean"),
    ("started", "date"),
    ("since", "date"),
    ("version", "integer"),
];

/// The mappings with which ci-run creates an index.
pub fn for_new_index() -> Value {
    // The samples are stored, but not indexed. Dashboards use the fields under `mean`.
    let mut properties = json!({"metrics": {"type": "object", "enabled": false}});
    for (name, field_type) in FIELDS {
        properties[name] = json!({"type": field_type});
    }
    let means = json!({"means": {"path_match": "mean.*", "mapping": {"type": "double"}}});
    json!({"dynamic_templates": [means], "properties": properties})
}

/// Whether the mappings of an existing index give every field the type that ci-run needs.
pub fn are_compatible(mappings: &Value) -> bool {
    FIELDS
        .iter()
        .all(|&(name, field_type)| mappings["properties"][name]["type"] == field_type)
}
