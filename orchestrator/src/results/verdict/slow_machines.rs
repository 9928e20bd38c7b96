//! Finds the machines of a run that were slow, and tells them from tests that have become slower.
//!
//! A change to the code slows its tests on every machine, and leaves other tests alone. A slow
//! machine slows nearly all of its tests, whatever their file, while other machines keep time.

use std::collections::{BTreeMap, BTreeSet};

use super::format::SlowMachine;
use crate::plan::format::{Plan, rounded};
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode};
use crate::results::journal::record::Attempt;
use crate::results::journal::stints::{Machine, Stint, stints};
use crate::runners::ending::Ending;

/// Three quarters of a slow machine's tests take at least this many times as long as expected.
const MIN_FACTOR: f64 = 1.25;
/// A slow machine has lost at least this many seconds.
const MIN_LOST_SECONDS: f64 = 2.0;
/// A machine with fewer timed tests is never called slow.
const MIN_TESTS: usize = 3;
/// The time of a shorter test is mostly noise.
const MIN_RECORDED_SECONDS: f64 = 0.05;

/// The slow machines of a run.
pub struct SlowMachines<'j>(BTreeMap<Machine<'j>, SlowMachine>);

impl<'j> SlowMachines<'j> {
    pub fn find(plan: &Plan, journals: &[&'j Journal]) -> Self {
        let paces = paces_by_machine(plan, journals);
        let mut slow = BTreeMap::new();
        for (machine, pace) in &paces {
            let others = paces.iter().filter(|(other, _)| *other != machine);
            let peers: Vec<_> = others.map(|(_, pace)| pace).collect();
            if let Some(factor) = pace.slowdown_against(&peers) {
                let named = SlowMachine {
                    host: machine.host.to_owned(),
                    job: machine.job,
                    parts: pace.parts.iter().map(|&part| part.to_owned()).collect(),
                    tests: pace.ratios.len(),
                    factor: rounded(factor),
                };
                slow.insert(*machine, named);
            }
        }
        Self(slow)
    }

    pub fn contain(&self, stint: &Stint) -> bool {
        self.0.contains_key(&stint.machine)
    }

    pub fn into_list(self) -> Vec<SlowMachine> {
        self.0.into_values().collect()
    }
}

impl SlowMachine {
    /// The warning by which all reports name the machine.
    pub(super) fn warning(&self) -> Fault {
        let mut work = self.parts.join(", ");
        if let Some(job) = self.job {
            work += &format!(", job {job}");
        }
        let message = format!(
            "{} ({work}) is a slow machine: its {} timed tests took {:.1} times as long as the \
             other machines' pace predicts, so their times are not recorded",
            self.host, self.tests, self.factor
        );
        Fault::warning(FaultCode::SlowMachine, message)
    }
}

/// The attempt's duration, with as much of its shared set-up as brings it closest to the record.
///
/// ci-run's own records leave shared set-up out, but records imported from other tools include it.
pub(super) fn comparable_duration_s(attempt: &Attempt, recorded_s: f64) -> f64 {
    recorded_s
        .max(attempt.own_duration_s())
        .min(attempt.duration_s)
}

/// How one machine's passes compare with their recorded times.
#[derive(Default)]
struct Pace<'j> {
    /// Each test's real time over its recorded time, in ascending order.
    ratios: Vec<f64>,
    recorded_s: f64,
    real_s: f64,
    files: BTreeSet<String>,
    parts: BTreeSet<&'j str>,
}

fn paces_by_machine<'j>(plan: &Plan, journals: &[&'j Journal]) -> BTreeMap<Machine<'j>, Pace<'j>> {
    let all_stints: Vec<_> = journals
        .iter()
        .flat_map(|journal| stints(journal))
        .collect();
    let mut paces: BTreeMap<Machine, Pace> = BTreeMap::new();
    // Most runs have one machine, and need not pay for the rest.
    if all_stints
        .iter()
        .all(|stint| stint.machine == all_stints[0].machine)
    {
        return paces;
    }
    for stint in all_stints {
        for attempt in stint.attempts() {
            let Some(recorded_s) = recorded_seconds(plan, attempt) else {
                continue;
            };
            let real_s = comparable_duration_s(attempt, recorded_s);
            let pace = paces.entry(stint.machine).or_default();
            pace.ratios.push(real_s / recorded_s);
            pace.recorded_s += recorded_s;
            pace.real_s += real_s;
            pace.files
                .insert(plan.test_id(&attempt.test).file().to_owned());
            pace.parts.insert(&stint.journal.begin.part);
        }
    }
    for pace in paces.values_mut() {
        pace.ratios.sort_by(f64::total_cmp);
    }
    paces
}

