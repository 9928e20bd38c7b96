//! What this run has shown about how long things take. Stealing trusts it over the plan's estimates.

use std::time::Duration;

use super::work::{GroupIx, PartIx, Test, TestIx, Work};
use crate::results::journal::record::Attempt;

pub struct Pace {
    setup: Vec<f64>,
    /// The quickest start of a worker; the first ones compete for the CPU, and a later one would not.
    worker_start: Option<f64>,
    /// Of the tests that had no record, in all parts.
    guessed: Tally,
    /// Of the others, in each part: one GPU may be slower than the rest.
    recorded: Vec<Tally>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    estimated: f64,
    real: f64,
}

impl Pace {
    pub fn new(work: &Work) -> Self {
        let recorded = vec![Tally::default(); work.parts.len()];
        Self {
            setup: work.setup.clone(),
            worker_start: None,
            guessed: Tally::default(),
            recorded,
        }
    }

    pub fn worker_started(&mut self, took: Duration) {
        self.worker_start = Some(
            took.as_secs_f64()
                .min(self.worker_start.unwrap_or(f64::MAX)),
        );
    }

    pub fn group_cost(&mut self, group: GroupIx, seconds: f64) {
        self.setup[group] = self.setup[group].max(seconds);
    }

    pub fn test_ended(&mut self, work: &Work, part: PartIx, test: TestIx, attempt: &Attempt) {
        if attempt.ending.is_red() {
            return;
        }
        let test = &work.tests[test];
        let shared = [
            (Some(test.id.file()), Some(work.files[test.file].group)),
            (test.id.class(), test.class),
        ];
        for (name, group) in shared {
            if let Some((group, &seconds)) =
                group.zip(name.and_then(|name| attempt.setup.get(name)))
            {
                self.group_cost(group, seconds);
            }
        }
        let tally = if test.guessed {
            &mut self.guessed
        } else {
            &mut self.recorded[part]
        };
        tally.estimated += test.estimate_s;
        tally.real += (attempt.duration_s - attempt.setup.values().sum::<f64>()).max(0.0);
    }

    pub fn setup(&self, group: GroupIx) -> f64 {
        self.setup[group]
    }

    pub fn worker_start(&self) -> f64 {
        self.worker_start.unwrap_or(1.0)
    }

    /// Seconds that a test planned for this part is now expected to take.
    pub fn expect(&self, part: PartIx, test: &Test) -> f64 {
        // A guess yields to any evidence; a record only to evidence several times its own length.
        let (tally, prior) = match test.guessed {
            true => (self.guessed, 1e-6),
            false => (self.recorded[part], 1e-6 + 5.0 * test.estimate_s),
        };
        test.estimate_s * (tally.real + prior) / (tally.estimated + prior)
    }
}
