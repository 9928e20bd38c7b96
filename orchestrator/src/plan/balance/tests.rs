//! Tests of the balancer, on small cases with known answers and on random ones.

use std::collections::BTreeSet;

use super::lower_bound::LowerBounds;
use super::random::Random;
use super::solve::{Balanced, Unreachable};
use super::workload::{GroupIndex, ItemIndex, WorkItem, Workload};

fn recorded(seconds: f64, groups: &[usize]) -> WorkItem {
    WorkItem {
        seconds,
        recorded: true,
        groups: groups.iter().copied().map(GroupIndex::new).collect(),
        gpus: 1,
    }
}

fn guessed(seconds: f64, groups: &[usize]) -> WorkItem {
    WorkItem {
        recorded: false,
        ..recorded(seconds, groups)
    }
}

fn workload(items: &[WorkItem], setup: &[f64]) -> Workload {
    Workload {
        items: items.to_vec().into(),
        setup: setup.to_vec().into(),
    }
}

/// Files with these numbers of tests, none of which has a recorded time.
fn unrecorded_files(test_counts: &[usize]) -> Workload {
    let mut items = Vec::new();
    for (file, &count) in test_counts.iter().enumerate() {
        items.extend(vec![guessed(1.0, &[file]); count]);
    }
    workload(&items, &vec![0.0; test_counts.len()])
}

/// Tests of uneven length in files. Some are in classes, and some use one of two servers, which cut
/// across both files and classes.
fn random_workload(random: &mut Random, item_count: usize) -> Workload {
    let file_count = 1 + random.below(item_count / 2 + 1);
    let max_setup = [0.0, 2.0, 20.0][random.below(3)];
    let mut setup = Vec::new();
    for _ in 0..2 * file_count + 2 {
        if random.chance(0.3) {
            setup.push(0.0);
        } else {
            setup.push(max_setup * random.fraction());
        }
    }
    let mut items = Vec::new();
    for _ in 0..item_count {
        let file = random.below(file_count);
        let mut groups = vec![file];
        if random.chance(0.4) {
            let class = file_count + file;
            groups.push(class);
        }
        if random.chance(0.2) {
            let server = 2 * file_count + random.below(2);
            groups.push(server);
        }
        let seconds = 20.0 * random.fraction() * random.fraction();
        items.push(recorded(seconds, &groups));
    }
    workload(&items, &setup)
}

fn part_sizes(plan: &Balanced) -> Vec<usize> {
    plan.parts.iter().map(Vec::len).collect()
}

fn count_parts_with_group(plan: &Balanced, workload: &Workload, group: usize) -> usize {
    let group = GroupIndex::new(group);
    let is_in_group = |&item: &ItemIndex| workload.items[item].groups.contains(&group);
    plan.parts
        .iter()
        .filter(|part| part.iter().any(is_in_group))
        .count()
}

fn part_of_each_item(plan: &Balanced) -> Vec<usize> {
    let mut part_numbers = vec![0; part_sizes(plan).iter().sum()];
    for (number, part) in plan.parts.iter().enumerate() {
        for item in part {
            part_numbers[item.index()] = number;
        }
    }
    part_numbers
}

/// The length of a part, computed independently of the balancer.
fn length(workload: &Workload, part: &[ItemIndex]) -> f64 {
    let groups: BTreeSet<GroupIndex> = part
        .iter()
        .flat_map(|&item| workload.items[item].groups.clone())
        .collect();
    let test_seconds: f64 = part.iter().map(|&item| workload.items[item].seconds).sum();
    let setup_seconds: f64 = groups.iter().map(|&group| workload.setup[group]).sum();
    test_seconds + setup_seconds
}

fn longest_length(workload: &Workload, parts: &[Vec<ItemIndex>]) -> f64 {
    parts
        .iter()
        .map(|part| length(workload, part))
        .fold(0.0, f64::max)
}

/// Tries every way to add the items from `next_item` on, and lowers `best` to the shortest plan.
fn brute_force(
    workload: &Workload,
    parts: &mut [Vec<ItemIndex>],
    next_item: usize,
    best: &mut f64,
) {
    if next_item == workload.items.len() {
        *best = longest_length(workload, parts);
        return;
    }
    for number in 0..parts.len().min(next_item + 1) {
        parts[number].push(ItemIndex::new(next_item));
        if longest_length(workload, parts) < *best {
            brute_force(workload, parts, next_item + 1, best);
        }
        parts[number].pop();
    }
}

