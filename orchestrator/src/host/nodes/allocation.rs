//! Asks Slurm which nodes the current job has, and at which addresses they can be reached.

use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs, UdpSocket};
use std::path::Path;

use crate::error::{Error, OrMachineFault, Result};

/// Slurm sets this variable to the name of the node on which a process runs.
pub const NODE_NAME_VARIABLE: &str = "SLURMD_NODENAME";

/// A node of the job.
#[derive(Clone, Debug)]
pub struct Node {
    /// Slurm's name for the node, which need not be a host name.
    pub name: String,
    pub address: Ipv4Addr,
}

/// Whether the command starts with Slurm's `srun`.
pub fn is_srun(command: &[String]) -> bool {
    let program = command.first().map(Path::new);
    program.is_some_and(|program| program.ends_with("srun"))
}

pub fn is_on_node_of_job() -> bool {
    std::env::var_os(NODE_NAME_VARIABLE).is_some()
}

/// The job's nodes, with this one first. The list is empty unless this process runs on a node of a
/// Slurm job.
pub fn nodes_of_this_job() -> Result<Vec<Node>> {
    let Ok(node_list) = std::env::var("SLURM_JOB_NODELIST") else {
        return Ok(Vec::new());
    };
    let Ok(this_node) = std::env::var(NODE_NAME_VARIABLE) else {
        return Ok(Vec::new());
    };
    let listing = duct::cmd("scontrol", ["--oneliner", "show", "node", &node_list])
        .read()
        .or_machine_fault(|| format!("ask scontrol about the nodes {node_list}"))?;

    let mut nodes = Vec::new();
    for line in listing.lines() {
        if let Some(name) = field(line, "NodeName") {
            nodes.push(Node {
                name: name.to_owned(),
                address: resolve(field(line, "NodeAddr").unwrap_or(name))?,
            });
        }
    }
    nodes.sort_by_key(|node| node.name != this_node);
    if let [this, other, ..] = &mut nodes[..] {
        this.address = own_address_towards(other.address)?;
    }
    Ok(nodes)
}

/// The value of `KEY=VALUE` in a line of `scontrol`.
pub(super) fn field<'l>(line: &'l str, key: &str) -> Option<&'l str> {
    line.split_whitespace()
        .find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
}

fn resolve(host: &str) -> Result<Ipv4Addr> {
    let addresses = (host, 0)
        .to_socket_addrs()
        .or_machine_fault(|| format!("find the address of the node {host}"))?;
    for address in addresses {
        if let IpAddr::V4(address) = address.ip() {
            return Ok(address);
        }
    }
    Err(Error::Machine(format!(
        "the node {host} has no IPv4 address"
    )))
}

/// Many machines resolve their own name to loopback, which other nodes cannot reach. The route to
/// a peer tells the right address. Connecting a UDP socket only looks up that route, and sends
/// nothing.
fn own_address_towards(peer: Ipv4Addr) -> Result<Ipv4Addr> {
    const DISCARD_PORT: u16 = 9;

    let action = || format!("find a route to {peer}");
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).or_machine_fault(action)?;
    socket
        .connect((peer, DISCARD_PORT))
        .or_machine_fault(action)?;
    let local = socket.local_addr().or_machine_fault(action)?;
    resolve(&local.ip().to_string())
}
