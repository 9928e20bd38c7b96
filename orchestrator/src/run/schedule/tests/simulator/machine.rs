//! The simulated machine's clock, GPUs, servers and profilers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use index_vec::IndexVec;

use crate::plan::requirement::ServerIndex;
use crate::results::journal::record::Line;
use crate::run::schedule::Scheduler;
use crate::run::schedule::events::{Effect, Event, PartEvent, ProfileStep};
use crate::run::schedule::indexes::{FileIndex, NeedIndex, PartIndex, TestIndex};
use crate::run::schedule::tests::random::Random;
use crate::run::schedule::tests::script::{server_died, server_gone};
use crate::run::schedule::tests::workloads::seconds;
use crate::run::schedule::workload::Workload;

const MAX_STEPS: usize = 10_000;

/// One run on the simulated machine.
pub struct Simulation<'w> {
    pub(super) workload: &'w Workload,
    pub(super) random: Random,
    /// The probability of each mishap.
    pub(super) mishap_percentage: usize,
    /// How long tests really take, where that differs from their estimate.
    pub real_seconds: BTreeMap<TestIndex, f64>,
    pub now: Duration,
    /// The events that are still to come, each with its time.
    future: Vec<(Duration, Event)>,
    pub parts: IndexVec<PartIndex, SimulatedPart>,
    /// The tests that have really passed.
    pub passed: BTreeSet<TestIndex>,
    /// For each test, the part in which each of its attempts started.
    pub starts: BTreeMap<TestIndex, Vec<PartIndex>>,
}

#[derive(Default)]
pub struct SimulatedPart {
    /// The lease that the part holds or has requested.
    pub lease: Option<NeedIndex>,
    /// When the part requested its lease, for as long as it waits for it.
    waiting_since: Option<Duration>,
    /// Whether each live server is ready.
    pub servers: BTreeMap<ServerIndex, bool>,
    pub worker: Option<SimulatedWorker>,
    /// The test for which the profilers are on.
    pub(super) profiled_test: Option<TestIndex>,
    pub journal: Vec<Line>,
}

#[derive(Default)]
pub struct SimulatedWorker {
    pub files: BTreeSet<FileIndex>,
    pub tests_run: Vec<TestIndex>,
    /// The test that was announced to follow the last of `tests_run`.
    pub announced_next: Option<TestIndex>,
    pub is_killed: bool,
}

impl<'w> Simulation<'w> {
    pub fn new(workload: &'w Workload, random: Random, mishap_percentage: usize) -> Self {
        let parts = workload.parts.iter().map(|_| SimulatedPart::default());
        Self {
            workload,
            random,
            mishap_percentage,
            real_seconds: BTreeMap::new(),
            now: Duration::ZERO,
            future: vec![(Duration::ZERO, Event::Tick)],
            parts: parts.collect(),
            passed: BTreeSet::new(),
            starts: BTreeMap::new(),
        }
    }

    pub fn run(&mut self) {
        let mut scheduler = Scheduler::new(self.workload);
        for _ in 0..MAX_STEPS {
            if scheduler.is_done() {
                return;
            }
            let (time, event) = self.next_event(scheduler.wake_at());
            self.now = self.now.max(time);
            self.apply(&event);
            for (part, effect) in scheduler.step(self.now, event) {
                self.perform(part, effect);
            }
            self.grant_leases();
        }
        panic!("the run does not end");
    }

    /// The earliest future event, or a tick if the scheduler wants to wake up before that.
    fn next_event(&mut self, wake_at: Option<Duration>) -> (Duration, Event) {
        let earliest = (0..self.future.len()).min_by_key(|&index| self.future[index].0);
        if let Some(index) = earliest
            && wake_at.is_none_or(|wake_at| self.future[index].0 <= wake_at)
        {
            return self.future.remove(index);
        }
        let time = wake_at.expect("the scheduler waits for nothing");
        (time, Event::Tick)
    }

    pub fn schedule_at(&mut self, time: Duration, event: Event) {
        self.future.push((time, event));
    }

    pub(super) fn send_after(&mut self, delay_s: f64, part: PartIndex, event: PartEvent) {
        self.schedule_at(self.now + seconds(delay_s), Event::Part(part, event));
    }

    pub(super) fn cancel_events(&mut self, part: PartIndex, matches: impl Fn(&PartEvent) -> bool) {
        self.future.retain(|(_, event)| match event {
            Event::Part(other, event) if *other == part => !matches(event),
            _ => true,
        });
    }

    pub(super) fn mishap(&mut self) -> bool {
        self.random.percent(self.mishap_percentage)
    }

    pub(super) fn rare_mishap(&mut self) -> bool {
        self.mishap() && self.mishap()
    }

    /// Changes the machine as the event says, just before the scheduler learns of it.
    fn apply(&mut self, event: &Event) {
        let Event::Part(part, event) = event else {
            return;
        };
        let part = &mut self.parts[*part];
        match event {
            PartEvent::ServerReady(server) => {
                part.servers.insert(*server, true);
            }
            PartEvent::ServerDied { server, .. } => {
                part.servers.insert(*server, false);
            }
            PartEvent::ServerGone { server, .. } => {
                part.servers.remove(server);
            }
            PartEvent::WorkerGone(_) => part.worker = None,
            PartEvent::LeaseRefused(_) => part.lease = None,
            _ => {}
        }
    }

