//! Tests of how comments are parsed, and of which stages a command selects.

use proptest::prelude::*;
use proptest::sample::subsequence;

use crate::bot::rules::command::{self, Command};
use crate::bot::rules::scope::{Comparison, Scope, scope};
use crate::plan::check::which::comment_that_runs;
use crate::project::changes::{ChangedFiles, Changes};
use crate::project::config::Config;
use crate::project::test_support::fixed_seed;

fn parse(comment: &str) -> Option<Result<Command, String>> {
    command::command_line(comment).map(|line| command::parse(&line))
}

#[test]
fn comments_are_read_as_people_type_them() {
    let plain = parse(r#"/bot run --stage-list "A-1, B*" --post-merge"#);
    assert!(matches!(plain, Some(Ok(Command::Run(_)))));
    for typed in [
        "\r\n /Bot  Run --stage-list “A-1, B\\*”\u{a0}--post-merge\r\n\r\n/bot kill",
        "\u{200b}/bot run —stage-list A-1, B* –post-merge",
        "/bot run --post-merge --stage-list='A-1,B*'",
    ] {
        assert_eq!(parse(typed), plain, "{typed}");
    }
}

#[test]
fn a_reason_may_hold_an_apostrophe_and_a_hash() {
    let parsed = parse("/bot skip --comment it’s docs, see #12");
    let Some(Ok(Command::Skip { comment, .. })) = parsed else {
        panic!("expected a skip command");
    };
    assert_eq!(comment.join(" "), "it's docs, see #12");
}

#[test]
fn a_mention_of_a_command_is_not_a_command() {
    for comment in [
        "> /bot run",
        "```\n/bot run\n```",
        "    /bot run",
        "`/bot run`",
        "Try\n/bot run",
        "/bots run",
        "",
    ] {
        assert_eq!(parse(comment), None, "{comment}");
    }
}

#[test]
fn a_mistake_gets_a_helpful_error() {
    for (comment, expected_phrase) in [
        ("/bot rnu", "mean `run`"),
        ("/bot run --postmerge", "--post-merge"),
        ("/bot skip --comment ' '", "why"),
    ] {
        let error = parse(comment).unwrap().unwrap_err();
        assert!(error.contains(expected_phrase), "{comment}");
    }
}

fn config_with(stages: &str) -> Config {
    let text = format!("suites: {{py: {{}}}}\nstages: {{{stages}}}");
    Config::parse("ci-run.yml", &text).unwrap()
}

/// Returns a command's scope in a pull request that changes the project's stages to `head_stages`.
fn scope_of(head_stages: &str, comment: &str) -> Scope {
    scope_between(
        "A: {splits: 2}, B: {}, M: {gpus: 4}",
        head_stages,
        "a.py",
        comment,
    )
}

fn scope_between(base_stages: &str, head_stages: &str, changed_file: &str, comment: &str) -> Scope {
    let Some(Ok(Command::Run(args))) = parse(comment) else {
        panic!("expected a run command");
    };
    let head = config_with(head_stages);
    let files = ChangedFiles {
        project_folder: String::new(),
        paths: vec![changed_file.into()],
    };
    let comparison = Comparison {
        changes: Some(Changes::new(files, &head, &["ci-run.yml"], &|_| None)),
        base: config_with(base_stages),
        head,
        merge_base: None,
    };
    scope(&comparison, &args, &[]).unwrap()
}

#[track_caller]
fn assert_scope(scope: &Scope, stages: &[&str], left_out: &[&str]) {
    assert_eq!(scope.stages, stages);
    assert_eq!(scope.left_out, left_out);
    assert_eq!(scope.partial, !left_out.is_empty());
}

#[test]
fn a_required_stage_runs_although_the_head_makes_it_optional() {
    let scope = scope_of("A: {splits: 2}, B: {on_demand: true}", "/bot run");
    assert_scope(&scope, &["A-1", "A-2", "B-1"], &[]);
}

#[test]
fn the_head_may_join_splits_and_add_stages() {
    let scope = scope_of("A: {}, B: {}, C: {}", "/bot run");
    assert_scope(&scope, &["A-1", "B-1", "C-1"], &[]);
}

#[test]
fn removing_a_required_stage_makes_the_run_partial() {
    let scope = scope_of("A: {splits: 2}", "/bot run");
    assert_scope(&scope, &["A-1", "A-2"], &["B-1"]);
}

#[test]
fn a_new_split_of_a_required_stage_is_required() {
    let scope = scope_of(
        "A: {splits: 3, on_demand: true}, B: {}",
        "/bot run --stage-list A-1,A-2,B",
    );
    assert_scope(&scope, &["A-1", "A-2", "B-1"], &["A-3"]);
}

#[test]
fn a_stage_is_multi_gpu_if_either_branch_says_so() {
    let on_head = scope_of("A: {}, B: {gpus: 8}", "/bot run");
    assert_eq!(on_head.multi_gpu_stage.as_deref(), Some("B-1"));

    let on_base = scope_of("A: {}, M: {}", "/bot run --stage-list '*'");
    assert_eq!(on_base.multi_gpu_stage.as_deref(), Some("M-1"));
}

#[test]
fn a_pull_request_cannot_relax_the_rules_for_itself() {
    let base = "A: {paths: [src], only_if_changed: true}, B: {on_demand: true}";
    let head = "A: {paths: [docs], only_if_changed: true, allow_failure: true}";
    for changed_file in ["src/a.py", "ci-run.yml"] {
        let scope = scope_between(base, head, changed_file, "/bot run");
        assert_scope(&scope, &["A-1"], &[]);
        assert_eq!(scope.args, ["--stage-list=A-1", "--must-pass=A-1"]);
    }
}

#[test]
fn a_run_without_stages_is_full_only_if_none_is_needed() {
    let stages = "A: {gpu: A10, paths: [a], only_if_changed: true}, \
                  B: {paths: [b], only_if_changed: true}";
    let docs_only = scope_between(stages, stages, "README.md", "/bot run");
    assert_scope(&docs_only, &[], &[]);
    assert_eq!(docs_only.args, ["--not-needed=A-1,B-1"]);

    let filtered = scope_between(stages, stages, "b/x.py", "/bot run --gpu-type A10");
    assert_scope(&filtered, &[], &["B-1"]);
    assert_eq!(filtered.args, ["--skip-test", "--not-needed=A-1"]);
}

#[test]
fn a_stage_that_may_fail_may_also_be_removed() {
    let scope = scope_between(
        "A: {}, T: {allow_failure: true}",
        "A: {}",
        "ci-run.yml",
        "/bot run",
    );
    assert_scope(&scope, &["A-1"], &[]);
}

#[test]
fn which_names_a_whole_stage_if_its_splits_do_not_fit_in_a_comment() {
    let name = "x".repeat(200);
    let splits: Vec<_> = (1..=1024).map(|split| format!("{name}-{split}")).collect();
    assert_eq!(
        comment_that_runs(&splits),
        format!("/bot run --stage-list \"{name}\"")
    );
}

const ODD_SETTINGS: [&str; 7] = [
    "splits: 11",
    "gpus: 8",
    "nodes: 2, gpu: B200",
    "when: post_merge",
    "on_demand: true",
    "allow_failure: true",
    "paths: [src], only_if_changed: true",
];

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn the_comment_of_which_runs_exactly_its_splits(
        stages in prop::collection::vec(
            (r"[aA0_+\[\]](-|-1|-2_Nodes|[aA0_.+\[\]]){0,4}", subsequence(&ODD_SETTINGS, 0..4)),
            1..4,
        ),
        picks in prop::collection::vec(any::<bool>(), 33),
    ) {
        let definitions: Vec<_> = stages
            .iter()
            .map(|(name, settings)| format!("'{name}': {{{}}}", settings.join(", ")))
            .collect();
        let definitions = definitions.join(", ");
        let text = format!("suites: {{py: {{}}}}\nstages: {{{definitions}}}");
        let Ok(config) = Config::parse("ci-run.yml", &text) else {
            return Err(TestCaseError::reject("the project file is invalid"));
        };
        let picked = config.all_splits().into_iter().zip(picks).filter(|(_, pick)| *pick);
        let splits: Vec<_> = picked.map(|(split, _)| split.name).collect();
        prop_assume!(!splits.is_empty());

        let scope = scope_between(&definitions, &definitions, "a.py", &comment_that_runs(&splits));

        prop_assert_eq!(scope.stages, splits);
    }
}
