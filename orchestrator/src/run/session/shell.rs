//! Opens a shell that has what a part of the stage would have: its GPUs, servers and variables.

use crate::host::nodes::server::PlacedServer;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use super::stage_session::Session;
use super::variables::Variables;
use super::variables::ports_needed;
use crate::error::{Error, OrMachineFault, Result};
use crate::host::gpu::{Cancel, Lease, Pool, Request};
use crate::host::network::ports::Ports;
use crate::host::network::server::ServerEvent;
use crate::host::process::foreground;
use crate::host::process::tree::{Exit, TreeSpec};
use crate::host::signals;
use crate::host::streams::{self, eprint_line};
use crate::plan::select::narrow::Narrowing;
use crate::plan::stage::Parts;
use crate::results::folder;
use crate::results::run_folder::RunFolder;

enum Message {
    /// An event of the server with this index in the project file.
    Server(usize, ServerEvent),
    Signal(i32),
}

/// The suites and servers that the stage's tests use.
struct UsedByStage {
    suites: Vec<String>,
    /// Indexes into the project file's servers.
    servers: Vec<usize>,
}

/// The resources that the shell and its servers share.
struct Shell<'s> {
    session: &'s Session<'s>,
    variables: Variables<'s>,
    ports: Ports,
    lease: Lease,
}

impl Session<'_> {
    /// Runs the user's shell, and returns how it exited. The servers write their logs into `out`.
    pub fn shell(&self, out: &Path) -> Result<Exit> {
        let hardware = self.hardware()?;
        if let Some(reason) = &hardware.degraded {
            eprint_line(&format!("degraded: {reason}"));
        }
        let used = self.used_by_stage()?;

        let (sender, inbox) = mpsc::channel();
        let lease = self.wait_for_gpus(&hardware.pool, sender.clone(), &inbox)?;
        let shell = Shell::new(self, lease, out)?;

        // Nothing is sent on this channel. It closes when the last server's processes are gone.
        let (alive, all_gone) = mpsc::channel::<()>();
        let mut servers = Vec::new();
        let mut startup = Ok(());
        for index in used.servers {
            servers.push(shell.start_server(index, out, sender.clone(), alive.clone())?);
            startup = shell.wait_for_server(index, &inbox);
            if startup.is_err() {
                break;
            }
        }
        let exit = startup.and_then(|()| shell.run(&used.suites));

        drop(servers);
        drop(alive);
        all_gone.recv().ok();
        exit
    }

    /// Plans the stage, which also runs its `setup`, and prepares its suites.
    fn used_by_stage(&self) -> Result<UsedByStage> {
        let config = &self.project.config;
        let prepared = self.prepare(&Narrowing::default(), Parts::Exactly(1))?;
        self.prepare_suites_for_plan(&prepared, None)?;
        let plan = prepared.plan;
        let suites = if plan.suites.is_empty() {
            config.suites.keys().cloned().collect()
        } else {
            plan.suites.keys().cloned().collect()
        };
        let servers = (0..config.servers.len())
            .filter(|&index| plan.tests.keys().any(|id| config.servers[index].serves(id)))
            .collect();
        Ok(UsedByStage { suites, servers })
    }

    /// Leases the stage's GPUs. A signal cancels the wait, and later signals go to `sender` too.
    fn wait_for_gpus(
        &self,
        pool: &Pool,
        sender: Sender<Message>,
        inbox: &Receiver<Message>,
    ) -> Result<Lease> {
        let cancel = Cancel::default();
        let cancel_on_signal = cancel.clone();
        signals::listen(move |number| {
            cancel_on_signal.cancel();
            sender.send(Message::Signal(number)).is_ok()
        })?;
        let request = Request {
            gpus: self.stage.gpus().min(pool.largest_lease()),
            ..Request::default()
        };
        let on_wait = |reason| eprint_line(&format!("waiting for {reason}"));
        if let Some(lease) = pool.acquire(&request, &cancel, on_wait)? {
            return Ok(lease);
        }
        let signal = match inbox.recv() {
            Ok(Message::Signal(number)) => number,
            Ok(Message::Server(..)) => libc::SIGTERM,
            Err(_) => 0,
        };
        Err(Error::Signal(signal))
    }
}

