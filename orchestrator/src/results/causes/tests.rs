//! Tests of the keys of causes, and of the stacks that are read from output.

use super::key::{CauseKey, cause_key};
use super::stacks::{stacks_in, without_runner_frames};
use crate::results::journal::record::Place;
use crate::runners::frame::Frame;
use crate::runners::test_id::TestId;

fn without_place(id: &str, reason: &str) -> CauseKey {
    cause_key(&TestId::guess(id), reason, None)
}

fn at(code: &str, reason: &str) -> CauseKey {
    let place = Place {
        at: Frame {
            code: code.into(),
            ..Frame::default()
        },
        called_from: None,
    };
    cause_key(&TestId::guess("a.py::t"), reason, Some(&place))
}

#[test]
fn failures_share_a_cause_when_only_noise_differs() {
    for (first, second) in [
        (
            "OOM: tried 20.00 MiB at 0x7f01",
            "OOM: tried 1.5 GiB at 0x55ab",
        ),
        ("refused: port 20001", "refused: port 20002"),
        ("rank 1: no weights", "in set-up: no weights"),
        ("bad size 404", "bad size 500"),
    ] {
        assert_eq!(without_place("a", first), without_place("b", second));
    }
}

#[test]
fn exit_codes_statuses_and_signals_are_not_noise() {
    for (first, second) in [
        ("exited with code -9", "exited with code -11"),
        ("500 Server Error for url", "503 Server Error for url"),
        ("HTTP 500", "HTTP 404"),
        ("the server answered 404.", "the server answered 500."),
        ("killed by signal 9", "killed by signal 11"),
        ("assert 404 == 200", "assert 500 == 200"),
    ] {
        assert_ne!(without_place("a", first), without_place("a", second));
        assert_ne!(at("f()", first), at("f()", second));
    }
    let raise = "raise Failure(reply.status)";
    assert_ne!(at(raise, "Failure: 404"), at(raise, "Failure: 500"));
}

#[test]
fn with_no_place_an_unspecific_message_is_one_cause_only_within_a_function() {
    for reason in [
        "assert 1 == 2",
        "AssertionError: assert 1 == 2",
        "timed out after 3s",
        "its process was killed by SIGSEGV mid-test",
        "exited with status 1",
    ] {
        assert_eq!(
            without_place("a.py::t[1]", reason),
            without_place("a.py::t[2]", reason)
        );
        assert_ne!(without_place("a", reason), without_place("b", reason));
    }
}

#[test]
fn one_line_is_one_cause_whatever_the_values_of_the_case() {
    assert_eq!(
        at("check()", "AssertionError: assert 'a' == 'c'"),
        at("check()", "assert [1, 2] == []")
    );
    assert_eq!(at("f()", "KeyError: 'a'"), at("f()", "KeyError: 'b'"));
    assert_ne!(at("f()", "KeyError: 'a'"), at("f()", "TypeError: 'a'"));
}

#[test]
fn two_places_are_two_causes_unless_a_resource_has_failed() {
    assert_ne!(at("f()", "KeyError: 'a'"), at("g()", "KeyError: 'a'"));
    let out_of_memory = "torch.OutOfMemoryError: CUDA out of memory";
    assert_eq!(at("f()", out_of_memory), at("g()", out_of_memory));
}

fn likeliest_stack(output: &str) -> Vec<String> {
    stacks_in(output)[0].iter().map(Frame::to_string).collect()
}

const DUMP: &str = "\
Current thread 0x1 (most recent call first):
  File \"/p/kernel.py\", line 2 in launch
  File \"/p/pool.py\", line 9 in work

Thread 0x2 (most recent call first):
  File \"/v/_pytest/capture.py\", line 5 in read
  File \"/p/test_a.py\", line 4 in test_it
  File \"/v/pluggy/_hooks.py\", line 7 in __call__
";

#[test]
fn a_crash_is_that_of_its_thread_and_a_hang_that_of_the_main_thread() {
    let crash = format!("Fatal Python error: Aborted\n{DUMP}");
    assert_eq!(
        likeliest_stack(&crash),
        ["/p/pool.py:9 in work", "/p/kernel.py:2 in launch"]
    );
    assert_eq!(likeliest_stack(DUMP)[1], "/p/test_a.py:4 in test_it");
}

#[test]
fn the_last_traceback_or_panic_counts() {
    let chained = "\
Traceback (most recent call last):
  File \"a.py\", line 1, in handled
Traceback (most recent call last):
  File \"a.py\", line 2, in outer
    inner()
  File \"b.py\", line 3, in inner
";
    assert_eq!(
        likeliest_stack(chained),
        ["a.py:2 in outer", "b.py:3 in inner"]
    );
    let of_pytest = "___ test_it ___\na.py:2: \nb.py:3: KeyError\nc.py:4: UserWarning: old\n";
    assert_eq!(likeliest_stack(of_pytest), ["a.py:2", "b.py:3"]);
    let panic = "thread 't' panicked at src/lib.rs:7:5:\nno";
    assert_eq!(likeliest_stack(panic), ["src/lib.rs:7"]);
}

#[test]
fn a_runners_frame_stays_only_if_it_is_the_innermost() {
    let shown = without_runner_frames(DUMP.to_owned());
    assert_eq!(shown, DUMP[..DUMP.rfind("  File").unwrap()]);
}
