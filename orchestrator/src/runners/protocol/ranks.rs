//! The parts of the worker protocol that only a relay of ranks needs.

use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::project::config::RunnerKind;

/// What a relay must launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankSettings {
    pub count: usize,
    /// Whether the project file gives the count. If not, the one worker may be among ranks that are
    /// not ours, as under TensorRT-LLM's launcher.
    pub is_declared: bool,
    /// The launcher's command, to which the relay appends the program of a rank.
    pub wrapper: Vec<String>,
    pub runner: RunnerKind,
    /// The command of each rank's worker.
    pub worker: Vec<OsString>,
    /// The workers' working directory.
    pub cwd: OsString,
    /// The path of this binary on all nodes.
    pub binary: OsString,
    /// The address on which the relay listens for its ranks.
    pub address: Ipv4Addr,
    /// Empty unless the part spans several nodes.
    pub nodes: Vec<RankNode>,
}

impl RankSettings {
    pub fn spans_nodes(&self) -> bool {
        !self.nodes.is_empty()
    }
}

/// A node on which ranks may run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankNode {
    pub name: String,
    /// The value of `CI_RUN_PORTS` on this node.
    pub spare_ports: String,
}

/// The suite's `on_timeout` command, and where to run it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OnTimeout {
    /// Empty if the suite has no such command. `{pid}` has not been filled in yet.
    pub argv: Vec<String>,
    pub cwd: PathBuf,
}
