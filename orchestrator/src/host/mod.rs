//! TODO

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
pub mod locks;
pub mod network;
pub mod process;
pub mod random;
pub mod scratch;
pub mod secrets;
pub mod signals;
pub mod streams;
pub mod text;
pub mod walk;
