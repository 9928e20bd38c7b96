//! What one part holds on the machine, and how its servers and worker are started and stopped.

use super::artifacts::ArtifactWatch;
use crate::host::nodes::server::PlacedServer;
use crate::results::uses::Role;
use crate::runners::protocol::OnTimeout;
use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use super::context::RunContext;
use super::message::{PartMessage, PartSender};
use crate::error::Result;
use crate::host::network::endpoint::Endpoint;
use crate::plan::requirement::ServerIndex;
use crate::results::journal::record::Attempt;
use crate::results::journal::span::Span;
use crate::results::perf::rules::sampling::Samples;
use crate::results::report::github;
use crate::results::run_folder::RunFolder;
use crate::run::schedule::indexes::{NeedIndex, SuiteIndex, TestIndex};
use crate::run::schedule::workload::WorkerFiles;
use crate::run::worker::diagnose::GRACE;
use crate::run::worker::diagnose::diagnose_and_kill;
use crate::run::worker::leaks::Timeline;
use crate::run::worker::part_resources::{PartResources, WorkerSpec};
use crate::run::worker::process::RunnerProcess;
use crate::run::worker::standalone::StandaloneProcess;
use crate::runners::profiler::recorder::Recorder;
use crate::runners::protocol::{Filter, Order};

/// A part's real lease and processes. The scheduler keeps their states, and decides what they do.
pub struct LivePart<'r> {
    pub context: &'r RunContext<'r>,
    pub sender: PartSender,
    /// A worker that was started before the plan was made, until the scheduler asks for a worker.
    pub early_worker: Option<StandaloneProcess>,
    pub resources: PartResources<'r>,
    pub servers: BTreeMap<ServerIndex, LiveServer>,
    pub worker: Option<LiveWorker>,
    pub open_profile: Option<OpenProfile>,
    /// The samples so far of the benchmarks that need more.
    pub samples: BTreeMap<TestIndex, Samples>,
    pub artifacts: ArtifactWatch,
    pub suite_of_last_test: Option<SuiteIndex>,
    /// For each server of the latest test, the length of its log when that test began.
    log_lengths_at_test_start: BTreeMap<ServerIndex, u64>,
}

/// A server whose process tree has not gone yet.
pub struct LiveServer {
    process: PlacedServer,
    /// The length of the log before this start. All starts of a server append to one log.
    pub log_start: u64,
    /// When the server started, one of its ports had connections in `TIME_WAIT`.
    pub port_was_in_time_wait: bool,
}

/// A worker whose process tree has not gone yet.
pub struct LiveWorker {
    pub process: RunnerProcess,
    pub suite: SuiteIndex,
    pub need: NeedIndex,
    pub files: WorkerFiles,
    pub unusable: Vec<UnusableNode>,
    /// The planned tests that the worker did not collect. The scheduler gets them once it is ready.
    pub missing: BTreeMap<TestIndex, Attempt>,
    pub running: Option<TestIndex>,
    pub timeline: Timeline,
    /// Why the worker is exiting, if it has said so or we know more than its exit status will tell.
    pub exit_reason: Option<String>,
}

/// A file or folder that yields no tests, because its import failed or skipped.
pub struct UnusableNode {
    /// "" stands for the whole suite.
    pub node: String,
    /// The attempt to record for each test that is planned in the node, with no id yet.
    pub attempt: Attempt,
}

/// The profile that a part's servers are recording.
pub struct OpenProfile {
    pub test: TestIndex,
    /// The profilers that have not failed to start.
    pub recorders: Vec<Recorder>,
    /// The test has run and did not skip, so the profilers should have recorded something.
    pub test_has_run: bool,
}

