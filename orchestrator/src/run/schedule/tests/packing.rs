//! Planner and scheduler together on eight GPUs, in simulated time.

use super::*;
use crate::plan::balance::{Item, balance};

/// Tests of 6 to 60 s on 1, 2 or 4 GPUs, which would keep all eight busy for 20 minutes.
fn busy_share(seed: u8, parts: usize) -> f64 {
    let (mut dice, mut items, mut gpu_seconds) = (Dice::new(seed, 0), Vec::new(), 0.0);
    let mix: Vec<u32> = (0..3)
        .flat_map(|size| vec![size; (2 + dice.below(5)) << (2 - size)])
        .collect();
    while gpu_seconds < 8.0 * 1200.0 {
        let (size, seconds) = (
            mix[dice.below(mix.len())],
            6.0 * 10f64.powf(dice.below(100) as f64 / 100.0),
        );
        gpu_seconds += seconds * f64::from(1 << size);
        items.push(Item {
            seconds,
            recorded: true,
            groups: vec![size],
            gpus: 1 << size,
        });
    }
    let mut members = balance(&items, &[1.0; 3], parts).parts;
    members
        .iter_mut()
        .for_each(|part| part.sort_by_key(|&item| std::cmp::Reverse(items[item].gpus)));
    let seconds: Vec<Vec<f64>> = members
        .iter()
        .map(|part| part.iter().map(|&it| items[it].seconds).collect())
        .collect();
    let mut work = work(&seconds.iter().map(Vec::as_slice).collect::<Vec<_>>());
    work.needs.push(Need {
        gpus: 4,
        ..Need::default()
    });
    work.policy.slow = None;
    for (test, &item) in work.tests.iter_mut().zip(members.iter().flatten()) {
        test.need = items[item].groups[0] as usize;
    }
    gpu_seconds / 8.0 / Simulation::new(&work, dice, 0).run().now.as_secs_f64()
}

#[test]
fn mixed_needs_keep_the_gpus_busy() {
    let cases = [8, 12, 16, 32]
        .into_iter()
        .flat_map(|parts| (0..5).map(move |seed| (parts, seed)));
    let shares: Vec<_> = cases
        .map(|(parts, seed)| (parts, seed, busy_share(seed, parts)))
        .collect();
    println!("{shares:.3?}");
    assert!(
        shares.iter().all(|(.., share)| *share >= 0.9),
        "{shares:.3?}"
    );
}
