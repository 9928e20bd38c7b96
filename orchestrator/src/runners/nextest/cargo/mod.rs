//! Asks Cargo and nextest about the test binaries: which tests they hold, which platform they are
//! built for, and how they must be started.

pub mod args;
pub mod binaries;
pub mod command;
pub mod environment;
pub mod platforms;
pub mod target_runner;
