//! What each event means for a part: who is blamed, what is tried again, what is given up.

use std::time::Duration;

use super::events::{Departure, Outcome, PartEvent};
use super::state::{
    Kill, Lease, Running, ServerFailure, ServerState, Turn, Worker, WorkerState, spell,
};
use super::work::{ServerIx, TestIx};
use crate::results::journal::fault::Severity;
use crate::results::journal::record::{Attempt, Record};
use crate::results::journal::span::Span;
use crate::results::verdict::outcome_under;
use crate::run::FaultCode;
use crate::runners::ending::Ending;

/// How often a worker or a server may die before it has served a test.
const STARTS: u32 = 3;
/// A client sees its connection break a moment before the server's process has ended.
const SERVER_DEATH_LAG: Duration = Duration::from_millis(250);
/// A killed process can take this long to give back its memory.
const SERVER_EXIT: Duration = Duration::from_secs(30);
/// Linux keeps a closed connection for 60 s, and its timer may fire a few seconds late.
const TIME_WAIT: Duration = Duration::from_secs(65);

impl Turn<'_, '_> {
    pub fn hear(&mut self, event: PartEvent) {
        match event {
            PartEvent::Granted => {
                if let Lease::Asked(need) = self.part.lease {
                    self.part.lease = Lease::Held(need);
                }
            }
            PartEvent::Refused(reason) => self.refused(reason),
            PartEvent::ServerReady(server) => self.server_ready(server),
            PartEvent::ServerDied(server, how) => self.server_died(server, &how),
            PartEvent::ServerGone {
                server,
                log,
                port_lingered,
            } => self.server_gone(server, log, port_lingered),
            PartEvent::MemoryChecked { is_back } => self.memory_checked(is_back),
            PartEvent::Importing(node) => {
                let deadline = self.watch(self.work.policy.import_timeout).deadline;
                if let Some(Worker {
                    state: WorkerState::Loading { watch, importing },
                    ..
                }) = &mut self.part.worker
                {
                    (watch.deadline, *importing) = (deadline, node);
                }
            }
            PartEvent::Loaded { took, missing } => {
                let Some(worker) = &mut self.part.worker else {
                    return;
                };
                let WorkerState::Loading { .. } = worker.state else {
                    return;
                };
                self.pace.worker_started(took);
                worker.state = WorkerState::Idle;
                worker.missing = missing;
                self.give_up_missing();
            }
            PartEvent::TestWaits => self.restart_test_clock(None),
            PartEvent::TestBegan => {
                let timeout = self
                    .part
                    .running()
                    .and_then(|running| self.work.tests[running.job.test].timeout);
                self.restart_test_clock(timeout);
            }
            PartEvent::TestEnded(outcome) => self.test_ended(outcome),
            PartEvent::ProfilersAnswered => self.profilers_answered(),
            PartEvent::WorkerDied => self.worker_died(),
            PartEvent::WorkerGone(departure) => self.worker_gone(departure),
        }
    }

    fn restart_test_clock(&mut self, timeout: Option<Duration>) {
        let watch = self.watch(timeout);
        if let Some(Worker {
            state: WorkerState::Running(running),
            ..
        }) = &mut self.part.worker
        {
            running.watch = watch;
        }
    }

    pub fn give_up_missing(&mut self) {
        let missing = self
            .part
            .worker
            .as_ref()
            .map(|worker| worker.missing.clone())
            .unwrap_or_default();
        self.give_up(|test| missing.get(&test).cloned());
    }

    /// Ends the queued tests for which `affected` holds, all in one way.
    fn abandon(&mut self, like: &Attempt, affected: impl Fn(TestIx) -> bool) -> usize {
        self.part.troubled = true;
        let tests = &self.work.tests;
        self.give_up(|test| {
            affected(test).then(|| Attempt {
                test: tests[test].id.to_string(),
                ..like.clone()
            })
        })
    }

    fn refused(&mut self, reason: String) {
        let Lease::Asked(need) = self.part.lease else {
            return;
        };
        let tests = &self.work.tests;
        self.part.lease = Lease::None;
        self.fault(FaultCode::Machine, Severity::Machine, reason.clone(), None);
        self.abandon(&Attempt::new("", Ending::NotRun, Some(reason)), |test| {
            tests[test].need == need
        });
    }

    fn server_ready(&mut self, server: ServerIx) {
        let ServerState::Starting(watch) = self.part.servers[server].state else {
            return;
        };
        let (took_s, about) = (
            (self.now - watch.since).as_secs_f64(),
            &self.work.servers[server],
        );
        self.part.servers[server].state = ServerState::Up;
        self.pace.group_cost(about.group, took_s);
        self.record(Record::ServerReady {
            server: about.name.clone(),
            took_s,
        });
    }

