//! The times that a store had learnt at one moment, for all kinds of GPU.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::recorded::Durations;
use crate::host::hash::hash;

/// An immutable set of times, which is named by its content.
pub struct Snapshot {
    pub name: String,
    by_gpu: BTreeMap<String, Arc<Durations>>,
}

/// One kind of GPU in a stored snapshot. The times are whole tenths of a millisecond, so that
/// writing and reading cannot change them, or the name.
#[derive(Serialize, Deserialize)]
struct Table {
    tests: BTreeMap<String, u64>,
    setup: BTreeMap<String, u64>,
}

const TICKS_PER_SECOND: f64 = 1e4;

impl Snapshot {
    pub fn new(by_gpu: BTreeMap<String, Durations>) -> Self {
        let tables = by_gpu
            .iter()
            .map(|(gpu, times)| (gpu.clone(), Table::of(times)));
        Self::of_tables(tables.collect())
    }

    pub fn empty() -> Self {
        Self::of_tables(BTreeMap::new())
    }

    fn of_tables(tables: BTreeMap<String, Table>) -> Self {
        let name = hash(&tables);
        let mut by_gpu = BTreeMap::new();
        for (gpu, table) in tables {
            let durations = Durations {
                tests: to_seconds(table.tests),
                setup: to_seconds(table.setup),
            };
            by_gpu.insert(gpu, Arc::new(durations));
        }
        Self { name, by_gpu }
    }

    pub fn for_gpu(&self, gpu: &str) -> Arc<Durations> {
        self.by_gpu.get(gpu).cloned().unwrap_or_default()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let tables = self
            .by_gpu
            .iter()
            .map(|(gpu, times)| (gpu, Table::of(times)));
        let tables: BTreeMap<_, _> = tables.collect();
        serde_json::to_vec(&tables).expect("plain data has a JSON form")
    }

    /// Returns `None` if the bytes are not a snapshot.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok().map(Self::of_tables)
    }
}

impl Table {
    fn of(durations: &Durations) -> Self {
        Self {
            tests: to_ticks(&durations.tests),
            setup: to_ticks(&durations.setup),
        }
    }
}

fn to_ticks(times: &BTreeMap<String, f64>) -> BTreeMap<String, u64> {
    times
        .iter()
        .map(|(key, seconds)| (key.clone(), (seconds * TICKS_PER_SECOND).round() as u64))
        .collect()
}

fn to_seconds(times: BTreeMap<String, u64>) -> BTreeMap<String, f64> {
    times
        .into_iter()
        .map(|(key, ticks)| (key, ticks as f64 / TICKS_PER_SECOND))
        .collect()
}
