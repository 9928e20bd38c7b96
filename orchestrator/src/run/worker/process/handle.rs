//! Starts a runner's process, and gives its owner the means to control it.

use std::fs::File;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::capture::CaptureFile;
use super::connection::Connection;
use super::event::ProcessEvent;
use super::log::{OutputLog, OutputTap};
use super::reader::Reader;
use crate::error::{OrMachineFault, Result};
use crate::host::process::tree::{Tree, TreeSpec};
use crate::runners::protocol::{ADDRESS_VARIABLE, Order, Start};

/// Completes "cannot ..." where a file descriptor could not be made.
const MAKE_STREAMS: &str = "make a worker's streams";

/// A process that is ready to be started.
pub struct Invocation {
    pub spec: TreeSpec,
    /// The first order that the process receives.
    pub start: Start,
    /// The path of the socket to which the process connects.
    pub address: PathBuf,
    pub tap: Option<OutputTap>,
}

/// A running lister, worker or controller. Dropping it kills the process and its descendants.
pub struct RunnerProcess {
    pub tree: Tree,
    /// Text that is written here appears among the process's own output.
    pub output: File,
    /// Whether the process stands for the ranks of a worker.
    pub is_relay: bool,
    connection: Arc<Connection>,
}

impl RunnerProcess {
    /// Starts the process, with its log in `folder`. `listener` is called on other threads.
    ///
    /// With `terminal_stdout`, the process writes there instead of to the log, and inherits our
    /// stdin and stderr.
    pub fn start(
        invocation: Invocation,
        folder: &Path,
        log_name: String,
        terminal_stdout: Option<Stdio>,
        listener: impl Fn(ProcessEvent) + Send + 'static,
    ) -> Result<Self> {
        let Invocation {
            mut spec,
            start,
            address,
            tap,
        } = invocation;
        let log_path = folder.join(&log_name);
        let log_file = File::create(&log_path)
            .or_machine_fault(|| format!("create {}", log_path.display()))?;
        let log = OutputLog::new(log_file, log_name, tap);
        let socket = UnixListener::bind(&address)
            .or_machine_fault(|| format!("listen on {}", address.display()))?;
        let capture = CaptureFile::new().or_machine_fault(|| MAKE_STREAMS)?;
        let output = capture.writer().or_machine_fault(|| MAKE_STREAMS)?;
        // The reader cannot `poll` a channel, so the closing of this pipe tells it of the exit.
        let (exit_pipe, exit_pipe_writer) = std::io::pipe().or_machine_fault(|| MAKE_STREAMS)?;
        let is_relay = start.ranks.is_some();
        let has_wrapper = !start.wrapper.is_empty();
        let first_order = Order::Start(Box::new(start));
        let connection = Arc::new(Connection::new(&first_order, Box::new(listener)));

        spec.env.push((ADDRESS_VARIABLE.into(), address.into()));
        connect_streams(&mut spec, terminal_stdout, &capture)?;
        let on_leader_exit = connection.clone();
        spec.on_leader_end = Some(Box::new(move |_| {
            on_leader_exit.notify(ProcessEvent::LeaderExited)
        }));
        let (exit_sender, exit_receiver) = mpsc::channel();
        let tree = Tree::spawn(spec, move |ended| {
            let leaked = ended.leaked.len();
            tracing::debug!(log = ?log_path, leaked, "a runner's process {}", ended.exit);
            exit_sender.send(ended).ok();
            drop(exit_pipe_writer);
        })?;

        let reader = Reader::new(connection.clone(), capture, socket, log, has_wrapper);
        std::thread::Builder::new()
            .spawn(move || reader.run(&exit_pipe, &exit_receiver))
            .or_machine_fault(|| "start a thread")?;
        Ok(Self {
            tree,
            output,
            is_relay,
            connection,
        })
    }

    /// Sends an order, or queues it until the process has connected.
    pub fn send(&self, order: &Order) {
        self.connection.send(order);
    }

    /// Sends all further events to a new listener. That first receives `backlog`, which holds the
    /// events that the old listener received and did not use.
    pub fn replace_listener(
        &self,
        backlog: impl Iterator<Item = ProcessEvent>,
        listener: impl Fn(ProcessEvent) + Send + 'static,
    ) {
        self.connection
            .replace_listener(backlog, Box::new(listener));
    }

    /// How long the process took to start and collect.
    pub fn startup_time(&self) -> Duration {
        self.connection.startup_time()
    }

    /// Discards all further replies, so that the rest of the output stays in one span.
    pub fn ignore_replies(&self) {
        self.connection.ignore_replies();
    }
}

fn connect_streams(
    spec: &mut TreeSpec,
    terminal_stdout: Option<Stdio>,
    capture: &CaptureFile,
) -> Result<()> {
    if let Some(stdout) = terminal_stdout {
        spec.stdin = Stdio::inherit();
        spec.stdout = stdout;
        spec.stderr = Stdio::inherit();
    } else {
        spec.stdin = Stdio::null();
        spec.stdout = capture.writer().or_machine_fault(|| MAKE_STREAMS)?.into();
        spec.stderr = capture.writer().or_machine_fault(|| MAKE_STREAMS)?.into();
    }
    Ok(())
}
