//! TODO

pub mod config;
pub mod disk;
pub mod durations;
pub mod init;
pub mod lists;
pub mod metrics;
pub mod near_miss;
pub mod python;
pub mod syntax;
#[cfg(test)]
mod tests;

pub use disk::project::Project;
