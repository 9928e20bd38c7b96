//! Measures time in a way that tolerates a busy machine, and reports the results to ci-run.

use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use serde_json::{Map, json};

/// Returns the CPU time of all of this process's threads, which does not advance while other
/// programs run.
fn cpu_time() -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for the write.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    assert_eq!(status, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Calls `work` repeatedly, and returns the mean CPU time of a call.
fn cpu_seconds_per_call<T>(calls: usize, mut work: impl FnMut() -> T) -> f64 {
    let began = cpu_time();
    for _ in 0..calls {
        black_box(work());
    }
    (cpu_time() - began).as_secs_f64() / calls as f64
}

/// Pins this thread, and those that it starts later, so that the work and the yardstick run on the
/// same processor.
pub fn pin_to_current_cpu() {
    // SAFETY: an all-zero set is empty, and the size given is the set's.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
}

/// The yardstick is a fixed matrix product, whose time is the unit of cost. Changing it invalidates
/// all baselines.
///
/// Its matrix is as large as the model, so that other programs evict both from the processor's
/// caches alike.
fn yardstick(input: &[f32], matrix: &[f32]) -> Vec<f32> {
    let mut sums = vec![0.0; matrix.len() / input.len()];
    for (x, row) in input.iter().zip(matrix.chunks_exact(sums.len())) {
        for (sum, weight) in sums.iter_mut().zip(row) {
            *sum += x * weight;
        }
    }
    sums
}

/// Returns the CPU time of a call in the fastest round, divided by the yardstick's fastest time.
///
/// CPU time doubles while the core's other hyper-thread is busy. Usually some round escapes that.
/// If none does, the yardstick is slowed too, because it is timed after each round.
pub fn cost<T>(rounds: usize, calls_per_round: usize, mut work: impl FnMut() -> T) -> f64 {
    let input = vec![0.5; 1536];
    let matrix = vec![0.25; 1536 * 256];
    let mut fastest_work = f64::MAX;
    let mut fastest_yardstick = f64::MAX;
    for _ in 0..rounds {
        let work_time = cpu_seconds_per_call(calls_per_round, &mut work);
        let yardstick_time =
            cpu_seconds_per_call(1, || yardstick(black_box(&input), black_box(&matrix)));
        fastest_work = fastest_work.min(work_time);
        fastest_yardstick = fastest_yardstick.min(yardstick_time);
    }
    fastest_work / fastest_yardstick
}

/// Writes each named case's cost to the test's `metrics.json`, or to stdout when the test runs
/// outside ci-run.
pub fn report(costs: impl IntoIterator<Item = (String, f64)>) {
    let mut cases = Map::new();
    for (name, cost) in costs {
        let metric =
            json!({"better": "lower", "unit": "milli-yardsticks", "samples": [cost * 1e3]});
        cases.insert(name, json!({"cost": metric}));
    }
    let text = json!({"version": 1, "cases": cases}).to_string();
    match std::env::var_os("CI_RUN_ARTIFACTS") {
        Some(folder) => {
            let path = Path::new(&folder).join("metrics.json");
            std::fs::write(path, text).expect("a writable folder");
        }
        None => println!("{text}"),
    }
}
