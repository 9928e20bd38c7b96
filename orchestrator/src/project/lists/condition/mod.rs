//! The `condition` of a block: the terms, ranges and wildcards that a stage's facts must pass.
//!
//! `rules` has the data and evaluates it. `read` parses it from YAML.

mod read;
mod rules;

pub use read::GROUPS;
pub use rules::{Condition, MissingFact, Predicate, Rule};
