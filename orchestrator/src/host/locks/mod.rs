//! TODO

pub mod beacon;
pub mod folder;
