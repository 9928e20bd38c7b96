//! What must hold for every run, checked on random workloads with random mishaps.

use std::collections::BTreeSet;

use super::random::Random;
use super::simulator::Simulation;
use super::workloads::{random_workload, seconds};
use crate::plan::format::{Part, Partition, Plan, PlannedTest};
use crate::results::journal::Journal;
use crate::results::journal::record::{self, Begin, Record, Stop};
use crate::results::verdict::{Outcome, Report, Scope, judge};
use crate::run::schedule::events::Event;
use crate::run::schedule::workload::Workload;

/// Each seed is simulated once with each of these percentages of mishaps.
const MISHAP_PERCENTAGES: [usize; 8] = [0, 2, 5, 5, 10, 10, 20, 40];

#[test]
fn every_test_gets_one_true_outcome_whatever_goes_wrong() {
    let mut exit_codes = BTreeSet::new();
    for seed in 0..=255 {
        for (variant, mishap_percentage) in (0..).zip(MISHAP_PERCENTAGES) {
            // The test harness shows this only for a failure, whose case is then the last line.
            println!("seed {seed}, variant {variant}");
            exit_codes.insert(check_run(Random::new(seed, variant), mishap_percentage));
        }
    }
    assert_eq!(
        exit_codes,
        BTreeSet::from([0, 1, 3, 143]),
        "the seeds do not reach every verdict"
    );
}

/// Simulates a random run, checks its properties, and returns its exit code.
fn check_run(mut random: Random, mishap_percentage: usize) -> u8 {
    let workload = random_workload(&mut random);
    let cancel_at = random.percent(15).then(|| seconds(random.below(30) as f64));
    let mut simulation = Simulation::new(&workload, random, mishap_percentage);
    if let Some(time) = cancel_at {
        simulation.schedule_at(time, Event::Stop(Stop::Signal(15)));
    }
    simulation.run();

    let report = judge_simulation(&workload, &simulation);
    check_outcomes(&workload, &simulation, &report);
    check_attempts(&workload, &simulation);
    check_nothing_is_left(&simulation);
    let is_undisturbed =
        mishap_percentage == 0 && cancel_at.is_none() && workload.policy.global_deadline.is_none();
    if is_undisturbed {
        assert_eq!(report.exit_code(), 0, "red with nothing wrong");
    }
    report.exit_code()
}

/// Each test has one row. It is green only if it really passed, and the run only if all tests are.
fn check_outcomes(workload: &Workload, simulation: &Simulation, report: &Report) {
    assert_eq!(report.tests.len(), workload.tests.len());
    for (index, test) in workload.tests.iter_enumerated() {
        let id = test.id.as_str();
        let row = report.tests.iter().find(|row| row.id.as_str() == id);
        let outcome = row.expect("a test has no row").outcome;
        if matches!(outcome, Outcome::Passed | Outcome::Flaky) {
            assert!(simulation.passed.contains(&index), "{id} never passed");
        } else {
            assert_ne!(report.exit_code(), 0, "green although {id} is not");
        }
    }
}

/// No test starts more often than its retries allow, or in more than one part.
fn check_attempts(workload: &Workload, simulation: &Simulation) {
    for parts in simulation.starts.values() {
        assert!(parts.len() as u32 <= 1 + workload.policy.retries);
        assert!(parts.iter().all(|part| *part == parts[0]));
    }
}

fn check_nothing_is_left(simulation: &Simulation) {
    for part in &simulation.parts {
        assert!(part.worker.is_none(), "a worker is left");
        assert!(part.servers.is_empty(), "a server is left");
        assert!(part.lease.is_none(), "a lease is left");
        let last_record = &part.journal.last().unwrap().record;
        assert!(matches!(last_record, Record::Finish { .. }));
    }
}

/// Judges the simulated journals, as a real run judges its own.
fn judge_simulation(workload: &Workload, simulation: &Simulation) -> Report {
    let plan = plan_of(workload);
    let mut journals = Vec::new();
    for (index, part) in workload.parts.iter_enumerated() {
        journals.push(Journal {
            begin: Begin {
                version: record::VERSION,
                plan_id: plan.partition.id.clone(),
                part: part.name.clone(),
                ..Begin::default()
            },
            folder: part.name.clone().into(),
            lines: simulation.parts[index].journal.clone(),
        });
    }
    judge(&plan, &journals, Scope::Whole)
}

fn plan_of(workload: &Workload) -> Plan {
    let mut parts = Vec::new();
    for (number, part) in workload.parts.iter().enumerate() {
        let queue = part.queue.iter();
        let ids = queue.map(|queued| workload.tests[queued.test].id.to_string());
        parts.push(Part::new(number, 0.0, ids.collect()));
    }
    let tests = workload
        .tests
        .iter()
        .map(|test| (test.id.to_string(), PlannedTest::default()));
    Plan {
        partition: Partition::new(parts, 0.0, None),
        tests: tests.collect(),
        ..Plan::default()
    }
}
