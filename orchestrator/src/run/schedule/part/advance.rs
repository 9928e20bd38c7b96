//! Moves a part toward its next test: lease, servers and worker in that order, and back at the end.

use std::collections::{BTreeMap, BTreeSet};

use super::machine::PartMachine;
use super::state::{KillReason, Phase, RunningTest, ServerState, Worker, WorkerState};
use crate::results::journal::record::Record;
use crate::run::schedule::events::Effect;
use crate::run::schedule::indexes::{FileIndex, TestIndex};
use crate::run::schedule::status::LeaseState;
use crate::run::schedule::workload::{QueuedTest, WorkerFiles};

impl PartMachine<'_, '_> {
    /// Emits the effects that are possible now. A call when there are none does no harm.
    pub fn advance(&mut self) {
        if self.stop.is_some() {
            self.wind_down();
        }
        self.advance_profilers();
        if self.is_waiting_for_profilers() {
            return;
        }
        match self.state.worker_state() {
            None => self.advance_between_workers(),
            Some(WorkerState::Idle) => self.advance_idle_worker(),
            Some(_) => {}
        }
    }

    pub fn finish(&mut self) {
        self.state.phase = Phase::Finished;
        self.record(Record::Finish {
            stopped: *self.stop,
        });
    }

    /// Empties the queue of a run that is stopping, and kills the worker and servers if need be.
    fn wind_down(&mut self) {
        self.queue.clear();
        let is_urgent = self.is_stopping_urgently();
        let Some(worker) = &mut self.state.worker else {
            return;
        };
        match &worker.state {
            // There is time for the worker to tear its fixtures down, with its servers still up.
            WorkerState::Idle | WorkerState::Exiting(_) | WorkerState::Killed(_) if !is_urgent => {
                return;
            }
            // The first reason for the kill stands.
            WorkerState::Killed(_) => {}
            _ => {
                let interrupted = match worker.take_state() {
                    WorkerState::Running(running) => Some(running),
                    _ => None,
                };
                worker.state = WorkerState::Killed(KillReason::RunStopped(interrupted));
            }
        }
        self.emit(Effect::KillWorker);
        for server in self.workload.servers.indices() {
            self.stop_server(server);
        }
    }

    /// Gives up what the next test cannot use, and then gets what it lacks.
    fn advance_between_workers(&mut self) {
        self.state.retry_at = None;
        let next = self.queue.front().cloned();
        let must_release_lease = self.must_release_lease(next.as_ref());
        if must_release_lease {
            // The servers run on the lease's GPUs, so they must have gone before it is released.
            self.state.servers_need_restart = true;
        }
        self.stop_servers_unfit_for(next.as_ref());
        if self.is_any_server_stopping() {
            return;
        }
        if must_release_lease {
            self.release_lease();
        }

        let Some(next) = next else {
            self.state.phase = Phase::Spare;
            return;
        };
        if next.not_before > self.now {
            self.state.retry_at = Some(next.not_before);
            return;
        }
        match self.state.lease {
            LeaseState::None => self.request_lease(self.workload.tests[next.test].need),
            LeaseState::Requested(_) => {}
            LeaseState::Held(_) => self.start_worker(&next),
        }
    }

    /// Starts the test's servers and a worker side by side, once the GPU memory is free.
    fn start_worker(&mut self, first: &QueuedTest) {
        if !self.ensure_memory_is_free() {
            return;
        }
        // The servers come first, because they decide which tests can follow in this worker.
        self.start_servers_of(first.test);
        let files = self.files_for_worker(first);
        let suite = self.workload.suite_of(first.test);
        self.record(Record::WorkerStarting {
            suite: self.workload.suites[suite].name.clone(),
        });
        self.emit(Effect::StartWorker {
            suite,
            need: self.workload.tests[first.test].need,
            files: files.clone(),
        });
        self.state.worker = Some(Worker {
            suite,
            state: WorkerState::Loading {
                timer: self.start_timer(self.workload.policy.import_timeout),
                importing: None,
            },
            files,
            missing: BTreeMap::new(),
            announced_next: Some(first.test),
            has_run_a_test: false,
            broken_by_red_test: false,
        });
    }

