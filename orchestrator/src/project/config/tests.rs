//! Tests of whole project files.

use super::Config;
use crate::project::syntax::values::{Size, Time};
use crate::project::test_support::{assert_contains, error_text};

fn parse(text: &str) -> Config {
    Config::parse("ci-run.yml", text).unwrap()
}

#[test]
fn the_documented_example_is_valid() {
    let page = include_str!("../../../../docs/reference/project-file.md");
    let (_, after_fence) = page.split_once("```yaml\n").unwrap();
    let (example, _) = after_fence.split_once("```").unwrap();

    let config = parse(example);

    assert_eq!(config.retries.count, Some(2));
    let retries = config.retries_in(&config.stages[0]);
    assert_eq!(retries.delay, Time::seconds(30));
    let two_gpus = config.need_for("kernels/test_tp2.py::t").unwrap();
    assert_eq!(two_gpus.gpus, Some(2));
    let shared_gpu = config.need_for("kernels/test_a.py::t").unwrap();
    assert_eq!(shared_gpu.gpu_memory, Some(Size(10 << 30)));
    assert!(config.need_for("api/test_a.py::t").is_none());
    assert!(config.servers["llm"].serves("api/test_a.py::t"));
    assert!(!config.servers["llm"].serves("kernels/a.py::t"));
}

#[test]
fn scalars_keep_the_text_that_was_written() {
    let config = parse(
        "suites:
           a: &a {args: [010, 1.10, no, ~], env: {A: , B: 0x1F}}
           b: {<<: *a, args: []}",
    );
    assert_eq!(config.suites["a"].args, ["010", "1.10", "no", "~"]);
    let merged_env: Vec<_> = config.suites["b"].env.values().collect();
    assert_eq!(merged_env, ["", "0x1F"]);
    assert!(config.suites["b"].args.is_empty());
}

#[test]
fn keys_that_are_left_out_have_defaults() {
    let config = parse("suites: {a: }\nretries: 3");
    assert_eq!(config.timeout, Time::seconds(3600));
    assert_eq!(config.retries.count, Some(3));
    assert_eq!(config.stage("default").unwrap().gpus(), 0);
    let restart_on = &config.suites["a"].restart_on[0];
    assert!(restart_on.is_match("CUDA error: device-side assert triggered"));
    assert!(!restart_on.is_match("CUDA out of memory"));
}

#[test]
fn the_schema_forbids_unknown_keys() {
    assert_eq!(
        schemars::schema_for!(Config).get("additionalProperties"),
        Some(&false.into())
    );
}

#[test]
fn every_wrong_key_is_reported_once() {
    let errors = error_text(Config::parse(
        "f",
        "timout: 1s\nslow: 60\nretries: {count: x}\nsuites:\n  a: {runner: pytst}",
    ));
    for expected in [
        "f:1: unknown key",
        "`timeout`?",
        "f:2: slow: `60` is not a time",
        "f:3: count:",
        "f:5:",
        "`pytest`?",
    ] {
        assert_contains(&errors, expected);
    }
    assert_eq!(errors.matches("error:").count(), 4);
}

#[test]
fn a_broken_rule_is_reported_with_its_line() {
    assert_contains(&error_text(Config::parse("f", "")), "no suite");
    for (text, cause) in [
        ("version: 2", "only version 1"),
        ("timeout: 0s", "is zero"),
        ("servers: {s: {}}", "the command is empty"),
        (
            "servers: {s: {command: [x, '{prot}']}}",
            "did you mean `port`",
        ),
        (
            "servers: {s: {command: [sh, -c, 'x --port {prot}']}}",
            "`{prot}` is not a placeholder",
        ),
        (
            "servers: {s: {command: [x], ports: 0}}",
            "ports: cannot be 0",
        ),
        (
            "servers: {s: {command: [x], ready: {http: /, log: up}}}",
            "exactly one",
        ),
        (
            "servers: {a-b: {command: [x]}, A_B: {command: [x]}}",
            "CI_RUN_SERVER_A_B_URL",
        ),
        (
            "stages: {A: {env: {U: '{servers.s.url}'}}}",
            "names no server",
        ),
        ("stages: {A: {args: ['{port}']}}", "has no value here"),
        ("stages: {A: {splits: 0}}", "splits: cannot be 0"),
        ("stages: {../A: {}}", "cannot be a name"),
        (
            "stages: {A: {splits: 2}, A-2: {}}",
            "split 2 of the stage `A`",
        ),
        ("needs: [{gpus: 1}]", "matches no test"),
    ] {
        let file = format!("suites: {{a: {{}}}}\n{text}");
        let errors = error_text(Config::parse("f", &file));
        assert_contains(&errors, cause);
        assert_contains(&errors, "f:2: ");
    }
}

