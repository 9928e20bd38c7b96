use super::command::{self, Command, Pin};
use super::delivery::is_signed;
use super::policy::{Pull, approves};
use super::scope::{Change, Scope, scope};
use super::task::Request;
use crate::project::config::Config;

fn parse(comment: &str) -> Option<Result<Command, String>> {
    command::line(comment).map(|line| command::parse(&line))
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
    let Some(Ok(Command::Skip { comment, .. })) = parse("/bot skip --comment it’s docs, see #12")
    else {
        panic!()
    };
    assert_eq!(comment.join(" "), "it's docs, see #12");
}

#[test]
fn a_mention_of_a_command_is_none() {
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
fn a_typo_gets_the_nearest_name() {
    for (comment, words) in [
        ("/bot rnu", "mean `run`"),
        ("/bot run --postmerge", "--post-merge"),
        ("/bot skip --comment ' '", "why"),
    ] {
        assert!(
            parse(comment).unwrap().unwrap_err().contains(words),
            "{comment}"
        );
    }
}

/// The example in GitHub's documentation.
#[test]
fn a_signature_covers_the_body() {
    let (secret, header) = (
        b"It's a Secret to Everybody",
        "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17",
    );
    assert!(is_signed(secret, b"Hello, World!", header));
    assert!(
        !is_signed(secret, b"Hello, World?", header)
            && !is_signed(secret, b"Hello, World!", &header[..9])
    );
}

#[test]
fn an_approval_holds_for_one_commit() {
    let commit = "ab".repeat(20);
    for (from_fork, pin, was_there, expected) in [
        (false, None, true, true),
        (false, None, false, false),
        (false, Some("ABABABA"), false, true),
        (false, Some("cdcdcdc"), true, false),
        (false, Some(""), true, false),
        (true, None, true, false),
        (true, Some(&commit[..12]), true, false),
        (true, Some(&commit), false, true),
    ] {
        let pull = Pull {
            commit: commit.clone(),
            from_fork,
            is_open: true,
            ..Pull::default()
        };
        let approved = approves(
            &Request::default(),
            &Pin {
                commit: pin.map(String::from),
            },
            &pull,
            was_there,
        );
        assert_eq!(
            approved.is_ok(),
            expected,
            "{from_fork} {pin:?} {was_there}"
        );
    }
}

fn scope_of(head: &str, comment: &str) -> Scope {
    let config = |stages| {
        Config::parse(
            "ci-run.yml",
            &format!("suites: {{py: {{}}}}\nstages: {{{stages}}}"),
        )
        .unwrap()
    };
    let Some(Ok(Command::Run(run))) = parse(comment) else {
        panic!()
    };
    let base = &config("A: {splits: 2}, B: {}, M: {gpus: 4}");
    scope(
        &Change {
            base,
            head: &config(head),
            paths: &[],
        },
        &run,
        &[],
    )
    .unwrap()
}

#[test]
fn the_base_branch_says_what_is_required() {
    for (head, comment, stages, left_out) in [
        (
            "A: {splits: 2}, B: {on_demand: true}",
            "/bot run",
            "A-1 A-2 B-1",
            "",
        ),
        ("A: {}, B: {}, C: {}", "/bot run", "A-1 B-1 C-1", ""),
        ("A: {splits: 2}", "/bot run", "A-1 A-2", "B-1"),
        (
            "A: {splits: 3, on_demand: true}, B: {}",
            "/bot run --stage-list A-1,A-2,B",
            "A-1 A-2 B-1",
            "A-3",
        ),
    ] {
        let found = scope_of(head, comment);
        assert_eq!(
            (&*found.stages.join(" "), &*found.left_out.join(" ")),
            (stages, left_out),
            "{head}"
        );
        assert_eq!(found.partial, !left_out.is_empty());
    }
}

#[test]
fn a_stage_is_multi_gpu_by_either_branch() {
    assert_eq!(
        scope_of("A: {}, B: {gpus: 8}", "/bot run")
            .multi_gpu
            .as_deref(),
        Some("B-1")
    );
    assert_eq!(
        scope_of("A: {}, M: {}", "/bot run --stage-list '*'")
            .multi_gpu
            .as_deref(),
        Some("M-1")
    );
}
