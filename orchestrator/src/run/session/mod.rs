//! The context in which one stage is set up, collected and run. Start with `Session`.
//!
//! Most files here add methods to `Session`: to check the hardware, to run `setup`, and to build
//! the commands and environment variables of workers and servers.

mod caches;
mod checkout;
mod commands;
pub mod configuration;
mod declared_env;
mod github_files;
pub mod hardware;
mod installed;
mod launch;
mod nodes;
mod part_nodes;
pub mod ranks;
mod recording;
pub mod setup;
mod shell;
pub mod stage_session;
mod test_list;
pub mod variables;
mod warnings;
