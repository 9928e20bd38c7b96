//! TODO

pub mod checkout;
pub mod command;
pub mod declared_env;
pub mod hardware;
pub mod installed;
pub mod shell;
pub mod state;
pub mod step_files;
pub mod variables;
