//! A simulated machine that stands in for the conductor.
//!
//! The machine carries out the scheduler's effects in simulated time, and asserts that a real one
//! could carry out each of them. At random, anything on it can fail, crash or hang.

mod machine;
mod workers;

pub use machine::Simulation;
