//! Decides which passes still count under `--affected`. Start at `selector.rs`.
//!
//! A `record` says what each test of an earlier run used. `comparison` holds one record against the
//! `checkout`, and for Python code asks `names` how far an edit reaches. `selector` goes through
//! the records from the newest, and `carry` renews old passes in a new record.

pub mod carry;
pub mod checkout;
mod comparison;
pub mod decision;
pub mod names;
pub mod record;
pub mod selector;
#[cfg(test)]
mod tests;
