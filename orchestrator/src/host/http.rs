//! The HTTP client for servers beyond this machine, and the loop that retries its requests.

use std::fmt::Debug;
use std::time::Duration;

use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// A client that returns responses of any status, and does not turn them into errors.
///
/// It trusts the system's certificates, since a company's servers often have their own.
pub fn agent(timeout: Option<Duration>) -> Agent {
    agent_settings(timeout).build().into()
}

/// The settings of [`agent`], for a client that needs further ones.
pub fn agent_settings(timeout: Option<Duration>) -> ConfigBuilder<AgentScope> {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but it is our one crypto library"
    )]
    let crypto = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(crypto.into())
        .build();
    Agent::config_builder()
        .http_status_as_error(false)
        .timeout_global(timeout)
        .tls_config(tls)
        .user_agent(concat!("ci-run/", env!("CARGO_PKG_VERSION")))
}

/// How often to try a request, with exponential backoff between the tries.
#[derive(Clone, Copy)]
pub struct Retries {
    pub tries: u32,
    pub first_pause: Duration,
    /// Each pause is this many times as long as the one before.
    pub growth: u32,
}

/// Why one try of a request gave no result.
pub enum TryError<E> {
    /// Another try would fail in the same way.
    Permanent(E),
    /// The same request may succeed in a moment.
    Transient(E),
    /// The server asked for a wait, which is now over. This does not count as a try.
    RateLimited,
}

/// Makes `?` inside a try end the retries.
impl<E> From<E> for TryError<E> {
    fn from(error: E) -> Self {
        Self::Permanent(error)
    }
}

impl Retries {
    pub fn run<T, E: Debug>(
        self,
        mut try_once: impl FnMut() -> Result<T, TryError<E>>,
    ) -> Result<T, E> {
        let mut failures = 0;
        loop {
            match try_once() {
                Ok(value) => return Ok(value),
                Err(TryError::Permanent(error)) => return Err(error),
                Err(TryError::RateLimited) => {}
                Err(TryError::Transient(error)) => {
                    failures += 1;
                    if failures >= self.tries {
                        return Err(error);
                    }
                    let pause = self.first_pause * self.growth.pow(failures - 1);
                    tracing::debug!(?error, ?pause, "a request failed, and will be retried");
                    std::thread::sleep(pause);
                }
            }
        }
    }
}
