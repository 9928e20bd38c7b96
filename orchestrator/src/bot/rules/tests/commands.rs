//! Tests of how comments are parsed, and of which stages a command selects.

use crate::bot::rules::command::{self, Command};
use crate::bot::rules::scope::{Comparison, Scope, scope};
use crate::project::config::Config;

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
    let Some(Ok(Command::Run(args))) = parse(comment) else {
        panic!("expected a run command");
    };
    let comparison = Comparison {
        base: config_with("A: {splits: 2}, B: {}, M: {gpus: 4}"),
        head: config_with(head_stages),
        changed_paths: Vec::new(),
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
