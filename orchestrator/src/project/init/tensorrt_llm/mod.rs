//! Drafts the project file for TensorRT-LLM's layout: its test-db lists, its two test roots, and
//! the stages of its Jenkins pipeline. "Upstream" in these files means TensorRT-LLM's own CI.
//!
//! `template.rs` holds the text of the file, and `stages.rs` decides which stages it has.

mod block_stages;
mod facts;
mod hardware;
mod jenkins_tables;
mod nodes;
mod paths;
mod perf_options;
mod stage_names;
mod stages;
mod template;

pub use paths::{INTEGRATION_ROOT, JENKINS_SCRIPT, TEST_DB, UNIT_ROOT, UNIT_SETTINGS, WAIVES};
pub use template::draft;
