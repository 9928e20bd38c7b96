//! Extracts durations from journals, and separates shared set-up from each test's own time.

use std::collections::{BTreeMap, BTreeSet};

use super::slow_machines::SlowMachines;
use crate::plan::format::Plan;
use crate::plan::requirement::server_group;
use crate::project::durations::Durations;
use crate::results::journal::Journal;
use crate::results::journal::record::{Attempt, Record};
use crate::results::journal::stints::{Stint, stints};
use crate::runners::ending::Ending;

/// The mean duration of each test and of each shared set-up in the journals, without the times of
/// slow machines.
pub fn measure_durations(plan: &Plan, journals: &[&Journal], recorded: &Durations) -> Durations {
    let slow_machines = SlowMachines::find(plan, journals);
    let all_stints = journals.iter().flat_map(|journal| stints(journal));
    let usual_stints: Vec<_> = all_stints
        .filter(|stint| !slow_machines.contain(stint))
        .collect();
    measure_stints(plan, &usual_stints, recorded)
}

/// The mean duration of each test and of each shared set-up in these stretches of journals.
///
/// Profiled runs and red attempts are left out. So is the skip of a test that has a time in
/// `recorded`, because that test may really run on other hardware.
pub fn measure_stints(plan: &Plan, stints: &[Stint], recorded: &Durations) -> Durations {
    let mut measurements = Measurements::default();
    let unprofiled = stints
        .iter()
        .filter(|stint| stint.journal.begin.settings.profiler.is_none());
    for record in unprofiled.flat_map(|stint| stint.records()) {
        match record {
            Record::WorkerStarting { .. } => measurements.finish_worker(),
            Record::Imported { files } => {
                for (file, seconds) in files {
                    measurements.worker.import_s.insert(file, *seconds);
                }
            }
            Record::ServerReady { server, took_s } => {
                measurements.setup.add(&server_group(server), *took_s);
            }
            Record::End(attempt) => measurements.add_attempt(plan, attempt, recorded),
            _ => {}
        }
    }
    measurements.into_durations()
}

/// The times that have been read so far.
#[derive(Default)]
struct Measurements<'j> {
    tests: TimesByName,
    setup: TimesByName,
    /// How many times each benchmark ran to get its samples.
    benchmark_runs: BTreeMap<&'j str, usize>,
    /// The worker whose records are being read.
    worker: WorkerSetup<'j>,
}

/// The time that one worker spent on shared set-up. A group is a file or a class.
#[derive(Default)]
struct WorkerSetup<'j> {
    /// The time to import each file.
    import_s: BTreeMap<&'j str, f64>,
    /// The time that the attempts spent on the set-up of each group.
    setup_s: BTreeMap<&'j str, f64>,
    /// The groups that had a red attempt, which may have cut their set-up short or drawn it out.
    unreliable_groups: BTreeSet<&'j str>,
}

impl<'j> Measurements<'j> {
    fn add_attempt(&mut self, plan: &Plan, attempt: &'j Attempt, recorded: &Durations) {
        if attempt.ending.is_red() {
            let groups = setup_groups_of(plan, attempt);
            self.worker.unreliable_groups.extend(groups);
            return;
        }
        if attempt.ending == Ending::Skipped && recorded.seconds(&attempt.test).is_some() {
            return;
        }
        self.tests.add(&attempt.test, attempt.own_duration_s());
        if let Some(benchmark) = &attempt.benchmark {
            self.benchmark_runs.insert(&attempt.test, benchmark.runs);
        }
        for group in setup_groups_of(plan, attempt) {
            let seconds = attempt.setup.get(group).unwrap_or(&0.0);
            *self.worker.setup_s.entry(group).or_default() += seconds;
        }
    }

    /// Takes one measurement for each group that the current worker set up, and resets the worker.
    fn finish_worker(&mut self) {
        let worker = std::mem::take(&mut self.worker);
        for (group, setup_s) in worker.setup_s {
            if !worker.unreliable_groups.contains(group) {
                let import_s = worker.import_s.get(group).unwrap_or(&0.0);
                self.setup.add(group, setup_s + import_s);
            }
        }
    }

    fn into_durations(mut self) -> Durations {
        self.finish_worker();
        let mut tests = self.tests.into_means();
        // A benchmark runs once for each sample, and a plan must allow for all of those runs.
        for (id, runs) in self.benchmark_runs {
            if let Some(seconds) = tests.get_mut(id) {
                *seconds *= runs as f64;
            }
        }
        Durations {
            tests,
            setup: self.setup.into_means(),
        }
    }
}

/// The file and the class of the attempt's test. Each is a prefix of the attempt's test id.
fn setup_groups_of<'j>(plan: &Plan, attempt: &'j Attempt) -> Vec<&'j str> {
    let id = plan.test_id(&attempt.test);
    id.setup_groups()
        .map(|group| &attempt.test[..group.len()])
        .collect()
}

/// All measured times of each test or group, in seconds.
#[derive(Default)]
struct TimesByName(BTreeMap<String, Vec<f64>>);

impl TimesByName {
    fn add(&mut self, name: &str, seconds: f64) {
        self.0.entry(name.to_owned()).or_default().push(seconds);
    }

    fn into_means(self) -> BTreeMap<String, f64> {
        self.0
            .into_iter()
            .map(|(name, times)| (name, times.iter().sum::<f64>() / times.len() as f64))
            .collect()
    }
}
