//! Stands in for a job's conductor: carries out the scheduler's effects in virtual time.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fastrand::Rng;

use super::super::workloads::{TWO_GPUS, seconds};
use super::scenario::{JobScript, Mishap, chance, time_below};
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::{Attempt, Line, Record, Stop};
use crate::results::shared::rules::status::JobId;
use crate::run::schedule::Scheduler;
use crate::run::schedule::events::{Effect, Event, PartEvent, TestResult, WorkerExit};
use crate::run::schedule::indexes::TestIndex;
use crate::run::schedule::supply::OWN_PART;
use crate::run::schedule::workload::Workload;
use crate::run::store_agent::{Command, StoreMessage};
use crate::runners::ending::Ending;

const WORKER_START: Duration = Duration::from_millis(500);
const WORKER_EXIT: Duration = Duration::from_millis(300);

/// An attempt that ran to its end, whether or not the store came to know of it.
#[derive(Debug)]
pub struct Execution {
    pub job: JobId,
    pub ended_at: Duration,
    /// The attempt's reason is a text that no other attempt has.
    pub attempt: Attempt,
}

enum Input {
    Event(Event),
    Store(StoreMessage),
}

pub struct Machine<'w> {
    job: JobId,
    script: &'w JobScript,
    workload: &'w Workload,
    scheduler: Scheduler<'w>,
    random: Rng,
    now: Duration,
    /// By time, and then in the order in which they were added.
    inputs: BTreeMap<(Duration, usize), Input>,
    input_count: usize,
    /// The key of the worker's next reply, which a kill cancels.
    worker_reply: (Duration, usize),
    /// What the agent has yet to obey.
    pub commands: VecDeque<Command>,
    pub executions: Vec<Execution>,
}

impl<'w> Machine<'w> {
    pub fn new(
        job: JobId,
        script: &'w JobScript,
        workload: &'w Workload,
        random: Rng,
        now: Duration,
    ) -> Self {
        let mut machine = Self {
            job,
            script,
            workload,
            scheduler: Scheduler::new(workload),
            random,
            now,
            inputs: BTreeMap::new(),
            input_count: 0,
            worker_reply: Default::default(),
            commands: VecDeque::new(),
            executions: Vec::new(),
        };
        machine.add(now, Input::Event(Event::Tick));
        if let Some(Mishap::Terminated(time)) = script.mishap {
            machine.add(time.max(now), Input::Event(Event::Stop(Stop::Signal(15))));
        }
        machine
    }

    pub fn is_done(&self) -> bool {
        self.scheduler.is_done()
    }

    pub fn receive(&mut self, time: Duration, message: StoreMessage) {
        self.add(time, Input::Store(message));
    }

    fn add(&mut self, time: Duration, input: Input) -> (Duration, usize) {
        self.input_count += 1;
        let key = (self.script.after_pause(time), self.input_count);
        self.inputs.insert(key, input);
        key
    }

    /// When the machine next has something to do. Its workers never hang, so only the timer of a
    /// machine without a worker matters.
    pub fn next_time(&self) -> Option<Duration> {
        let next_input = self.inputs.keys().next().map(|(time, _)| *time);
        let timer = self
            .scheduler
            .wake_at()
            .map(|time| self.script.after_pause(time));
        match (next_input, timer) {
            _ if self.is_done() => None,
            (Some(input), Some(timer)) => Some(input.min(timer)),
            _ => next_input.or(timer),
        }
    }

    /// Does all that is due by `time`. Tests thus go on while the agent waits for the store.
    pub fn catch_up(&mut self, time: Duration) {
        while let Some(next) = self.next_time()
            && next <= time
            && !self.script.is_killed_by(next)
        {
            self.now = self.now.max(next);
            let due = self
                .inputs
                .first_entry()
                .filter(|input| input.key().0 <= next);
            let event = match due.map(|input| input.remove()) {
                Some(Input::Event(event)) => event,
                Some(Input::Store(message)) => self.event_for(message),
                None => Event::Tick,
            };
            for (_, effect) in self.scheduler.step(self.now, event) {
                self.perform(effect);
            }
        }
    }

