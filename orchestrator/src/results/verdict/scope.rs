//! Which parts of a plan a report covers.

use crate::plan::format::{Part, Plan};

/// What a set of journals has to prove.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// One command ran the whole plan.
    Whole,
    /// Separate commands ran the plan's parts. None of them may have been narrower than the plan.
    Merged,
    /// The part with this index ran.
    Part(usize),
}

impl Scope {
    pub(super) fn includes(self, part_index: usize) -> bool {
        match self {
            Self::Whole | Self::Merged => true,
            Self::Part(only) => only == part_index,
        }
    }

    pub(super) fn is_single_part(self) -> bool {
        matches!(self, Self::Part(_))
    }

    /// The plan's parts that are in this scope, each with its index.
    pub(super) fn parts_of(self, plan: &Plan) -> impl Iterator<Item = (usize, &Part)> {
        let all_parts = plan.partition.parts.iter().enumerate();
        all_parts.filter(move |&(index, _)| self.includes(index))
    }
}
