//! The data of the page's section "Timeline".
//!
//! `tracer` turns each part's journal into a `lane`, which says what the part did at each moment.
//! `usage` adds up what the GPUs' time was spent on, and `advice` picks the change that would save
//! the most.

pub mod advice;
pub mod lane;
#[cfg(test)]
mod tests;
pub mod tracer;
pub mod usage;
