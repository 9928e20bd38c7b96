//! TODO

pub mod endpoint;
pub mod ports;
pub mod readiness;
pub mod server;
