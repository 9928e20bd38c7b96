//! Reads Python source from its syntax tree, without running it. No files, clock or processes.
//!
//! `module.rs` parses a file. Each other module answers one question about the parsed file.

pub mod definitions;
pub mod device_masks;
pub mod entry_point;
mod literal;
pub mod module;
pub mod outline;
pub mod registration;
pub mod sources;
