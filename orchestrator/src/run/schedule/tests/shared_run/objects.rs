//! The contents of the simulated store, and the writes that are still on their way to it.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

/// The store's time when a simulation begins.
const EPOCH_S: i64 = 1_000_000;

#[derive(Clone)]
pub struct Write {
    pub key: String,
    pub bytes: Vec<u8>,
    /// False for a create-if-absent.
    pub replaces: bool,
    /// By how much the time that is stamped on the object is off.
    pub skew_s: f64,
}

pub struct Object {
    pub bytes: Vec<u8>,
    /// The content before the last write, which a cache may still serve.
    pub previous_bytes: Option<Vec<u8>>,
    /// In whole seconds, as on S3.
    pub stamp: Timestamp,
    /// The true time of the write.
    pub written_at: Duration,
}

#[derive(Default)]
pub struct Objects {
    pub by_key: BTreeMap<String, Object>,
    /// Each write with the time of its arrival, earliest first.
    late_writes: Vec<(Duration, Write)>,
    pub late_write_count: usize,
}

impl Objects {
    /// Returns whether the object was written.
    pub fn write(&mut self, now: Duration, write: Write) -> bool {
        if !write.replaces && self.by_key.contains_key(&write.key) {
            return false;
        }
        let second = EPOCH_S + (now.as_secs_f64() + write.skew_s).floor() as i64;
        let object = Object {
            bytes: write.bytes,
            previous_bytes: self.by_key.remove(&write.key).map(|old| old.bytes),
            stamp: Timestamp::from_second(second).unwrap(),
            written_at: now,
        };
        self.by_key.insert(write.key, object);
        true
    }

    pub fn write_later(&mut self, arrival: Duration, write: Write) {
        self.late_writes.push((arrival, write));
        self.late_writes.sort_by_key(|(arrival, _)| *arrival);
        self.late_write_count += 1;
    }

    pub fn last_arrival(&self) -> Option<Duration> {
        self.late_writes.last().map(|(arrival, _)| *arrival)
    }

    /// Applies the late writes that have arrived by now.
    pub fn catch_up(&mut self, now: Duration) {
        let arrived_count = self
            .late_writes
            .partition_point(|(arrival, _)| *arrival <= now);
        let arrived: Vec<_> = self.late_writes.drain(..arrived_count).collect();
        for (arrival, write) in arrived {
            self.write(arrival, write);
        }
    }
}
