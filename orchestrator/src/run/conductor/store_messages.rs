//! Passes requests and news between the scheduler and the store, for a job of a shared run.

use super::event_loop::Conductor;
use super::journals::Journals;
use crate::results::journal::record::Stop;
use crate::run::schedule::events::{Event, SharedEvent, StoreRequest};
use crate::run::store_agent::StoreMessage;

impl Conductor<'_, '_> {
    pub fn ask_store(&self, request: StoreRequest) {
        if let Some(job) = &self.context.prepared.shared {
            job.link.request(request);
        }
    }

    pub fn on_store_message(&mut self, message: StoreMessage) {
        match message {
            StoreMessage::Failed(cause) => self.stop_for_machine_fault(Journals::FIRST, cause),
            StoreMessage::Stopped => self.pending_events.push_back(Event::Stop(Stop::FailFast)),
            StoreMessage::Event(event) => {
                self.update_own_tests(&event);
                self.pending_events.push_back(Event::Shared(event));
            }
        }
    }

    fn update_own_tests(&self, event: &SharedEvent) {
        let prepared = self.context.prepared;
        let Some(job) = &prepared.shared else {
            return;
        };
        let progress = &self.journals.progress;
        match event {
            SharedEvent::Received(queue) => {
                let ids = job.add_tests(&queue.offers);
                progress.change_board(|board| board.add_tests(job.part, &prepared.plan, &ids));
            }
            SharedEvent::Withdrawn(units) => {
                let ids = job.remove_tests(units);
                progress.change_board(|board| board.remove_tests(&ids));
            }
            _ => {}
        }
    }
}
