//! Checks a plan that was made earlier against the tests that this machine collects, and amends it.
//!
//! A *new* test is one that this machine has and the plan lacks. It must run exactly once, although
//! the parts cannot communicate. `owners` therefore assigns it to a part by a rule that reads only
//! the plan, so that every part which sees the test reaches the same answer.
//!
//! Start reading at `check_plan`.

mod amendments;
mod check_plan;
mod owners;

pub use check_plan::CheckedPlan;
