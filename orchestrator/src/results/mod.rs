//! TODO

pub mod durations;
pub mod folder;
pub mod history;
pub mod journal;
pub mod opensearch;
pub mod passes;
pub mod perf;
pub mod pipeline;
pub mod report;
pub mod run_folder;
pub mod verdict;
