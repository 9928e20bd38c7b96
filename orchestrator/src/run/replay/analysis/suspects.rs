//! Lists what happened before a failed test in its part, and builds trials from some of that.

use std::collections::BTreeSet;

use super::history::WorkerHistory;
use crate::plan::format::Plan;

/// Something that may have made the test fail. Suspects sort in the order in which they happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Suspect<'h> {
    /// The index of the worker in which it happened.
    worker: usize,
    pub action: Action<'h>,
}

/// Something that a worker did. Imports sort first, since a worker imports before it runs tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action<'h> {
    /// The worker imported this file.
    Import(&'h str),
    /// The worker ran this test, at this position among its tests.
    Test { position: usize, id: &'h str },
}

impl Suspect<'_> {
    /// The file, or the test's id.
    pub fn name(&self) -> &str {
        match self.action {
            Action::Import(file) => file,
            Action::Test { id, .. } => id,
        }
    }

    pub fn is_import(&self) -> bool {
        matches!(self.action, Action::Import(_))
    }
}

/// All suspects for one failed test, numbered from 0 with the likeliest first.
///
/// Later workers come first. Within a worker the imports come first, because a trial that has a
/// test imports that test's file anyway. The tests follow from last to first, because the latest
/// test is the last to change any state.
pub struct Suspects<'h> {
    plan: &'h Plan,
    /// The part's workers, up to and including that of the failed test.
    workers: &'h [WorkerHistory],
    failed_test: &'h str,
    all: Vec<Suspect<'h>>,
}

impl<'h> Suspects<'h> {
    /// Returns `None` if no worker had the failed test.
    pub fn new(plan: &'h Plan, workers: &'h [WorkerHistory], failed_test: &'h str) -> Option<Self> {
        let last_worker = workers
            .iter()
            .position(|worker| worker.tests().any(|id| id == failed_test))?;
        let workers = &workers[..=last_worker];
        let failed_id = plan.test_id(failed_test);

        let mut all = Vec::new();
        for (worker, history) in workers.iter().enumerate().rev() {
            for file in &history.imports {
                // Every trial imports the failed test's own file.
                let is_unavoidable = worker == last_worker && file == failed_id.file();
                if !is_unavoidable {
                    let action = Action::Import(file);
                    all.push(Suspect { worker, action });
                }
            }
            let started = &history.started;
            let earlier_count = started.iter().take_while(|id| *id != failed_test).count();
            for (position, id) in started[..earlier_count].iter().enumerate().rev() {
                let action = Action::Test { position, id };
                all.push(Suspect { worker, action });
            }
        }
        Some(Self {
            plan,
            workers,
            failed_test,
            all,
        })
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// The numbers of the tests to which the failed one is tied, and without which it cannot run.
    pub fn tied(&self) -> Vec<usize> {
        let tie_of = |id: &str| self.plan.tests.get(id)?.tie.as_ref();
        let Some(tie) = tie_of(self.failed_test) else {
            return Vec::new();
        };
        (0..self.all.len())
            .filter(|&number| tie_of(self.all[number].name()) == Some(tie))
            .collect()
    }

    /// How many suspects shared the failed test's process. They have the lowest numbers.
    pub fn count_in_same_process(&self) -> usize {
        self.all
            .iter()
            .take_while(|suspect| self.is_in_same_process(suspect))
            .count()
    }

    /// Whether the suspect shared the failed test's process.
    pub fn is_in_same_process(&self, suspect: &Suspect) -> bool {
        suspect.worker + 1 == self.workers.len()
    }

    /// The suspects with these numbers, in the order in which they happened.
    pub fn in_order(&self, numbers: &[usize]) -> Vec<Suspect<'h>> {
        let mut suspects: Vec<_> = numbers.iter().map(|&number| self.all[number]).collect();
        suspects.sort();
        suspects
    }

    /// Workers that do only what these suspects did, and then run the failed test.
    ///
    /// A worker with no test left is dropped, and the next one gets the servers that were started
    /// for it.
    pub fn workers_for_trial(&self, numbers: &[usize]) -> Vec<WorkerHistory> {
        let mut kept = vec![KeptActions::default(); self.workers.len()];
        for suspect in self.in_order(numbers) {
            let worker = &mut kept[suspect.worker];
            match suspect.action {
                Action::Import(file) => worker.add_import(file),
                Action::Test { id, .. } => worker.add_test(self.plan, id),
            }
        }
        kept[self.workers.len() - 1].add_test(self.plan, self.failed_test);

        let mut workers = Vec::new();
        let mut fresh_servers = Vec::new();
        for (kept, original) in kept.into_iter().zip(self.workers) {
            fresh_servers.extend_from_slice(&original.fresh_servers);
            if !kept.tests.is_empty() {
                workers.push(WorkerHistory {
                    fresh_servers: std::mem::take(&mut fresh_servers),
                    imports: kept.imports.into_iter().collect(),
                    started: kept.tests,
                    unstarted: Vec::new(),
                });
            }
        }
        workers
    }
}

/// The share of one worker's actions that a trial keeps.
#[derive(Clone, Default)]
struct KeptActions {
    imports: BTreeSet<String>,
    tests: Vec<String>,
}

impl KeptActions {
    fn add_import(&mut self, file: &str) {
        self.imports.insert(file.to_owned());
    }

    fn add_test(&mut self, plan: &Plan, id: &str) {
        self.add_import(plan.test_id(id).file());
        self.tests.push(id.to_owned());
    }
}
