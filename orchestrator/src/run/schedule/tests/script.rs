//! Lets a test be written as a script: an event, the effects that it must have, the next event.

use std::collections::BTreeMap;
use std::time::Duration;

use super::workloads::seconds;
use crate::plan::requirement::ServerIndex;
use crate::results::journal::record::{Attempt, Stop};
use crate::run::schedule::Scheduler;
use crate::run::schedule::events::{Event, PartEvent, TestResult, WorkerExit};
use crate::run::schedule::indexes::PartIndex;
use crate::run::schedule::workload::Workload;
use crate::runners::ending::Ending;

/// A scheduler and its clock, which stands still unless the script moves it.
pub struct Script<'w> {
    workload: &'w Workload,
    scheduler: Scheduler<'w>,
    now: Duration,
}

/// The effects of one event, in the words of the debug log. If the workload has several parts, each
/// line starts with the name of its part.
pub struct Effects(Vec<String>);

impl Effects {
    #[track_caller]
    pub fn causes(self, expected: &[&str]) {
        assert_eq!(self.0, expected);
    }

    #[track_caller]
    pub fn causes_nothing(self) {
        self.causes(&[]);
    }
}

impl<'w> Script<'w> {
    pub fn new(workload: &'w Workload) -> Self {
        Self {
            workload,
            scheduler: Scheduler::new(workload),
            now: Duration::ZERO,
        }
    }

    /// Begins with part 0 holding its lease, and its first worker loading.
    pub fn with_loading_worker(workload: &'w Workload) -> Self {
        let mut script = Self::new(workload);
        script.tick_at(0.0);
        script.send(PartEvent::LeaseGranted);
        script
    }

    /// Begins with part 0 running its first test.
    pub fn with_running_test(workload: &'w Workload) -> Self {
        let mut script = Self::with_loading_worker(workload);
        for &server in &workload.tests[0].servers {
            script.send(PartEvent::ServerReady(server));
        }
        script.send(worker_ready());
        script
    }

    pub fn tick_at(&mut self, time_s: f64) -> Effects {
        self.now = seconds(time_s);
        self.step(Event::Tick)
    }

    pub fn stop(&mut self, reason: Stop) -> Effects {
        self.step(Event::Stop(reason))
    }

    /// Sends an event to part 0.
    pub fn send(&mut self, event: PartEvent) -> Effects {
        self.send_to(0, event)
    }

    pub fn send_to(&mut self, part: usize, event: PartEvent) -> Effects {
        self.step(Event::Part(PartIndex::new(part), event))
    }

    pub fn is_done(&self) -> bool {
        self.scheduler.is_done()
    }

    fn step(&mut self, event: Event) -> Effects {
        let mut lines = Vec::new();
        for (part, effect) in self.scheduler.step(self.now, event) {
            let description = effect.describe(self.workload);
            if self.workload.parts.len() == 1 {
                lines.push(description);
            } else {
                lines.push(format!("{}: {description}", self.workload.parts[part].name));
            }
        }
        Effects(lines)
    }
}

pub fn worker_ready() -> PartEvent {
    PartEvent::WorkerReady {
        took: seconds(0.5),
        missing: BTreeMap::new(),
    }
}

pub fn passed(test: &str) -> PartEvent {
    test_ended(test, Ending::Passed)
}

pub fn failed(test: &str) -> PartEvent {
    test_ended(test, Ending::Failed)
}

fn test_ended(test: &str, ending: Ending) -> PartEvent {
    PartEvent::TestEnded(Box::new(TestResult {
        attempt: Attempt::new(test, ending, None),
        needs_new_worker: false,
        retryable: true,
        server_is_dying: false,
    }))
}

pub fn worker_exited() -> PartEvent {
    PartEvent::WorkerGone(WorkerExit {
        is_clean: true,
        how: "exited".into(),
        output: None,
        retryable: true,
    })
}

pub fn worker_killed() -> PartEvent {
    PartEvent::WorkerGone(WorkerExit {
        is_clean: false,
        how: "was killed".into(),
        output: None,
        retryable: true,
    })
}

pub fn server_died(server: ServerIndex) -> PartEvent {
    let how = "crashed".into();
    PartEvent::ServerDied { server, how }
}

pub fn server_gone(server: ServerIndex) -> PartEvent {
    PartEvent::ServerGone {
        server,
        log: None,
        port_was_in_time_wait: false,
    }
}
