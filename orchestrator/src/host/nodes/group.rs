//! The nodes on which one run works, each with the step that holds its ports.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::allocation::Node;
use super::protocol::{Hold, NodeGpu, Order, Report};
use super::step::Step;
use crate::error::{Error, Result};
use crate::host::mutex::lock;
use crate::host::{json_lines, random, signals};

const START_TIMEOUT: Duration = Duration::from_secs(300);
const PING_TIMEOUT: Duration = Duration::from_secs(20);
/// How long the nodes may take to clean up. A cancelled run must end within 10 s.
const END_TIMEOUT: Duration = Duration::from_secs(3);
/// When Slurm cancels a job, the steps can die this long before ci-run gets its own signal.
const SIGNAL_LAG: Duration = Duration::from_secs(2);
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A node, with what the run has on it.
pub struct HeldNode {
    pub node: Node,
    /// The start of the block of ports that is leased on this node.
    pub first_port: u16,
    pub gpus: Vec<NodeGpu>,
}

/// The nodes of a run. Dropping it kills whatever the run has left on them.
pub struct NodeGroup {
    /// The first is the node on which this process runs.
    pub nodes: Vec<HeldNode>,
    /// The path of this binary on all nodes.
    pub binary: PathBuf,
    /// The value of `janitor::MARK_VARIABLE` for the run's tests and servers.
    pub mark: String,
    holders: Vec<Holder>,
}

struct Holder {
    node_name: String,
    step: Step,
    /// The channel closes once `srun` is gone.
    reports: Mutex<Receiver<Report>>,
}

impl NodeGroup {
    /// Starts a step on each node, and waits until all have answered.
    pub fn hold(
        nodes: Vec<Node>,
        binary: PathBuf,
        port_count: u16,
        simulated_gpus: Option<String>,
    ) -> Result<Self> {
        let hold = Hold {
            port_count,
            simulated_gpus,
            mark: random::token(),
        };
        let mut group = Self {
            nodes: Vec::new(),
            binary,
            mark: hold.mark.clone(),
            holders: Vec::new(),
        };
        for node in &nodes {
            group
                .holders
                .push(Holder::start(node, &group.binary, &hold)?);
        }

        let deadline = Instant::now() + START_TIMEOUT;
        for (node, holder) in nodes.into_iter().zip(&group.holders) {
            let cause = match holder.receive(deadline)? {
                Some(Report::Held { first_port, gpus }) => {
                    group.nodes.push(HeldNode {
                        node,
                        first_port,
                        gpus,
                    });
                    continue;
                }
                Some(Report::Failed(cause)) => cause,
                _ => format!("srun could not run {} there", group.binary.display()),
            };
            return Err(Error::Machine(format!("node {}: {cause}", node.name)));
        }
        Ok(group)
    }

    /// The name of a node that no longer answers. A job that is being cancelled has lost no node.
    ///
    /// Slurm takes minutes to notice a dead node, and a test must not be blamed meanwhile.
    pub fn find_lost_node(&self) -> Option<&str> {
        for holder in &self.holders {
            holder.step.send(&Order::Ping);
        }
        let deadline = Instant::now() + PING_TIMEOUT;
        for holder in &self.holders {
            let answer = holder.receive(deadline).ok()?;
            if answer.is_none() && !receives_signal_within(SIGNAL_LAG) {
                return Some(&holder.node_name);
            }
        }
        None
    }
}

impl Drop for NodeGroup {
    fn drop(&mut self) {
        for holder in &mut self.holders {
            holder.step.close();
        }
        let deadline = Instant::now() + END_TIMEOUT;
        for holder in &self.holders {
            let reports = lock(&holder.reports);
            let time_left = || deadline.saturating_duration_since(Instant::now());
            while reports.recv_timeout(time_left()).is_ok() {}
        }
    }
}

impl Holder {
    fn start(node: &Node, binary: &Path, hold: &Hold) -> Result<Self> {
        let mut spec = Step::command(&node.name, binary);
        // Only Slurm's own errors can appear there.
        spec.stderr = io::stderr().into();

        let (sender, reports) = mpsc::channel();
        let open_until_gone = sender.clone();
        let order = Order::Hold(hold.clone());
        let (step, stream) = Step::start(spec, &order, move |_| drop(open_until_gone))?;
        std::thread::spawn(move || {
            for report in json_lines::receive_all(stream) {
                sender.send(report).ok();
            }
        });
        Ok(Self {
            node_name: node.name.clone(),
            step,
            reports: Mutex::new(reports),
        })
    }

    /// Returns `None` if the step is gone or the deadline passes. Fails at a signal.
    fn receive(&self, deadline: Instant) -> Result<Option<Report>> {
        let reports = lock(&self.reports);
        loop {
            if let Some(signal) = signals::first_received() {
                return Err(Error::Signal(signal));
            }
            match reports.recv_timeout(SIGNAL_POLL_INTERVAL) {
                Ok(report) => return Ok(Some(report)),
                Err(RecvTimeoutError::Timeout) if Instant::now() < deadline => {}
                Err(_) => return Ok(None),
            }
        }
    }
}

fn receives_signal_within(timeout: Duration) -> bool {
    let deadline = Instant::now() + timeout;
    while !signals::was_received() && Instant::now() < deadline {
        std::thread::sleep(SIGNAL_POLL_INTERVAL);
    }
    signals::was_received()
}
