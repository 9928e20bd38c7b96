//! What users write: text in, values and diagnostics out. No files, clock or processes.
pub mod durations;
