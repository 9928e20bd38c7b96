//! How the search decides which of two packings is better.

use super::part_builder::{PackedPart, longest};

/// Plans whose lengths differ by less than this fraction count as equally long.
pub const TOLERANCE: f64 = 1e-4;

/// The quality of a whole plan. Lower is better, and the fields are compared in order.
#[derive(PartialEq, PartialOrd)]
pub struct Score {
    /// The length of the longest part, or the goal if that is more.
    length: f64,
    waste: f64,
}

impl Score {
    pub fn of(parts: &[PackedPart], goal: f64) -> Self {
        Self {
            length: longest(parts).max(goal),
            waste: waste(parts, goal),
        }
    }
}

/// What a phase of the local search tries to improve.
#[derive(Clone, Copy)]
pub enum Objective {
    /// Shorten the longest part.
    Shorten,
    /// Reduce the [`waste`], while no part grows beyond `max_length`.
    Tidy { max_length: f64 },
}

impl Objective {
    /// Whether `new` should replace `old`, which is another packing of the same parts.
    pub fn accepts(self, new: &[PackedPart], old: &[PackedPart]) -> bool {
        match self {
            Self::Shorten => {
                let length_saved = longest(old) - longest(new);
                let setup_saved = setup_seconds(old) - setup_seconds(new);
                let is_clearly_shorter = length_saved > longest(old) * TOLERANCE / 2.0;
                let is_no_worse = length_saved >= 0.0 && setup_saved >= 0.0;
                is_clearly_shorter || is_no_worse
            }
            Self::Tidy { max_length } => {
                let rounding_margin = max_length * 1e-9;
                longest(new) <= max_length
                    && waste(new, max_length) < waste(old, max_length) - rounding_margin
            }
        }
    }

    /// The largest capacity that is worth trying for parts that are now packed as `current`.
    pub fn max_capacity(self, current: &[PackedPart]) -> f64 {
        match self {
            Self::Shorten => longest(current),
            Self::Tidy { max_length } => max_length,
        }
    }

    pub fn probability_of_filling_gaps(self) -> f64 {
        match self {
            Self::Shorten => 0.8,
            Self::Tidy { .. } => 0.3,
        }
    }
}

/// A score in seconds that ranks plans which are equally short. Lower is better.
///
/// The score is mostly the set-up that the parts pay. Fragmentation and unevenness count far less.
/// Unevenness matters because it lengthens the run when tests are slower than recorded.
fn waste(parts: &[PackedPart], plan_length: f64) -> f64 {
    parts.iter().map(|part| waste_of(part, plan_length)).sum()
}

fn waste_of(part: &PackedPart, plan_length: f64) -> f64 {
    let fragmentation = part.fragmentation as f64 * plan_length * TOLERANCE;
    // A sum of squares is least when the parts are equally long.
    let unevenness = part.seconds * part.seconds / plan_length / 20.0;
    part.setup_seconds + fragmentation + unevenness
}

fn setup_seconds(parts: &[PackedPart]) -> f64 {
    parts.iter().map(|part| part.setup_seconds).sum()
}
