//! Moves a part toward its next test: lease, servers, worker, in that order, and back out at the end.

use std::collections::BTreeSet;

use super::events::Effect;
use super::state::{Kill, Lease, Memory, Phase, Running, ServerState, Turn, Worker, WorkerState};
use super::work::{FileIx, Job, ServerIx, TestIx};
use crate::results::journal::record::{Record, Stop};

impl Turn<'_, '_> {
    pub fn advance(&mut self) {
        if let Some(stop) = *self.stop {
            self.wind_down(stop);
        }
        if self.waits_for_profilers() {
            return;
        }
        match self.part.worker.as_ref().map(|worker| &worker.state) {
            Some(WorkerState::Idle) => self.feed_worker(),
            Some(_) => {}
            None => self.between_workers(),
        }
    }

    pub fn finish(&mut self) {
        self.part.phase = Phase::Finished;
        self.record(Record::Finish {
            stopped: *self.stop,
        });
    }

    fn wind_down(&mut self, stop: Stop) {
        self.part.queue.take(|_, _| true);
        // Fail-fast has time for a worker that is not mid-test to tear its fixtures down, with its servers up.
        let hurried = !matches!(stop, Stop::FailFast | Stop::Quit);
        let Some(worker) = &mut self.part.worker else {
            return;
        };
        let (state, kill) = match std::mem::replace(&mut worker.state, WorkerState::Idle) {
            WorkerState::Running(running) => {
                (WorkerState::Killed(Kill::Stopped(Some(running))), true)
            }
            state @ (WorkerState::Idle | WorkerState::Ending(_)) if !hurried => (state, false),
            state @ WorkerState::Killed(_) => (state, hurried),
            _ => (WorkerState::Killed(Kill::Stopped(None)), true),
        };
        worker.state = state;
        if kill {
            self.ask(Effect::KillWorker { hung: None });
            (0..self.part.servers.len()).for_each(|server| self.stop_server(server));
        }
    }

    fn between_workers(&mut self) {
        self.part.resting_until = None;
        let job = self.part.queue.jobs().front().cloned();
        let test = job.as_ref().map(|job| &self.work.tests[job.test]);
        let same_lease = match self.part.lease {
            Lease::None => true,
            _ if self.part.memory == Memory::Stuck => false,
            Lease::Asked(need) | Lease::Held(need) => test.is_some_and(|test| test.need == need),
        };
        let start_afresh =
            std::mem::take(&mut self.part.tainted) || test.is_some_and(|test| test.isolated);
        for server in 0..self.part.servers.len() {
            let is_stale = job
                .as_ref()
                .is_some_and(|job| job.fresh_servers.contains(&server));
            if start_afresh || is_stale || !same_lease || self.part.queue.demand(server) == 0 {
                self.stop_server(server);
            }
        }
        if self
            .part
            .servers
            .iter()
            .any(|server| matches!(server.state, ServerState::Ending(_)))
        {
            return;
        }
        if !same_lease {
            self.part.lease = Lease::None;
            self.part.memory = Memory::Back;
            self.ask(Effect::Release);
        }
        let (Some(job), Some(test)) = (job, test) else {
            self.part.phase = Phase::Spare;
            return;
        };
        match self.part.lease {
            _ if job.not_before > self.now => self.part.resting_until = Some(job.not_before),
            Lease::None => {
                self.part.lease = Lease::Asked(test.need);
                self.ask(Effect::Acquire(test.need));
            }
            Lease::Asked(_) => {}
            Lease::Held(_) => self.start_worker(&job),
        }
    }

    fn start_worker(&mut self, job: &Job) {
        if !self.memory_is_back() {
            return;
        }
        self.servers_are_up(job.test);
        let suite = self.work.suite_of(job.test);
        let files = match &job.new_worker {
            Some(files) if !files.is_empty() => {
                Some(files.iter().copied().chain(self.files_ahead()).collect())
            }
            _ => self.work.suites[suite]
                .imports_own_files
                .then(|| self.files_ahead()),
        };
        self.record(Record::WorkerStarting {
            suite: self.work.suites[suite].name.clone(),
        });
        let need = self.work.tests[job.test].need;
        self.ask(Effect::StartWorker {
            suite,
            need,
            files: files.clone().map(Vec::from_iter),
        });
        self.part.worker = Some(Worker {
            suite,
            state: WorkerState::Loading {
                watch: self.watch(self.work.policy.import_timeout),
                importing: None,
            },
            files,
            missing: Default::default(),
            promised: Some(job.test),
            has_run: false,
            poisoned: false,
        });
    }

