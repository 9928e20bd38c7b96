//! Passes each event, and the passing of time, to the transition that deals with it.

use super::machine::PartMachine;
use crate::run::schedule::events::PartEvent;

impl PartMachine<'_, '_> {
    pub fn handle(&mut self, event: PartEvent) {
        match event {
            PartEvent::LeaseGranted => self.on_lease_granted(),
            PartEvent::LeaseRefused(reason) => self.on_lease_refused(reason),
            PartEvent::MemoryChecked { is_free: true } => self.on_memory_free(),
            PartEvent::MemoryChecked { is_free: false } => self.on_memory_stuck(),
            PartEvent::ServerReady(server) => self.on_server_ready(server),
            PartEvent::ServerDied { server, how } => self.on_server_died(server, &how),
            PartEvent::ServerGone {
                server,
                log,
                port_was_in_time_wait,
            } => self.on_server_gone(server, log, port_was_in_time_wait),
            PartEvent::Importing(node) => self.on_importing(node),
            PartEvent::WorkerReady { took, missing } => self.on_worker_ready(took, missing),
            PartEvent::TestWaiting => self.on_test_waiting(),
            PartEvent::TestBegan => self.on_test_began(),
            PartEvent::TestEnded(result) => self.on_test_ended(*result),
            PartEvent::ProfilersAnswered => self.on_profilers_answered(),
            PartEvent::WorkerDied => self.on_worker_died(),
            PartEvent::WorkerGone(exit) => self.on_worker_gone(&exit),
        }
    }

    /// Names on the console whatever is slow, and kills whatever has hung.
    pub fn check_timers(&mut self) {
        for server in self.workload.servers.indices() {
            self.check_server_timer(server);
        }
        self.check_worker_timer();
        self.check_profiler_timer();
    }
}
