//! What one part holds on the machine, and the effects that change it.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::mpsc::Sender;
use std::time::Duration;

use super::profiles::Take;
use super::{Message, Shared};
use crate::error::Result;
use crate::host::network::endpoint::Endpoint;
use crate::host::network::server::Server;
use crate::results::journal::record::Attempt;
use crate::results::journal::span::Span;
use crate::results::perf::sampling::Samples;
use crate::results::report::github;
use crate::results::run_folder::RunFolder;
use crate::run::schedule::work::{FileIx, NeedIx, PartIx, ServerIx, SuiteIx, TestIx};
use crate::run::worker::diagnose::{GRACE, OnTimeout, end_hung};
use crate::run::worker::leaks::Timeline;
use crate::run::worker::link::Link;
use crate::run::worker::seat::Seat;
use crate::run::worker::watched::Watched;
use crate::runners::profiler::recorder::Recorder;
use crate::runners::protocol::{Filter, Order};

pub struct Part<'r> {
    pub shared: &'r Shared<'r>,
    pub index: PartIx,
    pub outbox: Sender<Message>,
    /// Its first worker, if that started before the plan was made and has not been called for yet.
    pub early_worker: Option<Watched>,
    pub seat: Seat<'r>,
    pub servers: BTreeMap<ServerIx, LiveServer>,
    pub worker: Option<Worker>,
    pub take: Option<Take>,
    /// Of the benchmarks that want more.
    pub samples: BTreeMap<TestIx, Samples>,
    /// How long each server's log was when the current test began.
    log_marks: BTreeMap<ServerIx, u64>,
}

pub struct LiveServer {
    pub server: Server,
    /// How long its log was before this start.
    pub log_start: u64,
    /// As it started, closed connections were still on one of its ports.
    pub port_lingered: bool,
}

pub struct Worker {
    pub link: Link,
    pub suite: SuiteIx,
    pub need: NeedIx,
    /// `None` is all of its suite's.
    pub files: Option<Vec<FileIx>>,
    /// The files that yield no tests, each with the ending of the tests that are planned in it.
    pub unusable: Vec<(String, Attempt)>,
    /// The planned tests that it has not found, from its collection until it is ready.
    pub missing: BTreeMap<TestIx, Attempt>,
    pub running: Option<TestIx>,
    pub timeline: Timeline,
    /// Why it is dying, where it has said so or we know better than its exit status.
    pub complaint: Option<String>,
}

impl<'r> Part<'r> {
    pub fn new(
        shared: &'r Shared<'r>,
        index: PartIx,
        seat: Seat<'r>,
        early_worker: Option<Watched>,
        outbox: Sender<Message>,
    ) -> Self {
        Self {
            shared,
            index,
            outbox,
            early_worker,
            seat,
            servers: BTreeMap::new(),
            worker: None,
            take: None,
            samples: BTreeMap::new(),
            log_marks: BTreeMap::new(),
        }
    }

    pub fn release(&mut self) {
        self.early_worker = None;
        self.seat.release_gpus();
    }

    pub fn log_name(&self, server: ServerIx) -> String {
        RunFolder::server_log_name(&self.shared.work.servers[server].name)
    }

    fn log_length(&self, server: ServerIx) -> u64 {
        if let Some(live) = self.servers.get(&server) {
            live.server.log.sync();
        }
        self.seat
            .folder
            .join(self.log_name(server))
            .metadata()
            .map_or(0, |about| about.len())
    }

    pub fn log_since(&self, server: ServerIx, start: u64) -> Option<Span> {
        let end = self.log_length(server);
        (start < end).then(|| Span {
            file: self.log_name(server),
            start,
            end,
        })
    }

    /// What its servers logged since the last test began.
    pub fn recent_server_logs(&self) -> BTreeMap<String, Span> {
        let span = |(&server, &start): (&ServerIx, &u64)| {
            Some((
                self.shared.work.servers[server].name.clone(),
                self.log_since(server, start)?,
            ))
        };
        self.log_marks.iter().filter_map(span).collect()
    }

    /// Whether one of the last test's servers is on its way out.
    pub fn has_dying_server(&self) -> bool {
        self.log_marks
            .keys()
            .filter_map(|server| self.servers.get(server))
            .any(|live| live.server.is_dying())
    }

