//! The simulated machine's workers, and the rules that a real worker needs the scheduler to keep.

use std::collections::{BTreeMap, BTreeSet};

use super::machine::{SimulatedWorker, Simulation};
use crate::project::config::WorkerPer;
use crate::results::journal::record::Attempt;
use crate::run::schedule::events::{PartEvent, TestResult};
use crate::run::schedule::indexes::{FileIndex, PartIndex, SuiteIndex, TestIndex};
use crate::run::schedule::tests::script::{worker_exited, worker_killed};
use crate::run::schedule::tests::workloads::seconds;
use crate::run::schedule::workload::WorkerFiles;
use crate::runners::ending::Ending;

const WORKER_START_S: f64 = 0.5;
const WORKER_EXIT_S: f64 = 0.1;

impl Simulation<'_> {
    /// The worker may crash or hang as it loads, and may lack some of its tests.
    pub(super) fn start_worker(&mut self, part: PartIndex, suite: SuiteIndex, files: &WorkerFiles) {
        let workload = self.workload;
        let files: BTreeSet<FileIndex> = workload
            .files
            .indices()
            .filter(|&file| workload.files[file].suite == suite && files.contains(file))
            .collect();
        let state = &mut self.parts[part];
        assert!(state.lease.is_some());
        assert!(state.worker.is_none());
        state.worker = Some(SimulatedWorker {
            files: files.clone(),
            ..SimulatedWorker::default()
        });

        if self.random.percent(50) {
            let name = workload.files[*files.first().unwrap()].name.clone();
            self.send_after(0.0, part, PartEvent::Importing(Some(name)));
        }
        if self.mishap() {
            let crashes = self.random.percent(80);
            if crashes {
                self.send_after(WORKER_START_S, part, worker_killed());
            }
            return;
        }
        let mut missing = BTreeMap::new();
        for (index, test) in workload.tests.iter_enumerated() {
            if files.contains(&test.file) && self.rare_mishap() {
                missing.insert(index, Attempt::new(&test.id, Ending::NotRun, None));
            }
        }
        let took = seconds(WORKER_START_S);
        let ready = PartEvent::WorkerReady { took, missing };
        self.send_after(WORKER_START_S, part, ready);
    }

    /// The test may fail, hang, or end its worker with exit code 0.
    pub(super) fn run_test(&mut self, part: PartIndex, index: TestIndex, next: Option<TestIndex>) {
        self.check_part_is_ready_for(part, index);
        self.check_worker_may_run(part, index, next);
        let worker = self.parts[part].worker.as_mut().unwrap();
        worker.tests_run.push(index);
        worker.announced_next = next;
        self.starts.entry(index).or_default().push(part);

        let test = &self.workload.tests[index];
        let duration_s = *self.real_seconds.get(&index).unwrap_or(&test.estimate_s);
        if self.mishap() {
            let exits = self.random.percent(60);
            if exits {
                self.send_after(duration_s, part, worker_exited());
            }
            return;
        }
        let ending = if self.mishap() {
            Ending::Failed
        } else {
            self.passed.insert(index);
            Ending::Passed
        };
        let result = TestResult {
            attempt: Attempt {
                duration_s,
                ..Attempt::new(&test.id, ending, None)
            },
            needs_new_worker: self.mishap(),
            retryable: !self.mishap(),
            server_is_dying: false,
        };
        self.send_after(duration_s, part, PartEvent::TestEnded(Box::new(result)));
    }

    fn check_part_is_ready_for(&self, part: PartIndex, index: TestIndex) {
        let part = &self.parts[part];
        let test = &self.workload.tests[index];
        assert_eq!(part.lease, Some(test.need));
        assert_eq!(part.profiled_test, test.profiled.then_some(index));
        for server in &test.servers {
            assert!(part.servers[server], "a server is not up");
        }
    }

    fn check_worker_may_run(&self, part: PartIndex, index: TestIndex, next: Option<TestIndex>) {
        let workload = self.workload;
        let worker = self.parts[part].worker.as_ref().unwrap();
        let test = &workload.tests[index];
        assert!(worker.files.contains(&test.file));
        let worker_per = workload.suites[workload.suite_of(index)].worker_per;
        if worker_per.is_some() {
            assert_eq!(worker.files.len(), 1, "the worker imports another file");
        }
        if worker_per == Some(WorkerPer::Test) {
            let mut earlier_tests = worker.tests_run.iter();
            assert!(earlier_tests.all(|&earlier| workload.are_tied(earlier, index)));
        }
        if let Some(next) = next {
            assert!(worker.files.contains(&workload.tests[next].file));
        }
        if let Some(&previous) = worker.tests_run.last() {
            assert_eq!(worker.announced_next, Some(index), "`nextitem` was wrong");
            assert!(workload.is_in_order(previous, index), "out of order");
        }

        let is_untied_retry = test.tie.is_none() && self.starts.contains_key(&index);
        if test.isolated || is_untied_retry {
            for &other in worker.tests_run.iter().chain(&next) {
                assert!(workload.are_tied(index, other), "it shares its process");
            }
        }
        // A crash in the middle of a tie leaves the rest of the tie to a new worker.
        if self.mishap_percentage == 0 {
            let tie = workload.tied_tests(index);
            for earlier in tie.iter().take_while(|&&other| other != index) {
                assert!(worker.tests_run.contains(earlier), "its tie is broken");
            }
        }
    }

    /// The worker may hang or crash as it exits.
    pub(super) fn finish_worker(&mut self, part: PartIndex) {
        let hangs = self.mishap();
        if hangs {
            return;
        }
        let gone = if self.mishap() {
            worker_killed()
        } else {
            worker_exited()
        };
        self.send_after(WORKER_EXIT_S, part, gone);
    }

    pub(super) fn kill_worker(&mut self, part: PartIndex) {
        let worker = self.parts[part].worker.as_mut().unwrap();
        if worker.is_killed {
            return;
        }
        worker.is_killed = true;
        self.cancel_events(part, |event| {
            matches!(
                event,
                PartEvent::WorkerGone(_) | PartEvent::WorkerReady { .. } | PartEvent::TestEnded(_)
            )
        });
        self.send_after(WORKER_EXIT_S, part, worker_killed());
    }
}
