//! Timing that bears a busy machine, and the file that hands the figures to ci-run.

use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use serde_json::{Map, Value, json};

/// Of all this process's threads. Unlike the wall clock, it stands still while other programs run.
fn cpu_time() -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for the write.
    assert_eq!(
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) },
        0
    );
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The CPU seconds of one call.
fn timed<T>(calls: usize, mut work: impl FnMut() -> T) -> f64 {
    let began = cpu_time();
    (0..calls).for_each(|_| drop(black_box(work())));
    (cpu_time() - began).as_secs_f64() / calls as f64
}

/// Keeps this thread, and those it starts from now on, on the processor where the yardstick is timed.
pub fn pin() {
    // SAFETY: an all-zero set is empty, and the size given is the set's.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
}

/// The yardstick. It is as large as the model, so that neighbours crowd both out of the caches alike.
/// A change to it voids every baseline.
fn product(input: &[f32], matrix: &[f32]) -> Vec<f32> {
    let mut sums = vec![0.0; matrix.len() / input.len()];
    for (x, row) in input.iter().zip(matrix.chunks_exact(sums.len())) {
        for (sum, weight) in sums.iter_mut().zip(row) {
            *sum += x * weight;
        }
    }
    sums
}

/// The least CPU time of one call, in yardsticks: a fixed product that is timed after each round.
///
/// CPU time doubles while the core's other hyper-thread is busy. Some round usually escapes that; where none does, the
/// yardstick's time has grown too.
pub fn cost<T>(rounds: usize, calls: usize, mut work: impl FnMut() -> T) -> f64 {
    let (input, matrix) = (vec![0.5; 1536], vec![0.25; 1536 * 256]);
    let yardstick = || timed(1, || product(black_box(&input), black_box(&matrix)));
    let turns = (0..rounds).map(|_| (timed(calls, &mut work), yardstick()));
    let (time, yardstick) = turns.fold((f64::MAX, f64::MAX), |best, turn| {
        (best.0.min(turn.0), best.1.min(turn.1))
    });
    time / yardstick
}

/// Takes the cost of each case.
pub fn report(cases: impl IntoIterator<Item = (String, f64)>) {
    let metrics = |cost| json!({"cost": {"better": "lower", "unit": "milli-yardsticks", "samples": [cost * 1e3]}});
    let cases: Map<String, Value> = cases
        .into_iter()
        .map(|(case, cost)| (case, metrics(cost)))
        .collect();
    let text = json!({"version": 1, "cases": cases}).to_string();
    match std::env::var_os("CI_RUN_ARTIFACTS") {
        Some(folder) => std::fs::write(Path::new(&folder).join("metrics.json"), text)
            .expect("a writable folder"),
        None => println!("{text}"),
    }
}
