//! Runs a suite's controller: the process that represents the runner's whole session.
//!
//! Workers connect to the controller as they start. At the end of the run it receives all results.

use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::diagnose::GRACE;
use super::part_resources::WorkerSpec;
use super::process::{ProcessEvent, RunnerProcess};
use super::standalone::{Message, StandaloneProcess};
use crate::error::{OrMachineFault, Result};
use crate::host::clock::Stopwatch;
use crate::run::session::stage_session::Session;
use crate::runners::protocol::{ControllerSettings, Order, Problem, Reply, Role, SessionResults};

const LOG_NAME: &str = "log";
/// How long a controller may still take after a signal. GitHub kills a cancelled job after 10 s,
/// and stopping the servers may have taken 5 s of those.
const TIMEOUT_AFTER_SIGNAL: Duration = Duration::from_secs(2);

/// A running controller. Dropping it kills the process.
pub struct Controller {
    process: StandaloneProcess,
    /// The path of the socket to which workers connect.
    pub address: PathBuf,
    /// The temporary folder that holds the controller's log.
    folder: PathBuf,
}

/// The result of ending a runner's session.
pub struct SessionEnd {
    /// The problems that the controller found. An error says why it did not reply, and completes
    /// the sentence "the controller ...".
    pub problems: Result<Vec<Problem>, String>,
    /// Everything that the controller printed, such as the coverage report.
    pub output: String,
}

impl Controller {
    /// Starts a controller that sees the same arguments as the workers of this spec.
    pub fn start(
        session: &Session,
        workers: &WorkerSpec,
        controller_settings: ControllerSettings,
    ) -> Result<Self> {
        let suite = &workers.suite;
        let folder =
            session.scratch_folder(&format!("controller{}", session.suite_number(suite)))?;
        let variables = session.dummy_variables()?;
        let role = Role::Controller(controller_settings);
        let mut invocation = session.invocation(suite, &variables, &folder, role, None)?;
        let gpus = session.usual_need(suite).gpus;
        invocation.spec.env.extend(session.gpu_mask(gpus));
        invocation.start.paths.clone_from(&workers.paths);
        invocation.start.files.clone_from(&workers.files);
        invocation.start.exclude.clone_from(&workers.exclude);
        invocation.start.part_count = workers.part_count;

        // The socket is bound here and then handed to the controller. That way a worker which
        // connects early waits, and a worker which connects to a dead controller is refused.
        let address = session.new_socket_path();
        let socket = UnixListener::bind(&address)
            .or_machine_fault(|| format!("listen on {}", address.display()))?;
        invocation.spec.control = Some(socket.into());

        tracing::debug!(suite, ?controller_settings, "starting a controller");
        let process = StandaloneProcess::start(|listener| {
            RunnerProcess::start(invocation, &folder, LOG_NAME.into(), None, listener)
        })?;
        Ok(Self {
            process,
            address,
            folder,
        })
    }

    /// Sends the results, waits at most `timeout` for the reply, and lets the process exit.
    pub fn end_session(mut self, results: SessionResults, timeout: Duration) -> SessionEnd {
        self.process.handle().send(&Order::EndSession(results));
        let problems = self.wait_for_problems(timeout);
        if problems.is_ok() {
            self.process.wait_for_exit(Instant::now() + GRACE);
        }
        // The log is complete only when the process is gone.
        drop(self.process);
        let log = std::fs::read(self.folder.join(LOG_NAME)).unwrap_or_default();
        SessionEnd {
            problems,
            output: String::from_utf8_lossy(&log).into_owned(),
        }
    }

    /// Stops the controller of a run that will not take place. The project's hooks still get to
    /// clean up what they have started.
    pub fn shut_down(mut self) {
        self.process.ask_to_finish();
        self.process.wait_for_exit(Instant::now() + GRACE);
    }

    fn wait_for_problems(&mut self, mut timeout: Duration) -> Result<Vec<Problem>, String> {
        let stopwatch = Stopwatch::start();
        let mut misconfiguration = None;
        loop {
            let time_left = timeout.saturating_sub(stopwatch.elapsed());
            let event = match self.process.receive(time_left) {
                Some(Message::Event(event)) => *event,
                Some(Message::Signal(_)) => {
                    timeout = timeout.min(stopwatch.elapsed() + TIMEOUT_AFTER_SIGNAL);
                    continue;
                }
                None => return Err(format!("had not ended after {}s", timeout.as_secs())),
            };
            match event {
                ProcessEvent::Reply(Reply::SessionEnded { problems }, _) => return Ok(problems),
                ProcessEvent::Reply(Reply::Misconfigured { reason }, _) => {
                    misconfiguration = Some(reason)
                }
                ProcessEvent::Gone(ended, _) => {
                    return Err(match misconfiguration {
                        Some(reason) => format!("gave up ({reason})"),
                        None => ended.exit.to_string(),
                    });
                }
                _ => {}
            }
        }
    }
}
