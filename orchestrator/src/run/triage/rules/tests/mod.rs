//! Tests of the rules of `triage`, on simulated tests and histories.

mod commits;
mod inquiries;