    /// For a server that this run profiles.
    pub fn recorder(&self, index: ServerIx) -> Option<Recorder> {
        let (profiler, variables) = (
            self.shared.session.profiler(index)?,
            self.seat.variables().ok()?,
        );
        let endpoint = Endpoint {
            port: variables.port(index),
            sandbox: self.seat.sandbox.clone(),
        };
        let server = self.shared.work.servers[index].name.clone();
        Some(Recorder {
            server,
            profiler,
            endpoint,
            artifacts: variables.artifacts.clone(),
        })
    }

    pub fn start_server(&mut self, index: ServerIx) -> Result<()> {
        let variables = self.seat.variables()?;
        let (mut spec, ready) = self.shared.session.server(index, variables);
        self.recorder(index)
            .iter()
            .for_each(|recorder| recorder.prepare(&mut spec));
        self.seat.confine(&mut spec);
        let (part, outbox, log_start) = (self.index, self.outbox.clone(), self.log_length(index));
        let tell = move |event| drop(outbox.send(Message::Server(part, index, event)));
        let first_port = variables.port(index);
        let port_lingered = (first_port..variables.port(index + 1)).any(|port| {
            Endpoint {
                port,
                sandbox: self.seat.sandbox.clone(),
            }
            .has_lingering_connections()
        });
        let server = Server::start(
            spec,
            first_port,
            ready,
            &self.seat.folder.join(self.log_name(index)),
            tell,
        )?;
        self.servers.insert(
            index,
            LiveServer {
                server,
                log_start,
                port_lingered,
            },
        );
        Ok(())
    }

    pub fn stop_server(&self, index: ServerIx, longest_grace: Duration) {
        if let Some(live) = self.servers.get(&index) {
            live.server.stop(
                self.shared.session.project.config.servers[index]
                    .grace
                    .0
                    .min(longest_grace),
            );
        }
    }

    pub fn start_worker(
        &mut self,
        suite: SuiteIx,
        need: NeedIx,
        files: Option<Vec<FileIx>>,
        filters: Vec<Filter>,
    ) -> Result<()> {
        self.discard_metrics();
        let Shared {
            work,
            options,
            commissions,
            ..
        } = self.shared;
        let part = self.index;
        let outbox = self.outbox.clone();
        let tell = move |heard| drop(outbox.send(Message::Worker(part, Box::new(heard))));
        let link = match self.early_worker.take() {
            Some(worker) => worker.hand_over(tell),
            None => {
                let mut commission = commissions[suite].clone();
                commission.filters = filters;
                if let Some(files) = &files {
                    commission.files = Some(
                        files
                            .iter()
                            .map(|&file| work.files[file].name.clone())
                            .collect(),
                    );
                }
                let stdout = options.terminal.map(|_| {
                    github::stop_commands();
                    if options.json || github::is_here() {
                        std::io::stderr().into()
                    } else {
                        Stdio::inherit()
                    }
                });
                self.seat.start_worker(commission, stdout, tell)?
            }
        };
        self.worker = Some(Worker {
            link,
            suite,
            need,
            files,
            unusable: Vec::new(),
            missing: BTreeMap::new(),
            running: None,
            timeline: Timeline::new(!work.needs[need].own_pids),
            complaint: None,
        });
        Ok(())
    }

    pub fn run(&mut self, test: TestIx, next: Option<TestIx>) {
        let servers = &self.shared.work.tests[test].servers;
        self.log_marks = servers
            .iter()
            .map(|&server| (server, self.log_length(server)))
            .collect();
        let name = |test| self.shared.native_id(test).to_owned();
        if let Some(worker) = &mut self.worker {
            worker.running = Some(test);
            worker.timeline.begin(Some(test));
            worker.link.send(&Order::Run {
                test: name(test),
                next: next.map(name),
            });
        }
    }

    pub fn finish_worker(&mut self) {
        if let Some(worker) = &mut self.worker {
            worker.timeline.begin(None);
            worker.link.send(&Order::Finish);
        }
    }

    pub fn kill_worker(&mut self, hung: Option<String>) {
        let (project, Some(worker)) = (self.shared.session.project, &self.worker) else {
            return;
        };
        let Some(what) = hung else {
            return worker.link.tree.stop(GRACE);
        };
        let words = &project.config.suites[worker.suite].on_timeout;
        let argv = self
            .seat
            .variables()
            .map(|variables| variables.expand_all(words, None))
            .unwrap_or_default();
        end_hung(
            &worker.link,
            what,
            OnTimeout {
                argv,
                cwd: project.root.clone(),
            },
        );
    }
}