    fn server_died(&mut self, server: ServerIx, how: &str) {
        let name = &self.work.servers[server].name;
        let failure = match self.part.servers[server].state.clone() {
            ServerState::Down | ServerState::AwaitingPort(_) | ServerState::Ending(_) => return,
            ServerState::Starting(_) => Some(ServerFailure::DiedStarting(format!(
                "server {name} {how} before it was ready"
            ))),
            ServerState::Up
                if self
                    .doom_running_test(server, format!("server {name} {how} during this test")) =>
            {
                None
            }
            ServerState::Up if self.part.servers[server].deaths + 1 >= STARTS => {
                Some(ServerFailure::Unusable(format!(
                    "server {name} {how} after each of {STARTS} starts"
                )))
            }
            ServerState::Up => Some(ServerFailure::Unblamed(format!(
                "server {name} {how} while no test used it"
            ))),
        };
        self.part.servers[server].deaths += 1;
        self.part.servers[server].state = ServerState::Ending(failure);
    }

    fn doom_running_test(&mut self, server: ServerIx, reason: String) -> bool {
        let patience = self.watch(self.work.policy.patience).deadline;
        let running = match self.part.worker.as_mut().map(|worker| &mut worker.state) {
            Some(WorkerState::Running(running) | WorkerState::Killed(Kill::HungTest(running))) => {
                running
            }
            _ => return false,
        };
        let uses_it = self.work.tests[running.job.test].servers.contains(&server);
        if uses_it {
            running.doomed.get_or_insert(reason);
            let limit = if running.held.is_some() {
                Some(self.now)
            } else {
                patience
            };
            running.watch.deadline = running.watch.deadline.into_iter().chain(limit).min();
        }
        uses_it
    }

    fn server_gone(&mut self, server: ServerIx, log: Option<Span>, port_lingered: bool) {
        let state = std::mem::take(&mut self.part.servers[server].state);
        self.record(Record::ServerGone {
            server: self.work.servers[server].name.clone(),
        });
        self.note_tree_gone();
        match state {
            ServerState::Ending(Some(ServerFailure::DiedStarting(reason)))
                if port_lingered && self.part.servers[server].deaths < STARTS =>
            {
                self.part.servers[server].state = ServerState::AwaitingPort(self.now + TIME_WAIT);
                let reason =
                    format!("a minute, until closed connections have left its port: {reason}");
                self.record(Record::Waiting { reason });
            }
            ServerState::Ending(Some(
                ServerFailure::DiedStarting(reason) | ServerFailure::Unusable(reason),
            )) => {
                let tests = &self.work.tests;
                self.fault(FaultCode::ServerStart, Severity::Error, reason.clone(), log);
                let not_run = Attempt::new("", Ending::NotRun, Some(reason));
                self.abandon(&not_run, |test| tests[test].servers.contains(&server));
            }
            ServerState::Ending(Some(ServerFailure::Unblamed(reason))) => {
                self.fault(FaultCode::ServerDied, Severity::Error, reason, log);
            }
            _ => {}
        }
    }

    fn test_ended(&mut self, outcome: Outcome) {
        // After a kill the result comes too late: the kill's reason stands.
        let Some(Worker {
            state: WorkerState::Running(running),
            ..
        }) = &mut self.part.worker
        else {
            return;
        };
        let has_servers = !self.work.tests[running.job.test].servers.is_empty();
        let suspect = outcome.server_is_dying || outcome.attempt.ending.is_red() && has_servers;
        let (wait, lag) = (
            suspect && running.doomed.is_none(),
            if outcome.server_is_dying {
                SERVER_EXIT
            } else {
                SERVER_DEATH_LAG
            },
        );
        (running.watch.deadline, running.watch.remark_at) = (Some(self.now + lag), None);
        running.held = Some(outcome);
        if !wait {
            self.release_result();
        }
    }

    pub fn release_result(&mut self) {
        let Some(worker) = &mut self.part.worker else {
            return;
        };
        let WorkerState::Running(mut running) =
            std::mem::replace(&mut worker.state, WorkerState::Idle)
        else {
            return;
        };
        let Some(outcome) = running.held.take() else {
            return;
        };
        if outcome.spent {
            (worker.promised, worker.poisoned) = (None, outcome.attempt.ending.is_red());
        }
        if outcome.attempt.provisional && running.doomed.is_none() {
            self.queue_next_sample(&running.job);
        }
        self.conclude(running, outcome.attempt, outcome.retryable);
    }

    fn conclude(&mut self, running: Running, mut attempt: Attempt, retryable: bool) {
        let job = running.job;
        self.pace
            .test_ended(self.work, self.index, job.test, &attempt);
        self.part.tainted |= matches!(attempt.ending, Ending::Crashed | Ending::TimedOut);
        if let Some(reason) = running.doomed {
            attempt.ending = Ending::Failed;
            attempt.reason = Some(reason);
            attempt.provisional = false;
            attempt.server_died = true;
        }
        if outcome_under(self.work.tests[job.test].waiver.as_ref(), &attempt, true).is_red() {
            attempt.will_retry = self.queue_retry(&job, retryable);
            if !attempt.will_retry {
                self.fail_fast();
            }
        }
        self.record(Record::End(Box::new(attempt)));
    }

