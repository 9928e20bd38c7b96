//! The setting `CI_RUN_GPU_TIMEOUT`.

use std::time::Duration;

use crate::error::{Error, Result};

const VARIABLE: &str = "CI_RUN_GPU_TIMEOUT";
const DEFAULT: Duration = Duration::from_secs(60);

/// How long to wait for the driver to load, for a probe to finish, or for a device to become free.
pub fn gpu_timeout() -> Result<Duration> {
    let text = std::env::var(VARIABLE).unwrap_or_default();
    if text.is_empty() {
        return Ok(DEFAULT);
    }
    humantime::parse_duration(text.trim()).map_err(|cause| {
        Error::input(format!(
            "{VARIABLE}={text}: {cause}; write a time such as 90s"
        ))
    })
}
