use super::{assert_says, refusal};
use crate::project::config::Config;
use crate::project::syntax::values::{Size, Time};

fn config(text: &str) -> Config {
    Config::parse("ci-run.yml", text).unwrap()
}

#[test]
fn the_documented_example_is_valid() {
    let page = include_str!("../../../../docs/reference/project-file.md");
    let config = config(
        page.split("```yaml\n")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap(),
    );
    assert_eq!(
        (config.retries.count, config.retries.delay),
        (2, Time::seconds(30))
    );
    assert_eq!(
        config.need_for("kernels/test_tp2.py::t").unwrap().gpus,
        Some(2)
    );
    assert_eq!(
        config.need_for("kernels/test_a.py::t").unwrap().gpu_memory,
        Some(Size(10 << 30))
    );
    assert!(config.need_for("api/test_a.py::t").is_none());
    assert!(
        config.servers["llm"].serves("api/test_a.py::t")
            && !config.servers["llm"].serves("kernels/a.py::t")
    );
}

#[test]
fn scalars_are_the_text_written() {
    let config = config(
        "suites:\n  a: &a {args: [010, 1.10, no, ~], env: {A: , B: 0x1F}}\n  b: {<<: *a, args: []}",
    );
    assert_eq!(config.suites["a"].args, ["010", "1.10", "no", "~"]);
    assert_eq!(
        Vec::from_iter(config.suites["b"].env.values()),
        ["", "0x1F"]
    );
    assert!(config.suites["b"].args.is_empty());
}

#[test]
fn defaults() {
    let config = config("suites: {a: }\nretries: 3");
    assert_eq!(
        (config.timeout, config.retries.count),
        (Time::seconds(3600), 3)
    );
    assert_eq!(config.stage("default").unwrap().gpus(), 0);
    let restarts = |text| config.suites["a"].restart_on[0].is_match(text);
    assert!(
        restarts("CUDA error: device-side assert triggered") && !restarts("CUDA out of memory")
    );
    assert_eq!(
        schemars::schema_for!(Config).get("additionalProperties"),
        Some(&false.into())
    );
}

#[test]
fn every_wrong_key_is_reported_once() {
    let said = refusal(Config::parse(
        "f",
        "timout: 1s\nslow: 60\nretries: {count: x}\nsuites:\n  a: {runner: pytst}",
    ));
    for words in [
        "f:1: unknown key",
        "`timeout`?",
        "f:2: slow: `60` is not a time",
        "f:3: count:",
        "f:5:",
        "`pytest`?",
    ] {
        assert_says(&said, words);
    }
    assert_eq!(said.matches("error:").count(), 4);
}

#[test]
fn rules_across_keys() {
    assert_says(&refusal(Config::parse("f", "")), "no suite");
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
        let said = refusal(Config::parse("f", &format!("suites: {{a: {{}}}}\n{text}")));
        assert_says(&said, cause);
        assert_says(&said, "f:2: ");
    }
    let text = r#"{suites: {a: {args: ['{"a": 1}', '${HOME}', '{{x}}', 'print(f"{name} up")']}}}"#;
    assert_eq!(config(text).suites["a"].args.len(), 4);
}

#[test]
fn the_longest_claim_takes_an_entry() {
    let config =
        config("suites: {a: {match: [u/]}, b: {match: [u/x/]}, c: {prefix: 'c:'}, d: {}, e: {}}");
    for (entry, suites) in [
        ("u/a.py", "a"),
        ("u/x/a.py", "b"),
        ("./u/x -k y", "b"),
        ("c:a.py", "c"),
        ("ux", "de"),
    ] {
        assert_eq!(config.suites_for(entry).concat(), suites, "{entry}");
    }
}

#[test]
fn stages_have_splits_facts_and_devices() {
    let config = config(
        "{suites: {a: }, stages: {B-Py: {gpu: b200, splits: 2, facts: {x: 1}}, C: {device: '*a100*'}}}",
    );
    assert_eq!(
        Vec::from_iter(config.split_stages().into_iter().map(|one| one.name)),
        ["B-Py-1", "B-Py-2", "C-1"]
    );
    let stage = config.stage("B-Py-2").unwrap();
    assert_eq!(
        (
            &*stage.base,
            stage.split,
            config.stage("B-Py").unwrap().split
        ),
        ("B-Py", Some(2), None)
    );
    assert_eq!(
        stage.facts().to_string(),
        "gpu=b200, stage=pre_merge, system_gpu_count=1, x=1"
    );
    assert!(stage.suits("NVIDIA B200") && !stage.suits("NVIDIA GB200"));
    assert!(config.stage("C").unwrap().suits("NVIDIA A100-SXM4-80GB"));
    for name in ["B-Py-3", "B-Py-0", "B-Py-01", "b-py-1"] {
        assert_says(
            &config.stage(name).unwrap_err().to_string(),
            "B-Py-1, B-Py-2, C-1",
        );
    }
}
