//! Ports and servers on this machine: leasing ports, starting a server, and finding out when it is
//! ready. Start reading in [`server`].

pub mod endpoint;
mod log_matcher;
mod port_owner;
pub mod ports;
mod readiness;
pub mod server;
