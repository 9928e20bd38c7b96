//! Commands act in the order in which they were written, which need not be that of their delivery.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::task::{Effect, Task};

/// When something was written. GitHub's times are whole seconds, so its rising ids break ties.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Order {
    pub microsecond: i64,
    pub id: u64,
}

impl Order {
    /// `time` is in RFC 3339. One that cannot be read comes before all others.
    pub fn new(time: &str, id: u64) -> Self {
        Self {
            microsecond: time.parse().map_or(0, Timestamp::as_microsecond),
            id,
        }
    }
}

/// A command that was written after `task`, has acted already, and would have undone this effect.
pub fn superseded_by<'h>(task: &Task, effect: Effect, history: &'h [Task]) -> Option<&'h Task> {
    let undoes = |later: Effect| match effect {
        Effect::Run => true,
        Effect::Pass => later != Effect::Kill,
        Effect::Kill => false,
    };
    history.iter().find(|other| {
        other.request.order() > task.request.order() && other.effect().is_some_and(undoes)
    })
}
