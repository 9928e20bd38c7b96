//! Makes a part wait while its servers' profilers start and stop, so that neither counts as the
//! time of a test.

use super::machine::PartMachine;
use super::state::{ProfileState, WorkerState};
use super::timer::format_duration;
use crate::run::schedule::events::{Effect, ProfileStep};
use crate::run::schedule::indexes::TestIndex;

impl PartMachine<'_, '_> {
    /// Returns whether the test may run now. If it may not, its profilers have been asked to start.
    pub(super) fn ensure_profilers_are_on(&mut self, test: TestIndex) -> bool {
        match self.state.profile {
            ProfileState::Off if self.workload.tests[test].profiled => {
                self.state.profile = ProfileState::Starting(test, self.start_timer(None));
                self.emit(Effect::Profile(ProfileStep::Start(test)));
                false
            }
            ProfileState::Started(_) => {
                self.state.profile = ProfileState::Recording;
                true
            }
            _ => true,
        }
    }

    pub(super) fn on_profilers_answered(&mut self) {
        self.state.profile = match self.state.profile {
            ProfileState::Starting(test, _) => ProfileState::Started(test),
            _ => ProfileState::Off,
        };
    }

    /// Stops a profile whose test has ended, or will not run next after all.
    pub(super) fn advance_profilers(&mut self) {
        if matches!(self.state.profile, ProfileState::Off) {
            return;
        }
        if self.is_stopping_urgently() {
            self.state.profile = ProfileState::Off;
            self.emit(Effect::Profile(ProfileStep::Abandon));
            return;
        }
        let must_stop = match self.state.profile {
            ProfileState::Started(test) => !self.is_about_to_run(test),
            ProfileState::Recording => !matches!(
                self.state.worker_state(),
                Some(WorkerState::Running(_) | WorkerState::Killed(_))
            ),
            _ => false,
        };
        if must_stop {
            self.state.profile = ProfileState::Stopping(self.start_timer(None));
            self.emit(Effect::Profile(ProfileStep::Stop));
        }
    }

    pub(super) fn is_waiting_for_profilers(&self) -> bool {
        matches!(
            self.state.profile,
            ProfileState::Starting(..) | ProfileState::Stopping(_)
        )
    }

    fn is_about_to_run(&self, test: TestIndex) -> bool {
        matches!(self.state.worker_state(), Some(WorkerState::Idle))
            && self.queue.front().is_some_and(|front| front.test == test)
            && self.are_servers_up(test)
    }

    pub(super) fn check_profiler_timer(&mut self) {
        let (ProfileState::Starting(_, timer) | ProfileState::Stopping(timer)) =
            &mut self.state.profile
        else {
            return;
        };
        let interval = self.workload.policy.slow_notice_interval;
        if let Some(elapsed) = timer.take_slow_notice(self.now, interval) {
            let elapsed = format_duration(elapsed);
            let notice = format!("slow: a server's profiler is still busy after {elapsed}");
            self.emit(Effect::Notice(notice));
        }
    }
}
