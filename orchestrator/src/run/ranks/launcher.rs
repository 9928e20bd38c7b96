//! Starts the suite's wrapper, and accepts the agents that it starts in turn.

use super::rules::numbering::Hello;
use crate::runners::protocol::RankSettings;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::mpsc::SyncSender;

use tempfile::{NamedTempFile, TempPath};

use super::link;
use super::link::FromAgent;
use super::link::Side;
use crate::error::{OrMachineFault, Result};
use crate::host::json_lines;
use crate::host::process::tree::{Tree, TreeEnd, TreeSpec};
use crate::runners::protocol::Order;

/// The first argument that makes this binary an agent. `rank.sh` names it too.
pub const AGENT_MODE: &str = "__rank";
/// The environment variables from which an agent learns where the relay listens, and its key.
pub const ADDRESS_VARIABLE: &str = "CI_RUN_RANK_ADDRESS";
pub const KEY_VARIABLE: &str = "CI_RUN_RANK_KEY";
/// The environment variable in which `rank.sh` finds this binary.
pub const BINARY_VARIABLE: &str = "CI_RUN_RANK_BINARY";

/// Something that happened on one of the relay's threads.
pub enum Event {
    Order(Order),
    Signal,
    /// An agent has proved that it belongs to this worker.
    Joined(TcpStream, Hello),
    FromRank(usize, FromAgent),
    /// The rank's connection has closed, or its node has stopped answering.
    Disconnected(usize),
    LauncherGone(TreeEnd),
}

/// The running wrapper. Dropping it terminates the wrapper.
pub struct Launcher {
    pub tree: Tree,
    _script: TempPath,
}

impl Launcher {
    /// `folder` must exist on every node. The wrapper prints to the relay's own stderr.
    pub fn start(
        settings: &RankSettings,
        folder: &Path,
        events: SyncSender<Event>,
    ) -> Result<Self> {
        let listen = || format!("listen on {}", settings.address);
        let listener = TcpListener::bind((settings.address, 0)).or_machine_fault(listen)?;
        let address = listener.local_addr().or_machine_fault(listen)?;
        let key = link::new_key();
        let script =
            write_script(folder).or_machine_fault(|| format!("write in {}", folder.display()))?;

        let mut argv: Vec<_> = settings.wrapper.iter().map(OsString::from).collect();
        argv.push(script.as_os_str().into());
        let mut spec = TreeSpec::new(argv, ".");
        spec.env = vec![
            (ADDRESS_VARIABLE.into(), address.to_string().into()),
            (KEY_VARIABLE.into(), key.clone().into()),
            (BINARY_VARIABLE.into(), settings.binary.clone()),
        ];
        spec.stdout = io::stderr().into();
        spec.stderr = io::stderr().into();

        let on_gone = events.clone();
        let tree = Tree::spawn(spec, move |end| {
            on_gone.send(Event::LauncherGone(end)).ok();
        })?;
        std::thread::spawn(move || accept_agents(&listener, &key, &events));
        Ok(Self {
            tree,
            _script: script,
        })
    }
}

fn write_script(folder: &Path) -> io::Result<TempPath> {
    let mut file = NamedTempFile::with_prefix_in("rank-", folder)?;
    file.write_all(include_bytes!("rank.sh"))?;
    // A file that is open for writing cannot be executed.
    let path = file.into_temp_path();
    fs::set_permissions(&path, Permissions::from_mode(0o700))?;
    Ok(path)
}

/// Runs for the relay's whole life, so that a copy too many is noticed whenever it comes.
fn accept_agents(listener: &TcpListener, key: &str, events: &SyncSender<Event>) {
    for stream in listener.incoming().flatten() {
        let key = key.to_owned();
        let events = events.clone();
        // A stranger who connects and says nothing must not hold up the agents.
        std::thread::spawn(move || {
            if link::handshake(&stream, &key, Side::Relay).is_err() {
                return;
            }
            // The agent sends nothing more until it is launched, so no later message is consumed.
            let first_message = json_lines::receive_all(&stream).next();
            if let Some(FromAgent::Hello(hello)) = first_message {
                events.send(Event::Joined(stream, hello)).ok();
            }
        });
    }
}
