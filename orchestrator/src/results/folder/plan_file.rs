//! Reads a stage's plan, as `plan --json` printed it.

use std::collections::HashSet;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::{Diagnostic, Location, Result};
use crate::host::text::decode;
use crate::plan::format::{Plan, VERSION, part_name};
use crate::results::run_folder::RunFolder;

/// What tells a plan from our other JSON files, whatever its version.
#[derive(Deserialize)]
struct Outline {
    version: Option<u64>,
    lower_bound_s: Option<IgnoredAny>,
    stage: Option<IgnoredAny>,
}

pub fn read_plan(path: &Path) -> Result<Plan> {
    let bytes = std::fs::read(path).map_err(|cause| cause.to_string());
    let plan = bytes.and_then(|bytes| parse(&decode(&bytes).text));
    plan.map_err(|message| {
        let location = Location {
            file: path.display().to_string().into(),
            line: 0,
            text: String::new(),
        };
        let help = if path.ends_with(RunFolder::PIPELINE) || RunFolder(path).pipeline().exists() {
            "of a pipeline's folder, `merge` takes pipeline.json, and `run` takes STAGE/plan.json"
        } else {
            "write a plan with `ci-run plan --stage STAGE --json`"
        };
        Diagnostic::new(message).at(location).help(help).into()
    })
}

fn parse(text: &str) -> Result<Plan, String> {
    let unreadable = |cause| format!("this is not a plan: {cause}");
    match serde_json::from_str(text).map_err(unreadable)? {
        Outline {
            version: Some(version),
            ..
        } if version > VERSION.into() => Err(format!(
            "this file has version {version}, and this ci-run reads up to {VERSION}: use a newer ci-run"
        )),
        Outline {
            lower_bound_s: None,
            ..
        } => Err("this is not a plan, but some other JSON file".into()),
        Outline { stage: None, .. } => {
            Err("this is the output of `split`, which names no stage or suites".into())
        }
        _ => serde_json::from_str(text)
            .map_err(unreadable)
            .and_then(validated),
    }
}

fn validated(plan: Plan) -> Result<Plan, String> {
    if plan.layout.parts.is_empty() {
        return Err("the plan has no parts".into());
    }
    let mut seen = HashSet::new();
    for (index, part) in plan.layout.parts.iter().enumerate() {
        if part.name != part_name(index) {
            return Err(format!(
                "the part named {:?} stands where {} belongs",
                part.name,
                part_name(index)
            ));
        }
        for id in &part.tests {
            if !seen.insert(id) {
                return Err(format!("the test {id:?} is planned twice"));
            }
            if !plan.tests.contains_key(id) {
                return Err(format!(
                    "the test {id:?} is in {} but not in `tests`",
                    part.name
                ));
            }
        }
    }
    if let Some(id) = plan.tests.keys().find(|id| !seen.contains(id)) {
        return Err(format!("the test {id:?} is in `tests` but in no part"));
    }
    Ok(plan)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::plan::format::{Layout, Part, Planned};

    fn sound() -> Plan {
        let layout = Layout::new(vec![Part::new(0, 1.0, vec!["a".into()])], 1.0, None);
        Plan {
            layout,
            tests: [("a".into(), Planned::default())].into(),
            ..Plan::default()
        }
    }

    #[test]
    fn a_plan_saved_with_a_byte_order_mark_and_crlf_reads_the_same() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = serde_json::to_string_pretty(&sound())
            .unwrap()
            .replace('\n', "\r\n");
        std::fs::write(&file, format!("\u{feff}{text}")).unwrap();
        assert_eq!(read_plan(file.path()).unwrap(), sound());
    }

    #[test]
    fn each_wrong_file_is_named() {
        let with = |pointer: &str, value: Value| {
            let mut plan = json!(sound());
            *plan.pointer_mut(pointer).unwrap() = value;
            plan.to_string()
        };
        for (text, expected) in [
            (String::new(), "not a plan: EOF"),
            (
                json!({"version": 1, "stage": "S", "parts": []}).to_string(),
                "some other JSON file",
            ),
            (json!(sound().layout).to_string(), "output of `split`"),
            (with("/version", json!(2)), "has version 2"),
            (with("/parts", json!([])), "no parts"),
            (with("/parts/0/name", json!("../x")), "where part0 belongs"),
            (with("/parts/0/tests", json!(["a", "a"])), "planned twice"),
            (with("/parts/0/tests", json!(["a", "b"])), "not in `tests`"),
            (with("/parts/0/tests", json!([])), "in no part"),
        ] {
            let message = parse(&text).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}
