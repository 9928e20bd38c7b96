//! A seeded simulation of shared runs.
//!
//! Each job is the real scheduler, agent and member, on a thread of its own. Only the store, the
//! clock and the job's machine are simulated. One thread runs at a time, and each request to the
//! store lets the others go first, so a seed always gives the same run.
//!
//! `SIMULATION_SEEDS=0..5000` chooses other seeds. `SIMULATION_TRACE=1` prints what happens.

mod checks;
mod clock;
mod job;
mod machine;
mod network;
mod objects;
mod scenario;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use checks::Checks;
use world::World;

const DEFAULT_SEEDS: Range<u64> = 0..100;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SIMULATION_SEEDS") else {
        return DEFAULT_SEEDS;
    };
    let (start, end) = text.split_once("..").expect("a range such as 0..5000");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn each_test_has_the_right_outcome_whatever_goes_wrong() {
    let mut violations = Vec::new();
    let mut happenings: BTreeMap<&str, usize> = BTreeMap::new();
    for seed in seeds() {
        let history = World::simulate(seed);
        let checks = Checks::new(&history);
        if let Err(violation) = checks.check_all() {
            violations.push(format!("seed {seed}: {violation}"));
        }
        for (happening, count) in checks.happenings() {
            *happenings.entry(happening).or_default() += count;
        }
    }
    println!("{happenings:#?}");
    assert!(violations.is_empty(), "{}", violations.join("\n"));
    if seeds() == DEFAULT_SEEDS {
        happenings.retain(|_, count| *count == 0);
        assert!(happenings.is_empty(), "never simulated: {happenings:?}");
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let describe = |seed| format!("{:?}", World::simulate(seed).jobs);
    assert_eq!(describe(1), describe(1));
}