#[test]
fn braces_in_json_and_scripts_are_not_placeholders() {
    let text = r#"{suites: {a: {args: ['{"a": 1}', '${HOME}', '{{x}}', 'print(f"{name} up")']}}}"#;
    assert_eq!(parse(text).suites["a"].args.len(), 4);
}

#[test]
fn the_suite_with_the_longest_match_takes_an_entry() {
    let config =
        parse("suites: {a: {match: [u/]}, b: {match: [u/x/]}, c: {prefix: 'c:'}, d: {}, e: {}}");
    for (entry, suites) in [
        ("u/a.py", "a"),
        ("u/x/a.py", "b"),
        ("./u/x -k y", "b"),
        ("c:a.py", "c"),
        ("ux", "de"),
        ("pytest -sv -m slow u/x/a.py", "b"),
        ("-v --tb short c:a*.py", "c"),
        ("A=1 python3 -m pytest -n 4 u", "a"),
    ] {
        assert_eq!(config.suites_for(entry).concat(), suites, "{entry}");
    }
}

const TWO_STAGES: &str = "
suites: {a: }
stages:
  B-Py: {gpu: b200, splits: 2, facts: {x: 1}}
  C: {device: '*a100*'}
";

#[test]
fn a_stage_has_numbered_splits() {
    let config = parse(TWO_STAGES);
    let splits = config.all_splits();
    let names: Vec<_> = splits.iter().map(|split| &split.name).collect();
    assert_eq!(names, ["B-Py-1", "B-Py-2", "C-1"]);

    let second = config.stage("B-Py-2").unwrap();
    assert_eq!(second.base, "B-Py");
    assert_eq!(second.split, Some(2));
    assert_eq!(config.stage("B-Py").unwrap().split, None);
}

#[test]
fn a_stage_declares_facts() {
    let stage = parse(TWO_STAGES).stage("B-Py-2").unwrap();
    assert_eq!(
        stage.facts().to_string(),
        "gpu=b200, stage=pre_merge, system_gpu_count=1, x=1"
    );
}

#[test]
fn a_stage_accepts_devices_by_word_or_by_pattern() {
    let config = parse(TWO_STAGES);
    let by_word = config.stage("B-Py-2").unwrap();
    assert!(by_word.accepts_device("NVIDIA B200"));
    assert!(!by_word.accepts_device("NVIDIA GB200"));
    let by_pattern = config.stage("C").unwrap();
    assert!(by_pattern.accepts_device("NVIDIA A100-SXM4-80GB"));
}

#[test]
fn an_unknown_stage_is_answered_with_the_known_splits() {
    let config = parse(TWO_STAGES);
    for name in ["B-Py-3", "B-Py-0", "B-Py-01", "b-py-1"] {
        let error = config.stage(name).unwrap_err();
        assert_contains(&error.to_string(), "B-Py-1, B-Py-2, C-1");
    }
}

#[test]
fn a_stage_keeps_the_retry_settings_that_it_leaves_out() {
    let config = parse(
        "suites: {a: }
retries: {count: 1, delay: 5s, only_on: [a], except_on: [b]}
stages: {A: {retries: 3}, B: {retries: {only_on: []}}}",
    );
    let count_only = config.retries_in(&config.stages["A"]);
    assert_eq!(count_only.count, 3);
    assert_eq!(count_only.delay, Time::seconds(5));
    assert_eq!(count_only.only_on.len(), 1);
    let any_failure = config.retries_in(&config.stages["B"]);
    assert_eq!(any_failure.count, 1);
    assert!(any_failure.only_on.is_empty());
    assert_eq!(any_failure.except_on.len(), 1);
}

#[test]
fn wrong_settings_of_a_stage_are_refused() {
    for (settings, cause) in [
        ("parts: auto", "needs a `target`"),
        ("setup: [[sh, a.sh, &&, make]]", "no shell"),
        ("retries: {except_on: [a]}", "`count` is missing"),
        ("target: 5m", "goes with `parts: auto`"),
        ("parts: auto, target: 0s", "is zero"),
        ("parts: many", "`auto`"),
        ("timeout: 0s", "is zero"),
        ("retries: 5000", "cannot be 5000"),
        ("setup: [[]]", "is empty"),
        ("setup: [[make, '{pid}']]", "has no value here"),
    ] {
        let text = format!("suites: {{a: }}\nstages: {{A: {{{settings}}}}}");
        let errors = Config::parse("ci-run.yml", &text).unwrap_err();
        assert!(errors[0].message.contains(cause), "{}", errors[0].message);
    }
}
