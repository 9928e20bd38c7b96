//! Starts workers and servers on the resources that a part holds: its folder, ports and GPUs.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use super::process::{ProcessEvent, RunnerProcess};
use crate::error::{Error, OrMachineFault, Result};
use crate::host::gpu::{Lease, Request};
use crate::host::live_output::LiveOutput;
use crate::host::network::ports::Ports;
use crate::host::process::sandbox::{Isolation, Sandbox};
use crate::host::process::tree::TreeSpec;
use crate::host::secrets;
use crate::plan::format::part_name;
use crate::plan::requirement::ResourceNeeds;
use crate::results::run_folder::RunFolder;
use crate::results::uses;
use crate::run::options::Terminal;
use crate::run::session::stage_session::Session;
use crate::run::session::variables::Variables;
use crate::run::session::variables::ports_needed;
use crate::runners::protocol::{Filter, Role};

/// The resources that one part holds on the machine.
pub struct PartResources<'s> {
    session: &'s Session<'s>,
    /// The part's index in the plan.
    part: usize,
    /// The absolute path of the folder for the part's results.
    pub folder: PathBuf,
    /// The part's ports, and the variables that name them. The ports are leased with the part's
    /// first GPUs, and are kept until the part ends.
    ports: Option<(Ports, Variables<'s>)>,
    lease: Option<Lease>,
    /// The namespaces that the part's processes share, if its current tests need any.
    pub sandbox: Option<Arc<Sandbox>>,
    has_own_network: bool,
    workers_started: usize,
}

/// The suite and the files that a worker is to load, and how it is to run.
#[derive(Clone, Default)]
pub struct WorkerSpec {
    pub suite: String,
    /// Where to look for tests. If it is empty, the runner's default applies.
    pub paths: Vec<String>,
    /// The only files and folders to import. `None` imports all that the runner finds.
    pub files: Option<Vec<String>>,
    /// Files and folders that must not be imported.
    pub exclude: Vec<String>,
    /// The worker reports which of its tests each of these filters keeps.
    pub filters: Vec<Filter>,
    /// How many parts the plan has.
    pub part_count: usize,
    /// The socket of the suite's controller, if it has one.
    pub controller: Option<PathBuf>,
    pub terminal: Option<Terminal>,
}

/// The lease to ask for, for tests with this need.
///
/// A need can exceed `largest_lease` only under `missing_gpus: run`. Any other run has failed by
/// now.
pub fn lease_request(need: &ResourceNeeds, largest_lease: u32) -> Request {
    Request {
        gpus: need.gpus.min(largest_lease),
        memory: need.memory,
        exclusive: need.exclusive,
        locks: need.locks.clone(),
    }
}

impl<'s> PartResources<'s> {
    pub fn new(session: &'s Session<'s>, part: usize, folder: PathBuf) -> Self {
        Self {
            session,
            part,
            folder,
            ports: None,
            lease: None,
            sandbox: None,
            has_own_network: false,
            workers_started: 0,
        }
    }

    /// Keeps a lease that was granted, and adds the ports and the sandbox that go with it.
    pub fn accept_lease(&mut self, lease: Lease, need: &ResourceNeeds) -> Result<()> {
        if self.ports.is_none() {
            self.lease_ports()?;
        }
        self.sandbox = if need.own_network || need.own_pids {
            let isolation = Isolation {
                network: need.own_network,
                pid: need.own_pids,
            };
            Some(Sandbox::new(isolation)?)
        } else {
            None
        };
        if let Some((_, variables)) = &mut self.ports {
            variables.gpus = need.gpus;
        }
        self.has_own_network = need.own_network;
        self.lease = Some(lease);
        Ok(())
    }

    /// Also creates the other things that the part's variables name: its folders.
    fn lease_ports(&mut self) -> Result<()> {
        let session = self.session;
        let ports = Ports::lease(ports_needed(&session.project.config))?;
        let artifacts = self.folder.join(RunFolder::ARTIFACTS);
        std::fs::create_dir_all(&artifacts)
            .or_machine_fault(|| format!("create {}", artifacts.display()))?;
        let temporary = session.scratch_folder(&format!("p{}", self.part))?;
        let variables = session.variables_for_part(
            part_name(self.part),
            ports.first_port(),
            artifacts,
            temporary,
        );
        self.ports = Some((ports, variables));
        Ok(())
    }

    /// The labels of the GPUs that the part holds now.
    pub fn gpu_labels(&self) -> Vec<String> {
        let Some(lease) = &self.lease else {
            return Vec::new();
        };
        [lease.labels(), self.session.gpu_labels_on_other_nodes()].concat()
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

    /// Fails before the part's first lease, and after its ports have been released.
    pub fn variables(&self) -> Result<&Variables<'s>> {
        match &self.ports {
            Some((_, variables)) => Ok(variables),
            None => Err(Error::Machine("a part has no ports".into())),
        }
    }

    /// Gives a process the part's GPUs, ports and sandbox. The process's keeper then holds the
    /// leases for as long as the process or any of its descendants lives.
    pub fn assign_to(&self, spec: &mut TreeSpec) {
        if let Some((ports, _)) = &self.ports {
            spec.lease_handles.push(ports.lease_handle());
        }
        if let Some(lease) = &self.lease {
            spec.env.extend(self.session.mask_of(lease));
            spec.lease_handles.extend(lease.holds());
            spec.sandbox = self.sandbox.clone();
        }
    }

    /// Returns a listener for a server's output, which shows it if the run streams its output.
    pub fn stream_server_output(&self, server: &str) -> impl FnMut(&[u8]) + Send + use<> {
        let label = format!("{} {server}", part_name(self.part));
        let live_output = self.session.streams_output.then(|| LiveOutput::new(&label));
        let mut masker = secrets::masked_stream();
        move |output| {
            if let Some(live_output) = &live_output {
                live_output.write(&masker.push(output));
            }
        }
    }

    /// The number of the part's latest worker, counted from 1.
    pub fn worker_number(&self) -> usize {
        self.workers_started
    }

    /// With `terminal_stdout`, the worker writes there instead of to its log.
    pub fn start_worker(
        &mut self,
        worker: WorkerSpec,
        terminal_stdout: Option<Stdio>,
        listener: impl Fn(ProcessEvent) + Send + 'static,
    ) -> Result<RunnerProcess> {
        self.workers_started += 1;
        let number = self.workers_started;
        let role = Role::Worker {
            part: self.part,
            controller: worker.controller,
            own_network: self.has_own_network,
        };
        let mut invocation = self.session.invocation(
            &worker.suite,
            self.variables()?,
            &self.folder.join(RunFolder::worker_name(number)),
            role,
            worker.terminal,
        )?;
        self.assign_to(&mut invocation.spec);
        self.session.trace(
            &mut invocation.spec,
            uses::Role::Worker(worker.suite.clone()),
        )?;
        invocation.start.paths = worker.paths;
        invocation.start.files = worker.files;
        invocation.start.exclude = worker.exclude;
        invocation.start.filters = worker.filters;
        invocation.start.part_count = worker.part_count;
        if self.session.streams_output {
            let live_output = LiveOutput::new(&part_name(self.part));
            invocation.tap = Some(Box::new(move |output| live_output.write(output)));
        }

        tracing::debug!(
            part = self.part,
            number,
            suite = worker.suite,
            gpus = ?self.gpu_labels(),
            "starting a worker"
        );
        let log_name = RunFolder::worker_log_name(number);
        RunnerProcess::start(
            invocation,
            &self.folder,
            log_name,
            terminal_stdout,
            listener,
        )
    }
}
