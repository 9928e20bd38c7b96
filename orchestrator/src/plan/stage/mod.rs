//! Makes the plan of a stage from its selected tests.
//!
//! `planner` holds the inputs, and `make_plan` lists the steps. The other files each implement one
//! of those steps.

mod affected;
mod emptiness;
mod make_plan;
mod planner;
mod splits;
mod uncollected;

pub use super::partition::Parts;
pub use planner::Planner;