/// Longest-processing-time scheduling, implemented independently of the balancer.
fn longest_first(workload: &Workload, part_count: usize) -> Vec<Vec<ItemIndex>> {
    let items = &workload.items;
    let mut order: Vec<ItemIndex> = items.indices().collect();
    order.sort_by(|&a, &b| items[b].seconds.total_cmp(&items[a].seconds));
    let mut parts = vec![Vec::new(); part_count];
    let mut lengths = vec![0.0_f64; part_count];
    for item in order {
        let shortest = (0..part_count)
            .min_by(|&a, &b| lengths[a].total_cmp(&lengths[b]))
            .unwrap();
        lengths[shortest] += items[item].seconds;
        parts[shortest].push(item);
    }
    parts
}

#[test]
fn every_item_is_in_one_part_and_the_estimates_are_correct() {
    let mut random = Random::default();
    for item_count in (0..30).chain([700, 1500]) {
        let mut workload = random_workload(&mut random, item_count);
        let guessed_fraction = [0.0, 0.3, 1.0][item_count % 3];
        for item in &mut workload.items {
            item.recorded = !random.chance(guessed_fraction);
            item.gpus = 1 << random.below(2);
        }
        let part_count = 1 + random.below(9);
        let plan = workload.balance(part_count);

        let mut placed = plan.parts.concat();
        placed.sort_unstable();
        assert_eq!(placed, workload.items.indices().collect::<Vec<_>>());
        assert_eq!(plan.parts.len(), part_count);
        for (part, estimate) in plan.parts.iter().zip(&plan.estimates) {
            assert!(part.is_sorted());
            assert!((length(&workload, part) - estimate).abs() < 1e-6);
        }
        if item_count <= 20 {
            assert_eq!(workload.balance(part_count), plan);
        }
    }
}

#[test]
fn small_cases_are_nearly_optimal_and_never_beat_the_lower_bound() {
    let mut random = Random::default();
    let mut sum_of_ratios = 0.0;
    for case in 0..60 {
        let workload = random_workload(&mut random, 4 + case % 6);
        let part_count = 2 + case % 3;
        let mut optimum = f64::INFINITY;
        brute_force(
            &workload,
            &mut vec![Vec::new(); part_count],
            0,
            &mut optimum,
        );

        let ratio = workload.balance(part_count).longest() / optimum;
        assert!(ratio < 1.03, "case {case}: {ratio}");
        sum_of_ratios += ratio;

        let bounds = LowerBounds::new(&workload, workload.items.indices());
        assert!(
            bounds.for_parts(part_count) <= optimum + 1e-9,
            "case {case}"
        );
    }
    assert!(sum_of_ratios / 60.0 < 1.001, "{sum_of_ratios}");
}

#[test]
fn no_plan_is_longer_than_longest_first() {
    let mut random = Random::default();
    for case in 0..20 {
        let workload = random_workload(&mut random, 5 + 2 * case);
        let part_count = 2 + case % 7;
        let greedy_length = longest_length(&workload, &longest_first(&workload, part_count));
        let balanced_length = workload.balance(part_count).longest();
        assert!(balanced_length <= greedy_length * 1.0002, "case {case}");
    }
}

#[test]
fn a_group_is_split_only_where_that_shortens_the_plan() {
    let mut items = vec![recorded(10.0, &[0]); 4];
    assert_eq!(workload(&items, &[50.0]).balance(2).estimates, [70.0, 70.0]);

    items.push(recorded(100.0, &[1]));
    let with_long_test = workload(&items, &[50.0, 0.0]);
    let plan = with_long_test.balance(3);
    assert_eq!(count_parts_with_group(&plan, &with_long_test, 0), 1);
    assert_eq!(plan.lower_bound, 100.0);
    assert_eq!(plan.bound_by, Some(ItemIndex::new(4)));
}

#[test]
fn parts_beside_a_long_test_are_even() {
    let items = [vec![recorded(100.0, &[0])], vec![recorded(1.0, &[1]); 90]].concat();
    let plan = workload(&items, &[0.0, 0.0]).balance(4);
    assert_eq!(plan.estimates, [100.0, 30.0, 30.0, 30.0]);
}

#[test]
fn the_lower_bound_counts_a_server_that_every_part_starts() {
    let server = 8;
    let items: Vec<_> = (0..8).map(|file| recorded(10.0, &[file, server])).collect();
    let mut setup = [0.0; 9];
    setup[server] = 48.0;
    let plan = workload(&items, &setup).balance(4);
    assert!((plan.lower_bound - 68.0).abs() < 1e-6);
    assert_eq!(plan.estimates, [68.0; 4]);
    assert_eq!(plan.bound_by, None);
}

