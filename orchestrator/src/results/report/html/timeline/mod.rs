//! The data of the page's section "Timeline".
//!
//! `tracer` turns each part's journal into a `lane`, which says what the part did at each moment.
//! `costs` charges each second of a GPU to its cause, `usage` adds those up, and `advice` picks the
//! change that would save the most.

pub mod advice;
mod costs;
pub mod lane;
#[cfg(test)]
mod tests;
pub mod tracer;
pub mod usage;
