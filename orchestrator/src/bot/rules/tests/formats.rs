//! Tests of the formats that other machines and released versions share with this one: the replies
//! that are read back, and the queue's JSON. A failure here means that the code must change back.

use crate::bot::rules::event_time::EventTime;
use crate::bot::rules::merge_group::MergeGroup;
use crate::bot::rules::message::Message;
use crate::bot::rules::reply::{self, UntestedPass};
use crate::bot::rules::reply_format::{self, PostedReply, ReplySummary, ShownState};
use crate::bot::rules::request::Request;
use crate::bot::rules::task::{ApprovedRun, Conclusion, RunResult, Task};

const COMMIT: &str = "abc1234";
const RUN_ID: i64 = 7;

/// Returns the task for the comment with the id 42.
fn task_for_command() -> Task {
    let request = Request {
        key: "42".to_owned(),
        author: "alice".to_owned(),
        ..Request::default()
    };
    Task {
        id: RUN_ID,
        marker: reply_format::new_marker("f00d", &request),
        request,
        ..Task::default()
    }
}

fn full_run() -> ApprovedRun {
    ApprovedRun {
        commit: COMMIT.to_owned(),
        stages: vec!["A-1".to_owned()],
        ..ApprovedRun::default()
    }
}

fn partial_run() -> ApprovedRun {
    ApprovedRun {
        partial: true,
        ..full_run()
    }
}

fn final_reply(task: &Task, run: &ApprovedRun, conclusion: Conclusion) -> Message {
    let result = RunResult {
        conclusion,
        ..RunResult::default()
    };
    reply::run_ended(task, run, &result, None, "").remove(0)
}

fn parse(comment: &str) -> PostedReply {
    PostedReply::parse(comment, EventTime::default()).expect("the comment has a marker")
}

/// Turns a message into the comment that would be posted, and parses that.
fn round_trip(task: &Task, message: &Message) -> PostedReply {
    let Message::Reply { body, .. } = message else {
        panic!("expected a reply");
    };
    parse(&reply_format::with_marker(&task.marker, body))
}

fn summary_of(run: &ApprovedRun, conclusion: Conclusion) -> ReplySummary {
    ReplySummary {
        run_id: Some(RUN_ID),
        commit: run.commit.clone(),
        conclusion,
        is_partial: run.partial,
    }
}

#[test]
fn the_frozen_pieces_are_written_as_released() {
    let marker = task_for_command().marker;
    assert_eq!(
        reply_format::with_marker(&marker, "text"),
        "<!-- ci-run f00d 42 -->\ntext"
    );
    assert_eq!(
        reply_format::run_opening(ShownState::Running, RUN_ID, COMMIT),
        "**RUNNING**: run 7 of ` abc1234 `"
    );
    assert_eq!(
        reply_format::untested_opening(COMMIT),
        "**SUCCESS** for ` abc1234 `"
    );
    assert_eq!(reply_format::PARTIAL_RUN_PHRASE, "**Partly tested**");
}

#[test]
fn a_released_version_s_reply_is_read() {
    let reply = parse(
        "<!-- ci-run f00d -->\n\
         **FAILURE**: run 7 of ` abc1234 `, asked for by ` alice `\n\n\n\
         **Partly tested**: it leaves out some tests, and does not set the required status.\n",
    );
    assert_eq!(reply.marker, "f00d");
    assert_eq!(reply.command_id, None);
    assert_eq!(
        reply.summary,
        Some(summary_of(&partial_run(), Conclusion::Failure))
    );
}

#[test]
fn quoted_output_cannot_make_a_run_partial() {
    use crate::results::report::markdown::{code_block, code_span};

    let opening = "<!-- ci-run f00d -->\n**FAILURE**: run 7 of ` abc1234 `\n";
    let notice = "**Partly tested**: it leaves out some tests\n";
    let quoted = format!(
        "{}\n{}",
        code_span(notice),
        code_block(&format!("```\n{notice}"))
    );
    let is_partial = |text: String| parse(&text).summary.unwrap().is_partial;

    assert!(!is_partial(format!("{opening}{quoted}")));
    assert!(is_partial(format!("{opening}{quoted}\n{notice}")));
}