    /// The time that its leaks take to end must not turn a crash into a timeout.
    fn worker_died(&mut self) {
        let watch = match self.part.worker.as_mut().map(|worker| &mut worker.state) {
            Some(WorkerState::Running(running)) => &mut running.watch,
            Some(WorkerState::Loading { watch, .. } | WorkerState::Ending(watch)) => watch,
            _ => return,
        };
        (watch.deadline, watch.remark_at) = (None, None);
    }

    fn worker_gone(&mut self, departure: Departure) {
        if self
            .part
            .running()
            .is_some_and(|running| running.held.is_some())
        {
            self.release_result();
        }
        let Some(worker) = self.part.worker.take() else {
            return;
        };
        self.note_tree_gone();
        let (suite, how) = (&self.work.suites[worker.suite], &departure.how);
        let unclean = |turn: &mut Self, what: &str| {
            let message = format!(
                "a worker of suite {} {what} after its last test",
                suite.name
            );
            turn.fault(
                FaultCode::UncleanExit,
                suite.unclean_exit,
                message,
                departure.output.clone(),
            );
        };
        match worker.state {
            WorkerState::Running(running) => {
                self.cut_short(
                    running,
                    Ending::Crashed,
                    format!("its process {how} mid-test"),
                    &departure,
                );
            }
            WorkerState::Killed(Kill::HungTest(running)) => {
                let limit = self.work.tests[running.job.test]
                    .timeout
                    .unwrap_or_default();
                self.cut_short(
                    running,
                    Ending::TimedOut,
                    format!("timed out after {}", spell(limit)),
                    &departure,
                );
            }
            WorkerState::Killed(Kill::Stopped(Some(mut running))) => match running.held.take() {
                Some(outcome) => self.conclude(running, outcome.attempt, outcome.retryable),
                None => self.interrupted(&running, &departure),
            },
            WorkerState::Killed(Kill::Stopped(None)) => {}
            WorkerState::Killed(Kill::HungImport(node)) => {
                self.failed_start(worker.suite, node, "timed out", 1, &departure)
            }
            WorkerState::Loading { importing, .. } => {
                self.failed_start(worker.suite, importing, how, STARTS, &departure)
            }
            WorkerState::Idle if !worker.has_run => {
                self.failed_start(worker.suite, None, how, STARTS, &departure)
            }
            _ if worker.poisoned => {}
            WorkerState::Ending(_) if departure.clean => {}
            WorkerState::Killed(Kill::HungExit) => {
                unclean(
                    self,
                    &format!(
                        "had not ended {}",
                        spell(self.work.policy.patience.unwrap_or_default())
                    ),
                );
            }
            WorkerState::Idle | WorkerState::Ending(_) => unclean(self, how),
        }
        self.record(Record::WorkerGone);
    }

    fn unfinished(
        &self,
        running: &Running,
        ending: Ending,
        reason: String,
        departure: &Departure,
    ) -> Attempt {
        Attempt {
            duration_s: (self.now - running.watch.since).as_secs_f64(),
            output: departure.output.clone(),
            ..Attempt::new(&self.work.tests[running.job.test].id, ending, Some(reason))
        }
    }

    fn cut_short(
        &mut self,
        running: Running,
        ending: Ending,
        reason: String,
        departure: &Departure,
    ) {
        let attempt = self.unfinished(&running, ending, reason, departure);
        self.conclude(running, attempt, departure.retryable);
    }

    fn interrupted(&mut self, running: &Running, departure: &Departure) {
        let reason = "the run was stopped while this test ran".to_owned();
        self.record(Record::End(Box::new(self.unfinished(
            running,
            Ending::NotRun,
            reason,
            departure,
        ))));
    }

    /// A worker ended with no test to blame. After enough tries the file that it was importing is, or else the suite.
    fn failed_start(
        &mut self,
        suite: usize,
        node: Option<String>,
        how: &str,
        tries: u32,
        departure: &Departure,
    ) {
        let (work, output) = (self.work, departure.output.clone());
        let when = match node.as_deref() {
            None => "before it ran a test".to_owned(),
            Some("") => "while loading the suite".to_owned(),
            Some(node) => format!("while importing {node}"),
        };
        let reason = format!("a worker of suite {} {how} {when}", work.suites[suite].name);
        self.part.failed_starts += 1;
        if self.part.failed_starts < tries {
            return self.fault(
                FaultCode::WorkerStart,
                Severity::Warning,
                format!("{reason}; trying again"),
                output,
            );
        }
        self.part.failed_starts = 0;
        let failed = Attempt {
            output: output.clone(),
            ..Attempt::new("", Ending::Failed, Some(reason.clone()))
        };
        let needs_node = |test: TestIx| {
            let file = &work.files[work.tests[test].file];
            file.suite == suite
                && node
                    .as_ref()
                    .is_some_and(|node| std::path::Path::new(&file.name).starts_with(node))
        };
        if self.abandon(&failed, needs_node) == 0 {
            self.fault(
                FaultCode::WorkerStart,
                Severity::Error,
                reason.clone(),
                output,
            );
            self.abandon(&Attempt::new("", Ending::NotRun, Some(reason)), |test| {
                work.suite_of(test) == suite
            });
        }
    }
}
