//! The nodes that a part's variables and placeholders describe.

use std::ffi::OsString;
use std::net::Ipv4Addr;

use crate::host::nodes::group::{HeldNode, NodeGroup};
use crate::host::nodes::janitor::MARK_VARIABLE;

/// A node is given by its index. Node 0 is the one on which ci-run runs.
#[derive(Clone, Copy)]
pub enum PartNodes<'g> {
    /// This machine poses as that many nodes, which are all on loopback.
    Pretended(u32),
    Held(&'g NodeGroup),
}

impl<'g> PartNodes<'g> {
    pub fn of(group: Option<&'g NodeGroup>) -> Self {
        group.map_or(Self::Pretended(1), Self::Held)
    }

    pub fn count(self) -> u32 {
        match self {
            Self::Pretended(count) => count,
            Self::Held(group) => group.nodes.len() as u32,
        }
    }

    pub fn held(self) -> &'g [HeldNode] {
        match self {
            Self::Pretended(_) => &[],
            Self::Held(group) => &group.nodes,
        }
    }

    pub fn address(self, node: usize) -> Ipv4Addr {
        let held = self.held().get(node);
        held.map_or(Ipv4Addr::LOCALHOST, |held| held.node.address)
    }

    /// The start of the part's block of ports on that node, or `None` if the node is this machine.
    pub fn first_port_elsewhere(self, node: usize) -> Option<u16> {
        if node == 0 {
            return None;
        }
        self.held().get(node).map(|held| held.first_port)
    }

    /// The environment variables from which tests and servers learn the nodes.
    pub fn env(self) -> Vec<(OsString, OsString)> {
        let hosts: Vec<_> = (0..self.count() as usize)
            .map(|node| self.address(node).to_string())
            .collect();
        let mut env = vec![("CI_RUN_HOSTS".into(), hosts.join(",").into())];
        if let Self::Held(group) = self {
            let names: Vec<_> = group
                .nodes
                .iter()
                .map(|held| held.node.name.as_str())
                .collect();
            env.push(("CI_RUN_NODES".into(), names.join(",").into()));
            env.push((MARK_VARIABLE.into(), group.mark.clone().into()));
            // Without this, a test's `srun` would wait for the job's other steps to end.
            env.push(("SLURM_OVERLAP".into(), "1".into()));
        }
        env
    }
}
