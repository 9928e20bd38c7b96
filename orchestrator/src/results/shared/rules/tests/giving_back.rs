//! When a machine counts as sick, and what becomes of its tests.

use super::super::status::{Closure, Status};
use super::support::{Run, job};

const SIX_TESTS: &str = "a:9 a:9 a:9 a:9 a:9 a:9";

#[test]
fn a_machine_fails_everything_only_if_it_has_passed_nothing() {
    // The attempts, whether the job has no test left, and whether it fails everything.
    let cases = [
        ("0f 1f 2f 3f", false, false),
        ("0f 1f 2f 3f 4f", false, true),
        ("0f 1f 2s 3f 4f 5f", false, true),
        ("0p 1f 2f 3f 4f 5f", true, false),
        ("0f 1f", true, false),
        ("0f 1f 2f", true, true),
        ("0r 0r 0f", true, false),
        ("0r 1r 2r 3r 4r", false, true),
        ("0n 1n 2n 3n 4n", true, false),
    ];
    for (attempts, has_run_all, is_sick) in cases {
        let mut holder = Run::new(SIX_TESTS).claim_all(job(0, 0));
        holder.run(attempts);
        assert_eq!(
            holder.tracker.health().fails_everything(has_run_all),
            is_sick,
            "{attempts}"
        );
    }
}

#[test]
fn tests_that_were_red_before_do_not_make_a_machine_sick() {
    let mut run = Run::new(SIX_TESTS);
    let mut first = run.claim_all(job(0, 0));
    first.run("0p 1f 2f 3f 4f 5f");
    run.close(first);
    let mut rerun = run.claim_all(job(0, 1));
    rerun.run("1f 2f 3f 4f 5f");
    assert!(!rerun.tracker.health().fails_everything(true));
}

#[test]
fn failures_that_are_given_back_are_free_for_any_job_and_use_up_no_retry() {
    let mut run = Run::new("a:9 a:9 a:9 a:9");
    let mut sick = run.claim_all(job(1, 0));
    sick.run("0f 1s 2r 3f");
    sick.tracker.give_back();
    run.heartbeat(&sick);
    assert_eq!(run.offered_tests(job(0, 0)), []);
    run.close(sick);
    assert_eq!(run.offered_tests(job(0, 0)), [(0, 0), (2, 0), (3, 0)]);
}

#[test]
fn tests_are_given_back_only_by_a_few_jobs_and_only_if_another_can_run_them() {
    // A letter for each part but the sick job's: its job is open, has ended, has given back, or has
    // yet to start.
    let cases = [
        ("", false),
        ("o", true),
        ("-", true),
        ("e", false),
        ("goo", false),
        ("goooooo", true),
        ("ggooooo", false),
    ];
    for (others, can_give_back) in cases {
        let mut run = Run::new(SIX_TESTS);
        for (part, letter) in format!("o{others}").char_indices() {
            let status = Status {
                part_count: Some(1 + others.len()),
                gave_back: letter == 'g',
                closure: (letter != 'o').then_some(Closure::Ended),
                ..Status::default()
            };
            if letter != '-' {
                run.set_status(job(part, 0), status);
            }
        }
        assert_eq!(
            run.view.can_take_back_from(job(0, 0)),
            can_give_back,
            "{others}"
        );
    }
}
