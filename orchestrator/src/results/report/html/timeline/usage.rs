//! Adds up what the GPUs' time was spent on. If no part held a GPU, the parts' own time is added up
//! instead.

use std::collections::BTreeMap;

use index_vec::IndexVec;
use serde::{Serialize, Serializer};

use super::costs::{Claim, CostItem, Costs, Span, charge_free_time, charge_held_time};
use super::lane::{Activity, GpuHold, Lane, Lanes};
use crate::results::report::html::indexes::{LaneIndex, StageIndex};

/// The totals that the page shows. With GPUs, the three kinds of time add up to their number times
/// `length_s`.
#[derive(Debug, Default, Serialize)]
pub struct Usage {
    /// This is empty if no part held a GPU.
    pub gpus: Vec<Gpu>,
    /// The Unix time at which the timeline begins.
    origin: f64,
    pub length_s: f64,
    pub seconds: BTreeMap<Activity, f64>,
    /// The time of tests' first attempts, except those that timed out or were cut off.
    pub used_s: f64,
    pub wasted_s: f64,
    /// With several machines, the time before each came into the run and after it left.
    pub outside_s: f64,
}

#[derive(Debug, Serialize)]
pub struct Gpu {
    host: String,
    device: String,
    holds: Vec<HoldOnPage>,
}

/// Which lane held a GPU, and from when to when in that lane's time.
#[derive(Debug)]
struct HoldOnPage {
    stage: StageIndex,
    lane: LaneIndex,
    from: f64,
    to: f64,
}

/// The page's script expects an array.
impl Serialize for HoldOnPage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.stage, self.lane, self.from, self.to).serialize(serializer)
    }
}

/// Identifies a GPU, and gives the order in which GPUs are shown.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GpuKey<'a> {
    host: &'a str,
    /// Shorter names sort first, so that GPU 10 follows GPU 9.
    device_length: usize,
    device: &'a str,
}

/// A hold, with the lane that it belongs to.
struct LaneHold<'a> {
    stage: StageIndex,
    lane_index: LaneIndex,
    lane: &'a Lane,
    hold: &'a GpuHold,
}

/// Returns the totals of all stages, and the cost of each item behind them.
pub fn measure<'a>(stages: &IndexVec<StageIndex, &'a Lanes>) -> (Usage, Costs<'a>) {
    let lanes: Vec<_> = stages
        .iter_enumerated()
        .flat_map(|(stage, &lanes)| lanes.iter().map(move |lane| (stage, lane)))
        .collect();
    let whole = Span::of_lanes(&lanes);
    let mut usage = Usage {
        origin: whole.from,
        length_s: whole.length(),
        ..Usage::default()
    };
    let mut costs = Costs::new();
    let holds_by_gpu = holds_by_gpu(stages);
    let gpus: Vec<_> = holds_by_gpu.iter().collect();
    let machines: Vec<_> = gpus
        .chunk_by(|left, right| left.0.host == right.0.host)
        .collect();
    for &gpus_of_machine in &machines {
        let host = gpus_of_machine[0].0.host;
        let mut own_lanes = lanes.clone();
        own_lanes.retain(|(_, lane)| {
            machines.len() == 1 || lane.holds.iter().any(|hold| hold.host == host)
        });
        let span = Span::of_lanes(&own_lanes);
        let mut free_spans = Vec::new();
        for (_, holds) in gpus_of_machine {
            free_spans.extend(charge_held_time(&claims(holds), span, &mut costs));
            usage.outside_s += whole.length() - span.length();
        }
        charge_free_time(&free_spans, &own_lanes, &mut costs);
    }
    for &(stage, lane) in &lanes {
        if gpus.is_empty() {
            charge_part_time(stage, lane, &mut costs);
        }
        count_occurrences(stage, lane, &mut costs);
    }

    for (key, holds) in gpus {
        usage.gpus.push(Gpu {
            host: key.host.to_owned(),
            device: key.device.to_owned(),
            holds: holds.iter().map(LaneHold::on_page).collect(),
        });
    }
    for (item, cost) in &costs {
        let activity = if item.is_of_free_gpus {
            Activity::Idle
        } else {
            item.activity
        };
        *usage.seconds.entry(activity).or_default() += cost.seconds;
        if activity.is_testing() {
            usage.used_s += cost.seconds;
        } else {
            usage.wasted_s += cost.seconds;
        }
    }
    (usage, costs)
}

impl LaneHold<'_> {
    fn on_page(&self) -> HoldOnPage {
        HoldOnPage {
            stage: self.stage,
            lane: self.lane_index,
            from: self.hold.from,
            to: self.hold.to,
        }
    }
}

fn holds_by_gpu<'a>(
    stages: &IndexVec<StageIndex, &'a Lanes>,
) -> BTreeMap<GpuKey<'a>, Vec<LaneHold<'a>>> {
    let mut holds_by_gpu: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (stage, &lanes) in stages.iter_enumerated() {
        for (lane_index, lane) in lanes.iter_enumerated() {
            for hold in &lane.holds {
                let key = GpuKey {
                    host: &hold.host,
                    device_length: hold.device.len(),
                    device: &hold.device,
                };
                holds_by_gpu.entry(key).or_default().push(LaneHold {
                    stage,
                    lane_index,
                    lane,
                    hold,
                });
            }
        }
    }
    holds_by_gpu
}

/// The claims on one GPU. Each hold makes a claim for every piece that overlaps it.
fn claims<'a>(holds: &[LaneHold<'a>]) -> Vec<Claim<'a>> {
    let mut claims = Vec::new();
    for &LaneHold {
        stage, lane, hold, ..
    } in holds
    {
        let first_overlapping = lane.pieces.partition_point(|piece| piece.to <= hold.from);
        let overlapping_pieces = lane.pieces[first_overlapping..]
            .iter()
            .take_while(|piece| piece.from < hold.to);
        for piece in overlapping_pieces {
            claims.push(Claim {
                span: Span {
                    from: lane.started + piece.from.max(hold.from),
                    to: lane.started + piece.to.min(hold.to),
                },
                item: CostItem::of_piece(stage, piece),
            });
        }
    }
    claims
}

/// Charges the time in which a part was busy. That excludes waiting, and the run's own set-up.
fn charge_part_time<'a>(stage: StageIndex, lane: &'a Lane, costs: &mut Costs<'a>) {
    for piece in &lane.pieces {
        if piece.activity != Activity::Waiting && !piece.is_run_setup {
            let cost = costs.entry(CostItem::of_piece(stage, piece)).or_default();
            cost.seconds += piece.to - piece.from;
        }
    }
}

/// Counts the lane's pieces, but only for items that have been charged any time.
fn count_occurrences<'a>(stage: StageIndex, lane: &'a Lane, costs: &mut Costs<'a>) {
    for piece in &lane.pieces {
        if let Some(cost) = costs.get_mut(&CostItem::of_piece(stage, piece)) {
            cost.occurrences += 1;
        }
    }
}
