//! Finds a project on disk, and reads and writes its files. The folders beside this one parse them.
//!
//! Start with `project.rs`, which defines `Project`. The files for particular inputs, such as
//! `project_lists.rs`, `durations_file.rs` and `baselines.rs`, add methods to that type.

pub mod baselines;
mod cache;
mod changes;
mod command_inputs;
mod durations_file;
pub mod git;
pub mod git_history;
pub mod globs;
mod implied;
pub mod init;
mod inspect;
mod key_location;
pub mod lists;
pub mod outside_inputs;
mod path_typos;
pub(super) mod project;
pub mod project_file;
mod project_lists;
pub mod pytest_files;
pub mod python_text;
mod registered;
pub mod script_files;
