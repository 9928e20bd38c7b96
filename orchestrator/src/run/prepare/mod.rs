//! TODO

pub mod collect;
pub mod emptiness;
pub mod head_start;
pub mod prepared;
pub mod stage;
pub mod strays;
pub mod survey;
