//! Ends each runner's session once, with all of its results.
//!
//! Some checks, such as a coverage floor or a `pytest_sessionfinish` hook, make sense only for a
//! whole session. The suite's controller applies them. `local.rs` ends the sessions of a run on
//! this machine, and `stage.rs` those of parts and splits that ran apart.

mod controller_output;
mod local;
mod results;
mod split;
mod stage;

pub use controller_output::show_controller_output;
pub use split::SplitResults;
pub use stage::judge_stage_sessions;