#[test]
fn a_server_or_need_that_cuts_across_files_stays_on_one_part() {
    let crossing_group = 5;
    let mut items = Vec::new();
    for index in 0..40_usize {
        let file = index / 8;
        if index.is_multiple_of(4) {
            items.push(WorkItem {
                gpus: 4,
                ..recorded(1.0, &[file, crossing_group])
            });
        } else {
            items.push(recorded(1.0, &[file]));
        }
    }
    for setup_seconds in [0.0, 5.0] {
        let workload = workload(&items, &[0.0, 0.0, 0.0, 0.0, 0.0, setup_seconds]);
        let plan = workload.balance(3);
        let part_count = count_parts_with_group(&plan, &workload, crossing_group);
        assert_eq!(part_count, 1, "{setup_seconds}");
    }
}

#[test]
fn with_nothing_recorded_parts_are_even_and_files_whole() {
    for (files, part_count, tests_per_part, expected_pieces) in [
        (vec![100; 50], 2, 2500, 50),
        (vec![40], 4, 10, 4),
        (vec![1; 8], 4, 2, 8),
        (vec![3, 3, 2, 2], 2, 5, 4),
        (vec![1200], 3, 400, 3),
    ] {
        let workload = unrecorded_files(&files);
        let plan = workload.balance(part_count);
        assert_eq!(part_sizes(&plan), vec![tests_per_part; part_count]);
        let pieces: usize = (0..files.len())
            .map(|file| count_parts_with_group(&plan, &workload, file))
            .sum();
        assert_eq!(pieces, expected_pieces);
    }
}

#[test]
fn tests_that_take_no_time_are_spread_too() {
    let plan = workload(&vec![recorded(0.0, &[0]); 12], &[0.0]).balance(3);
    assert_eq!(part_sizes(&plan), [4, 4, 4]);
}

#[test]
fn a_new_test_moves_no_recorded_one() {
    let mut random = Random::default();
    for _ in 0..5 {
        let mut workload = random_workload(&mut random, 50);
        let before = part_of_each_item(&workload.balance(4));

        // A caller numbers groups as it meets them, so the new test's file shifts all the others.
        for item in &mut workload.items {
            for group in &mut item.groups {
                *group += 1;
            }
        }
        workload.setup.insert(GroupIndex::new(0), 1.0);
        workload.items.insert(ItemIndex::new(0), guessed(5.0, &[0]));

        let after = part_of_each_item(&workload.balance(4));
        assert_eq!(after[1..], before);
    }
}

#[test]
fn a_new_test_joins_its_class() {
    for class in 0..4 {
        let mut items: Vec<_> = (0..16).map(|index| recorded(5.0, &[index / 4])).collect();
        items.push(guessed(5.0, &[class]));
        let workload = workload(&items, &[30.0; 4]);
        let plan = workload.balance(4);
        assert_eq!(count_parts_with_group(&plan, &workload, class), 1);
    }
}

#[test]
fn a_new_test_moves_few_unrecorded_ones() {
    let mut random = Random::default();
    let mut files: Vec<usize> = (0..60).map(|_| 1 + random.below(30)).collect();
    let before = part_of_each_item(&unrecorded_files(&files).balance(4));
    files[0] += 1;
    let after = part_of_each_item(&unrecorded_files(&files).balance(4));
    let moved = before
        .iter()
        .zip(&after[1..])
        .filter(|(old_part, new_part)| old_part != new_part);
    assert!(moved.count() <= 6);
}

#[test]
fn the_fewest_parts_meet_the_target() {
    let one_class = workload(&vec![recorded(10.0, &[0]); 12], &[5.0]);
    for (target, expected) in [(200.0, 1), (125.0, 1), (124.0, 2), (40.0, 4), (15.0, 12)] {
        assert_eq!(one_class.fewest_parts(target), Ok(expected), "{target}");
    }
    let one_test_is_too_long = Unreachable {
        seconds: 15.0,
        item: Some(ItemIndex::new(0)),
    };
    assert_eq!(one_class.fewest_parts(14.0), Err(one_test_is_too_long));

    assert_eq!(workload(&[], &[]).fewest_parts(1.0), Ok(1));

    // The lower bound allows two parts, but the 3.5 s test fits beside neither 8 s test.
    let items = [8.0, 8.0, 3.5, 2.5].map(|seconds| recorded(seconds, &[]));
    assert_eq!(workload(&items, &[]).fewest_parts(11.0), Ok(3));
}
