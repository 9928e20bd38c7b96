//! Notices that a trial had work done where no trace can follow, and where any code may be.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::path::Path;

use procfs::net::{self, TcpState};

use super::traced_paths::TracedPaths;
use crate::host::process::trace::REMOTE_LAUNCHERS;
use crate::host::process::trace::events::Peer;

const DNS_PORT: u16 = 53;
const SOCKETS_OF_CONTAINER_DAEMONS: [&str; 3] = ["docker.sock", "podman.sock", "containerd.sock"];
/// The sockets in these folders belong to the system or the driver, and not to a project.
const SYSTEM_FOLDERS: [&str; 5] = ["/dev", "/run", "/var", "/tmp/.X11-unix", "/tmp/nvidia-mps"];

/// Completes "it ...". Call this once the trial's own servers have ended.
pub fn find_outside_work(traced: &TracedPaths) -> Option<String> {
    let is_launcher = |name: &&str| traced.executed.iter().any(|path| path.ends_with(name));
    if let Some(name) = REMOTE_LAUNCHERS.into_iter().find(is_launcher) {
        return Some(format!("hands work to {name}"));
    }
    if traced.has_entered_container {
        return Some("runs a container".to_owned());
    }
    let server = traced.peers.iter().find_map(|peer| match peer {
        Peer::Network(address) => is_outside_server(*address).then(|| address.to_string()),
        Peer::File(path) => is_outside_socket(Path::new(path)).then(|| path.clone()),
    })?;
    Some(format!(
        "uses a server at {server} that ci-run has not started"
    ))
}

/// A public address is taken for a third party's, such as a hub of models.
fn is_outside_server(address: SocketAddr) -> bool {
    if address.port() == DNS_PORT {
        return false;
    }
    let is_of_this_machine = UdpSocket::bind((address.ip(), 0)).is_ok();
    if is_of_this_machine {
        let mut sockets = [net::tcp(), net::tcp6()].into_iter().flatten().flatten();
        return sockets.any(|socket| {
            socket.state == TcpState::Listen && socket.local_address.port() == address.port()
        });
    }
    match address.ip() {
        IpAddr::V4(ip) => ip.is_private(),
        IpAddr::V6(ip) => ip.is_unique_local(),
    }
}

fn is_outside_socket(path: &Path) -> bool {
    if SOCKETS_OF_CONTAINER_DAEMONS
        .iter()
        .any(|name| path.ends_with(name))
    {
        return path.exists();
    }
    let is_of_system = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
    let mut sockets = net::unix().into_iter().flatten();
    !is_of_system && sockets.any(|socket| socket.path.as_deref() == Some(path))
}
