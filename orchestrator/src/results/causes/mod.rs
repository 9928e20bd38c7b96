//! Tells which failures probably have one cause. Every report, and `triage`, uses these groups.
//!
//! `stacks` finds a failure's place in its output, `key` reduces a failure to what identifies its
//! cause, and `groups` sorts the tests of some reports by that.

mod groups;
mod key;
pub mod messages;
pub mod stacks;
#[cfg(test)]
mod tests;

pub use groups::{Cause, Member, group_by_cause};
pub use key::{CauseKey, cause_key, is_about_the_outside};
