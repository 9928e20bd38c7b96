//! Charges each second of a GPU to what it was spent on, or to what kept the GPU standing free.

use std::collections::{BTreeMap, BTreeSet};

use super::lane::{Activity, Lane, Piece};
use crate::results::report::html::indexes::StageIndex;

/// A test that takes this share of its part's time is itself why others wait. No balancing helps.
const SHARE_OF_LONG_TEST: f64 = 0.5;

/// The time that each thing cost.
pub type Costs<'a> = BTreeMap<CostItem<'a>, Cost>;

/// Something that time was spent on, such as starting one server in one stage.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CostItem<'a> {
    pub stage: StageIndex,
    pub activity: Activity,
    /// The subject of the pieces that are counted here.
    pub subject: &'a str,
    /// This is the time of other GPUs, which no part held meanwhile. With `Activity::Test` and no
    /// subject, they waited for a part that had more to do, and with `Activity::Idle` for no test.
    pub is_of_free_gpus: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub seconds: f64,
    /// The number of pieces that the item has in its stage's lanes.
    pub occurrences: usize,
}

/// A stretch of Unix time.
#[derive(Clone, Copy)]
pub struct Span {
    pub from: f64,
    pub to: f64,
}

/// A span that may be charged to an item. Claims can overlap.
pub struct Claim<'a> {
    pub span: Span,
    pub item: CostItem<'a>,
}

impl<'a> CostItem<'a> {
    pub fn of_piece(stage: StageIndex, piece: &'a Piece) -> Self {
        Self {
            stage,
            activity: piece.activity,
            subject: &piece.subject,
            is_of_free_gpus: false,
        }
    }

    fn of_free_gpus(stage: StageIndex, activity: Activity, subject: &'a str) -> Self {
        Self {
            stage,
            activity,
            subject,
            is_of_free_gpus: true,
        }
    }
}

impl Span {
    pub fn of_lanes(lanes: &[(StageIndex, &Lane)]) -> Self {
        let starts = lanes.iter().map(|(_, lane)| lane.started);
        let ends = lanes.iter().map(|(_, lane)| lane.started + lane.length());
        Self {
            from: starts.reduce(f64::min).unwrap_or(0.0),
            to: ends.reduce(f64::max).unwrap_or(0.0),
        }
    }

    pub fn length(self) -> f64 {
        self.to - self.from
    }
}

/// Calls `visit` for each stretch between two ends of spans, with the indexes of the spans that
/// cover it.
fn sweep(spans: impl Iterator<Item = Span>, mut visit: impl FnMut(Span, &BTreeSet<usize>)) {
    let mut boundaries = Vec::new();
    for (index, span) in spans.enumerate().filter(|(_, span)| span.from < span.to) {
        boundaries.extend([(span.from, index), (span.to, index)]);
    }
    boundaries.sort_by(|left, right| left.0.total_cmp(&right.0));
    let mut open = BTreeSet::new();
    let mut from = boundaries.first().map_or(0.0, |&(at, _)| at);
    for (at, index) in boundaries {
        if at > from {
            visit(Span { from, to: at }, &open);
        }
        // A span's first boundary opens it, and its second closes it.
        if !open.remove(&index) {
            open.insert(index);
        }
        from = at;
    }
}

/// Charges the time in which parts held one GPU. Those that held it together share it equally.
/// Returns the stretches of `whole` in which none did.
pub fn charge_held_time<'a>(claims: &[Claim<'a>], whole: Span, costs: &mut Costs<'a>) -> Vec<Span> {
    let mut free = Vec::new();
    let spans = claims.iter().map(|claim| claim.span).chain([whole]);
    sweep(spans, |stretch, open| {
        let holders = open.range(..claims.len());
        let count = holders.clone().count();
        if count == 0 {
            free.push(stretch);
        }
        for &index in holders {
            costs.entry(claims[index].item).or_default().seconds += stretch.length() / count as f64;
        }
    });
    free
}

/// Charges the time in which GPUs stood free to the tests that ran meanwhile, and so kept the run
/// from ending. `free` has the spans of all GPUs of a machine.
pub fn charge_free_time<'a>(
    free: &[Span],
    lanes: &[(StageIndex, &'a Lane)],
    costs: &mut Costs<'a>,
) {
    let mut claims = Vec::new();
    for &(stage, lane) in lanes {
        claims.extend(
            lane.pieces
                .iter()
                .filter_map(|piece| claim_on_free_gpus(stage, lane, piece)),
        );
    }
    let no_test = CostItem::of_free_gpus(StageIndex::new(0), Activity::Idle, "");
    let spans = claims
        .iter()
        .map(|claim| claim.span)
        .chain(free.iter().copied());
    sweep(spans, |stretch, open| {
        let seconds = stretch.length() * open.range(claims.len()..).count() as f64;
        let culprits = open.range(..claims.len());
        let count = culprits.clone().count();
        if seconds > 0.0 && count == 0 {
            costs.entry(no_test).or_default().seconds += seconds;
        }
        for &index in culprits.filter(|_| seconds > 0.0) {
            costs.entry(claims[index].item).or_default().seconds += seconds / count as f64;
        }
    });
}

fn claim_on_free_gpus<'a>(
    stage: StageIndex,
    lane: &'a Lane,
    piece: &'a Piece,
) -> Option<Claim<'a>> {
    let is_long = piece.count == 1 && piece.to - piece.from >= lane.length() * SHARE_OF_LONG_TEST;
    let (activity, subject) = match piece.activity {
        Activity::TimedOut | Activity::Retry | Activity::Restart => {
            (piece.activity, &*piece.subject)
        }
        Activity::Test | Activity::Failed | Activity::CutOff if is_long => {
            (Activity::Test, &*piece.subject)
        }
        Activity::Test | Activity::Failed | Activity::CutOff => (Activity::Test, ""),
        Activity::Server | Activity::Setup | Activity::Waiting | Activity::Idle => return None,
    };
    Some(Claim {
        span: Span {
            from: lane.started + piece.from,
            to: lane.started + piece.to,
        },
        item: CostItem::of_free_gpus(stage, activity, subject),
    })
}
