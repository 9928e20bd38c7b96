//! Starts, watches and stops a holder, from the self-test. `holder_process.rs` is the other side.

use std::io::{self, BufRead, BufReader, PipeReader};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::holder_protocol::{Access, Event, MODE, Task, to_json};
use crate::host::clock;
use crate::host::debug_log::OrLog;
use crate::host::gpu::devices::Device;
use crate::host::gpu::leasing::WaitReason;
use crate::host::process::helper::helper_command;

/// How long a dropped holder gets to exit before it is killed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(4);

/// A running holder. Dropping it stops the holder, which frees the device for the next check.
pub struct Holder {
    process: Child,
    /// The lines that the holder and its descendants print, on stdout and stderr together.
    output_lines: Receiver<String>,
    cuda_pid: Option<Pid>,
}

/// How far a holder has got.
pub enum Progress {
    Waiting(WaitReason),
    /// The holder has its lease, and its CUDA process has allocated the memory.
    Holding,
}

impl Holder {
    /// Starts a holder that leases `device` and allocates `bytes` on it.
    pub fn start(device: &Device, bytes: u64, access: Access) -> Result<Self, String> {
        let task = Task::Lease {
            uuid: device.uuid.clone(),
            bytes,
            access,
        };
        let holder =
            Self::spawn(&task).map_err(|cause| format!("cannot start a holder: {cause}"))?;
        tracing::debug!(
            pid = holder.pid(),
            gpu = device.uuid,
            ?access,
            "started a holder"
        );
        Ok(holder)
    }

    fn spawn(task: &Task) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let process = helper_command(MODE, Vec::new())
            .arg(to_json(task))
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        let (line_sender, output_lines) = mpsc::channel();
        std::thread::Builder::new().spawn(move || forward_lines(reader, line_sender))?;
        Ok(Self {
            process,
            output_lines,
            cuda_pid: None,
        })
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Waits for the holder's next event. An error says why the holder will not get the device.
    pub fn next_progress(&mut self, timeout: Duration) -> Result<Progress, String> {
        let line = clock::recv_timeout(&self.output_lines, timeout)
            .map_err(|_| "a holder did not get the device in time")?;
        match serde_json::from_str(&line) {
            Ok(Event::Waiting(reason)) => Ok(Progress::Waiting(reason)),
            Ok(Event::Holding { cuda_pid }) => {
                self.cuda_pid = Pid::from_raw(cuda_pid);
                Ok(Progress::Holding)
            }
            Ok(Event::CudaProcessExited(exit)) => {
                Err(format!("a holder failed: its CUDA process {exit}"))
            }
            // A line that is not an event is an error message from stderr.
            Err(_) => Err(format!("a holder failed: {line}")),
        }
    }

    /// Closes the holder's stdin. The holder then stops its CUDA process, as a cancelled run does.
    pub fn cancel(&mut self) {
        self.process.stdin = None;
    }

    /// Sends SIGKILL to the CUDA process.
    ///
    /// Call this only while the holder is holding. The keeper has then not reaped the CUDA process,
    /// so its pid cannot have been reused.
    pub fn kill_cuda_process(&mut self) {
        if let Some(pid) = self.cuda_pid.take() {
            tracing::debug!(?pid, "killing the CUDA process of a holder");
            kill_process(pid, Signal::KILL).or_log("kill the CUDA process of a holder");
        }
    }

    /// Sends SIGKILL to the holder, which leaves it to the keeper to kill the CUDA process.
    pub fn kill(&mut self) {
        tracing::debug!(pid = self.pid(), "killing a holder");
        self.process.kill().or_log("kill a holder");
    }

    /// Returns whether the holder and all its descendants have exited, which closes their output.
    pub fn await_exit(&mut self, timeout: Duration) -> bool {
        loop {
            match clock::recv_timeout(&self.output_lines, timeout) {
                Ok(_line) => {}
                Err(RecvTimeoutError::Disconnected) => return true,
                Err(RecvTimeoutError::Timeout) => return false,
            }
        }
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.cancel();
        // If the CUDA process hangs in the driver, that is left to its keeper.
        if !self.await_exit(EXIT_TIMEOUT) {
            self.kill();
        }
        self.process.wait().or_log("wait for a holder");
    }
}

fn forward_lines(reader: PipeReader, sender: Sender<String>) {
    for line in BufReader::new(reader).lines().map_while(io::Result::ok) {
        if sender.send(line).is_err() {
            return;
        }
    }
}
