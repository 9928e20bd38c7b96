//! Adds up what the GPUs' time was spent on. If no part held a GPU, the parts' own time is added up
//! instead.

use std::collections::BTreeMap;

use index_vec::IndexVec;
use serde::{Serialize, Serializer};

use super::lane::{Activity, GpuHold, Lane, Lanes, Piece};
use crate::results::report::html::indexes::{LaneIndex, StageIndex};

/// The totals that the page shows.
#[derive(Debug, Default, Serialize)]
pub struct Usage {
    /// This is empty if no part held a GPU.
    gpus: Vec<Gpu>,
    seconds: BTreeMap<Activity, f64>,
    /// The time of tests' first attempts, except those that timed out.
    pub used_s: f64,
    /// All other time.
    pub wasted_s: f64,
}

#[derive(Debug, Serialize)]
struct Gpu {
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

/// The time that each thing cost, which is the detail behind `Usage`.
pub type Costs<'a> = BTreeMap<CostItem<'a>, Cost>;

/// Something that time was spent on, such as starting one server in one stage.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CostItem<'a> {
    pub stage: StageIndex,
    pub activity: Activity,
    /// The subject of the pieces that are counted here.
    pub subject: &'a str,
    /// Whether this is the idle time of GPUs that no part held, but that their job still kept from
    /// other use. No piece of any lane stands for that time.
    pub is_unheld: bool,
}

impl<'a> CostItem<'a> {
    fn of_piece(stage: StageIndex, piece: &'a Piece) -> Self {
        Self {
            stage,
            activity: piece.activity,
            subject: &piece.subject,
            is_unheld: false,
        }
    }

    fn unheld(stage: StageIndex) -> Self {
        Self {
            stage,
            activity: Activity::Idle,
            subject: "",
            is_unheld: true,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub seconds: f64,
    /// The number of pieces that the item has in its stage's lanes.
    pub occurrences: usize,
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

/// A stretch of Unix time in which one GPU may be charged to an item. Claims can overlap.
struct Claim<'a> {
    from: f64,
    to: f64,
    item: CostItem<'a>,
}

/// Returns the totals of all stages, and the cost of each item behind them.
pub fn measure<'a>(stages: &IndexVec<StageIndex, &'a Lanes>) -> (Usage, Costs<'a>) {
    let holds_by_gpu = holds_by_gpu(stages);
    let mut costs = Costs::new();
    for holds in holds_by_gpu.values() {
        charge_gpu_time(&claims(holds), &mut costs);
    }
    for (stage, &lanes) in stages.iter_enumerated() {
        for lane in lanes {
            if holds_by_gpu.is_empty() {
                charge_part_time(stage, lane, &mut costs);
            }
            count_occurrences(stage, lane, &mut costs);
        }
    }

    let mut usage = Usage::default();
    for (key, holds) in &holds_by_gpu {
        usage.gpus.push(Gpu {
            host: key.host.to_owned(),
            device: key.device.to_owned(),
            holds: holds.iter().map(LaneHold::on_page).collect(),
        });
    }
    for (item, cost) in &costs {
        *usage.seconds.entry(item.activity).or_default() += cost.seconds;
        if item.activity.is_testing() {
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

/// The claims on one GPU. Each hold makes a claim for every piece that overlaps it, and an unheld
/// claim that lasts until the job's other parts have ended.
fn claims<'a>(holds: &[LaneHold<'a>]) -> Vec<Claim<'a>> {
    let mut claims = Vec::new();
    for lane_hold in holds {
        let LaneHold {
            stage, lane, hold, ..
        } = *lane_hold;
        let first_overlapping = lane.pieces.partition_point(|piece| piece.to <= hold.from);
        let overlapping_pieces = lane.pieces[first_overlapping..]
            .iter()
            .take_while(|piece| piece.from < hold.to);
        for piece in overlapping_pieces {
            claims.push(Claim {
                from: lane.started + piece.from.max(hold.from),
                to: lane.started + piece.to.min(hold.to),
                item: CostItem::of_piece(stage, piece),
            });
        }
        claims.push(Claim {
            from: lane.started + hold.from,
            to: lane.started + hold.other_parts_ended,
            item: CostItem::unheld(stage),
        });
    }
    claims
}

/// A moment at which a claim opens or closes.
struct Boundary {
    at: f64,
    claim_index: usize,
}

/// Charges each second of one GPU exactly once. The parts that held the GPU in that second share it
/// equally. If no part held it, the oldest open unheld claim is charged.
fn charge_gpu_time<'a>(claims: &[Claim<'a>], costs: &mut Costs<'a>) {
    // These hold the indexes of the open claims, oldest first.
    let mut open_held: Vec<usize> = Vec::new();
    let mut open_unheld: Vec<usize> = Vec::new();
    let mut previous_at = 0.0;
    for Boundary { at, claim_index } in sorted_boundaries(claims) {
        if at > previous_at {
            let charged = if open_held.is_empty() {
                open_unheld.get(..1).unwrap_or_default()
            } else {
                open_held.as_slice()
            };
            for &index in charged {
                let share_s = (at - previous_at) / charged.len() as f64;
                costs.entry(claims[index].item).or_default().seconds += share_s;
            }
        }
        if claims[claim_index].item.is_unheld {
            open_or_close(&mut open_unheld, claim_index);
        } else {
            open_or_close(&mut open_held, claim_index);
        }
        previous_at = at;
    }
}

/// The starts and ends of the claims that last any time, in order of time.
fn sorted_boundaries(claims: &[Claim]) -> Vec<Boundary> {
    let mut boundaries = Vec::new();
    for (claim_index, claim) in claims.iter().enumerate() {
        if claim.from < claim.to {
            for at in [claim.from, claim.to] {
                boundaries.push(Boundary { at, claim_index });
            }
        }
    }
    boundaries.sort_by(|a, b| a.at.total_cmp(&b.at));
    boundaries
}

/// A claim's first boundary opens it, and its second closes it.
fn open_or_close(open_claims: &mut Vec<usize>, claim_index: usize) {
    if let Some(position) = open_claims.iter().position(|&open| open == claim_index) {
        open_claims.remove(position);
    } else {
        open_claims.push(claim_index);
    }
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