/// The time with which the attempt can be compared. A benchmark's is that of all its samples.
fn recorded_seconds(plan: &Plan, attempt: &Attempt) -> Option<f64> {
    let planned = plan.tests.get(&attempt.test)?;
    let is_benchmark = attempt.provisional || attempt.benchmark.is_some();
    let is_comparable = attempt.ending == Ending::Passed
        && !is_benchmark
        && !planned.guessed
        && planned.estimate_s >= MIN_RECORDED_SECONDS;
    is_comparable.then_some(planned.estimate_s)
}

impl Pace<'_> {
    /// How many times slower than its peers the machine was, if it is to blame for that.
    fn slowdown_against(&self, peers: &[&Self]) -> Option<f64> {
        if self.ratios.len() < MIN_TESTS || peers.is_empty() {
            return None;
        }
        // Several machines may be slow, so the faster peers set the pace. A machine that keeps to
        // the recorded times is not slow, even if the others' tests have become faster.
        let mut peer_ratios: Vec<_> = peers.iter().map(|peer| median(&peer.ratios)).collect();
        peer_ratios.sort_by(f64::total_cmp);
        let usual_ratio = lower_quartile(&peer_ratios).max(1.0);

        let slow_ratio = usual_ratio * MIN_FACTOR;
        let lost_s = self.real_s - self.recorded_s * usual_ratio;
        if lower_quartile(&self.ratios) < slow_ratio || lost_s < MIN_LOST_SECONDS {
            return None;
        }
        // One file that ran nowhere else at the usual pace has more likely become slower itself.
        let mut usual_peers = peers
            .iter()
            .filter(|peer| median(&peer.ratios) < slow_ratio);
        let has_comparison = usual_peers.any(|peer| !peer.files.is_disjoint(&self.files));
        (has_comparison || self.files.len() > 1).then(|| median(&self.ratios) / usual_ratio)
    }
}

fn lower_quartile(ascending: &[f64]) -> f64 {
    ascending[(ascending.len() - 1) / 4]
}

fn median(ascending: &[f64]) -> f64 {
    ascending[(ascending.len() - 1) / 2]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::journal::record::Record;
    use crate::results::verdict::samples::{attempt, ended, journal, plan};

    /// Each machine is written as the `FILE:SECONDS` of its tests, which are recorded with 1 s. All
    /// machines are jobs in one journal, and share a host name.
    fn slow_jobs(machines: &[&str]) -> Vec<usize> {
        let mut ids = Vec::new();
        let mut records = Vec::new();
        for (number, tests) in machines.iter().enumerate() {
            let host = "node".into();
            records.push(vec![Record::Job { number, host }]);
            for test in tests.split(' ') {
                let (file, seconds) = test.split_once(':').unwrap();
                let id = format!("{file}.py::test_{}", ids.len());
                records.push(ended(Attempt {
                    duration_s: seconds.parse().unwrap(),
                    ..attempt(&id, Ending::Passed)
                }));
                ids.push(id);
            }
        }
        let ids: Vec<_> = ids.iter().map(String::as_str).collect();
        let plan = plan(&[&ids]);
        let journal = journal(&plan, 0, &records);
        let slow = SlowMachines::find(&plan, &[&journal]).into_list();
        slow.iter().filter_map(|machine| machine.job).collect()
    }

    #[test]
    fn a_slow_machine_is_told_from_slower_tests() {
        for (case, machines, expected) in [
            (
                "one file, shared",
                &["a:1 a:1", "a:8 a:8 a:8"][..],
                &[1][..],
            ),
            ("several files", &["a:1", "b:2 c:2 d:2"], &[1]),
            (
                "most are slow",
                &["a:1", "a:3 a:3 a:3", "a:3 a:3 a:3"],
                &[1, 2],
            ),
            ("on top of a change", &["a:2 a:2 a:2", "a:6 a:6 a:6"], &[1]),
            ("all became slower", &["a:8 b:8 c:8", "a:8 b:8 c:8"], &[]),
            ("one file became slower", &["a:1 a:1", "b:8 b:8 b:8"], &[]),
            ("some became slower", &["a:1 a:1", "a:8 a:8 a:1 b:1"], &[]),
            ("others became faster", &["a:0.1 a:0.1", "a:1 b:1 c:1"], &[]),
            ("too few tests", &["a:1 a:1", "a:8 b:8"], &[]),
            ("too little lost", &["a:1 a:1", "a:1.3 a:1.3 a:1.3"], &[]),
            ("no other machine", &["a:8 b:8 c:8"], &[]),
        ] {
            assert_eq!(slow_jobs(machines), expected, "{case}");
        }
    }
}
