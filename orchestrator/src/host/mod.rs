//! Everything that talks to the machine: processes, locks, ports, GPUs, files, signals and the
//! console. This folder knows nothing about projects, tests or plans.
//!
//! The larger subjects have folders of their own. Start with [`process`], which starts commands so
//! that nothing they start can outlive them, and with [`locks`], through which concurrent runs
//! share a machine. The single files are small utilities.

pub mod backoff;
pub mod binary;
pub mod clock;
pub mod debug_log;
pub mod file_names;
pub mod files;
pub mod git;
pub mod gpu;
pub mod hash;
pub mod helper_modes;
pub mod http;
pub mod json_lines;
pub mod live_output;
pub mod locks;
pub mod mutex;
pub mod network;
pub mod nodes;
pub mod process;
pub mod random;
pub mod scratch;
pub mod secrets;
pub mod signals;
pub mod store;
pub mod streams;
pub mod syscall;
pub mod text;
pub mod walk;
