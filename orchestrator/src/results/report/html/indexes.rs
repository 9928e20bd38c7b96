//! The indexes by which one piece of the page's data refers to another.

use index_vec::{Idx, IndexVec, define_index_type};
use serde::{Serialize, Serializer};

define_index_type! {
    /// An index into the page's stages.
    pub struct StageIndex = usize;
}

define_index_type! {
    /// An index into one stage's tests.
    pub struct TestIndex = usize;
}

define_index_type! {
    /// An index into one stage's lanes.
    pub struct LaneIndex = usize;
}

define_index_type! {
    /// An index into one stage's quotes.
    pub struct QuoteIndex = usize;
}

/// Serialises an `IndexVec` as a plain array. This is for `#[serde(serialize_with)]`.
pub fn as_array<I: Idx, T: Serialize, S: Serializer>(
    items: &IndexVec<I, T>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    items.as_raw_slice().serialize(serializer)
}