    fn event_for(&mut self, message: StoreMessage) -> Event {
        match message {
            StoreMessage::Event(event) => Event::Shared(event),
            StoreMessage::Stopped => Event::Stop(Stop::FailFast),
            StoreMessage::Failed(cause) => {
                self.record(Record::Fault(Fault::new(
                    FaultCode::Machine,
                    Severity::Machine,
                    cause,
                )));
                Event::Stop(Stop::MachineFault)
            }
        }
    }

    fn perform(&mut self, effect: Effect) {
        super::world::trace(self.now, self.job, || effect.describe(self.workload));
        match effect {
            Effect::AcquireLease(need) => {
                let has_dead_gpu = matches!(self.script.mishap, Some(Mishap::DeadGpu));
                let answer = if has_dead_gpu && need == TWO_GPUS {
                    PartEvent::LeaseRefused("a GPU is dead".into())
                } else {
                    PartEvent::LeaseGranted
                };
                self.add(self.now, Input::Event(Event::Part(OWN_PART, answer)));
            }
            Effect::StartWorker { .. } => {
                let ready = PartEvent::WorkerReady {
                    took: WORKER_START,
                    missing: BTreeMap::new(),
                };
                self.reply_after(WORKER_START, ready);
            }
            Effect::RunTest { test, .. } => self.run_test(test),
            Effect::FinishWorker | Effect::KillWorker | Effect::KillHungWorker { .. } => {
                self.end_worker()
            }
            Effect::Record(record) => self.record(record),
            Effect::Store(request) => self.commands.push_back(Command::Request(request)),
            Effect::ReleaseLease | Effect::Notice(_) => {}
            other => panic!("the simulated tests need no {other:?}"),
        }
    }

    fn reply_after(&mut self, delay: Duration, reply: PartEvent) {
        let input = Input::Event(Event::Part(OWN_PART, reply));
        self.worker_reply = self.add(self.now + delay, input);
    }

    fn run_test(&mut self, test: TestIndex) {
        let test = &self.workload.tests[test];
        let is_sick = matches!(self.script.mishap, Some(Mishap::Sick));
        let ending = if is_sick || chance(&mut self.random, self.script.failure_percent) {
            Ending::Failed
        } else {
            Ending::Passed
        };
        let duration =
            seconds(test.estimate_s / 2.0) + time_below(&mut self.random, test.estimate_s);
        let result = TestResult {
            attempt: Attempt {
                duration_s: duration.as_secs_f64(),
                ..Attempt::new(&test.id, ending, None)
            },
            needs_new_worker: false,
            retryable: chance(&mut self.random, 90),
            server_is_dying: false,
        };
        self.reply_after(duration, PartEvent::TestEnded(Box::new(result)));
    }

    fn end_worker(&mut self) {
        self.inputs.remove(&self.worker_reply);
        let exit = WorkerExit {
            is_clean: !matches!(self.script.mishap, Some(Mishap::UncleanExit)),
            how: "exited".into(),
            output: None,
            retryable: true,
        };
        self.reply_after(WORKER_EXIT, PartEvent::WorkerGone(exit));
    }

    fn record(&mut self, mut record: Record) {
        if let Record::End(attempt) = &mut record
            && attempt.ending != Ending::NotRun
        {
            attempt.reason = Some(format!(
                "<attempt {} of job {}>",
                self.executions.len(),
                self.job
            ));
            self.executions.push(Execution {
                job: self.job,
                ended_at: self.now,
                attempt: (**attempt).clone(),
            });
        }
        let at = self.now.as_secs_f64();
        self.commands
            .push_back(Command::Record(Box::new(Line { at, record })));
    }
}
