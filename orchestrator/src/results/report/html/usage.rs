//! What the GPUs' time went on. A run with no GPU is measured by its parts' time.

use std::collections::BTreeMap;

use serde::Serialize;

use super::timeline::{Hold, Kind, Lane, PREPARING};

#[derive(Debug, Default, Serialize)]
pub struct Usage {
    /// Empty where no part held one.
    pub gpus: Vec<Gpu>,
    pub seconds: BTreeMap<Kind, f64>,
    /// On tests' first attempts, unless they timed out.
    pub used_s: f64,
    pub wasted_s: f64,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Gpu {
    host: String,
    device: String,
    /// The places of a stage and of its lane, and from when to when in that lane's time.
    holds: Vec<(usize, usize, f64, f64)>,
}

/// A stage's place, what was done, and to what. Idle time with no holder has the name `UNHELD`.
pub type Item<'a> = (usize, Kind, &'a str);
pub const UNHELD: &str = "unheld";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub seconds: f64,
    pub times: usize,
}

pub type Costs<'a> = BTreeMap<Item<'a>, Cost>;

/// From when to when, in Unix time.
type Claim<'a> = (f64, f64, Item<'a>);

pub fn measure<'a>(stages: &[&'a [Lane]]) -> (Usage, Costs<'a>) {
    let mut devices: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (stage, lanes) in stages.iter().enumerate() {
        for (place, hold) in lanes
            .iter()
            .enumerate()
            .flat_map(|(at, lane)| lane.holds.iter().map(move |one| (at, one)))
        {
            // By length first, so that GPU 10 follows GPU 9.
            let key = (&hold.host, hold.device.len(), &hold.device);
            devices.entry(key).or_default().push((stage, place, hold));
        }
    }
    let mut costs = Costs::new();
    for holds in devices.values() {
        let claims = holds.iter().flat_map(
            |&(
                stage,
                place,
                &Hold {
                    from, to, kept_to, ..
                },
            )| {
                let lane = &stages[stage][place];
                let kept = (
                    lane.started + from,
                    lane.started + kept_to,
                    (stage, Kind::Idle, UNHELD),
                );
                claims(stage, lane, from, to).chain([kept])
            },
        );
        share(&claims.collect::<Vec<_>>(), &mut costs);
    }
    for (stage, lane) in stages
        .iter()
        .enumerate()
        .flat_map(|(at, lanes)| lanes.iter().map(move |lane| (at, lane)))
    {
        if devices.is_empty() {
            // Neither the run's own set-up nor the wait for a turn occupies a part.
            let work = lane
                .pieces
                .iter()
                .filter(|piece| piece.kind != Kind::Waiting && piece.what != PREPARING);
            work.for_each(|one| {
                costs
                    .entry((stage, one.kind, &one.what))
                    .or_default()
                    .seconds += one.to - one.from
            });
        }
        for piece in &lane.pieces {
            costs
                .entry((stage, piece.kind, &piece.what))
                .and_modify(|cost| cost.times += 1);
        }
    }
    let gpu = |holds: Vec<(usize, usize, &Hold)>| Gpu {
        host: holds[0].2.host.clone(),
        device: holds[0].2.device.clone(),
        holds: holds
            .iter()
            .map(|&(stage, place, hold)| (stage, place, hold.from, hold.to))
            .collect(),
    };
    let mut usage = Usage {
        gpus: devices.into_values().map(gpu).collect(),
        ..Usage::default()
    };
    for (&(_, kind, _), cost) in &costs {
        *usage.seconds.entry(kind).or_default() += cost.seconds;
        *if matches!(kind, Kind::Test | Kind::Failed) {
            &mut usage.used_s
        } else {
            &mut usage.wasted_s
        } += cost.seconds;
    }
    (usage, costs)
}

fn claims(stage: usize, lane: &Lane, from: f64, to: f64) -> impl Iterator<Item = Claim<'_>> {
    let pieces = &lane.pieces[lane.pieces.partition_point(|piece| piece.to <= from)..];
    pieces
        .iter()
        .take_while(move |piece| piece.from < to)
        .map(move |piece| {
            (
                lane.started + piece.from.max(from),
                lane.started + piece.to.min(to),
                (stage, piece.kind, &*piece.what),
            )
        })
}

/// Counts each second of one GPU once: in equal shares among those who held it, or else as unheld.
fn share<'a>(claims: &[Claim<'a>], costs: &mut Costs<'a>) {
    let lasting = claims
        .iter()
        .enumerate()
        .filter(|(_, (from, to, _))| from < to);
    let mut moments: Vec<_> = lasting
        .flat_map(|(place, &(from, to, _))| [(from, place), (to, place)])
        .collect();
    moments.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut holders, mut keepers, mut last) = (Vec::<usize>::new(), Vec::new(), 0.0);
    for (at, place) in moments {
        let payers = if holders.is_empty() {
            &keepers[..keepers.len().min(1)]
        } else {
            &holders[..]
        };
        for &payer in payers.iter().filter(|_| at > last) {
            costs.entry(claims[payer].2).or_default().seconds += (at - last) / payers.len() as f64;
        }
        let open = if matches!(claims[place].2, (_, Kind::Idle, UNHELD)) {
            &mut keepers
        } else {
            &mut holders
        };
        match open.iter().position(|&one| one == place) {
            Some(index) => drop(open.remove(index)),
            None => open.push(place),
        }
        last = at;
    }
}
