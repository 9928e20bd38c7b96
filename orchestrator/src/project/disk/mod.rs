//! TODO

pub mod baselines;
pub mod durations_file;
pub mod git;
pub mod implied;
pub mod layout;
pub mod lists;
pub mod named_paths;
pub mod outside_inputs;
pub mod project;
pub mod pytest_files;
pub mod python_text;
pub mod registered;
pub mod script_files;
