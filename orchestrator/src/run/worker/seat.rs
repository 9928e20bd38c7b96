//! A part's place on the machine: its folder, ports and GPUs, and how a process is started there.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use super::link::{Heard, Link};
use crate::error::{Error, OrMachine, Result};
use crate::host::gpu::{Lease, Request};
use crate::host::network::ports::Ports;
use crate::host::process::sandbox::Sandbox;
use crate::host::process::tree::Spec;
use crate::plan::format::part_name;
use crate::plan::needs::Need;
use crate::results::run_folder::RunFolder;
use crate::run::options::Terminal;
use crate::run::session::state::Session;
use crate::run::session::variables::{Variables, ports_needed};
use crate::runners::protocol::{Filter, Role};

pub struct Seat<'s> {
    session: &'s Session<'s>,
    /// The part's index in the plan.
    number: usize,
    /// Absolute.
    pub folder: PathBuf,
    /// Leased with the part's first GPUs, and kept to its end.
    ports: Option<(Ports, Variables<'s>)>,
    lease: Option<Lease>,
    pub sandbox: Option<Arc<Sandbox>>,
    has_own_network: bool,
    workers_started: usize,
}

/// What a worker is started for.
#[derive(Clone, Default)]
pub struct Commission {
    pub suite: String,
    pub paths: Vec<String>,
    pub files: Option<Vec<String>>,
    pub exclude: Vec<String>,
    pub filters: Vec<Filter>,
    pub part_count: usize,
    pub controller: Option<PathBuf>,
    pub terminal: Option<Terminal>,
}

/// Only `missing_gpus: run` lets a run get this far with a need that exceeds `largest_lease`.
pub fn request_for(need: &Need, largest_lease: u32) -> Request {
    Request {
        gpus: need.gpus.min(largest_lease),
        memory: need.memory,
        exclusive: need.exclusive,
        locks: need.locks.clone(),
    }
}

impl<'s> Seat<'s> {
    pub fn new(session: &'s Session<'s>, number: usize, folder: PathBuf) -> Self {
        Self {
            session,
            number,
            folder,
            ports: None,
            lease: None,
            sandbox: None,
            has_own_network: false,
            workers_started: 0,
        }
    }

    /// Takes the lease, and whatever else its need asks for.
    pub fn equip(&mut self, lease: Lease, need: &Need) -> Result<()> {
        if self.ports.is_none() {
            let ports = Ports::lease(ports_needed(&self.session.project.config))?;
            let artifacts = self.folder.join(RunFolder::ARTIFACTS);
            std::fs::create_dir_all(&artifacts)
                .or_machine(|| format!("create {}", artifacts.display()))?;
            let temporary = self.session.scratch(&format!("p{}", self.number))?;
            let variables =
                self.session
                    .variables(part_name(self.number), ports.low(), artifacts, temporary);
            self.ports = Some((ports, variables));
        }
        let sandbox = (need.own_network || need.own_pids)
            .then(|| Sandbox::new(need.own_network, need.own_pids));
        self.sandbox = sandbox.transpose()?;
        self.has_own_network = need.own_network;
        self.lease = Some(lease);
        Ok(())
    }

    /// Labels of the GPUs that it holds.
    pub fn devices(&self) -> Vec<String> {
        self.lease.iter().flat_map(Lease::labels).collect()
    }

    pub fn lease(&self) -> Option<&Lease> {
        self.lease.as_ref()
    }

    pub fn release_gpus(&mut self) {
        self.lease = None;
        self.sandbox = None;
    }

    pub fn release_ports(&mut self) {
        self.ports = None;
    }

    pub fn variables(&self) -> Result<&Variables<'s>> {
        self.ports
            .as_ref()
            .map(|(_, variables)| variables)
            .ok_or_else(|| Error::Machine("a part has no ports".into()))
    }

    /// Puts a tree on the part's GPUs and ports, which its keeper then holds for as long as the tree lives.
    pub fn confine(&self, spec: &mut Spec) {
        spec.holds
            .extend(self.ports.iter().map(|(ports, _)| ports.hold()));
        if let Some(lease) = &self.lease {
            spec.env.extend(
                lease
                    .env()
                    .into_iter()
                    .map(|(name, value)| (name.into(), value.into())),
            );
            spec.holds.extend(lease.holds());
            spec.sandbox = self.sandbox.clone();
        }
    }

    /// The number of the latest worker, counted from 1.
    pub fn worker_number(&self) -> usize {
        self.workers_started
    }

    /// With `stdout`, the worker writes there and not to its log.
    pub fn start_worker(
        &mut self,
        commission: Commission,
        stdout: Option<Stdio>,
        listener: impl Fn(Heard) + Send + 'static,
    ) -> Result<Link> {
        self.workers_started += 1;
        let name = RunFolder::worker_name(self.workers_started);
        let role = Role::Worker {
            part: self.number,
            controller: commission.controller,
            own_network: self.has_own_network,
        };
        let pdb = commission.terminal == Some(Terminal::Debugger);
        let mut invocation = self.session.invocation(
            &commission.suite,
            self.variables()?,
            &self.folder.join(&name),
            role,
            pdb,
        )?;
        self.confine(&mut invocation.spec);
        let start = &mut invocation.start;
        start.paths = commission.paths;
        start.files = commission.files;
        start.exclude = commission.exclude;
        start.filters = commission.filters;
        start.part_count = commission.part_count;
        start.interactive = commission.terminal.is_some();
        Link::open(
            invocation,
            &self.folder,
            RunFolder::worker_log_name(self.workers_started),
            stdout,
            listener,
        )
    }
}
