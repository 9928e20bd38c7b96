//! A server that runs either on this machine or on another node, with the same events in each case.

use std::io::PipeReader;
use std::net::SocketAddrV4;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use super::group::NodeGroup;
use super::protocol::{Order, Report, Serve};
use super::step::Step;
use crate::error::Result;
use crate::host::json_lines;
use crate::host::network::server::{ReadyCheck, Server, ServerEvent};
use crate::host::process::log::Log;
use crate::host::process::tree::{Exit, TreeEnd, TreeSpec};

/// How long after its grace period a server's step may take to end. After that the node is taken
/// to be dead, and `srun` is killed.
const STEP_END_TIMEOUT: Duration = Duration::from_secs(3);

/// Everything that is needed to start a server.
pub struct ServerLaunch<'g> {
    pub spec: TreeSpec,
    pub address: SocketAddrV4,
    pub ready_check: ReadyCheck,
    /// The group and the server's index in it, unless the server runs on this machine.
    pub other_node: Option<(&'g NodeGroup, usize)>,
}

/// A running server. Dropping it stops the server.
pub struct PlacedServer {
    pub log: Log,
    place: Place,
}

enum Place {
    Here(Server),
    OtherNode(Step),
}

impl PlacedServer {
    /// Appends the server's output to the file at `log_path`, and passes it to `on_output` before
    /// it is masked. Both callbacks are called on other threads.
    pub fn start(
        launch: ServerLaunch,
        log_path: &Path,
        on_output: impl FnMut(&[u8]) + Send + 'static,
        on_event: impl Fn(ServerEvent) + Send + 'static,
    ) -> Result<Self> {
        let Some((group, index)) = launch.other_node else {
            let server = Server::start_with_listener(
                launch.spec,
                launch.address,
                launch.ready_check,
                log_path,
                on_output,
                on_event,
            )?;
            return Ok(Self {
                log: server.log.clone(),
                place: Place::Here(server),
            });
        };

        let mut srun = Step::command(&group.nodes[index].node.name, &group.binary);
        srun.lease_handles = launch.spec.lease_handles;
        let log = Log::attach(&mut srun, log_path, on_output)?;
        let order = Order::Serve(Serve {
            argv: launch.spec.argv,
            cwd: launch.spec.cwd.into(),
            env: launch.spec.env,
            grace: launch.spec.grace,
            address: launch.address,

            ready_check: launch.ready_check,
        });
        let (sender, srun_end) = mpsc::channel();
        let (step, reports) = Step::start(srun, &order, move |end| {
            sender.send(end).ok();
        })?;
        let log_for_thread = log.clone();
        std::thread::spawn(move || pass_on_events(reports, &srun_end, &log_for_thread, on_event));
        Ok(Self {
            log,
            place: Place::OtherNode(step),
        })
    }

    /// Stops the server without waiting. [`ServerEvent::Gone`] follows.
    pub fn stop(&self, grace: Duration) {
        match &self.place {
            Place::Here(server) => server.stop(grace),
            Place::OtherNode(step) => {
                // A signal to `srun` would make Slurm kill the server with no grace period.
                step.send(&Order::StopServer { grace });
                let srun = step.srun.handle();
                std::thread::spawn(move || {
                    std::thread::sleep(grace.saturating_add(STEP_END_TIMEOUT));
                    srun.stop(Duration::from_secs(1));
                });
            }
        }
    }

    /// Whether the server is known to be exiting. On another node, only its events tell.
    pub fn is_dying(&self) -> bool {
        matches!(&self.place, Place::Here(server) if server.is_dying())
    }
}

fn pass_on_events(
    reports: PipeReader,
    srun_end: &Receiver<TreeEnd>,
    log: &Log,
    on_event: impl Fn(ServerEvent),
) {
    let mut server_end = None;
    for report in json_lines::receive_all(reports) {
        match report {
            Report::ServerReady => on_event(ServerEvent::Ready),
            Report::ServerLeaderEnded(exit) => on_event(ServerEvent::LeaderEnded(exit)),
            Report::ServerGone { exit, leaked } => server_end = Some(TreeEnd { exit, leaked }),
            Report::Failed(cause) => {
                server_end = Some(TreeEnd {
                    exit: Exit::NotStarted(cause),
                    leaked: Vec::new(),
                });
            }
            Report::Held { .. } | Report::Pong => {}
        }
    }
    // The log is complete only once `srun` is gone.
    if let Ok(srun_end) = srun_end.recv() {
        log.finish();
        on_event(ServerEvent::Gone(server_end.unwrap_or(srun_end)));
    }
}
