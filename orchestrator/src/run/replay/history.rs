//! What a part really ran, read from its journal.

use std::collections::HashSet;

use crate::plan::format::Plan;
use crate::results::journal::Journal;
use crate::results::journal::fault::Severity;
use crate::results::journal::record::Record;
use crate::runners::ending::Ending;

/// Each test stands where it first came up. Retries and repeats follow from the run's settings.
#[derive(Debug, Default, PartialEq)]
pub struct History {
    pub workers: Vec<Worker>,
    /// Tests that the part named although the plan lacks them.
    pub strays: Vec<String>,
    /// A planned test was red, or the part had a fault that made the run so.
    pub was_red: bool,
    /// It was stopped or killed, so there may be tests that it never reached.
    pub cut_short: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Worker {
    /// The servers that were started for it, rather than left from an earlier worker.
    pub fresh_servers: Vec<String>,
    pub imports: Vec<String>,
    pub started: Vec<String>,
    /// Given up because a server, a lease, the worker or an import failed.
    pub unstarted: Vec<String>,
}

impl History {
    pub fn of(plan: &Plan, journal: &Journal) -> Self {
        let mut history = Self {
            cut_short: true,
            ..Self::default()
        };
        let (mut worker, mut alive, mut seen) = (Worker::default(), false, HashSet::new());
        for line in &journal.lines {
            match &line.record {
                Record::ServerStarting { server, .. } if !alive => {
                    history.close(&mut worker);
                    worker.fresh_servers.push(server.clone());
                }
                Record::WorkerStarting { .. } | Record::WorkerGone => {
                    history.close(&mut worker);
                    alive = line.record != Record::WorkerGone;
                }
                Record::Imported { files } => worker.imports.extend(files.keys().cloned()),
                Record::Start { test } if plan.tests.contains_key(test) && seen.insert(test) => {
                    worker.started.push(test.clone());
                }
                Record::End(attempt) if plan.tests.contains_key(&attempt.test) => {
                    history.was_red |= attempt.ending.is_red();
                    worker
                        .unstarted
                        .extend(seen.insert(&attempt.test).then(|| attempt.test.clone()));
                }
                Record::End(attempt) => history.strays.push(attempt.test.clone()),
                Record::Fault(fault) => history.was_red |= fault.severity != Severity::Warning,
                Record::Finish { stopped } => history.cut_short = stopped.is_some(),
                _ => {}
            }
        }
        history.close(&mut worker);
        history
    }

    /// A worker with no test of its own, such as a retry's, leaves only its servers to the next.
    fn close(&mut self, worker: &mut Worker) {
        if worker.tests().next().is_some() {
            self.workers.push(std::mem::take(worker));
        }
        worker.imports.clear();
    }
}

impl Worker {
    pub fn tests(&self) -> impl Iterator<Item = &String> {
        self.started.iter().chain(&self.unstarted)
    }
}

/// When the test first failed, crashed or timed out in this part, and why.
pub fn first_failure<'j>(journal: &'j Journal, test: &str) -> Option<(f64, &'j str)> {
    journal.lines.iter().find_map(|line| match &line.record {
        Record::End(attempt)
            if attempt.test == test
                && attempt.ending.is_red()
                && attempt.ending != Ending::NotRun =>
        {
            Some((line.at, attempt.reason.as_deref().unwrap_or_default()))
        }
        _ => None,
    })
}