    fn perform(&mut self, part: PartIndex, effect: Effect) {
        match effect {
            Effect::AcquireLease(need) => self.request_lease(part, need),
            Effect::ReleaseLease => self.release_lease(part),
            Effect::AwaitMemory(need) => self.check_memory(part, need),
            Effect::StartServer(server) => self.start_server(part, server),
            Effect::StopServer(server) => self.stop_server(part, server),
            Effect::StartWorker { suite, files, .. } => self.start_worker(part, suite, &files),
            Effect::RunTest { test, next } => self.run_test(part, test, next),
            Effect::Profile(step) => self.profile(part, step),
            Effect::FinishWorker => self.finish_worker(part),
            Effect::KillWorker | Effect::KillHungWorker { .. } => self.kill_worker(part),
            Effect::Record(record) => {
                let at = self.now.as_secs_f64();
                self.parts[part].journal.push(Line { at, record });
            }
            Effect::Notice(_) | Effect::Store(_) => {}
        }
    }

    fn request_lease(&mut self, part: PartIndex, need: NeedIndex) {
        let part = &mut self.parts[part];
        assert_eq!(part.lease, None);
        part.lease = Some(need);
        part.waiting_since = Some(self.now);
    }

    /// Answers the waiting parts that fit on the free GPUs, longest wait first.
    fn grant_leases(&mut self) {
        let mut waiting: Vec<PartIndex> = self.parts.indices().collect();
        waiting.retain(|&part| self.parts[part].waiting_since.is_some());
        waiting.sort_by_key(|&part| self.parts[part].waiting_since);
        for part in waiting {
            if self.gpus_held() + self.gpus_of(&self.parts[part]) > self.workload.policy.gpus {
                continue;
            }
            self.parts[part].waiting_since = None;
            let answer = if self.rare_mishap() {
                PartEvent::LeaseRefused("stuck".into())
            } else {
                PartEvent::LeaseGranted
            };
            self.send_after(0.0, part, answer);
        }
    }

    fn gpus_held(&self) -> u32 {
        self.parts
            .iter()
            .filter(|part| part.waiting_since.is_none())
            .map(|part| self.gpus_of(part))
            .sum()
    }

    fn gpus_of(&self, part: &SimulatedPart) -> u32 {
        part.lease.map_or(0, |need| self.workload.needs[need].gpus)
    }

    fn release_lease(&mut self, part: PartIndex) {
        let state = &mut self.parts[part];
        assert!(state.lease.is_some());
        assert!(
            state.worker.is_none() && state.servers.is_empty(),
            "GPUs are released while in use"
        );
        state.lease = None;
        state.waiting_since = None;
        self.cancel_events(part, |event| {
            matches!(
                event,
                PartEvent::LeaseGranted
                    | PartEvent::LeaseRefused(_)
                    | PartEvent::MemoryChecked { .. }
            )
        });
    }

    fn check_memory(&mut self, part: PartIndex, need: NeedIndex) {
        assert_eq!(self.parts[part].lease, Some(need));
        let is_free = !self.mishap();
        self.send_after(0.3, part, PartEvent::MemoryChecked { is_free });
    }

    /// The server may never become ready, and may die at any time.
    fn start_server(&mut self, part: PartIndex, server: ServerIndex) {
        let state = &mut self.parts[part];
        assert!(state.lease.is_some());
        assert!(!state.servers.contains_key(&server));
        state.servers.insert(server, false);

        let port_was_in_time_wait = self.mishap_percentage > 0 && self.random.percent(50);
        if !self.mishap() {
            self.send_after(1.0, part, PartEvent::ServerReady(server));
        }
        if self.mishap() {
            let lifetime_s = 1.5 + self.random.below(9) as f64;
            self.send_after(lifetime_s, part, server_died(server));
            let gone = PartEvent::ServerGone {
                server,
                log: None,
                port_was_in_time_wait,
            };
            self.send_after(lifetime_s + 0.2, part, gone);
        }
    }

    fn stop_server(&mut self, part: PartIndex, stopped: ServerIndex) {
        let servers = &mut self.parts[part].servers;
        assert!(servers.contains_key(&stopped));
        servers.insert(stopped, false);
        self.cancel_events(part, |event| match event {
            PartEvent::ServerReady(server)
            | PartEvent::ServerDied { server, .. }
            | PartEvent::ServerGone { server, .. } => *server == stopped,
            _ => false,
        });
        self.send_after(0.1, part, server_gone(stopped));
    }

    fn profile(&mut self, part: PartIndex, step: ProfileStep) {
        let was_on = self.parts[part].profiled_test.take().is_some();
        match step {
            ProfileStep::Start(test) => {
                assert!(!was_on);
                self.parts[part].profiled_test = Some(test);
            }
            ProfileStep::Stop => assert!(was_on),
            ProfileStep::Abandon => {
                self.cancel_events(part, |event| matches!(event, PartEvent::ProfilersAnswered));
                return;
            }
        }
        // A slow profiler takes longer than any timeout.
        let delay_s = if self.mishap() { 200.0 } else { 0.5 };
        self.send_after(delay_s, part, PartEvent::ProfilersAnswered);
    }
}
