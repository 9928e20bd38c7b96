//! The description of a process tree that is to be started.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use super::exit::Exit;
use super::sandbox::Sandbox;
use crate::host::locks::lease_handle::LeaseHandle;

const DEFAULT_GRACE: Duration = Duration::from_secs(3);

pub type LeaderEndCallback = Box<dyn FnOnce(Exit) + Send>;

/// A command to start as a process tree, and the resources that the tree uses.
pub struct TreeSpec {
    /// The program and its arguments. A relative program with a slash in it is relative to `cwd`.
    pub argv: Vec<OsString>,
    pub cwd: PathBuf,
    /// Environment variables that are added to `base_env`, or override it.
    pub env: Vec<(OsString, OsString)>,
    /// The environment that the keeper gets and the tree inherits. `None` means this process's
    /// environment, without ci-run's credentials.
    pub base_env: Option<Vec<(OsString, OsString)>>,
    pub stdin: Stdio,
    pub stdout: Stdio,
    pub stderr: Stdio,
    /// A descriptor that the leader gets as descriptor 3.
    pub control: Option<OwnedFd>,
    /// The leases to keep until the tree is gone. The keeper inherits their descriptors, but the
    /// tree's processes never do.
    pub lease_handles: Vec<LeaseHandle>,
    /// The time between SIGTERM and SIGKILL, when the leader exits or the `Tree` is dropped.
    pub grace: Duration,
    pub sandbox: Option<Arc<Sandbox>>,
    /// An existing file, to which the keeper appends the [trace](super::trace) of the tree.
    pub trace: Option<PathBuf>,
    pub traces_connections: bool,
    /// A callback that runs on another thread when the leader ends. That can be a whole grace
    /// period before the tree is gone.
    pub on_leader_end: Option<LeaderEndCallback>,
}

impl TreeSpec {
    /// A command with the default grace period, whose standard streams are all `/dev/null`.
    pub fn new(
        argv: impl IntoIterator<Item = impl Into<OsString>>,
        cwd: impl Into<PathBuf>,
    ) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            cwd: cwd.into(),
            env: Vec::new(),
            base_env: None,
            stdin: Stdio::null(),
            stdout: Stdio::null(),
            stderr: Stdio::null(),
            control: None,
            lease_handles: Vec::new(),
            grace: DEFAULT_GRACE,
            sandbox: None,
            trace: None,
            traces_connections: false,
            on_leader_end: None,
        }
    }
}
