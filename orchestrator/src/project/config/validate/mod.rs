//! Checks the rules of the project file that its types cannot express.
//!
//! `sections` has the rules, and is the place to start. The other modules have the checks that
//! those rules are built from.

mod commands;
mod nodes;
mod opensearch;
mod paths;
mod placeholders;
mod sections;
mod stage_settings;
mod validator;

pub use sections::validate;