    fn files_for_worker(&self, first: &QueuedTest) -> WorkerFiles {
        let suite = &self.workload.suites[self.workload.suite_of(first.test)];
        let given_files = first.new_worker.as_deref().unwrap_or_default();
        if given_files.is_empty() && !suite.imports_own_files {
            return WorkerFiles::WholeSuite;
        }
        let mut files = self.files_of_upcoming_tests();
        files.extend(given_files);
        WorkerFiles::Only(files)
    }

    /// The files of the tests at the front of the queue, as far as one worker can run them.
    fn files_of_upcoming_tests(&self) -> BTreeSet<FileIndex> {
        let mut files = BTreeSet::new();
        let mut previous = None;
        for queued in self.queue.iter() {
            if previous.is_some_and(|previous| !self.can_share_worker(previous, queued)) {
                break;
            }
            files.insert(self.workload.tests[queued.test].file);
            previous = Some(queued);
        }
        files
    }

    /// Runs the announced test once its servers and profilers are ready, or finishes the worker.
    fn advance_idle_worker(&mut self) {
        let Some(test) = self.announced_test_at_front() else {
            self.finish_worker();
            return;
        };
        self.start_servers_of(test);
        if !self.are_servers_up(test) {
            return;
        }
        if self.ensure_profilers_are_on(test) {
            self.run_front_test();
        }
    }

    fn announced_test_at_front(&self) -> Option<TestIndex> {
        let announced = self.state.worker.as_ref()?.announced_next?;
        let front = self.queue.front()?;
        (front.test == announced).then_some(announced)
    }

    fn finish_worker(&mut self) {
        let timer = self.start_timer(self.workload.policy.exit_timeout);
        if let Some(worker) = &mut self.state.worker {
            worker.state = WorkerState::Exiting(timer);
        }
        self.emit(Effect::FinishWorker);
    }

    fn run_front_test(&mut self) {
        let next = self.test_to_announce();
        let Some(queued) = self.queue.pop_front() else {
            return;
        };
        let test = &self.workload.tests[queued.test];
        for &server in &test.servers {
            self.state.servers[server].deaths = 0;
        }
        self.state.failed_worker_starts = 0;
        if test.isolated {
            self.state.servers_need_restart = true;
        }
        self.record(Record::Start {
            test: test.id.to_string(),
        });
        self.emit(Effect::RunTest {
            test: queued.test,
            next,
        });

        let running = RunningTest {
            queued,
            timer: self.start_timer(test.timeout),
            server_died: None,
            held_result: None,
        };
        if let Some(worker) = &mut self.state.worker {
            worker.state = WorkerState::Running(running);
            worker.announced_next = next;
            worker.has_run_a_test = true;
        }
    }

    /// The second test in the queue, if the current worker is to run it after the first.
    fn test_to_announce(&self) -> Option<TestIndex> {
        let worker = self.state.worker.as_ref()?;
        let mut upcoming = self.queue.iter();
        let first = upcoming.next()?;
        let second = upcoming.next()?;
        // A server stops after its last test. The worker must exit before that, because a session
        // fixture may still talk to the server.
        let must_exit_for_server = !second.keeps_worker && self.is_last_user_of_a_server(first);
        let stays_in_worker = worker.files.contains(self.workload.tests[second.test].file)
            && self.can_share_worker(first, second)
            && !must_exit_for_server;
        stays_in_worker.then_some(second.test)
    }

    fn is_last_user_of_a_server(&self, front: &QueuedTest) -> bool {
        let servers = &self.workload.tests[front.test].servers;
        servers
            .iter()
            .any(|&server| self.queue.demand_for(server) == 1)
    }

    /// Whether `next` may run directly after `previous`, in the same process.
    fn can_share_worker(&self, previous: &QueuedTest, next: &QueuedTest) -> bool {
        let workload = self.workload;
        if !workload.have_same_suite_and_need(previous.test, next.test)
            || workload.worker_per_separates(previous.test, next.test)
            || previous.round != next.round
            || next.new_worker.is_some()
        {
            return false;
        }
        let is_same_attempt_at_tie =
            workload.are_tied(previous.test, next.test) && previous.failures == next.failures;
        if !is_same_attempt_at_tie && (workload.runs_alone(previous) || workload.runs_alone(next)) {
            return false;
        }
        if next.keeps_worker {
            return true;
        }
        let needs_another_server = workload.tests[next.test]
            .servers
            .iter()
            .any(|&server| self.state.servers[server].state == ServerState::Down);
        workload.is_in_order(previous.test, next.test) && !needs_another_server
    }
}
