//! A shell with what a part of the stage would have: its GPUs, servers and variables.

use std::path::Path;
use std::sync::mpsc;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use super::state::Session;
use super::variables::ports_needed;
use crate::error::{Error, OrMachine, Result};
use crate::host::gpu::{Cancel, Request};
use crate::host::network::ports::Ports;
use crate::host::network::server::{Server, ServerEvent};
use crate::host::process::foreground;
use crate::host::process::tree::{Exit, Spec};
use crate::host::signals;
use crate::host::streams::{self, say};
use crate::results::run_folder::RunFolder;

enum Message {
    Server(usize, ServerEvent),
    Signal(i32),
}

impl Session<'_> {
    /// Servers log into `out`. Returns how the shell ended.
    pub fn shell(&self, out: &Path) -> Result<Exit> {
        let config = &self.project.config;
        let mut hardware = self.hardware()?;
        hardware
            .degraded
            .take()
            .into_iter()
            .for_each(|why| say(&format!("degraded: {why}")));
        let (suites, servers) = self.suites_and_servers()?;

        let (cancel, (send, inbox)) = (Cancel::default(), mpsc::channel());
        let (on_signal, cancelled) = (send.clone(), cancel.clone());
        signals::listen(move |number| {
            cancelled.cancel();
            on_signal.send(Message::Signal(number)).is_ok()
        })?;
        let request = Request {
            gpus: self.stage.gpus().min(hardware.pool.largest_lease()),
            ..Request::default()
        };
        let lease = hardware.pool.acquire(&request, &cancel, |what| {
            say(&format!("waiting for {what}"))
        })?;
        let lease = lease
            .ok_or_else(|| Error::Signal(inbox.recv().map_or(0, |message| message.signal())))?;
        let (ports, artifacts) = (
            Ports::lease(ports_needed(config))?,
            out.join(RunFolder::ARTIFACTS),
        );
        crate::results::folder::create(&artifacts)?;
        let artifacts = artifacts
            .canonicalize()
            .or_machine(|| format!("find {}", out.display()))?;
        let variables = self.variables("part0".into(), ports.low(), artifacts, self.scratch("p0")?);
        let confined = |mut spec: Spec| {
            spec.env.extend(
                lease
                    .env()
                    .into_iter()
                    .map(|(name, value)| (name.into(), value.into())),
            );
            spec.holds
                .extend(lease.holds().into_iter().chain([ports.hold()]));
            spec
        };

        let (mut running, mut ready, (alive, all_gone)) =
            (Vec::new(), Ok(()), mpsc::channel::<()>());
        for index in servers {
            let (name, _) = config
                .servers
                .get_index(index)
                .expect("an index of this map");
            let ((spec, probe), log, send) = (
                self.server(index, &variables),
                out.join(RunFolder::server_log_name(name)),
                send.clone(),
            );
            say(&format!(
                "starting server {name} on port {}, logged in {}",
                variables.port(index),
                log.display()
            ));
            // A server lets go of its listener once its tree is gone.
            let alive = alive.clone();
            let tell = move |event| drop((&alive, send.send(Message::Server(index, event))));
            running.push(Server::start(
                confined(spec),
                variables.port(index),
                probe,
                &log,
                tell,
            )?);
            // A server that will not start is often the very thing to debug.
            match await_ready(
                &inbox,
                index,
                Instant::now() + config.servers[index].ready.timeout.0,
            ) {
                Ok(trouble) => trouble
                    .into_iter()
                    .for_each(|trouble| say(&format!("server {name} {trouble}"))),
                Err(error) => {
                    ready = Err(error);
                    break;
                }
            }
        }
        let ended = ready.and_then(|()| {
            let mut spec = Spec::new(
                [std::env::var_os("SHELL").unwrap_or("sh".into())],
                &self.project.root,
            );
            for suite in suites.iter().rev() {
                spec.env.extend(
                    variables.env([&config.suites[suite].env, &self.stage.config.env], None),
                );
            }
            say(&format!(
                "a shell for {}; leave it to end its servers and free its GPUs",
                self.stage.name
            ));
            streams::drain();
            foreground::run(confined(spec))
        });
        drop((running, alive));
        all_gone.recv().ok();
        ended
    }

    /// Those that the stage's tests use. Collecting also runs `setup`.
    fn suites_and_servers(&self) -> Result<(Vec<String>, Vec<usize>)> {
        let plan = self
            .prepare(&Default::default(), crate::plan::stage::Parts::Exactly(1))?
            .plan;
        let config = &self.project.config;
        let is_needed =
            |&index: &usize| plan.tests.keys().any(|id| config.servers[index].serves(id));
        let suites = if plan.suites.is_empty() {
            config.suites.keys().cloned().collect()
        } else {
            plan.suites.keys().cloned().collect()
        };
        Ok((
            suites,
            (0..config.servers.len()).filter(is_needed).collect(),
        ))
    }
}

impl Message {
    fn signal(&self) -> i32 {
        if let Self::Signal(number) = self {
            *number
        } else {
            libc::SIGTERM
        }
    }
}

/// Returns what went wrong, if anything did.
fn await_ready(
    inbox: &Receiver<Message>,
    server: usize,
    deadline: Instant,
) -> Result<Option<String>> {
    loop {
        match inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Message::Signal(number)) => return Err(Error::Signal(number)),
            Ok(Message::Server(index, ServerEvent::Ready)) if index == server => return Ok(None),
            Ok(Message::Server(index, ServerEvent::Gone(ended))) if index == server => {
                return Ok(Some(ended.exit.to_string()));
            }
            Ok(Message::Server(..)) => {}
            Err(_) => return Ok(Some("is not ready yet".into())),
        }
    }
}
