//! Reads a stage's plan, as `plan --json` printed it.

use std::collections::HashSet;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::{Diagnostic, Error, Location, Result};
use crate::host::text::decode;
use crate::plan::format::{Plan, VERSION, part_name};
use crate::results::run_folder::RunFolder;

/// The fields that tell a plan of any version from ci-run's other JSON files.
#[derive(Deserialize)]
struct Outline {
    version: Option<u64>,
    lower_bound_s: Option<IgnoredAny>,
    stage: Option<IgnoredAny>,
}

/// Reads a plan, and checks that it is consistent.
pub fn read_plan(path: &Path) -> Result<Plan> {
    let bytes = std::fs::read(path).map_err(|cause| bad_plan_error(path, cause.to_string()))?;
    parse(&decode(&bytes).text).map_err(|message| bad_plan_error(path, message))
}

fn bad_plan_error(path: &Path, message: String) -> Error {
    let location = Location::whole_file(&path.display().to_string());
    let is_pipeline = path.ends_with(RunFolder::PIPELINE) || RunFolder(path).pipeline().exists();
    let help = if is_pipeline {
        "of a pipeline's folder, `merge` takes pipeline.json, and `run` takes STAGE/plan.json"
    } else {
        "write a plan with `ci-run plan --stage STAGE --json`"
    };
    Diagnostic::new(message).at(location).help(help).into()
}

fn parse(text: &str) -> Result<Plan, String> {
    let not_a_plan = |cause| format!("this is not a plan: {cause}");
    let outline: Outline = serde_json::from_str(text).map_err(not_a_plan)?;
    if let Some(version) = outline.version
        && version > VERSION.into()
    {
        return Err(format!(
            "this file has version {version}, and this ci-run reads up to {VERSION}: \
             use a newer ci-run"
        ));
    }
    if outline.lower_bound_s.is_none() {
        return Err("this is not a plan, but some other JSON file".into());
    }
    if outline.stage.is_none() {
        return Err("this is the output of `split`, which names no stage or suites".into());
    }
    let plan = serde_json::from_str(text).map_err(not_a_plan)?;
    check_parts(&plan)?;
    Ok(plan)
}

/// Checks that the parts are named in order, and that they hold each of the plan's tests once.
fn check_parts(plan: &Plan) -> Result<(), String> {
    if plan.partition.parts.is_empty() {
        return Err("the plan has no parts".into());
    }
    let mut ids_in_parts = HashSet::new();
    for (index, part) in plan.partition.parts.iter().enumerate() {
        let name = &part.name;
        let expected_name = part_name(index);
        if *name != expected_name {
            return Err(format!(
                "the part named {name:?} stands where {expected_name} belongs"
            ));
        }
        for id in &part.tests {
            if !ids_in_parts.insert(id) {
                return Err(format!("the test {id:?} is planned twice"));
            }
            if !plan.tests.contains_key(id) {
                return Err(format!("the test {id:?} is in {name} but not in `tests`"));
            }
        }
    }
    if let Some(id) = plan.tests.keys().find(|id| !ids_in_parts.contains(id)) {
        return Err(format!("the test {id:?} is in `tests` but in no part"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::plan::format::{Part, Partition, PlannedTest};

    fn valid_plan() -> Plan {
        let partition = Partition::new(vec![Part::new(0, 1.0, vec!["a".into()])], 1.0, None);
        Plan {
            partition,
            tests: [("a".into(), PlannedTest::default())].into(),
            ..Plan::default()
        }
    }

    #[test]
    fn a_plan_saved_with_a_byte_order_mark_and_crlf_reads_the_same() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = serde_json::to_string_pretty(&valid_plan())
            .unwrap()
            .replace('\n', "\r\n");
        std::fs::write(&file, format!("\u{feff}{text}")).unwrap();
        assert_eq!(read_plan(file.path()).unwrap(), valid_plan());
    }

    #[test]
    fn each_wrong_file_is_named() {
        let plan_with = |pointer: &str, value: Value| {
            let mut plan = json!(valid_plan());
            *plan.pointer_mut(pointer).unwrap() = value;
            plan.to_string()
        };
        for (text, expected) in [
            (String::new(), "not a plan: EOF"),
            (
                json!({"version": 1, "stage": "S", "parts": []}).to_string(),
                "some other JSON file",
            ),
            (
                json!(valid_plan().partition).to_string(),
                "output of `split`",
            ),
            (plan_with("/version", json!(2)), "has version 2"),
            (plan_with("/parts", json!([])), "no parts"),
            (
                plan_with("/parts/0/name", json!("../x")),
                "where part0 belongs",
            ),
            (
                plan_with("/parts/0/tests", json!(["a", "a"])),
                "planned twice",
            ),
            (
                plan_with("/parts/0/tests", json!(["a", "b"])),
                "not in `tests`",
            ),
            (plan_with("/parts/0/tests", json!([])), "in no part"),
        ] {
            let message = parse(&text).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}
