//! One client's unreliable connection to the simulated store. Like the real backends, it retries.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::clock::Clock;
use super::objects::{Objects, Write};
use super::scenario::{JobScript, Mishap, chance, time_below};
use crate::error::{Error, Result};
use crate::host::mutex::lock;
use crate::host::store::{Backend, Entry};

const MAX_LATENCY_S: f64 = 0.08;
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// A write can arrive after its job's claims have lapsed.
const MAX_WRITE_DELAY_S: f64 = 40.0;

pub struct Connection {
    pub clock: Arc<Clock>,
    pub objects: Arc<Mutex<Objects>>,
    pub script: JobScript,
    pub random: Mutex<fastrand::Rng>,
}

impl Connection {
    fn has_trouble(&self) -> bool {
        chance(&mut lock(&self.random), self.script.trouble_percent)
    }

    fn wait(&self, time: Duration) {
        self.clock
            .sleep_until(self.script.after_pause(self.clock.now() + time));
    }

    /// Lets a message travel in one direction. Fails if the job is dead or cut off by then.
    fn travel(&self) -> Result<()> {
        let latency = time_below(&mut lock(&self.random), MAX_LATENCY_S);
        self.wait(latency);
        match self.script.mishap {
            Some(Mishap::Killed(time) | Mishap::CutOff(time)) if time <= self.clock.now() => {
                Err(Error::Machine("the store cannot be reached".into()))
            }
            _ => Ok(()),
        }
    }

    /// Repeats the request until neither it nor its answer is lost.
    fn request<T>(&self, apply: impl Fn(&mut Objects) -> T) -> Result<T> {
        loop {
            self.travel()?;
            if !self.has_trouble() {
                lock(&self.objects).catch_up(self.clock.now());
                let answer = apply(&mut lock(&self.objects));
                self.travel()?;
                if !self.has_trouble() {
                    return Ok(answer);
                }
            }
            self.wait(RETRY_PAUSE);
        }
    }

    /// A copy of the write may arrive much later, whatever becomes of the write itself.
    fn write(&self, key: &str, bytes: &[u8], replaces: bool) -> Result<bool> {
        let write = Write {
            key: key.into(),
            bytes: bytes.into(),
            replaces,
            skew_s: self.script.skew_s,
        };
        if self.has_trouble() && !self.script.is_killed_by(self.clock.now()) {
            let scale_s = [1.0, 5.0, MAX_WRITE_DELAY_S][lock(&self.random).usize(..3)];
            let delay = time_below(&mut lock(&self.random), scale_s);
            lock(&self.objects).write_later(self.clock.now() + delay, write.clone());
        }
        self.request(|objects| objects.write(self.clock.now(), write.clone()))
    }

    fn list_all(&self, prefix: &str) -> Result<Vec<Entry>> {
        self.request(|objects| {
            let mut entries = Vec::new();
            for (key, object) in objects.by_key.range(prefix.to_owned()..) {
                let Some(name) = key.strip_prefix(prefix) else {
                    break;
                };
                entries.push(Entry {
                    name: name.into(),
                    modified: object.stamp,
                });
            }
            entries
        })
    }
}

impl Backend for Connection {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let is_stale = self.has_trouble();
        self.request(|objects| {
            let object = objects.by_key.get(key)?;
            let stale_bytes = object.previous_bytes.as_ref().filter(|_| is_stale);
            Some(stale_bytes.unwrap_or(&object.bytes).clone())
        })
    }

    fn put(&self, key: &str, bytes: &[u8]) -> Result<()> {
        self.write(key, bytes, true).map(drop)
    }

    fn create(&self, key: &str, bytes: &[u8]) -> Result<bool> {
        self.write(key, bytes, false)
    }

    /// A listing is no snapshot: it may lack any of the objects that were created while it ran.
    fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        let prefix = format!("{prefix}/");
        let at_start = self.list_all(&prefix)?;
        if !self.has_trouble() {
            return Ok(at_start);
        }
        self.wait(RETRY_PAUSE);
        let mut entries = self.list_all(&prefix)?;
        entries.retain(|entry| {
            at_start.iter().any(|old| old.name == entry.name) || lock(&self.random).bool()
        });
        Ok(entries)
    }

    fn delete(&self, key: &str) -> Result<()> {
        panic!("a shared run deletes nothing, but was to delete {key}")
    }

    /// Further threads would make the order of requests depend on more than the seed.
    fn parallel_reads(&self) -> usize {
        1
    }
}
