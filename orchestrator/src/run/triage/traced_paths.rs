//! Reads from a session's traces which paths and servers a trial used.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use crate::host::process::trace::CHANGED_MOUNTS;
use crate::host::process::trace::events::{Access, Event, Peer};
use crate::run::session::stage_session::Session;

/// The paths that the workers and servers of a trial used. Bytecode counts as its source file.
#[derive(Default)]
pub struct TracedPaths {
    pub read: BTreeSet<PathBuf>,
    pub executed: BTreeSet<PathBuf>,
    pub missing: BTreeSet<PathBuf>,
    pub examined: BTreeSet<PathBuf>,
    pub peers: BTreeSet<Peer>,
    pub has_entered_container: bool,
    /// The trace has seen all that its processes did.
    pub is_complete: bool,
}

impl TracedPaths {
    /// Returns `None` if the session has traced nothing.
    pub fn of(session: &Session) -> Option<Self> {
        let traces = session.traces().filter(|traces| !traces.is_empty())?;
        let mut paths = Self {
            is_complete: true,
            ..Self::default()
        };
        for trace in traces {
            let lines = BufReader::new(File::open(&trace.file).ok()?).lines();
            for line in lines.map_while(Result::ok) {
                match serde_json::from_str(&line) {
                    Ok(Event::Path(_, access, path)) => paths.add(access, path.into()),
                    Ok(Event::Connected(_, peer)) => drop(paths.peers.insert(peer)),
                    Ok(Event::Unseen(_, deed)) => {
                        paths.is_complete = false;
                        paths.has_entered_container |= deed == CHANGED_MOUNTS;
                    }
                    Err(_) => paths.is_complete = false,
                    Ok(_) => {}
                }
            }
        }
        paths.read = paths.read.into_iter().flat_map(with_real_path).collect();
        paths.executed = paths
            .executed
            .into_iter()
            .flat_map(with_real_path)
            .collect();
        Some(paths)
    }

    fn add(&mut self, access: Access, path: PathBuf) {
        match access {
            Access::Read => self.read.insert(source_of_bytecode(&path).unwrap_or(path)),
            Access::Executed => self.executed.insert(path.clone()) | self.read.insert(path),
            Access::Missing => self.missing.insert(without_parent_steps(&path)),
            Access::Examined => self.examined.insert(path),
            _ => false,
        };
    }
}

/// A path may lead through links or `..`, and then a change to either end matters.
fn with_real_path(path: PathBuf) -> impl Iterator<Item = PathBuf> {
    let real = path.canonicalize().ok();
    let is_plain = !path.iter().any(|name| name == "..");
    real.into_iter().chain(is_plain.then_some(path))
}

/// A path that does not exist has no real path, so its `..` are resolved by name.
fn without_parent_steps(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for name in path {
        if name == ".." {
            plain.pop();
        } else {
            plain.push(name);
        }
    }
    plain
}

/// Turns `a/__pycache__/b.cpython-312.pyc` into `a/b.py`.
fn source_of_bytecode(path: &Path) -> Option<PathBuf> {
    let folder = path
        .parent()
        .filter(|folder| folder.ends_with("__pycache__"))?;
    let (module, _) = path.file_name()?.to_str()?.split_once('.')?;
    Some(folder.with_file_name(format!("{module}.py")))
}
