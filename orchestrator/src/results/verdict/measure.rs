//! The durations that journals show, with shared set-up apart from each test's own time.

use std::collections::{BTreeMap, BTreeSet};

use super::Plan;
use crate::plan::needs::server_group;
use crate::project::durations::Durations;
use crate::results::journal::Journal;
use crate::results::journal::record::{Attempt, Record};
use crate::runners::ending::Ending;

#[derive(Default)]
struct Samples(BTreeMap<String, Vec<f64>>);

/// What one worker paid for each group that it entered.
#[derive(Default)]
struct Worker<'j> {
    imports: BTreeMap<&'j str, f64>,
    paid: BTreeMap<&'j str, f64>,
    /// A test of these failed, so their set-up may have been cut short or drawn out.
    spoilt: BTreeSet<&'j str>,
}

/// A skip says nothing about a test that `known` has a time for: it may run on other hardware.
pub fn measure(plan: &Plan, journals: &[&Journal], known: &Durations) -> Durations {
    let (mut tests, mut setup, mut worker) =
        (Samples::default(), Samples::default(), Worker::default());
    let mut runs = BTreeMap::new();
    let unprofiled = journals
        .iter()
        .filter(|journal| journal.begin.settings.profiler.is_none());
    for line in unprofiled.flat_map(|journal| &journal.lines) {
        match &line.record {
            Record::WorkerStarting { .. } => std::mem::take(&mut worker).settle(&mut setup),
            Record::Imported { files } => worker
                .imports
                .extend(files.iter().map(|(file, took)| (&**file, *took))),
            Record::ServerReady { server, took_s } => setup.add(&server_group(server), *took_s),
            Record::End(attempt) if attempt.ending.is_red() => {
                worker.spoilt.extend(groups_of(plan, attempt))
            }
            Record::End(attempt)
                if attempt.ending == Ending::Skipped && known.seconds(&attempt.test).is_some() => {}
            Record::End(attempt) => {
                tests.add(
                    &attempt.test,
                    (attempt.duration_s - attempt.setup.values().sum::<f64>()).max(0.0),
                );
                runs.extend(
                    attempt
                        .benchmark
                        .as_ref()
                        .map(|benchmark| (&attempt.test, benchmark.runs as f64)),
                );
                for group in groups_of(plan, attempt) {
                    *worker.paid.entry(group).or_default() +=
                        attempt.setup.get(group).unwrap_or(&0.0);
                }
            }
            _ => {}
        }
    }
    worker.settle(&mut setup);
    let mut tests = tests.means();
    // A benchmark costs all its samples.
    tests
        .iter_mut()
        .for_each(|(id, seconds)| *seconds *= runs.get(id).unwrap_or(&1.0));
    Durations {
        tests,
        setup: setup.means(),
    }
}

/// The file and the class of the attempt's test, as slices of the attempt's own text.
fn groups_of<'a>(plan: &Plan, attempt: &'a Attempt) -> Vec<&'a str> {
    let id = plan.test_id(&attempt.test);
    id.setup_groups()
        .map(|group| &attempt.test[..group.len()])
        .collect()
}

impl Worker<'_> {
    fn settle(self, setup: &mut Samples) {
        for (group, seconds) in self
            .paid
            .iter()
            .filter(|(group, _)| !self.spoilt.contains(*group))
        {
            setup.add(group, seconds + self.imports.get(group).unwrap_or(&0.0));
        }
    }
}

impl Samples {
    fn add(&mut self, name: &str, seconds: f64) {
        self.0.entry(name.to_owned()).or_default().push(seconds);
    }

    fn means(self) -> BTreeMap<String, f64> {
        self.0
            .into_iter()
            .map(|(name, all)| (name, all.iter().sum::<f64>() / all.len() as f64))
            .collect()
    }
}
