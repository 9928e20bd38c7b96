//! Shares tests among parts so that the longest part is short. A part pays once for each group that it touches.

use std::collections::BTreeSet;

pub const MAX_PARTS: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub seconds: f64,
    pub recorded: bool,
    /// Indexes into the set-up times. The first is the test's file.
    pub groups: Vec<u32>,
    pub gpus: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Balanced {
    /// Indexes of items, ascending.
    pub parts: Vec<Vec<usize>>,
    pub estimates: Vec<f64>,
    /// No plan has a shorter longest part.
    pub lower_bound: f64,
    /// The item that sets the bound, if one does.
    pub bound_by: Option<usize>,
}

/// Why no number of parts meets a target.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreachable {
    pub seconds: f64,
    /// The item that alone takes `seconds`, set-up included. Without one, `MAX_PARTS` parts take that long.
    pub item: Option<usize>,
}

/// `parts` is from 1 to `MAX_PARTS`.
pub fn balance(items: &[Item], setup: &[f64], parts: usize) -> Balanced {
    let alone = |item: &Item| item.seconds + item.groups.iter().map(|&group| setup[group as usize]).sum::<f64>();
    let mut order: Vec<usize> = (0..items.len()).collect();
    order.sort_by(|&a, &b| {
        items[b].recorded.cmp(&items[a].recorded).then(items[b].seconds.total_cmp(&items[a].seconds))
    });
    let (mut members, mut estimates) = (vec![Vec::new(); parts], vec![0.0_f64; parts]);
    let mut paid = BTreeSet::new();
    for index in order {
        let part = (0..parts).min_by(|&a, &b| estimates[a].total_cmp(&estimates[b])).unwrap_or(0);
        let unpaid = items[index].groups.iter().filter(|&&group| paid.insert((part, group)));
        estimates[part] += items[index].seconds + unpaid.map(|&group| setup[group as usize]).sum::<f64>();
        members[part].push(index);
    }
    members.iter_mut().for_each(|part| part.sort_unstable());
    let mean = items.iter().map(|item| item.seconds).sum::<f64>() / parts as f64;
    let longest = (0..items.len()).max_by(|&a, &b| alone(&items[a]).total_cmp(&alone(&items[b])));
    let bound_by = longest.filter(|&index| alone(&items[index]) > mean);
    Balanced { parts: members, estimates, lower_bound: bound_by.map_or(mean, |index| alone(&items[index])), bound_by }
}

/// The fewest parts whose longest is estimated to take `target_seconds` at most.
pub fn fewest_parts(items: &[Item], setup: &[f64], target_seconds: f64) -> Result<usize, Unreachable> {
    let finest = balance(items, setup, MAX_PARTS);
    (1..=MAX_PARTS)
        .take_while(|_| finest.lower_bound <= target_seconds)
        .find(|&parts| balance(items, setup, parts).estimates.iter().all(|&seconds| seconds <= target_seconds))
        .ok_or(Unreachable { seconds: finest.lower_bound, item: finest.bound_by })
}
