//! The transitions of a part's servers, and who is blamed when one dies.

use std::time::Duration;

use super::machine::PartMachine;
use super::state::{KillReason, MAX_STARTS, ServerFailure, ServerState, WorkerState};
use super::timer::format_duration;
use crate::plan::requirement::ServerIndex;
use crate::results::journal::fault::{FaultCode, Severity};
use crate::results::journal::record::{Attempt, Record};
use crate::results::journal::span::Span;
use crate::run::schedule::events::Effect;
use crate::run::schedule::indexes::TestIndex;
use crate::run::schedule::workload::QueuedTest;
use crate::runners::ending::Ending;

/// Linux keeps a closed connection for 60 s, and its timer may fire a few seconds late.
const TIME_WAIT: Duration = Duration::from_secs(65);

impl PartMachine<'_, '_> {
    /// Starts those of the test's servers that are down, once the GPU memory is free.
    pub(super) fn start_servers_of(&mut self, test: TestIndex) {
        let workload = self.workload;
        for &server in &workload.tests[test].servers {
            let is_down = self.state.servers[server].state == ServerState::Down;
            if is_down && self.ensure_memory_is_free() {
                let timer = self.start_timer(Some(workload.servers[server].ready_timeout));
                self.state.servers[server].state = ServerState::Starting(timer);
                self.emit(Effect::StartServer(server));
            }
        }
    }

    pub(super) fn are_servers_up(&self, test: TestIndex) -> bool {
        let servers = &self.workload.tests[test].servers;
        servers
            .iter()
            .all(|&server| self.state.servers[server].state == ServerState::Up)
    }

    pub(super) fn is_any_server_stopping(&self) -> bool {
        let mut servers = self.state.servers.iter();
        servers.any(|server| matches!(server.state, ServerState::Stopping(_)))
    }

    /// Stops the servers that no queued test needs, and those that the next worker needs afresh.
    pub(super) fn stop_servers_unfit_for(&mut self, next: Option<&QueuedTest>) {
        let next_is_isolated = next.is_some_and(|next| self.workload.tests[next.test].isolated);
        let stop_all = self.state.servers_need_restart || next_is_isolated;
        self.state.servers_need_restart = false;
        for server in self.workload.servers.indices() {
            let must_be_fresh = next.is_some_and(|next| next.fresh_servers.contains(&server));
            if stop_all || must_be_fresh || self.queue.demand_for(server) == 0 {
                self.stop_server(server);
            }
        }
    }

    pub(super) fn stop_server(&mut self, server: ServerIndex) {
        let state = &mut self.state.servers[server].state;
        match state {
            ServerState::Starting(_) | ServerState::Up => {
                *state = ServerState::Stopping(None);
                self.emit(Effect::StopServer(server));
            }
            ServerState::AwaitingPort { .. } => *state = ServerState::Down,
            ServerState::Down | ServerState::Stopping(_) => {}
        }
    }

    pub(super) fn on_server_ready(&mut self, server: ServerIndex) {
        let ServerState::Starting(timer) = self.state.servers[server].state else {
            return;
        };
        self.state.servers[server].state = ServerState::Up;
        let took_s = timer.elapsed(self.now).as_secs_f64();
        let settings = &self.workload.servers[server];
        self.estimates.observe_setup(settings.group, took_s);
        self.record(Record::ServerReady {
            server: settings.name.clone(),
            took_s,
        });
    }

    pub(super) fn on_server_died(&mut self, server: ServerIndex, how: &str) {
        let death = format!("server {} {how}", self.workload.servers[server].name);
        let deaths = self.state.servers[server].deaths + 1;
        let failure = match self.state.servers[server].state {
            ServerState::Down | ServerState::AwaitingPort { .. } | ServerState::Stopping(_) => {
                return;
            }
            ServerState::Starting(_) => {
                let message = format!("{death} before it was ready");
                Some(ServerFailure::DiedStarting(message))
            }
            ServerState::Up => {
                if self.blame_running_test(server, &death) {
                    None
                } else if deaths >= MAX_STARTS {
                    let message = format!("{death} after each of {MAX_STARTS} starts");
                    Some(ServerFailure::Unusable(message))
                } else {
                    let message = format!("{death} while no test used it");
                    Some(ServerFailure::DiedUnused(message))
                }
            }
        };
        self.state.servers[server].deaths = deaths;
        self.state.servers[server].state = ServerState::Stopping(failure);
    }

