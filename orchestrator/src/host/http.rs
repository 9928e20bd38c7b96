//! The HTTP client for servers beyond this machine.

use std::time::Duration;

use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

/// It trusts the system's certificates, since a company's servers often have their own, and returns any status.
pub fn agent(timeout: Option<Duration>) -> Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .build();
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .timeout_global(timeout)
        .tls_config(tls);
    config
        .user_agent(concat!("ci-run/", env!("CARGO_PKG_VERSION")))
        .build()
        .into()
}
