//! Tests of the requests to a profiler, and of the choice among its files.

use std::path::Path;

use serde_json::{Value, json};

use super::request::start_body;
use super::traces::{folder_name, select};
use crate::project::config::profiler::{Profiler, ProfilerFlag};

const SGLANG_PREFILL: &str = "p-TP-0-DP-1-EXTEND.trace.json.gz";
const SGLANG_DECODE: &str = "p-TP-0-DP-1-DECODE.trace.json.gz";
/// The trace of a stage that was cut short, whose name has no stage.
const SGLANG_UNNAMED: &str = "p-TP-0-DP-1.trace.json.gz";
const VLLM_WORKER: &str = "dp1_pp0_tp0_rank0.17.pt.trace.json.gz";
const VLLM_FRONT_END: &str = "host_7.async_llm.17.pt.trace.json.gz";

/// A profiler with these settings from the project file, and this value of the command-line flag.
fn profiler(settings: Value, flag: &str) -> Profiler {
    let flag: ProfilerFlag = flag.parse().unwrap();
    flag.apply(&serde_json::from_value(settings).unwrap())
}

/// The body of `/start_profile`, if the project file asks for 9 steps of prefill with stacks.
fn start_body_with_flag(flag: &str) -> Value {
    let settings =
        json!({"api": "sglang", "contents": ["stack"], "stages": ["prefill"], "steps": 9});
    let body = start_body(&profiler(settings, flag), Path::new("/in"));
    serde_json::from_str(&body).unwrap()
}

#[test]
fn the_flag_replaces_only_the_settings_that_it_names() {
    let body = start_body_with_flag("");
    assert_eq!(body["with_stack"], true);
    assert_eq!(body["profile_stages"], json!(["prefill"]));
    assert_eq!(body["num_steps"], 9);
    assert_eq!(body["profile_by_stage"], true);

    let body = start_body_with_flag("Decode, shapes,");
    assert_eq!(body["with_stack"], false);
    assert_eq!(body["profile_stages"], json!(["decode"]));
    assert_eq!(body["num_steps"], 9);
    assert_eq!(body["profile_by_stage"], true);

    let body = start_body_with_flag("by-stage,steps=2");
    assert_eq!(body["with_stack"], true);
    assert_eq!(body["profile_stages"], Value::Null);
    assert_eq!(body["num_steps"], 2);
    assert_eq!(body["profile_by_stage"], true);
}

struct SelectionCase<'a> {
    api: &'a str,
    flag: &'a str,
    written: &'a [&'a str],
    /// The replica folder and the name of each file that must be kept.
    kept: &'a [(&'a str, &'a str)],
    missing: Option<&'a str>,
}

#[track_caller]
fn assert_selection(case: SelectionCase) {
    let names: Vec<String> = case.written.iter().map(|&name| name.to_owned()).collect();
    let selection = select(&profiler(json!({"api": case.api}), case.flag), &names);
    let kept: Vec<(&str, &str)> = selection
        .kept
        .iter()
        .map(|file| (file.replica.as_str(), file.name))
        .collect();
    assert_eq!(kept, case.kept);
    assert_eq!(selection.missing.as_deref(), case.missing);
}

#[test]
fn the_trace_of_an_unwanted_stage_is_dropped() {
    assert_selection(SelectionCase {
        api: "sglang",
        flag: "decode",
        written: &[SGLANG_PREFILL, SGLANG_DECODE],
        kept: &[("replica1", SGLANG_DECODE)],
        missing: None,
    });
}

#[test]
fn an_unnamed_trace_is_of_decode_only_if_there_is_a_prefill_trace() {
    assert_selection(SelectionCase {
        api: "sglang",
        flag: "decode",
        written: &[SGLANG_PREFILL, SGLANG_UNNAMED],
        kept: &[("replica1", SGLANG_UNNAMED)],
        missing: None,
    });
    assert_selection(SelectionCase {
        api: "sglang",
        flag: "prefill",
        written: &[SGLANG_PREFILL, SGLANG_UNNAMED],
        kept: &[("replica1", SGLANG_PREFILL)],
        missing: None,
    });
    assert_selection(SelectionCase {
        api: "sglang",
        flag: "decode",
        written: &[SGLANG_UNNAMED],
        kept: &[],
        missing: Some("decode trace"),
    });
}

#[test]
fn a_missing_trace_is_named() {
    assert_selection(SelectionCase {
        api: "sglang",
        flag: "prefill,decode",
        written: &[SGLANG_PREFILL],
        kept: &[("replica1", SGLANG_PREFILL)],
        missing: Some("decode trace"),
    });
    assert_selection(SelectionCase {
        api: "sglang",
        flag: "",
        written: &[],
        kept: &[],
        missing: Some("trace"),
    });
}

#[test]
fn a_trace_of_vllm_is_kept_whichever_stage_is_wanted() {
    assert_selection(SelectionCase {
        api: "vllm",
        flag: "decode",
        written: &[VLLM_WORKER],
        kept: &[("replica1", VLLM_WORKER)],
        missing: None,
    });
}

#[test]
fn the_trace_of_vllms_front_end_is_kept_but_does_not_count() {
    assert_selection(SelectionCase {
        api: "vllm",
        flag: "",
        written: &[VLLM_FRONT_END],
        kept: &[("replica0", VLLM_FRONT_END)],
        missing: Some("trace"),
    });
}

#[test]
fn any_id_names_one_plain_folder() {
    assert_eq!(folder_name("a/b.py::test_c[x y]"), "a-b.py-test_c-x-y");
    assert_eq!(folder_name("../.."), "test");
    assert_eq!(folder_name("模型"), "test");
    assert_eq!(folder_name(&"x".repeat(999)).len(), 150);
}
