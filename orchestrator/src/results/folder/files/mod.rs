//! Reads and checks the JSON files in a folder of results, which may come from another machine.
pub mod pipeline;
pub mod plan;
pub mod report;