impl<'r> LivePart<'r> {
    pub fn new(
        context: &'r RunContext<'r>,
        sender: PartSender,
        resources: PartResources<'r>,
        early_worker: Option<StandaloneProcess>,
    ) -> Self {
        Self {
            context,
            sender,
            early_worker,
            resources,
            servers: BTreeMap::new(),
            worker: None,
            open_profile: None,
            samples: BTreeMap::new(),
            artifacts: ArtifactWatch::default(),
            suite_of_last_test: None,
            log_lengths_at_test_start: BTreeMap::new(),
        }
    }

    pub fn release_lease(&mut self) {
        // An early worker that was never used runs on these GPUs. Dropping it waits for its exit.
        self.early_worker = None;
        self.resources.release_gpus();
    }

    pub fn start_server(&mut self, server: ServerIndex) -> Result<()> {
        let variables = self.resources.variables()?;
        let mut launch = self
            .context
            .session
            .server_launch(server.index(), variables);
        if let Some(recorder) = self.recorder(server) {
            recorder.prepare(&mut launch.spec);
        }
        self.resources.assign_to(&mut launch.spec);
        self.context
            .session
            .trace(&mut launch.spec, Role::Server(server.index()))?;

        let log_start = self.server_log_length(server);
        let host = *launch.address.ip();
        let port_was_in_time_wait = variables.ports(server.index()).any(|port| {
            self.endpoint(SocketAddrV4::new(host, port))
                .has_lingering_connections()
        });

        let sender = self.sender.clone();
        let on_event = move |event| sender.send(PartMessage::Server(server, event));
        let log = self.server_log_path(server);
        let name = &self.context.workload.servers[server].name;
        let listener = self.resources.stream_server_output(name);
        let live = LiveServer {
            process: PlacedServer::start(launch, &log, listener, on_event)?,
            log_start,
            port_was_in_time_wait,
        };
        self.servers.insert(server, live);
        Ok(())
    }

    pub fn stop_server(&self, server: ServerIndex, longest_grace: Duration) {
        if let Some(live) = self.servers.get(&server) {
            let grace = self.context.config().servers[server.index()].grace.0;
            live.process.stop(grace.min(longest_grace));
        }
    }

    /// Whether one of the latest test's servers is exiting.
    pub fn has_dying_server(&self) -> bool {
        self.log_lengths_at_test_start
            .keys()
            .filter_map(|server| self.servers.get(server))
            .any(|live| live.process.is_dying())
    }

    /// Returns `None` unless this run profiles the server.
    pub fn recorder(&self, server: ServerIndex) -> Option<Recorder> {
        let profiler = self.context.session.server_profiler(server)?;
        let variables = self.resources.variables().ok()?;
        Some(Recorder {
            server: self.context.workload.servers[server].name.clone(),
            profiler,
            endpoint: self.endpoint(variables.server_address(server.index())),
            artifacts: variables.artifacts.clone(),
        })
    }

    fn endpoint(&self, address: SocketAddrV4) -> Endpoint {
        Endpoint {
            address,
            sandbox: self.resources.sandbox.clone(),
        }
    }

    pub fn server_log_name(&self, server: ServerIndex) -> String {
        RunFolder::server_log_name(&self.context.workload.servers[server].name)
    }

    fn server_log_path(&self, server: ServerIndex) -> PathBuf {
        self.resources.folder.join(self.server_log_name(server))
    }

    fn server_log_length(&self, server: ServerIndex) -> u64 {
        if let Some(live) = self.servers.get(&server) {
            live.process.log.sync();
        }
        let metadata = self.server_log_path(server).metadata();
        metadata.map_or(0, |metadata| metadata.len())
    }

    /// The server's log from the offset `start` on, unless that is empty.
    pub fn server_log_since(&self, server: ServerIndex, start: u64) -> Option<Span> {
        let end = self.server_log_length(server);
        (start < end).then(|| Span {
            file: self.server_log_name(server),
            start,
            end,
        })
    }

    /// What the latest test's servers have logged since that test began, by server name.
    pub fn server_logs_of_last_test(&self) -> BTreeMap<String, Span> {
        let mut logs = BTreeMap::new();
        for (&server, &start) in &self.log_lengths_at_test_start {
            if let Some(span) = self.server_log_since(server, start) {
                logs.insert(self.context.workload.servers[server].name.clone(), span);
            }
        }
        logs
    }

