use std::path::Path;

use serde_json::{Value, from_str, from_value, json};

use super::request::start_body;
use super::traces::{folder_name, sort};
use crate::project::config::profiler::{Profiler, ProfilerFlag};

fn profiler(settings: Value, flag: &str) -> Profiler {
    flag.parse::<ProfilerFlag>()
        .unwrap()
        .apply(&from_value(settings).unwrap())
}

#[test]
fn the_flag_replaces_only_the_settings_that_it_names() {
    let file = json!({"api": "sglang", "contents": ["stack"], "stages": ["prefill"], "steps": 9});
    for (flag, stack, stages, steps) in [
        ("", true, json!(["prefill"]), 9),
        ("Decode, shapes,", false, json!(["decode"]), 9),
        ("by-stage,steps=2", true, Value::Null, 2),
    ] {
        let body: Value =
            from_str(&start_body(&profiler(file.clone(), flag), Path::new("/in"))).unwrap();
        let said = [
            &body["with_stack"],
            &body["profile_stages"],
            &body["num_steps"],
            &body["profile_by_stage"],
        ];
        assert_eq!(
            said,
            [&json!(stack), &stages, &json!(steps), &json!(true)],
            "{flag}"
        );
    }
}

#[test]
fn files_are_sorted_by_replica_and_stage() {
    let (extend, decode) = (
        "p-TP-0-DP-1-EXTEND.trace.json.gz",
        "p-TP-0-DP-1-DECODE.trace.json.gz",
    );
    let (cut_short, worker) = (
        "p-TP-0-DP-1.trace.json.gz",
        "dp1_pp0_tp0_rank0.17.pt.trace.json.gz",
    );
    let front = "host_7.async_llm.17.pt.trace.json.gz";
    for (api, flag, names, kept, missing) in [
        (
            "sglang",
            "decode",
            vec![extend, decode],
            vec![("replica1", decode)],
            None,
        ),
        (
            "sglang",
            "decode",
            vec![extend, cut_short],
            vec![("replica1", cut_short)],
            None,
        ),
        (
            "sglang",
            "prefill",
            vec![extend, cut_short],
            vec![("replica1", extend)],
            None,
        ),
        (
            "sglang",
            "decode",
            vec![cut_short],
            vec![],
            Some("decode trace"),
        ),
        (
            "sglang",
            "prefill,decode",
            vec![extend],
            vec![("replica1", extend)],
            Some("decode trace"),
        ),
        ("sglang", "", vec![], vec![], Some("trace")),
        (
            "vllm",
            "decode",
            vec![worker],
            vec![("replica1", worker)],
            None,
        ),
        (
            "vllm",
            "",
            vec![front],
            vec![("replica0", front)],
            Some("trace"),
        ),
    ] {
        let names: Vec<_> = names.into_iter().map(String::from).collect();
        let sorted = sort(&profiler(json!({"api": api}), flag), &names);
        let found: Vec<_> = sorted
            .kept
            .iter()
            .map(|(replica, name)| (replica.as_str(), *name))
            .collect();
        assert_eq!(
            (found, sorted.missing.as_deref()),
            (kept, missing),
            "{flag} {names:?}"
        );
    }
}

#[test]
fn any_id_names_one_plain_folder() {
    for (id, name) in [
        ("a/b.py::test_c[x y]", "a-b.py-test_c-x-y"),
        ("../..", "test"),
        ("模型", "test"),
    ] {
        assert_eq!(folder_name(id), name);
    }
    assert_eq!(folder_name(&"x".repeat(999)).len(), 150);
}
