//! Passes: records that a test passed at a commit, which let a later pipeline skip that test.
//!
//! A failure of the same test, in a run of any kind, cancels a pass. `reuse.rs` has the records and
//! the rules, and is pure. `store.rs` keeps the records in the project's state folder.
//! `pipeline/passes.rs` writes and reads them, and `run/failures.rs` records a plain run's failures.

pub mod reuse;
pub mod store;
#[cfg(test)]
mod tests;
