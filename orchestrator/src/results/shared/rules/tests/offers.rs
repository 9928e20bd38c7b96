//! What an earlier holder leaves for the next job.

use super::super::status::{Closure, Status};
use super::super::units::UnitIndex;
use super::support::{Run, job};
use crate::results::journal::fault::{Fault, FaultCode};
use crate::results::journal::record::Record;

/// One unit, in which the tests 1 and 2 are tied.
const TESTS: &str = "a:0 a:0+ a:0+ a:0";

/// Each test with the retries that it has used.
type Offered = &'static [(u32, u32)];

#[test]
fn a_closed_job_leaves_what_is_unfinished_and_its_rerun_also_gets_what_is_red() {
    // The attempts, what is left for any job, and what is left for the same job if it is run again.
    let cases: [(&str, Offered, Offered); 7] = [
        ("0p 1p 2p 3s", &[], &[]),
        ("0f 1p 2p", &[(3, 0)], &[(0, 0), (3, 0)]),
        ("0r 1p 2p 3p", &[(0, 1)], &[(0, 1)]),
        ("0r 1p 2p 3p 0s", &[], &[(0, 0)]),
        (
            "0p 1p",
            &[(1, 0), (2, 0), (3, 0)],
            &[(1, 0), (2, 0), (3, 0)],
        ),
        ("0p 1p 2r 3p", &[(1, 1), (2, 1)], &[(1, 1), (2, 1)]),
        ("0p 1p 2f 3p", &[], &[(1, 0), (2, 0)]),
    ];
    for (attempts, for_any_job, for_rerun) in cases {
        let mut run = Run::new(TESTS);
        let mut holder = run.claim_all(job(0, 1));
        holder.run(attempts);
        run.close(holder);
        assert_eq!(run.offered_tests(job(0, 0)), for_any_job, "{attempts}");
        assert_eq!(run.offered_tests(job(0, 2)), for_rerun, "{attempts}");
    }
}

#[test]
fn an_open_job_frees_a_unit_only_if_it_could_run_none_of_it() {
    let cases = [
        ("0n 1n 2n 3n", true),
        ("0n 1n", false),
        ("0p 1n 2n 3n", false),
        ("0f 1p 2p 3p", false),
        // The retry of the tie has yet to run test 2 again.
        ("0f 1r 2p 3p 1p", false),
    ];
    for (attempts, is_free) in cases {
        let mut run = Run::new(TESTS);
        let mut holder = run.claim_all(job(0, 0));
        holder.run(attempts);
        run.heartbeat(&holder);
        assert_eq!(
            !run.offered_tests(job(0, 1)).is_empty(),
            is_free,
            "{attempts}"
        );
    }
}

#[test]
fn a_fault_of_no_one_test_makes_a_rerun_run_all_of_the_jobs_tests() {
    let mut run = Run::new("a:9 a:9");
    let mut holder = run.claim_all(job(0, 1));
    holder.run("0p");
    holder.record(Record::Fault(Fault::error(FaultCode::Teardown, "it broke")));
    holder.run("1p");
    run.close(holder);
    assert_eq!(run.offered_tests(job(0, 0)), []);
    assert_eq!(run.offered_tests(job(0, 2)), [(0, 0), (1, 0)]);
}

#[test]
fn a_unit_is_not_free_until_the_end_of_each_earlier_holder_is_known() {
    let mut run = Run::new(TESTS);
    let mut first = run.claim_all(job(0, 0));
    run.heartbeat(&first);
    // The second holder died before its status named the unit.
    let unit = UnitIndex::new(0);
    run.view.add_claim(unit, 1);
    run.view.holders.insert((unit, 1), job(1, 0));
    let fenced = Status {
        closure: Some(Closure::Fenced),
        ..Status::default()
    };
    run.set_status(job(1, 0), fenced);
    assert_eq!(run.offered_tests(job(0, 1)), []);

    first.run("0p 1p 2p");
    run.close(first);
    assert_eq!(run.offered_tests(job(0, 1)), [(3, 0)]);
}
