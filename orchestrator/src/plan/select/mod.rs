//! Which of the tests that exist a stage means. No files, clock or processes.

pub mod by_gpus;
pub mod catalog;
pub mod gone;
pub mod matching;
pub mod narrow;
pub mod resolve;
pub mod selection;
pub mod vanished;
pub mod wanted;
