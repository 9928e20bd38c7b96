//! A tree that listens on a port, and the watch for its readiness.

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use regex::Regex;

use super::endpoint::Endpoint;
use super::readiness::{LogWatch, Probe};
use crate::error::{OrMachine, Result};
use crate::host::process::log::Log;
use crate::host::process::table::Row;
use crate::host::process::tree::{Ended, Exit, Spec, Tree};

#[derive(Clone, Debug)]
pub enum Ready {
    /// A GET of this path on 127.0.0.1 is answered with 2xx.
    Http(String),
    Tcp,
    /// A line of this start's output matches.
    Log(Regex),
}

/// `Ready` comes at most once, and never after `Gone`, which comes exactly once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServerEvent {
    Ready,
    /// Its first process has ended; the others are being ended.
    LeaderEnded(Exit),
    Gone(Ended),
}

/// Dropping it stops the server.
pub struct Server {
    tree: Tree,
    pub log: Log,
    /// Its first process, known once it is ready.
    leader: Arc<OnceLock<Row>>,
}

impl Server {
    /// The server's output is appended to `log`.
    pub fn start(
        mut spec: Spec,
        port: u16,
        ready: Ready,
        log: &Path,
        on_event: impl Fn(ServerEvent) + Send + 'static,
    ) -> Result<Self> {
        let mut watch = LogWatch::new(&ready);
        let log_matched = watch.matched.clone();
        let log = Log::attach(&mut spec, log, move |output| watch.feed(output))?;
        let probe = Probe::new(
            ready,
            Endpoint {
                port,
                sandbox: spec.sandbox.clone(),
            },
            log.clone(),
            log_matched,
        );

        let listener = Arc::new(Mutex::new(Some(on_event)));
        let (early, last) = (listener.clone(), listener.clone());
        spec.on_leader_end = Some(Box::new(move |exit| {
            if let Some(on_event) = &*early.lock().unwrap_or_else(PoisonError::into_inner) {
                on_event(ServerEvent::LeaderEnded(exit));
            }
        }));
        let ended_log = log.clone();
        let tree = Tree::spawn(spec, move |ended| {
            ended_log.finish();
            if let Some(on_event) = last.lock().unwrap_or_else(PoisonError::into_inner).take() {
                on_event(ServerEvent::Gone(ended));
            }
        })?;
        let (handle, leader) = (tree.handle(), Arc::new(OnceLock::new()));
        let found = leader.clone();
        let watch = move || {
            if probe.wait(&handle)
                && let Some(first) = handle.rows().into_iter().min_by_key(Row::birth)
                && found.set(first).is_ok()
                && let Some(on_event) = &*listener.lock().unwrap_or_else(PoisonError::into_inner)
            {
                on_event(ServerEvent::Ready);
            }
        };
        std::thread::Builder::new()
            .name("readiness".into())
            .spawn(watch)
            .or_machine(|| "start a thread")?;
        Ok(Self { tree, log, leader })
    }

    pub fn stop(&self, grace: Duration) {
        self.tree.stop(grace);
    }

    /// Whether `LeaderEnded` has come or is sure to.
    pub fn is_dying(&self) -> bool {
        self.leader.get().is_some_and(Row::is_dying)
    }
}
