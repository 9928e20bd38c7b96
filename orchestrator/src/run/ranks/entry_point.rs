//! The hidden modes in which this binary is a relay or an agent.

use std::ffi::OsString;
use std::process::ExitCode;

use super::{agent, launcher, relay};
use crate::host::binary;

const RELAY_MODE: &str = "__ranks";

/// The command that starts a relay. Its first order says what to launch.
pub fn relay_command() -> Vec<OsString> {
    vec![binary::FOR_CHILDREN.into(), RELAY_MODE.into()]
}

/// Serves as a relay or an agent, if this process was started as one.
pub fn serve_if_asked() -> Option<ExitCode> {
    let mode = std::env::args_os().nth(1)?;
    let result = match mode.to_str()? {
        RELAY_MODE => relay::main(),
        launcher::AGENT_MODE => agent::main(),
        _ => return None,
    };
    match result {
        Ok(()) => Some(ExitCode::SUCCESS),
        Err(error) => {
            eprintln!("[ci-run] {}", error.message());
            Some(ExitCode::FAILURE)
        }
    }
}
