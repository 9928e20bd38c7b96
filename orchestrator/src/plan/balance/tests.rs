use std::collections::BTreeSet;

use super::dice::Dice;
use super::*;

fn item(seconds: f64, groups: &[u32]) -> Item {
    Item {
        seconds,
        recorded: true,
        groups: groups.to_vec(),
        gpus: 1,
    }
}

fn guessed(seconds: f64, groups: &[u32]) -> Item {
    Item {
        recorded: false,
        ..item(seconds, groups)
    }
}

fn unknown_files(sizes: &[usize]) -> Vec<Item> {
    sizes
        .iter()
        .zip(0..)
        .flat_map(|(&size, file)| vec![guessed(1.0, &[file]); size])
        .collect()
}

fn sizes(plan: &Balanced) -> Vec<usize> {
    plan.parts.iter().map(Vec::len).collect()
}

fn holders(plan: &Balanced, items: &[Item], group: u32) -> usize {
    plan.parts
        .iter()
        .filter(|part| {
            part.iter()
                .any(|&index| items[index].groups.contains(&group))
        })
        .count()
}

fn places(plan: &Balanced) -> Vec<usize> {
    let mut places = vec![0; plan.parts.iter().map(Vec::len).sum()];
    plan.parts
        .iter()
        .zip(0..)
        .for_each(|(part, place)| part.iter().for_each(|&index| places[index] = place));
    places
}

fn length(items: &[Item], setup: &[f64], part: &[usize]) -> f64 {
    let groups: BTreeSet<u32> = part
        .iter()
        .flat_map(|&index| items[index].groups.clone())
        .collect();
    let tests: f64 = part.iter().map(|&index| items[index].seconds).sum();
    tests
        + groups
            .iter()
            .map(|&group| setup[group as usize])
            .sum::<f64>()
}

/// Tests of uneven length in files, some in classes, and some with one of two servers that cut across both.
fn random_case(dice: &mut Dice, count: usize) -> (Vec<Item>, Vec<f64>) {
    let files = 1 + dice.below(count / 2 + 1);
    let scale = [0.0, 2.0, 20.0][dice.below(3)];
    let setup = (0..2 * files + 2)
        .map(|_| {
            if dice.chance(0.3) {
                0.0
            } else {
                scale * dice.share()
            }
        })
        .collect();
    let one = |_| {
        let file = dice.below(files);
        let mut groups = vec![file as u32];
        groups.extend(dice.chance(0.4).then_some((files + file) as u32));
        groups.extend(dice.chance(0.2).then(|| (2 * files + dice.below(2)) as u32));
        item(20.0 * dice.share() * dice.share(), &groups)
    };
    ((0..count).map(one).collect(), setup)
}

fn brute_force(
    items: &[Item],
    setup: &[f64],
    parts: &mut [Vec<usize>],
    next: usize,
    best: &mut f64,
) {
    if next == items.len() {
        *best = parts
            .iter()
            .map(|part| length(items, setup, part))
            .fold(0.0, f64::max);
        return;
    }
    for place in 0..parts.len().min(next + 1) {
        parts[place].push(next);
        if parts.iter().all(|part| length(items, setup, part) < *best) {
            brute_force(items, setup, parts, next + 1, best);
        }
        parts[place].pop();
    }
}

#[test]
fn every_item_is_in_one_part_and_the_figures_are_true() {
    let mut dice = Dice::default();
    for count in (0..30).chain([700, 1500]) {
        let (mut items, setup) = random_case(&mut dice, count);
        let unknown = [0.0, 0.3, 1.0][count % 3];
        for item in &mut items {
            (item.recorded, item.gpus) = (!dice.chance(unknown), 1 << dice.below(2));
        }
        let parts = 1 + dice.below(9);
        let plan = balance(&items, &setup, parts);
        let mut all = plan.parts.concat();
        all.sort_unstable();
        assert_eq!((all, plan.parts.len()), ((0..count).collect(), parts));
        for (part, estimate) in plan.parts.iter().zip(&plan.estimates) {
            assert!(part.is_sorted() && (length(&items, &setup, part) - estimate).abs() < 1e-6);
        }
        assert!(count > 20 || balance(&items, &setup, parts) == plan);
    }
}

#[test]
fn small_cases_come_near_brute_force_and_the_bound_is_one() {
    let (mut dice, mut sum) = (Dice::default(), 0.0);
    for case in 0..60 {
        let (items, setup) = random_case(&mut dice, 4 + case % 6);
        let (parts, mut best) = (2 + case % 3, f64::INFINITY);
        brute_force(&items, &setup, &mut vec![Vec::new(); parts], 0, &mut best);
        let ratio = longest(&balance(&items, &setup, parts).estimates) / best;
        assert!(ratio < 1.03, "case {case}: {ratio}");
        assert!(
            Bounds::new(items.iter(), &setup).longest_part(parts) <= best + 1e-9,
            "case {case}"
        );
        sum += ratio;
    }
    assert!(sum / 60.0 < 1.001, "{sum}");
}

#[test]
fn no_plan_is_longer_than_longest_first() {
    let mut dice = Dice::default();
    for case in 0..20 {
        let (items, setup) = random_case(&mut dice, 5 + 2 * case);
        let mut order: Vec<usize> = (0..items.len()).collect();
        order.sort_by(|&a, &b| items[b].seconds.total_cmp(&items[a].seconds));
        let mut parts = vec![(0.0_f64, Vec::new()); 2 + case % 7];
        for index in order {
            let shortest = parts.iter_mut().min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            shortest.0 += items[index].seconds;
            shortest.1.push(index);
        }
        let plain = parts
            .iter()
            .map(|(_, part)| length(&items, &setup, part))
            .fold(0.0, f64::max);
        assert!(
            longest(&balance(&items, &setup, parts.len()).estimates) <= plain * 1.0002,
            "case {case}"
        );
    }
}

