//! Works out each test's time from its latest measurements.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::project::durations::Durations;
use crate::results::store::part_log::{PartRecord, Stored};

/// A time is the median of this many of the latest measurements. So one odd run changes nothing,
/// and two runs that agree are believed.
const WINDOW: usize = 3;

/// What one part measured. The store holds these, so add fields with defaults, and change none.
#[derive(Default, Serialize, Deserialize)]
pub struct PartTimes {
    /// Identifies the part: its run, stage and name.
    pub part: String,
    /// The kind of GPU, or `cpu`.
    pub gpu: String,
    pub tests: BTreeMap<String, f64>,
    pub setup: BTreeMap<String, f64>,
    /// The times of tests that ran on a machine which seemed slow, by the machine's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub on_slow_machines: BTreeMap<String, BTreeMap<String, f64>>,
    /// The tests that no longer exist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gone: Vec<String>,
}

impl PartRecord for PartTimes {
    const PREFIX: &str = "durations/measured";
    // `shrink` keeps a few measurements of each test, which bounds the size.
    const FULL_SIZE: usize = usize::MAX;
    const MAX_READ_SIZE: usize = usize::MAX;

    fn key(&self) -> String {
        self.part.clone()
    }

    fn size(&self) -> usize {
        let slow_count: usize = self.on_slow_machines.values().map(BTreeMap::len).sum();
        self.tests.len() + self.setup.len() + self.gone.len() + slow_count
    }

    fn shrink(records: &mut Vec<Stored<Self>>) {
        let mut by_gpu: HashMap<String, Newer> = HashMap::new();
        for Stored { record, .. } in records.iter_mut().rev() {
            by_gpu
                .entry(record.gpu.clone())
                .or_default()
                .take_from(record);
        }
        records.retain(|stored| stored.record.size() > 0);
    }
}

/// The times by kind of GPU. `records` are oldest first.
pub fn learn(records: Vec<PartTimes>) -> BTreeMap<String, Durations> {
    let mut by_gpu: BTreeMap<String, Newer> = BTreeMap::new();
    for mut record in records.into_iter().rev() {
        by_gpu
            .entry(record.gpu.clone())
            .or_default()
            .take_from(&mut record);
    }
    by_gpu
        .into_iter()
        .map(|(gpu, newer)| (gpu, newer.into_durations()))
        .collect()
}

/// The measurements that count, of the records that have been read so far, newest first.
#[derive(Default)]
struct Newer {
    tests: HashMap<String, Vec<f64>>,
    setup: HashMap<String, Vec<f64>>,
    /// Only the measurements that are newer than all of the test's usual ones.
    on_slow_machines: HashMap<String, Vec<SlowMeasurement>>,
    gone: HashSet<String>,
}

struct SlowMeasurement {
    machine: String,
    seconds: f64,
}

impl Newer {
    /// Takes what counts from the next older record, and removes the rest from that record.
    fn take_from(&mut self, record: &mut PartTimes) {
        for (machine, times) in &mut record.on_slow_machines {
            times.retain(|id, &mut seconds| {
                if self.gone.contains(id) || self.tests.contains_key(id) {
                    return false;
                }
                let machine = machine.clone();
                let measurement = SlowMeasurement { machine, seconds };
                add_if_room(&mut self.on_slow_machines, id, measurement)
            });
        }
        record.on_slow_machines.retain(|_, times| !times.is_empty());
        record.tests.retain(|id, &mut seconds| {
            !self.gone.contains(id) && add_if_room(&mut self.tests, id, seconds)
        });
        let setup = &mut record.setup;
        setup.retain(|group, &mut seconds| add_if_room(&mut self.setup, group, seconds));
        record.gone.retain(|id| self.gone.insert(id.clone()));
    }

    fn into_durations(mut self) -> Durations {
        // If one machine after another seems slow with a test, it is the test that became slower.
        for (id, slow) in self.on_slow_machines {
            let has_several_machines = slow.iter().any(|other| other.machine != slow[0].machine);
            if slow.len() == WINDOW && has_several_machines {
                let times = slow.iter().map(|measured| measured.seconds).collect();
                self.tests.insert(id, times);
            }
        }
        let medians = Durations {
            tests: medians(self.tests),
            setup: medians(self.setup),
        };
        // The rules of a durations file drop the set-ups that are negligible or have no tests.
        let mut durations = Durations::default();
        durations.update_with(&medians, |_| false);
        durations
    }
}

fn add_if_room<T>(windows: &mut HashMap<String, Vec<T>>, key: &str, measurement: T) -> bool {
    let window = windows.entry(key.to_owned()).or_default();
    let has_room = window.len() < WINDOW;
    if has_room {
        window.push(measurement);
    }
    has_room
}

fn medians(windows: HashMap<String, Vec<f64>>) -> BTreeMap<String, f64> {
    let mut medians = BTreeMap::new();
    for (key, mut times) in windows {
        times.sort_by(f64::total_cmp);
        let middle = times[(times.len() - 1) / 2].midpoint(times[times.len() / 2]);
        medians.insert(key, middle);
    }
    medians
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a run of the test `t`, oldest first: `SECONDS`, `SECONDS@SLOW_MACHINE` or `gone`.
    fn records(runs: &str) -> Vec<Stored<PartTimes>> {
        let mut records = Vec::new();
        for run in runs.split(' ') {
            let mut record = PartTimes::default();
            let times = |seconds: &str| BTreeMap::from([("t".into(), seconds.parse().unwrap())]);
            if run == "gone" {
                record.gone.push("t".into());
            } else if let Some((seconds, machine)) = run.split_once('@') {
                record
                    .on_slow_machines
                    .insert(machine.into(), times(seconds));
            } else {
                record.tests = times(run);
            }
            records.push(Stored {
                first_ms: 0,
                version_ms: 0,
                record,
            });
        }
        records
    }

    fn learnt(records: Vec<Stored<PartTimes>>) -> Option<f64> {
        let records = records.into_iter().map(|stored| stored.record).collect();
        learn(records)[""].seconds("t")
    }

    #[test]
    fn a_time_follows_lasting_changes_only_and_compaction_keeps_it() {
        for (runs, expected) in [
            ("2", Some(2.0)),
            ("2 4", Some(3.0)),
            ("2 2 2 90", Some(2.0)),
            ("2 2 2 2 90 90", Some(90.0)),
            ("2 2 gone", None),
            ("2 2 gone 7", Some(7.0)),
            ("2 9@a 9@b", Some(2.0)),
            ("2 9@a 9@a 9@a 9@a", Some(2.0)),
            ("2 9@a 9@b 9@c", Some(9.0)),
            ("9@a 9@b 2 9@c", Some(2.0)),
        ] {
            assert_eq!(learnt(records(runs)), expected, "{runs}");
            let mut compacted = records(runs);
            PartTimes::shrink(&mut compacted);
            assert!(compacted.len() <= WINDOW + 1, "{runs}");
            assert_eq!(learnt(compacted), expected, "{runs}");
        }
    }
}