    fn feed_worker(&mut self) {
        let promised = self.part.worker.as_ref().and_then(|worker| worker.promised);
        let Some(job) = self
            .part
            .queue
            .jobs()
            .front()
            .filter(|job| Some(job.test) == promised)
            .cloned()
        else {
            self.set_worker(WorkerState::Ending(self.watch(self.work.policy.patience)));
            return self.ask(Effect::FinishWorker);
        };
        if !self.servers_are_up(job.test) {
            return;
        }
        let is_known = |next: &Job| {
            self.part
                .worker
                .as_ref()
                .is_some_and(|worker| worker.has_file(self.work.tests[next.test].file))
        };
        let follows = |next: &&Job| {
            is_known(next)
                && self.may_follow(&job, next)
                && (next.joined || !self.frees_a_server(&job))
        };
        let next = self
            .part
            .queue
            .jobs()
            .get(1)
            .filter(follows)
            .map(|next| next.test);
        if !self.profilers_are_on(job.test) {
            return;
        }
        self.part.queue.pop();
        let test = &self.work.tests[job.test];
        test.servers
            .iter()
            .for_each(|&server| self.part.servers[server].deaths = 0);
        self.part.failed_starts = 0;
        self.part.tainted |= test.isolated;
        self.record(Record::Start {
            test: test.id.to_string(),
        });
        self.ask(Effect::Run {
            test: job.test,
            next,
        });
        let running = Running {
            job,
            watch: self.watch(test.timeout),
            doomed: None,
            held: None,
        };
        if let Some(worker) = &mut self.part.worker {
            (worker.state, worker.promised, worker.has_run) =
                (WorkerState::Running(running), next, true);
        }
    }

    /// The files of the jobs that one worker can run from the head of the queue.
    fn files_ahead(&self) -> BTreeSet<FileIx> {
        let jobs = self.part.queue.jobs();
        let shared = jobs
            .iter()
            .zip(jobs.iter().skip(1))
            .take_while(|(job, next)| self.may_follow(job, next))
            .count();
        jobs.iter()
            .take(shared + 1)
            .map(|job| self.work.tests[job.test].file)
            .collect()
    }

    fn may_follow(&self, job: &Job, next: &Job) -> bool {
        let started = |&server: &ServerIx| self.part.servers[server].state != ServerState::Down;
        let is_one_attempt =
            self.work.are_tied(job.test, next.test) && job.failures == next.failures;
        let may_share = is_one_attempt || !self.work.runs_alone(job) && !self.work.runs_alone(next);
        let suits_worker = self.work.is_in_order(job.test, next.test)
            && self.work.tests[next.test].servers.iter().all(started);
        self.work.alike(job.test, next.test)
            && may_share
            && job.round == next.round
            && next.new_worker.is_none()
            && (next.joined || suits_worker)
    }

    /// A server ends with its last test, but only between workers: a session fixture may still talk to it.
    fn frees_a_server(&self, head: &Job) -> bool {
        self.work.tests[head.test]
            .servers
            .iter()
            .any(|&server| self.part.queue.demand(server) == 1)
    }

    /// Starts those of the test's servers that are down.
    fn servers_are_up(&mut self, test: TestIx) -> bool {
        let servers = &self.work.tests[test].servers;
        for &server in servers {
            if self.part.servers[server].state == ServerState::Down && self.memory_is_back() {
                let watch = self.watch(Some(self.work.servers[server].ready_timeout));
                self.part.servers[server].state = ServerState::Starting(watch);
                self.ask(Effect::StartServer(server));
            }
        }
        servers
            .iter()
            .all(|&server| self.part.servers[server].state == ServerState::Up)
    }

    fn stop_server(&mut self, server: ServerIx) {
        let state = &mut self.part.servers[server].state;
        match state {
            ServerState::Starting(_) | ServerState::Up => {
                *state = ServerState::Ending(None);
                self.ask(Effect::StopServer(server));
            }
            ServerState::AwaitingPort(_) => *state = ServerState::Down,
            ServerState::Down | ServerState::Ending(_) => {}
        }
    }
}