    /// Starts a worker, or takes over the early worker if there is one.
    pub fn start_worker(
        &mut self,
        suite: SuiteIndex,
        need: NeedIndex,
        files: WorkerFiles,
        filters: Vec<Filter>,
    ) -> Result<()> {
        self.discard_metrics();
        let sender = self.sender.clone();
        let on_message = move |message| sender.send(PartMessage::Worker(Box::new(message)));
        let process = match self.early_worker.take() {
            Some(worker) => worker.hand_over(on_message),
            None => {
                let spec = self.worker_spec(suite, &files, filters);
                let stdout = self.worker_stdout();
                self.resources.start_worker(spec, stdout, on_message)?
            }
        };
        let shares_our_pid_namespace = !self.context.workload.needs[need].own_pids;
        self.worker = Some(LiveWorker {
            process,
            suite,
            need,
            files,
            unusable: Vec::new(),
            missing: BTreeMap::new(),
            running: None,
            timeline: Timeline::new(shares_our_pid_namespace),
            exit_reason: None,
        });
        Ok(())
    }

    fn worker_spec(
        &self,
        suite: SuiteIndex,
        files: &WorkerFiles,
        filters: Vec<Filter>,
    ) -> WorkerSpec {
        let mut spec = self.context.worker_specs[suite].clone();
        spec.filters = filters;
        if let WorkerFiles::Only(files) = files {
            let workload = self.context.workload;
            let names = files.iter().map(|&file| workload.files[file].name.clone());
            spec.files = Some(names.collect());
        }
        spec
    }

    /// Where a worker on the terminal writes its stdout. `None` sends the output to the worker's
    /// log.
    fn worker_stdout(&self) -> Option<Stdio> {
        let options = self.context.options;
        options.terminal?;
        // GitHub must not take a line that a test prints for a workflow command.
        github::stop_commands();
        if options.json || github::is_in_actions() {
            Some(std::io::stderr().into())
        } else {
            Some(Stdio::inherit())
        }
    }

    pub fn run_test(&mut self, test: TestIndex, next: Option<TestIndex>) {
        let context = self.context;
        self.log_lengths_at_test_start = context.workload.tests[test]
            .servers
            .iter()
            .map(|&server| (server, self.server_log_length(server)))
            .collect();
        self.artifacts.begin_test(&self.artifacts_folder());
        if let Some(worker) = &mut self.worker {
            self.suite_of_last_test = Some(worker.suite);
            worker.running = Some(test);
            worker.timeline.begin(Some(test));
            worker.process.send(&Order::Run {
                test: context.test_name(test).to_owned(),
                next: next.map(|next| context.test_name(next).to_owned()),
            });
        }
    }

    pub fn artifacts_folder(&self) -> PathBuf {
        self.resources.folder.join(RunFolder::ARTIFACTS)
    }

    pub fn finish_worker(&mut self) {
        if let Some(worker) = &mut self.worker {
            worker.timeline.begin(None);
            worker.process.send(&Order::Finish);
        }
    }

    pub fn kill_worker(&self) {
        if let Some(worker) = &self.worker {
            worker.process.tree.stop(GRACE);
        }
    }

    /// Before the kill, the message, the stacks and the suite's `on_timeout` go to the worker's
    /// output.
    pub fn kill_hung_worker(&self, message: String) {
        let Some(worker) = &self.worker else {
            return;
        };
        let command = &self.context.suite_config(worker.suite).on_timeout;
        let argv = match self.resources.variables() {
            Ok(variables) => variables.expand_all(command, None),
            Err(_) => Vec::new(),
        };
        let cwd = self.context.session.project.root.clone();
        diagnose_and_kill(&worker.process, message, OnTimeout { argv, cwd });
    }
}
