//! Turns the messages from signals, the GPU pool, servers and profilers into the scheduler's
//! events.

use std::time::Duration;

use super::event_loop::{Conductor, PoolRequest};
use super::message::{Message, PartMessage, ProfilersAnswer, RequestId};
use crate::error::Result;
use crate::host::gpu::Lease;
use crate::host::network::server::ServerEvent;
use crate::host::process::info::Process;
use crate::host::process::tree::TreeEnd;
use crate::host::secrets;
use crate::plan::requirement::ServerIndex;
use crate::results::journal::record::{Record, Stop};
use crate::run::schedule::events::{Event, PartEvent};
use crate::run::schedule::indexes::PartIndex;
use crate::run::worker::diagnose::GRACE;

/// GitHub kills a cancelled job after 10 s, and the report must be written by then.
const GRACE_WHEN_CANCELLED: Duration = Duration::from_secs(5);

impl Conductor<'_, '_> {
    pub fn receive(&mut self, message: Message) {
        match message {
            Message::Store(message) => self.on_store_message(message),
            Message::Signal(number) => self.on_signal(number),
            Message::Part(part, message) => self.on_part_message(part, message),
        }
    }

    fn on_part_message(&mut self, part: PartIndex, message: PartMessage) {
        match message {
            PartMessage::Waiting(reason) => {
                if self.pool_requests[part].is_some() {
                    self.record(part, Record::Waiting { reason });
                }
            }
            PartMessage::LeaseAnswered { request, lease } => self.on_lease(part, request, lease),
            PartMessage::MemoryChecked { request, is_free } => {
                if self.close_pool_request(part, request).is_some() {
                    self.queue_event(part, PartEvent::MemoryChecked { is_free });
                }
            }
            PartMessage::Server(server, event) => self.on_server_event(part, server, event),
            PartMessage::Worker(message) => self.on_worker_message(part, *message),
            PartMessage::Profilers(answer) => self.on_profilers_answer(part, answer),
        }
    }

    /// Terminates all servers and workers. A second signal means that the user will not wait, so it
    /// kills them with no grace period.
    fn on_signal(&mut self, number: i32) {
        let is_repeated = self.longest_grace <= GRACE_WHEN_CANCELLED;
        self.longest_grace = if is_repeated {
            Duration::ZERO
        } else {
            GRACE_WHEN_CANCELLED
        };
        for part in &self.parts {
            for &server in part.servers.keys() {
                part.stop_server(server, self.longest_grace);
            }
            if let Some(worker) = &part.worker {
                worker.process.tree.stop(GRACE.min(self.longest_grace));
            }
        }
        self.pending_events
            .push_back(Event::Stop(Stop::Signal(number)));
    }

    /// Returns `None` if the request has been cancelled, so that its answer is to be dropped.
    fn close_pool_request(&mut self, part: PartIndex, id: RequestId) -> Option<PoolRequest> {
        self.pool_requests[part].take_if(|request| request.id == id)
    }

    fn on_lease(&mut self, part: PartIndex, id: RequestId, answer: Result<Option<Lease>>) {
        let Some(request) = self.close_pool_request(part, id) else {
            return;
        };
        self.report_unhealthy_gpus(part);
        let need = &self.context.workload.needs[request.need];
        let equipped = match answer {
            Ok(Some(lease)) => self.parts[part].resources.accept_lease(lease, need),
            Ok(None) => return,
            Err(error) => Err(error),
        };
        match equipped {
            Ok(()) => self.confirm_lease(part),
            Err(error) => self.queue_event(part, PartEvent::LeaseRefused(error.message())),
        }
    }

    fn on_server_event(&mut self, part: PartIndex, server: ServerIndex, event: ServerEvent) {
        match event {
            ServerEvent::Ready => self.queue_event(part, PartEvent::ServerReady(server)),
            ServerEvent::LeaderEnded(exit) => {
                let how = exit.to_string();
                self.queue_event(part, PartEvent::ServerDied { server, how });
            }
            ServerEvent::Gone(ended) => self.on_server_gone(part, server, &ended),
        }
    }

    fn on_server_gone(&mut self, part: PartIndex, server: ServerIndex, ended: &TreeEnd) {
        let mut log_start = 0;
        let mut port_was_in_time_wait = false;
        if let Some(live) = self.parts[part].servers.remove(&server) {
            log_start = live.log_start;
            port_was_in_time_wait = live.port_was_in_time_wait;
        }
        let name = &self.context.workload.servers[server].name;
        self.record_leaks(part, format!("server {name}"), &ended.leaked);

        self.stop_if_node_is_lost(part);
        // If the server's keeper was killed, no earlier message has reported the death.
        let how = ended.exit.to_string();
        self.queue_event(part, PartEvent::ServerDied { server, how });
        let gone = PartEvent::ServerGone {
            server,
            log: self.parts[part].server_log_since(server, log_start),
            port_was_in_time_wait,
        };
        self.queue_event(part, gone);
    }

    fn on_profilers_answer(&mut self, part: PartIndex, answer: ProfilersAnswer) {
        let Some(records) = self.parts[part].apply_profilers_answer(answer) else {
            return;
        };
        for record in records {
            self.record(part, record);
        }
        self.queue_event(part, PartEvent::ProfilersAnswered);
    }

    /// `by` names the test, worker or server that left the processes running.
    pub fn record_leaks(&mut self, part: PartIndex, by: String, leaked: &[Process]) {
        if leaked.is_empty() {
            return;
        }
        let processes = leaked
            .iter()
            .map(|process| format!("{} {}", process.pid, secrets::mask(&process.command)))
            .collect();
        self.record(part, Record::Leaked { by, processes });
    }
}
