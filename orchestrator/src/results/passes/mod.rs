//! TODO

pub mod reuse;
pub mod store;
