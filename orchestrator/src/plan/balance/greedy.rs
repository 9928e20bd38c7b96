//! Two simple schedules, which replace the result of the search where they do better.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::node::LeafIndex;
use super::part_builder::{PackedPart, PartBuilder, longest};
use super::round::Round;

/// A contiguous plan may be longer than the searched one by this factor.
const MAX_LENGTH_RATIO: f64 = 1.01;
/// A contiguous plan must have less than this multiple of the searched one's fragmentation.
const MAX_FRAGMENTATION_RATIO: f64 = 1.25;
const BISECTION_STEPS: usize = 20;

/// Longest-processing-time scheduling: each item, longest first, goes to the part that is shortest
/// so far. The choice ignores set-up, but the lengths of the returned parts include it.
pub fn longest_first(round: &Round) -> Vec<PackedPart> {
    // Floats that are not negative sort in the same order as their bits, which implement `Ord`.
    let mut order: Vec<LeafIndex> = round.leaves.indices().collect();
    order.sort_by_cached_key(|&leaf| Reverse(round.leaves[leaf].seconds.to_bits()));
    let mut shortest_first = BinaryHeap::new();
    for (part_number, preload) in round.preloads.iter().enumerate() {
        shortest_first.push(Reverse((preload.seconds.to_bits(), part_number)));
    }

    let mut leaves_of_part = vec![Vec::new(); round.part_count()];
    for leaf in order {
        if let Some(mut shortest) = shortest_first.peek_mut() {
            let Reverse((length_bits, part_number)) = *shortest;
            let length = f64::from_bits(length_bits) + round.leaves[leaf].seconds;
            *shortest = Reverse((length.to_bits(), part_number));
            leaves_of_part[part_number].push(leaf);
        }
    }

    let mut builder = PartBuilder::new(round);
    let mut parts = Vec::new();
    for (part_number, leaves) in leaves_of_part.iter().enumerate() {
        builder.start(part_number, leaves);
        parts.push(builder.finish());
    }
    parts
}

/// Returns a plan that gives each part a contiguous range of the items, if that plan is about as
/// good as `searched`. Otherwise returns `searched`.
///
/// In a contiguous plan, a new test moves only the few tests at the boundaries of the parts. Where
/// the times are guesses, that stability is worth more than the last percent of length.
pub fn prefer_contiguous(round: &Round, searched: Vec<PackedPart>) -> Vec<PackedPart> {
    match shortest_contiguous(round, longest(&searched) * MAX_LENGTH_RATIO) {
        Some(contiguous) if is_about_as_good(&contiguous, &searched) => contiguous,
        _ => searched,
    }
}

/// Finds the shortest contiguous plan by binary search, unless it is longer than `max_length`.
fn shortest_contiguous(round: &Round, max_length: f64) -> Option<Vec<PackedPart>> {
    let mut order: Vec<LeafIndex> = round.leaves.indices().collect();
    order.sort_by_key(|&leaf| round.gpus[leaf]);
    let mut builder = PartBuilder::new(round);

    let mut best = fill_in_order(round, &mut builder, &order, max_length)?;
    let mut low = 0.0;
    let mut high = max_length;
    for _ in 0..BISECTION_STEPS {
        let middle = (low + high) / 2.0;
        if let Some(shorter) = fill_in_order(round, &mut builder, &order, middle) {
            best = shorter;
            high = middle;
        } else {
            low = middle;
        }
    }
    Some(best)
}

/// Fills one part after another up to `capacity` seconds. Returns `None` if items are left over.
fn fill_in_order(
    round: &Round,
    builder: &mut PartBuilder,
    order: &[LeafIndex],
    capacity: f64,
) -> Option<Vec<PackedPart>> {
    let mut remaining = order.iter().map(|&leaf| &round.leaves[leaf]).peekable();
    let mut parts = Vec::new();
    for part_number in 0..round.part_count() {
        builder.start(part_number, &[]);
        while let Some(leaf) = remaining.next_if(|leaf| {
            builder.part.seconds + leaf.seconds + builder.unpaid_setup(leaf) <= capacity
        }) {
            builder.add(leaf);
        }
        parts.push(builder.finish());
    }
    if remaining.peek().is_some() {
        return None;
    }
    Some(parts)
}

fn is_about_as_good(contiguous: &[PackedPart], searched: &[PackedPart]) -> bool {
    fragmentation(contiguous) < fragmentation(searched) * MAX_FRAGMENTATION_RATIO
        && total_seconds(contiguous) <= total_seconds(searched) * MAX_LENGTH_RATIO
        && longest(contiguous) <= longest(searched) * MAX_LENGTH_RATIO
        && count_empty(contiguous) <= count_empty(searched)
}

fn fragmentation(parts: &[PackedPart]) -> f64 {
    parts.iter().map(|part| part.fragmentation).sum::<usize>() as f64
}

fn total_seconds(parts: &[PackedPart]) -> f64 {
    parts.iter().map(|part| part.seconds).sum()
}

fn count_empty(parts: &[PackedPart]) -> usize {
    parts.iter().filter(|part| part.seconds == 0.0).count()
}