impl<'s> Shell<'s> {
    fn new(session: &'s Session<'s>, lease: Lease, out: &Path) -> Result<Self> {
        let ports = Ports::lease(ports_needed(&session.project.config))?;
        let artifacts = out.join(RunFolder::ARTIFACTS);
        folder::create(&artifacts)?;
        let artifacts = artifacts
            .canonicalize()
            .or_machine_fault(|| format!("find {}", out.display()))?;
        let temporary = session.scratch_folder("p0")?;
        let variables =
            session.variables_for_part("part0".into(), ports.first_port(), artifacts, temporary);
        Ok(Self {
            session,
            variables,
            ports,
            lease,
        })
    }

    /// Gives a process the GPUs and ports, which then stay leased for as long as it lives.
    fn assign_to(&self, spec: &mut TreeSpec) {
        spec.env.extend(self.session.mask_of(&self.lease));
        spec.lease_handles.extend(self.lease.holds());
        spec.lease_handles.push(self.ports.lease_handle());
    }

    fn server_name(&self, index: usize) -> &str {
        let servers = &self.session.project.config.servers;
        let (name, _) = servers.get_index(index).expect("an index of this map");
        name
    }

    /// `alive` is dropped once all of the server's processes are gone.
    fn start_server(
        &self,
        index: usize,
        out: &Path,
        sender: Sender<Message>,
        alive: Sender<()>,
    ) -> Result<PlacedServer> {
        let name = self.server_name(index);
        let port = self.variables.server_address(index).port();
        let log = out.join(RunFolder::server_log_name(name));
        let mut launch = self.session.server_launch(index, &self.variables);
        self.assign_to(&mut launch.spec);
        eprint_line(&format!(
            "starting server {name} on port {port}, logged in {}",
            log.display()
        ));
        PlacedServer::start(
            launch,
            &log,
            |_output| {},
            move |event| {
                // The server drops this closure, and so `alive`, when its processes are gone.
                let _owned_by_closure = &alive;
                sender.send(Message::Server(index, event)).ok();
            },
        )
    }

    /// Fails only at a signal. A server that does not start is often the very thing to debug, so
    /// the shell opens anyway.
    fn wait_for_server(&self, index: usize, inbox: &Receiver<Message>) -> Result<()> {
        let timeout = self.session.project.config.servers[index].ready.timeout.0;
        let deadline = Instant::now() + timeout;
        let problem = loop {
            match inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(Message::Signal(number)) => return Err(Error::Signal(number)),
                Ok(Message::Server(server, _)) if server != index => {}
                Ok(Message::Server(_, ServerEvent::Ready)) => return Ok(()),
                Ok(Message::Server(_, ServerEvent::Gone(ended))) => break ended.exit.to_string(),
                Ok(Message::Server(..)) => {}
                Err(_) => break "is not ready yet".to_owned(),
            }
        };
        eprint_line(&format!("server {} {problem}", self.server_name(index)));
        Ok(())
    }

    fn run(&self, suites: &[String]) -> Result<Exit> {
        let project = self.session.project;
        let program = std::env::var_os("SHELL").unwrap_or("sh".into());
        let mut spec = TreeSpec::new([program], &project.root);
        // A later value wins, so the reverse order gives the first suite precedence.
        for name in suites.iter().rev() {
            let suite = &project.config.suites[name];
            spec.env.extend(self.variables.suite_env(suite));
        }
        self.assign_to(&mut spec);
        eprint_line(&format!(
            "a shell for {}; leave it to end its servers and free its GPUs",
            self.session.stage.name
        ));
        streams::flush_stderr();
        foreground::run(spec)
    }
}
