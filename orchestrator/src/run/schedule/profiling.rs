//! Holds a part while its servers' profilers start and stop, so that neither counts as a test's time.

use super::events::{Effect, ProfileStep};
use super::state::{Profile, ServerState, Turn, WorkerState};
use super::work::TestIx;
use crate::results::journal::record::Stop;

impl Turn<'_, '_> {
    /// Whether the test may run now. If not, its profilers are starting.
    pub fn profilers_are_on(&mut self, test: TestIx) -> bool {
        match self.part.profile {
            Profile::Off if self.work.tests[test].profiled => {
                self.part.profile = Profile::Starting(test, self.watch(None));
                self.ask(Effect::Profile(ProfileStep::Start(test)));
                return false;
            }
            Profile::Started(_) => self.part.profile = Profile::Recording,
            _ => {}
        }
        true
    }

    pub fn profilers_answered(&mut self) {
        self.part.profile = match self.part.profile {
            Profile::Starting(test, _) => Profile::Started(test),
            _ => Profile::Off,
        };
    }

    /// Stops a profile whose test has ended, or will not be the next after all.
    pub fn waits_for_profilers(&mut self) -> bool {
        let state = self.part.worker.as_ref().map(|worker| &worker.state);
        match self.part.profile {
            Profile::Off => false,
            _ if !matches!(self.stop, None | Some(Stop::FailFast | Stop::Quit)) => {
                self.part.profile = Profile::Off;
                self.ask(Effect::Profile(ProfileStep::Abandon));
                false
            }
            Profile::Starting(..) | Profile::Stopping(_) => true,
            Profile::Started(test)
                if matches!(state, Some(WorkerState::Idle)) && self.is_next(test) =>
            {
                false
            }
            Profile::Recording
                if matches!(
                    state,
                    Some(WorkerState::Running(_) | WorkerState::Killed(_))
                ) =>
            {
                false
            }
            Profile::Started(_) | Profile::Recording => {
                self.part.profile = Profile::Stopping(self.watch(None));
                self.ask(Effect::Profile(ProfileStep::Stop));
                true
            }
        }
    }

    fn is_next(&self, test: TestIx) -> bool {
        self.part
            .queue
            .jobs()
            .front()
            .is_some_and(|job| job.test == test)
            && self.work.tests[test]
                .servers
                .iter()
                .all(|&server| self.part.servers[server].state == ServerState::Up)
    }
}
