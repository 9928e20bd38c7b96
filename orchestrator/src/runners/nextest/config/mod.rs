//! The format of `nextest.toml`, as far as it affects how tests run and end.
//!
//! nextest has already checked the file when ci-run reads it, so little is validated here.

pub mod file;
pub mod values;