    /// Makes the running test fail, if it uses the dead server. Returns whether it does.
    fn blame_running_test(&mut self, server: ServerIndex, death: &str) -> bool {
        let deadline = self.deadline_after(self.workload.policy.timeout_after_server_death);
        let Some(
            WorkerState::Running(running) | WorkerState::Killed(KillReason::HungTest(running)),
        ) = self.state.worker_state_mut()
        else {
            return false;
        };
        let test = &self.workload.tests[running.queued.test];
        if !test.servers.contains(&server) {
            return false;
        }
        if running.server_died.is_none() {
            running.server_died = Some(format!("{death} during this test"));
        }
        if running.held_result.is_some() {
            // The result was held back for just this news.
            running.timer.expire_by(Some(self.now));
        } else {
            running.timer.expire_by(deadline);
        }
        true
    }

    pub(super) fn on_server_gone(
        &mut self,
        server: ServerIndex,
        log: Option<Span>,
        port_was_in_time_wait: bool,
    ) {
        let last_state = std::mem::take(&mut self.state.servers[server].state);
        self.record(Record::ServerGone {
            server: self.workload.servers[server].name.clone(),
        });
        self.invalidate_memory_check();

        let ServerState::Stopping(Some(failure)) = last_state else {
            return;
        };
        let has_starts_left = self.state.servers[server].deaths < MAX_STARTS;
        match failure {
            ServerFailure::DiedStarting(reason) if port_was_in_time_wait && has_starts_left => {
                self.await_port(server, &reason);
            }
            ServerFailure::DiedStarting(reason) | ServerFailure::Unusable(reason) => {
                self.record_fault(FaultCode::ServerStart, Severity::Error, reason.clone(), log);
                let tests = &self.workload.tests;
                let not_run = Attempt::new("", Ending::NotRun, Some(reason));
                self.give_up_tests(&not_run, |test| tests[test].servers.contains(&server));
            }
            ServerFailure::DiedUnused(reason) => {
                self.record_fault(FaultCode::ServerDied, Severity::Error, reason, log);
            }
        }
    }

    fn await_port(&mut self, server: ServerIndex, failure: &str) {
        self.state.servers[server].state = ServerState::AwaitingPort {
            until: self.now + TIME_WAIT,
        };
        self.record(Record::Waiting {
            reason: format!("a minute, until closed connections have left its port: {failure}"),
        });
    }

    pub(super) fn check_server_timer(&mut self, server: ServerIndex) {
        let settings = &self.workload.servers[server];
        let name = &settings.name;
        let state = &mut self.state.servers[server].state;
        match state {
            ServerState::AwaitingPort { until } if *until <= self.now => *state = ServerState::Down,
            ServerState::Starting(timer) if timer.has_expired(self.now) => {
                let limit = format_duration(settings.ready_timeout);
                let reason = format!("server {name} was not ready after {limit}");
                *state = ServerState::Stopping(Some(ServerFailure::Unusable(reason)));
                self.emit(Effect::StopServer(server));
            }
            ServerState::Starting(timer) => {
                let interval = self.workload.policy.slow_notice_interval;
                if let Some(elapsed) = timer.take_slow_notice(self.now, interval) {
                    let elapsed = format_duration(elapsed);
                    let notice = format!("slow: server {name} is still starting after {elapsed}");
                    self.emit(Effect::Notice(notice));
                }
            }
            _ => {}
        }
    }
}