#[test]
fn a_group_is_split_only_where_that_pays() {
    let class = vec![item(10.0, &[0]); 4];
    assert_eq!(balance(&class, &[50.0], 2).estimates, [70.0, 70.0]);
    let beside_a_long_test = [class, vec![item(100.0, &[1])]].concat();
    let plan = balance(&beside_a_long_test, &[50.0, 0.0], 3);
    assert_eq!(
        (
            holders(&plan, &beside_a_long_test, 0),
            plan.lower_bound,
            plan.bound_by
        ),
        (1, 100.0, Some(4))
    );
}

#[test]
fn parts_beside_a_long_test_are_even() {
    let items = [vec![item(100.0, &[0])], vec![item(1.0, &[1]); 90]].concat();
    assert_eq!(
        balance(&items, &[0.0, 0.0], 4).estimates,
        [100.0, 30.0, 30.0, 30.0]
    );
}

#[test]
fn the_bound_counts_a_server_that_every_part_starts() {
    let items: Vec<Item> = (0..8).map(|file| item(10.0, &[file, 8])).collect();
    let plan = balance(&items, &[vec![0.0; 8], vec![48.0]].concat(), 4);
    assert!(
        (plan.lower_bound - 68.0).abs() < 1e-6
            && plan.estimates == [68.0; 4]
            && plan.bound_by.is_none()
    );
}

#[test]
fn a_server_or_need_that_cuts_across_files_stays_on_one_part() {
    let in_need = |index: u32| index.is_multiple_of(4);
    let one = |index| {
        if in_need(index) {
            Item {
                gpus: 4,
                ..item(1.0, &[index / 8, 5])
            }
        } else {
            item(1.0, &[index / 8])
        }
    };
    let items: Vec<Item> = (0..40).map(one).collect();
    for price in [0.0, 5.0] {
        let plan = balance(&items, &[0.0, 0.0, 0.0, 0.0, 0.0, price], 3);
        assert_eq!(holders(&plan, &items, 5), 1, "{price}");
    }
}

#[test]
fn with_nothing_recorded_parts_are_even_and_files_whole() {
    for (files, parts, each, pieces) in [
        (vec![100; 50], 2, 2500, 50),
        (vec![40], 4, 10, 4),
        (vec![1; 8], 4, 2, 8),
        (vec![3, 3, 2, 2], 2, 5, 4),
        (vec![1200], 3, 400, 3),
    ] {
        let items = unknown_files(&files);
        let plan = balance(&items, &vec![0.0; files.len()], parts);
        assert_eq!(sizes(&plan), vec![each; parts]);
        assert_eq!(
            (0..files.len() as u32)
                .map(|file| holders(&plan, &items, file))
                .sum::<usize>(),
            pieces
        );
    }
}

#[test]
fn tests_that_take_no_time_are_shared_too() {
    assert_eq!(
        sizes(&balance(&vec![item(0.0, &[0]); 12], &[0.0], 3)),
        [4, 4, 4]
    );
}

#[test]
fn a_new_test_moves_no_recorded_one() {
    let mut dice = Dice::default();
    for _ in 0..5 {
        let (items, setup) = random_case(&mut dice, 50);
        let before = places(&balance(&items, &setup, 4));
        // As a caller would number them, with the new test's file first.
        let shifted = items.iter().map(|old| {
            item(
                old.seconds,
                &old.groups.iter().map(|g| g + 1).collect::<Vec<_>>(),
            )
        });
        let items: Vec<Item> = [guessed(5.0, &[0])].into_iter().chain(shifted).collect();
        assert_eq!(
            places(&balance(&items, &[vec![1.0], setup].concat(), 4))[1..],
            before
        );
    }
}

#[test]
fn a_new_test_joins_its_class() {
    for class in 0..4 {
        let mut items: Vec<Item> = (0..16).map(|index| item(5.0, &[index / 4])).collect();
        items.push(guessed(5.0, &[class]));
        assert_eq!(holders(&balance(&items, &[30.0; 4], 4), &items, class), 1);
    }
}

#[test]
fn a_new_test_moves_few_unrecorded_ones() {
    let mut dice = Dice::default();
    let mut files: Vec<usize> = (0..60).map(|_| 1 + dice.below(30)).collect();
    let before = places(&balance(&unknown_files(&files), &[0.0; 60], 4));
    files[0] += 1;
    let after = places(&balance(&unknown_files(&files), &[0.0; 60], 4));
    assert!(
        before
            .iter()
            .zip(&after[1..])
            .filter(|(old, new)| old != new)
            .count()
            <= 6
    );
}

#[test]
fn the_fewest_parts_meet_the_target() {
    let items = vec![item(10.0, &[0]); 12];
    for (target, expected) in [
        (200.0, Ok(1)),
        (125.0, Ok(1)),
        (124.0, Ok(2)),
        (40.0, Ok(4)),
        (15.0, Ok(12)),
        (
            14.0,
            Err(Unreachable {
                seconds: 15.0,
                item: Some(0),
            }),
        ),
    ] {
        assert_eq!(fewest_parts(&items, &[5.0], target), expected, "{target}");
    }
    assert_eq!(fewest_parts(&[], &[], 1.0), Ok(1));
    // The bound allows two parts, but 3.5 fits beside neither 8.
    assert_eq!(
        fewest_parts(
            &[8.0, 8.0, 3.5, 2.5].map(|seconds| item(seconds, &[])),
            &[],
            11.0
        ),
        Ok(3)
    );
}
