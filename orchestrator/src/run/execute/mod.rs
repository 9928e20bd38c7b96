//! Runs parts of a prepared plan, and returns their journals. Start at `parts.rs`.
//!
//! This folder does what comes before and after the conductor's loop, as methods of `Session`.

mod announcement;
mod controllers;
mod journal_start;
mod parts;
