//! What one part holds on the machine, and the effects that change it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use super::conductor::{Message, Shared};
use super::diagnose::{GRACE, OnTimeout, end_hung};
use super::execute::Terminal;
use super::leaks::Timeline;
use super::link::Link;
use super::profiles::Take;
use super::session::Role;
use super::variables::{Variables, ports_needed};
use crate::error::{Error, OrMachine, Result};
use crate::journal::record::{Attempt, Span};
use crate::machine::endpoint::Endpoint;
use crate::machine::gpu::Lease;
use crate::machine::ports::Ports;
use crate::machine::recorder::Recorder;
use crate::machine::sandbox::Sandbox;
use crate::machine::server::Server;
use crate::machine::tree::Spec;
use crate::perf::sampling::Samples;
use crate::plan::needs::Need;
use crate::report::github;
use crate::runner::protocol::{Filter, Order, Start};
use crate::schedule::work::{FileIx, PartIx, ServerIx, SuiteIx, TestIx};

pub struct Part<'r> {
    pub shared: &'r Shared<'r>,
    pub index: PartIx,
    /// Absolute.
    pub folder: PathBuf,
    pub outbox: Sender<Message>,
    /// Leased with the part's first GPUs, and kept to its end.
    ports: Option<(Ports, Variables<'r>)>,
    lease: Option<(Lease, Option<Arc<Sandbox>>)>,
    pub servers: BTreeMap<ServerIx, LiveServer>,
    pub worker: Option<Worker>,
    pub take: Option<Take>,
    workers_started: usize,
    /// Of the benchmarks that want more.
    pub samples: BTreeMap<TestIx, Samples>,
    /// How long each server's log was when the current test began.
    log_marks: BTreeMap<ServerIx, u64>,
}

pub struct LiveServer {
    pub server: Server,
    /// How long its log was before this start.
    pub log_start: u64,
}

pub struct Worker {
    pub link: Link,
    pub suite: SuiteIx,
    /// The files that it is importing, and those of them that yield no tests.
    pub loading: Vec<FileIx>,
    pub unusable: Vec<(String, Attempt)>,
    pub running: Option<TestIx>,
    pub timeline: Timeline,
    /// Why it is dying, where it has said so or we know better than its exit status.
    pub complaint: Option<String>,
}

impl<'r> Part<'r> {
    pub fn new(shared: &'r Shared<'r>, index: PartIx, folder: PathBuf, outbox: Sender<Message>) -> Self {
        let (ports, lease, servers, worker, take, samples, workers_started, log_marks) = Default::default();
        Self { shared, index, folder, outbox, ports, lease, servers, worker, take, samples, workers_started, log_marks }
    }

