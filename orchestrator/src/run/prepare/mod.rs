//! Everything between opening a session and the first test: set-up, collection and planning.
//!
//! Start with `stage.rs`, which makes a new plan, or `given_plan.rs`, which takes an existing one.
//! Both end with a `PreparedPlan`. The planning itself is done by `crate::plan`.

mod collect;
mod collect_requests;
mod collection_round;
mod empty_suites;
mod given_plan;
pub mod head_start;
mod named_files;
pub mod prepared;
pub mod stage;
mod suite_preparation;
pub mod unplanned;
