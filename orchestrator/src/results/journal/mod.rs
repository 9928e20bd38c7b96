//! A part's journal: the record of what the part did, written as it happens.
//!
//! Verdicts, reports and `repro` take their facts about a run from journals alone. Start with
//! `record`, which defines the lines. Only `file` touches the disk.

pub mod fault;
pub mod file;
mod in_memory;
pub mod interruption;
mod join;
pub mod record;
pub mod span;
pub mod stints;

pub use in_memory::{Journal, plan_with_amendments};
