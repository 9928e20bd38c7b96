//! Queries CUDA through a child process, since a faulty driver hangs or crashes its caller.
//!
//! `cuda_helper.rs` is the child's side.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::host::binary;
use crate::host::clock::Stopwatch;
use crate::host::debug_log::OrLog;
use crate::host::locks::lease_handle::LeaseHandle;
use crate::host::process::tree::{Exit, Tree, TreeSpec};

/// The first argument, which makes this binary act as the CUDA helper.
pub const MODE: &str = "__cuda";
/// The second argument for [`visible_uuids`].
pub const LIST: &str = "list";
/// The second argument for [`probe`].
const PROBE: &str = "probe";

const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_OUTPUT_BYTES: u64 = 16 << 10;

/// The result of a successful probe, which the helper prints as JSON.
#[derive(Serialize, Deserialize)]
pub struct ProbeResult {
    /// The UUID of the device that CUDA computed on.
    pub uuid: String,
    /// The driver listed the probe's process with its memory. In a container or under MPS, the
    /// driver may not do so.
    pub driver_lists_programs: bool,
}

/// The UUIDs of the devices that CUDA sees under `env`, separated by commas as in a mask.
pub fn visible_uuids(env: Vec<(String, String)>, timeout: Duration) -> Result<String, String> {
    let spec = helper_spec(MODE, LIST, env, Vec::new());
    run_helper(spec, timeout, || false)
}

/// Runs a test kernel on the first device that CUDA sees under `env`.
///
/// `hold` keeps the device leased until the probe's process is gone, even after a timeout.
pub fn probe(
    env: Vec<(String, String)>,
    hold: LeaseHandle,
    timeout: Duration,
    is_cancelled: impl Fn() -> bool,
) -> Result<ProbeResult, String> {
    let spec = helper_spec(MODE, PROBE, env, vec![hold]);
    let output = run_helper(spec, timeout, is_cancelled)?;
    serde_json::from_str(&output).map_err(|_| format!("it printed unexpected output: {output}"))
}

/// Describes a process that runs this binary in a helper mode, under the mask in `env`.
pub fn helper_spec(
    mode: &str,
    argument: &str,
    env: Vec<(String, String)>,
    lease_handles: Vec<LeaseHandle>,
) -> TreeSpec {
    let env = env
        .into_iter()
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    TreeSpec {
        env,
        lease_handles,
        ..TreeSpec::new([binary::FOR_CHILDREN, mode, argument], "/")
    }
}

/// Runs the helper and returns its stdout. The helper is killed on a timeout or a cancellation.
fn run_helper(
    mut spec: TreeSpec,
    timeout: Duration,
    is_cancelled: impl Fn() -> bool,
) -> Result<String, String> {
    let io_failure = |cause: io::Error| cause.to_string();
    let stdout = tempfile::tempfile().map_err(io_failure)?;
    let stderr = tempfile::tempfile().map_err(io_failure)?;
    spec.stdout = stdout.try_clone().map_err(io_failure)?.into();
    spec.stderr = stderr.try_clone().map_err(io_failure)?.into();
    spec.grace = Duration::ZERO;

    tracing::debug!(argv = ?spec.argv, "starting the CUDA helper");
    let (exit_sender, exit_receiver) = mpsc::channel();
    let stopwatch = Stopwatch::start();
    let _tree = Tree::spawn(spec, move |ended| {
        exit_sender.send(ended.exit).ok();
    })
    .map_err(|cause| cause.to_string())?;

    let exit = loop {
        match exit_receiver.recv_timeout(CANCEL_POLL_INTERVAL) {
            Ok(exit) => break exit,
            Err(RecvTimeoutError::Timeout) if stopwatch.elapsed() < timeout && !is_cancelled() => {}
            Err(_) => {
                let timeout = humantime::format_duration(timeout);
                return Err(format!("no answer in {timeout}"));
            }
        }
    };
    match exit {
        Exit::Code(0) => Ok(read_output(stdout)),
        // The helper exits with 1 after it has printed an error message of its own.
        Exit::Code(1) => Err(read_output(stderr)),
        exit => {
            let message = format!("it {exit}. {}", read_output(stderr));
            Err(message.trim_end().to_owned())
        }
    }
}

fn read_output(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind()
        .and_then(|()| file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes))
        .or_log("read the output of the CUDA helper");
    String::from_utf8_lossy(&bytes).trim().to_owned()
}
