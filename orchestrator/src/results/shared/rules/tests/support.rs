//! Builds plans, and plays the jobs of a run without a store.

use std::sync::Arc;

use super::super::prospects::{Offer, Seeker};
use super::super::status::{Closure, JobId, Status};
use super::super::tracker::Tracker;
use super::super::units::{Units, cut_into_units};
use super::super::view::{JobView, RunView};
use crate::plan::format::Plan;
use crate::plan::requirement::{Requirement, ResourceNeeds};
use crate::results::journal::record::{Attempt, Line, Record};
use crate::results::verdict::samples;

/// A plan of one part. Each word is a test: its file, a colon and its seconds. After those, `+` puts
/// it into the plan's one tie, `*` gives it two GPUs, and `!` puts it into another suite.
pub fn plan_of(tests: &str) -> Plan {
    let words: Vec<_> = tests.split_whitespace().collect();
    let mut ids = Vec::new();
    for (number, word) in words.iter().enumerate() {
        let (file, _) = word.split_once(':').unwrap();
        ids.push(format!("{file}.py::test_{number}"));
    }
    let mut plan = samples::plan(&[&ids.iter().map(String::as_str).collect::<Vec<_>>()]);
    for (id, word) in ids.iter().zip(words) {
        let (_, seconds) = word
            .trim_end_matches(['+', '*', '!'])
            .split_once(':')
            .unwrap();
        let test = plan.tests.get_mut(id).unwrap();
        test.estimate_s = seconds.parse().unwrap();
        test.tie = word.contains('+').then(|| "tie".into());
        if word.contains('!') {
            test.suite = "other".into();
        }
        let resources = ResourceNeeds {
            gpus: if word.contains('*') { 2 } else { 1 },
            ..ResourceNeeds::default()
        };
        test.requirement = Some(Arc::new(Requirement {
            resources,
            servers: Vec::new(),
            isolated: false,
        }));
    }
    plan
}

pub fn job(part: usize, number: u32) -> JobId {
    JobId { part, number }
}

/// A run in which each job's status is known at once.
pub struct Run {
    pub units: Arc<Units>,
    pub view: RunView,
}

/// A job that has claimed all that was free in part 0.
pub struct Holder {
    id: JobId,
    units: Arc<Units>,
    pub tracker: Tracker,
}

impl Run {
    pub fn new(tests: &str) -> Self {
        let plan = plan_of(tests);
        Self {
            units: Arc::new(Units::new(&plan, &cut_into_units(&plan)).unwrap()),
            view: RunView::default(),
        }
    }

    fn offers(&self, id: JobId) -> Vec<Offer> {
        Seeker::new(id, true, &self.view).own_work(&self.view, &self.units)
    }

    /// The tests that the job of part 0 would be offered, each with the retries that it has used.
    pub fn offered_tests(&self, id: JobId) -> Vec<(u32, u32)> {
        self.offers(id)
            .into_iter()
            .flat_map(|offer| offer.tests)
            .collect()
    }

    pub fn claim_all(&self, id: JobId) -> Holder {
        let mut tracker = Tracker::new(id, Status::default());
        tracker.start(self.units.clone());
        for offer in self.offers(job(0, id.number)) {
            tracker.hold(offer);
        }
        Holder {
            id,
            units: self.units.clone(),
            tracker,
        }
    }

    pub fn set_status(&mut self, id: JobId, status: Status) {
        // A status without a closure leaves the job open, with no silence.
        self.view.set_job(id, JobView::closed(status));
    }

    pub fn heartbeat(&mut self, holder: &Holder) {
        self.set_status(holder.id, holder.tracker.status().clone());
    }

    pub fn close(&mut self, mut holder: Holder) {
        holder.tracker.close(Closure::Ended, None);
        self.heartbeat(&holder);
    }
}

impl Holder {
    /// Each word is an attempt: the test's number, and `p` for a pass, `f` for a failure, `r` for a
    /// failure that is to be retried, `s` for a skip, or `n` if the test could not be started.
    pub fn run(&mut self, attempts: &str) {
        use crate::runners::ending::Ending::{Failed, NotRun, Passed, Skipped};
        for word in attempts.split_whitespace() {
            let (number, letter) = word.split_at(word.len() - 1);
            let ending = match letter {
                "p" => Passed,
                "s" => Skipped,
                "n" => NotRun,
                _ => Failed,
            };
            let id = &self.units.test(number.parse().unwrap()).id;
            let attempt = Attempt {
                will_retry: letter == "r",
                ..samples::attempt(id, ending)
            };
            for record in samples::ended(attempt) {
                self.record(record);
            }
        }
    }

    pub fn record(&mut self, record: Record) {
        self.tracker.record(&Line { at: 0.0, record });
    }
}
