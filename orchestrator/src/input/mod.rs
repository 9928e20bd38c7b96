//! What users write: text in, values and diagnostics out. No files, clock or processes.

pub mod ci_job;
pub mod condition;
pub mod config;
pub mod durations;
pub mod entry;
pub mod facts;
pub mod groups;
pub mod ids;
pub mod near_miss;
mod nearest;
pub mod pattern;
pub mod python;
mod registered;
pub mod schema;
pub mod selector;
pub mod serving;
pub mod source;
pub mod spelling;
pub mod stage;
pub mod template;
pub mod test_db;
pub mod values;
pub mod waivers;
mod yaml;

pub use nearest::{choices, nearest, suggest};

#[cfg(test)]
mod tests;
