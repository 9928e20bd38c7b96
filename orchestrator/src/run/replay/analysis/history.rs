//! Reads from a part's journal what the part really ran.

use std::collections::HashSet;

use crate::plan::format::Plan;
use crate::results::journal::Journal;
use crate::results::journal::record::Record;

/// The workers of one part, in order.
///
/// A test appears only once, where it first came up. The run's settings bring back its retries and
/// repeats.
#[derive(Debug, Default, PartialEq)]
pub struct PartHistory {
    pub workers: Vec<WorkerHistory>,
    /// Tests that the part reported although the plan lacks them.
    pub unplanned: Vec<String>,
    /// A planned test was red, or the part had a fault that made the run red.
    pub was_red: bool,
    /// The part was stopped or killed, so there may be tests that it never reached.
    pub was_cut_short: bool,
}

/// What one worker imported and ran.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkerHistory {
    /// The servers that were started for this worker, rather than left running by an earlier one.
    pub fresh_servers: Vec<String>,
    /// The files that the worker imported.
    pub imports: Vec<String>,
    /// The tests that started, in order.
    pub started: Vec<String>,
    /// The tests that were given up because a server, a lease, the worker or an import failed.
    pub unstarted: Vec<String>,
}

impl PartHistory {
    pub fn of(plan: &Plan, journal: &Journal) -> Self {
        let mut history = Self {
            // This holds unless the journal has a record of a normal finish.
            was_cut_short: true,
            ..Self::default()
        };
        let mut worker = WorkerHistory::default();
        let mut worker_is_alive = false;
        let mut seen_tests = HashSet::new();
        for record in journal.records() {
            match record {
                Record::ServerStarting { server, .. } if !worker_is_alive => {
                    history.end_worker(&mut worker);
                    worker.fresh_servers.push(server.clone());
                }
                Record::WorkerStarting { .. } => {
                    history.end_worker(&mut worker);
                    worker_is_alive = true;
                }
                Record::WorkerGone => {
                    history.end_worker(&mut worker);
                    worker_is_alive = false;
                }
                Record::Imported { files } => worker.imports.extend(files.keys().cloned()),
                Record::Start { test } if plan.tests.contains_key(test) => {
                    let is_first_attempt = seen_tests.insert(test);
                    if is_first_attempt {
                        worker.started.push(test.clone());
                    }
                }
                Record::End(attempt) if plan.tests.contains_key(&attempt.test) => {
                    history.was_red |= attempt.ending.is_red();
                    let never_started = seen_tests.insert(&attempt.test);
                    if never_started {
                        worker.unstarted.push(attempt.test.clone());
                    }
                }
                Record::End(attempt) => history.unplanned.push(attempt.test.clone()),
                Record::Fault(fault) => history.was_red |= fault.is_red(),
                Record::Finish { stopped } => history.was_cut_short = stopped.is_some(),
                _ => {}
            }
        }
        history.end_worker(&mut worker);
        history
    }

    /// Adds the current worker to the history, and resets it for the next.
    ///
    /// A worker with no test of its own, such as one for a retry, is left out. Only the servers
    /// that were started for it carry over to the next worker.
    fn end_worker(&mut self, current: &mut WorkerHistory) {
        if current.tests().next().is_some() {
            self.workers.push(std::mem::take(current));
        } else {
            current.imports.clear();
        }
    }
}

impl WorkerHistory {
    pub fn tests(&self) -> impl Iterator<Item = &String> {
        self.started.iter().chain(&self.unstarted)
    }
}

/// An attempt that failed, crashed or timed out.
pub struct Failure<'j> {
    /// The time of the attempt's end, in seconds since its run began.
    pub at: f64,
    pub reason: &'j str,
}

pub fn first_failure<'j>(journal: &'j Journal, test: &str) -> Option<Failure<'j>> {
    for line in &journal.lines {
        if let Record::End(attempt) = &line.record
            && attempt.test == test
            && attempt.ending.is_failure()
        {
            return Some(Failure {
                at: line.at,
                reason: attempt.reason.as_deref().unwrap_or_default(),
            });
        }
    }
    None
}
