//! TODO

pub mod debug_log;
pub mod file_names;
pub mod git;
pub mod hash;
pub mod random;
pub mod text;
pub mod backoff;
pub mod binary;
pub mod clock;
pub mod files;
pub mod gpu;
pub mod helper_modes;
pub mod http;
pub mod locks;
pub mod network;
pub mod process;
pub mod scratch;
pub mod secrets;
pub mod signals;
pub mod streams;
pub mod walk;
