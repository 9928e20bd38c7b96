//! Starts a server as a process tree, and reports when it is ready and when it ends.

use std::net::SocketAddrV4;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::endpoint::Endpoint;
use super::log_matcher::LogMatcher;
use super::readiness::ReadinessProbe;
pub use super::readiness::ReadyCheck;
use crate::error::{OrMachineFault, Result};
use crate::host::mutex;
use crate::host::process::log::Log;
use crate::host::process::snapshot::ProcessSnapshot;
use crate::host::process::tree::{Exit, Tree, TreeEnd, TreeHandle, TreeSpec};

/// A change in a server's state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServerEvent {
    /// The server has passed its readiness check. This comes at most once, and never after `Gone`.
    Ready,
    /// The server's first process has ended, and the others are being stopped.
    LeaderEnded(Exit),
    /// No process of the server is left. This comes exactly once, and is the last event.
    Gone(TreeEnd),
}

/// A running server. Dropping it stops the server.
pub struct Server {
    tree: Tree,
    pub log: Log,
    /// The server's first process, which is looked up when the server becomes ready.
    leader: Arc<OnceLock<ProcessSnapshot>>,
}

impl Server {
    /// Starts the server, and appends its output to the file at `log_path`. `on_event` is called on
    /// other threads.
    pub fn start(
        spec: TreeSpec,
        address: SocketAddrV4,
        ready_check: ReadyCheck,
        log_path: &Path,
        on_event: impl Fn(ServerEvent) + Send + 'static,
    ) -> Result<Self> {
        Self::start_with_listener(spec, address, ready_check, log_path, |_| {}, on_event)
    }

    /// Like [`Self::start`], but `listener` also receives the output, before it is masked.
    pub fn start_with_listener(
        mut spec: TreeSpec,
        address: SocketAddrV4,
        ready_check: ReadyCheck,
        log_path: &Path,
        mut listener: impl FnMut(&[u8]) + Send + 'static,
        on_event: impl Fn(ServerEvent) + Send + 'static,
    ) -> Result<Self> {
        let log_matched = Arc::new(AtomicBool::new(false));
        let mut watch = watch_for_ready_line(&ready_check, log_matched.clone());
        let on_output = move |output: &[u8]| {
            listener(output);
            watch(output);
        };
        let log = Log::attach(&mut spec, log_path, on_output)?;

        // The probe is created before the server starts, to see whether the port is already taken.
        let endpoint = Endpoint {
            address,
            sandbox: spec.sandbox.clone(),
        };
        let probe = ReadinessProbe::new(ready_check, endpoint, log.clone(), log_matched);

        let events = EventSender::new(on_event);
        let tree = spawn_tree(spec, log.clone(), events.clone())?;

        let leader = Arc::new(OnceLock::new());
        let leader_for_thread = leader.clone();
        let handle = tree.handle();
        let report_when_ready = move || {
            if probe.wait_until_ready(&handle)
                && let Some(oldest) = oldest_process(&handle)
                && leader_for_thread.set(oldest).is_ok()
            {
                tracing::debug!(%address, "a server is ready");
                events.send(ServerEvent::Ready);
            }
        };
        std::thread::Builder::new()
            .name("readiness".into())
            .spawn(report_when_ready)
            .or_machine_fault(|| "start a thread")?;
        Ok(Self { tree, log, leader })
    }

    /// Stops the server without waiting. [`ServerEvent::Gone`] follows.
    pub fn stop(&self, grace: Duration) {
        self.tree.stop(grace);
    }

    /// Whether [`ServerEvent::LeaderEnded`] has been sent or is sure to follow. This is always
    /// false for a server that has not become ready.
    pub fn is_dying(&self) -> bool {
        self.leader.get().is_some_and(ProcessSnapshot::is_dying)
    }
}

/// A callback for the server's output, which sets `matched` if the check is a log line that
/// matches.
fn watch_for_ready_line(
    ready_check: &ReadyCheck,
    matched: Arc<AtomicBool>,
) -> impl FnMut(&[u8]) + Send + use<> {
    let mut matcher = match ready_check {
        ReadyCheck::Log(pattern) => Some(LogMatcher::new(pattern.clone())),
        ReadyCheck::Http(_) | ReadyCheck::Tcp => None,
    };
    move |output| {
        if let Some(matcher) = &mut matcher
            && matcher.feed(output)
        {
            matched.store(true, Ordering::Relaxed);
        }
    }
}

/// Starts the server's tree, which sends the events `LeaderEnded` and `Gone`.
fn spawn_tree(mut spec: TreeSpec, log: Log, events: EventSender) -> Result<Tree> {
    let leader_events = events.clone();
    spec.on_leader_end = Some(Box::new(move |exit| {
        leader_events.send(ServerEvent::LeaderEnded(exit));
    }));
    Tree::spawn(spec, move |end| {
        // The log is completed first, because the receiver of `Gone` may read it.
        log.finish();
        events.send_last(ServerEvent::Gone(end));
    })
}

fn oldest_process(tree: &TreeHandle) -> Option<ProcessSnapshot> {
    let processes = tree.snapshots();
    processes
        .into_iter()
        .min_by_key(ProcessSnapshot::start_time)
}

type EventCallback = Box<dyn Fn(ServerEvent) + Send>;

/// Passes the events of several threads to one callback.
///
/// The callback runs under the lock, and the last event removes it. A `Ready` that races with
/// `Gone` therefore arrives before it, or not at all.
#[derive(Clone)]
struct EventSender(Arc<Mutex<Option<EventCallback>>>);

impl EventSender {
    fn new(on_event: impl Fn(ServerEvent) + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Some(Box::new(on_event)))))
    }

    fn send(&self, event: ServerEvent) {
        let callback = mutex::lock(&self.0);
        if let Some(on_event) = callback.as_ref() {
            on_event(event);
        }
    }

    fn send_last(&self, event: ServerEvent) {
        let mut callback = mutex::lock(&self.0);
        if let Some(on_event) = callback.take() {
            on_event(event);
        }
    }
}