    pub fn name(&self) -> &'r str {
        &self.shared.work.parts[self.index].name
    }

    /// Takes the lease, and whatever else its need asks for.
    pub fn equip(&mut self, lease: Lease, need: &Need) -> Result<()> {
        let session = self.shared.session;
        if self.ports.is_none() {
            let (ports, artifacts) =
                (Ports::lease(ports_needed(&session.project.config))?, self.folder.join("artifacts"));
            std::fs::create_dir_all(&artifacts).or_machine(|| format!("create {}", artifacts.display()))?;
            let temporary = session.scratch(&self.name().replace("part", "p"))?;
            let variables = session.variables(self.name().to_owned(), ports.low(), artifacts, temporary);
            self.ports = Some((ports, variables));
        }
        let sandbox = (need.own_network || need.own_pids).then(|| Sandbox::new(need.own_network, need.own_pids));
        self.lease = Some((lease, sandbox.transpose()?));
        Ok(())
    }

    pub fn release(&mut self) {
        self.lease = None;
    }

    pub fn finish(&mut self) {
        self.ports = None;
    }

    fn variables(&self) -> Result<&Variables<'r>> {
        self.ports.as_ref().map(|(_, variables)| variables).ok_or_else(|| Error::Machine("a part has no ports".into()))
    }

    /// Puts a tree on the part's GPUs and ports, which its keeper then holds for as long as the tree lives.
    fn confine(&self, spec: &mut Spec) {
        spec.holds.extend(self.ports.iter().map(|(ports, _)| ports.hold()));
        if let Some((lease, sandbox)) = &self.lease {
            spec.env.extend(lease.env().into_iter().map(|(name, value)| (name.into(), value.into())));
            spec.holds.extend(lease.holds());
            spec.sandbox = sandbox.clone();
        }
    }

    pub fn log_name(&self, server: ServerIx) -> String {
        format!("server-{}.log", self.shared.work.servers[server].name)
    }

    fn log_length(&self, server: ServerIx) -> u64 {
        self.folder.join(self.log_name(server)).metadata().map_or(0, |about| about.len())
    }

    pub fn log_since(&self, server: ServerIx, start: u64) -> Option<Span> {
        let end = self.log_length(server);
        (start < end).then(|| Span { file: self.log_name(server), start, end })
    }

    /// What its servers logged since the last test began.
    pub fn recent_server_logs(&self) -> BTreeMap<String, Span> {
        let span = |(&server, &start): (&ServerIx, &u64)| {
            Some((self.shared.work.servers[server].name.clone(), self.log_since(server, start)?))
        };
        self.log_marks.iter().filter_map(span).collect()
    }

    /// Whether one of the last test's servers is on its way out.
    pub fn has_dying_server(&self) -> bool {
        self.log_marks.keys().filter_map(|server| self.servers.get(server)).any(|live| live.server.is_dying())
    }

    /// For a server that this run profiles.
    pub fn recorder(&self, index: ServerIx) -> Option<Recorder> {
        let (profiler, variables) = (self.shared.session.profiler(index)?, self.variables().ok()?);
        let endpoint = Endpoint { port: variables.port(index), sandbox: self.lease.as_ref()?.1.clone() };
        let server = self.shared.work.servers[index].name.clone();
        Some(Recorder { server, profiler, endpoint, artifacts: variables.artifacts.clone() })
    }

    pub fn start_server(&mut self, index: ServerIx) -> Result<()> {
        let variables = self.variables()?;
        let (mut spec, ready) = self.shared.session.server(index, variables);
        self.recorder(index).iter().for_each(|recorder| recorder.prepare(&mut spec));
        self.confine(&mut spec);
        let (part, outbox, log_start) = (self.index, self.outbox.clone(), self.log_length(index));
        let tell = move |event| drop(outbox.send(Message::Server(part, index, event)));
        let server = Server::start(spec, variables.port(index), ready, &self.folder.join(self.log_name(index)), tell)?;
        self.servers.insert(index, LiveServer { server, log_start });
        Ok(())
    }

    pub fn stop_server(&self, index: ServerIx, longest_grace: Duration) {
        if let Some(live) = self.servers.get(&index) {
            live.server.stop(self.shared.session.project.config.servers[index].grace.0.min(longest_grace));
        }
    }

    pub fn start_worker(&mut self, suite: SuiteIx, files: Vec<FileIx>, filters: Vec<Filter>) -> Result<()> {
        self.workers_started += 1;
        self.discard_metrics();
        let Shared { session, plan, work, options, .. } = self.shared;
        let (name, worker) = (&work.suites[suite].name, format!("worker-{}", self.workers_started));
        let role = if options.terminal == Some(Terminal::Debugger) { Role::Debugger } else { Role::Worker };
        let (mut spec, start) = session.invocation(name, self.variables()?, &self.folder.join(&worker), role)?;
        self.confine(&mut spec);
        let terminal = options.terminal.map(|_| {
            github::stop_commands();
            if options.json || github::is_here() { std::io::stderr().into() } else { Stdio::inherit() }
        });
        let (part, outbox) = (self.index, self.outbox.clone());
        let on_death = outbox.clone();
        spec.on_leader_end = Some(Box::new(move |_| drop(on_death.send(Message::WorkerDied(part)))));
        let tell = move |heard| drop(outbox.send(Message::Worker(part, Box::new(heard))));
        let timeline = Timeline::new(!spec.sandbox.as_ref().is_some_and(|sandbox| sandbox.has_own_pids()));
        let link = Link::open(spec, &self.folder, format!("{worker}.log"), terminal, tell)?;
        let about = &session.project.config.suites[suite];
        // With no context, each of these is a file, whose import may kill a worker as it did the collection.
        let unimportable =
            plan.unimportable.iter().filter(|_| about.import_all && session.stage.config.context.is_none());
        link.send(&Order::Start(Start {
            paths: plan.suites.get(name).cloned().unwrap_or_default(),
            files: Some(self.file_names(&files)),
            import_all: about.import_all,
            exclude: unimportable.filter_map(|file| Some(file.id.strip_prefix(&about.prefix)?.to_owned())).collect(),
            filters,
            interactive: options.terminal.is_some(),
            ..start
        }));
        self.worker = Some(Worker {
            link,
            suite,
            loading: files,
            unusable: Vec::new(),
            running: None,
            timeline,
            complaint: None,
        });
        Ok(())
    }

    fn file_names(&self, files: &[FileIx]) -> Vec<String> {
        files.iter().map(|&file| self.shared.work.files[file].name.clone()).collect()
    }

    pub fn load(&mut self, files: Vec<FileIx>) {
        let order = Order::Load { files: self.file_names(&files) };
        if let Some(worker) = &mut self.worker {
            worker.loading = files;
            worker.link.send(&order);
        }
    }

    pub fn run(&mut self, test: TestIx, next: Option<TestIx>) {
        let servers = &self.shared.work.tests[test].servers;
        self.log_marks = servers.iter().map(|&server| (server, self.log_length(server))).collect();
        let name = |test| self.shared.native_id(test).to_owned();
        if let Some(worker) = &mut self.worker {
            worker.running = Some(test);
            worker.timeline.begin(Some(test));
            worker.link.send(&Order::Run { test: name(test), next: next.map(name) });
        }
    }

    pub fn finish_worker(&mut self) {
        if let Some(worker) = &mut self.worker {
            worker.timeline.begin(None);
            worker.link.send(&Order::Finish);
        }
    }

    pub fn kill_worker(&mut self, hung: Option<String>) {
        let (project, Some(worker)) = (self.shared.session.project, &self.worker) else { return };
        let Some(what) = hung else { return worker.link.tree.stop(GRACE) };
        let words = &project.config.suites[worker.suite].on_timeout;
        let argv = self.variables().map(|variables| variables.expand_all(words, None)).unwrap_or_default();
        end_hung(&worker.link, what, OnTimeout { argv, cwd: project.root.clone() });
    }
}