#[test]
fn a_plain_answer_names_its_command_and_no_commit() {
    let task = task_for_command();
    let reply = round_trip(&task, &reply::with_body(&task, "Refused.".to_owned()));

    assert_eq!(reply.marker, task.marker);
    assert_eq!(reply.command_id, Some(42));
    assert_eq!(reply.summary, None);
}

#[test]
fn a_finished_run_is_read_back() {
    let task = task_for_command();
    for run in [full_run(), partial_run()] {
        for (written, read) in [
            (Conclusion::Success, Conclusion::Success),
            (Conclusion::Failure, Conclusion::Failure),
            (Conclusion::MachineFault, Conclusion::Failure),
            (Conclusion::Aborted, Conclusion::Aborted),
        ] {
            let reply = round_trip(&task, &final_reply(&task, &run, written));
            assert_eq!(reply.summary, Some(summary_of(&run, read)));
        }
    }
}

#[test]
fn a_run_under_way_is_read_back_as_aborted() {
    let task = task_for_command();
    for run in [full_run(), partial_run()] {
        let queued = reply::run_queued(&task, &run).remove(0);
        let started = reply::run_started(&task, &run);
        for message in [queued, started] {
            let reply = round_trip(&task, &message);
            assert_eq!(reply.summary, Some(summary_of(&run, Conclusion::Aborted)));
        }
    }
}

#[test]
fn an_untested_pass_is_read_back_without_a_run() {
    let task = task_for_command();
    let pass = UntestedPass {
        commit: COMMIT,
        required_status: "ci-run",
        verb: "skipped",
        reason: "docs",
        last_tested: "",
    };
    let reply = round_trip(&task, &reply::passed_untested(&task, &pass)[0]);

    let expected = ReplySummary {
        run_id: None,
        ..summary_of(&full_run(), Conclusion::Success)
    };
    assert_eq!(reply.summary, Some(expected));
}

#[test]
fn a_merge_group_is_not_read_back_as_a_run_of_the_pull_request() {
    let mut task = task_for_command();
    task.request.merge_group = Some(MergeGroup::default());
    let ended = final_reply(&task, &full_run(), Conclusion::Success);
    let cannot_run = reply::merge_group_cannot_run(&task, COMMIT, "ci-run", "broken").remove(0);

    assert_eq!(round_trip(&task, &ended).summary, None);
    assert_eq!(round_trip(&task, &cannot_run).summary, None);
}

#[test]
fn a_stored_task_keeps_its_json() {
    let stored = concat!(
        r#"{"request":{"key":"42","pr":1,"author":"alice","line":"/bot run","#,
        r#""at":"2025-01-01T00:00:00Z","merge_group":null},"#,
        r#""state":"done","owner":"beef","mark":"f00d 42","reply_id":43,"from_stranger":false,"#,
        r#""run":{"commit":"abc1234","stages":["A-1"],"left_out":[],"partial":false,"#,
        r#""from_fork":false,"high_priority":false,"args":[],"failed_of":6,"wrapper":[],"#,
        r#""status":"ci-run","name_suffix":"-1a","starts":1,"#,
        r#""result":{"ending":"machine_fault","whole":true,"red_stages":[]}},"#,
        r#""effect":"pass"}"#,
    );
    let task: Task = serde_json::from_str(stored).unwrap();
    assert_eq!(serde_json::to_string(&task).unwrap(), stored);
}

#[test]
fn a_stored_message_keeps_its_json() {
    for stored in [
        r#"{"kind":"reply","task":7,"body":"text"}"#,
        r#"{"kind":"status","commit":"abc1234","context":"c","state":"pending","description":"d"}"#,
    ] {
        let message: Message = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&message).unwrap(), stored);
    }
}
