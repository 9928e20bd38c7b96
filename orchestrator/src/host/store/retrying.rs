//! Repeats a store's operations that fail for a moment, for at most `CI_RUN_STORE_TIMEOUT`.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::interface::{Backend, Entry};
use crate::error::{Error, OrMachineFault, Result};
use crate::host::{mutex, signals};

const TIMEOUT_VARIABLE: &str = "CI_RUN_STORE_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Why one try of an operation failed.
pub struct Failure {
    pub cause: String,
    /// Whether another try may succeed.
    pub is_transient: bool,
}

/// The operations of a [`Backend`], each of which is tried once.
pub trait SingleTries: Send + Sync {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, Failure>;
    fn put(&self, key: &str, bytes: &[u8]) -> Result<(), Failure>;
    fn create(&self, key: &str, bytes: &[u8]) -> Result<bool, Failure>;
    fn list(&self, prefix: &str) -> Result<Vec<Entry>, Failure>;
    fn delete(&self, key: &str) -> Result<(), Failure>;

    fn delete_all(&self, keys: &[String]) -> Result<(), Failure> {
        for key in keys {
            self.delete(key)?;
        }
        Ok(())
    }
}

/// How long an operation is retried.
pub fn timeout() -> Result<Duration> {
    let text = std::env::var(TIMEOUT_VARIABLE).unwrap_or_default();
    if text.trim().is_empty() {
        return Ok(DEFAULT_TIMEOUT);
    }
    let timeout = humantime::parse_duration(text.trim()).map_err(|cause| {
        Error::input(format!(
            "{TIMEOUT_VARIABLE}={text}: {cause}; write a time such as 90s"
        ))
    })?;
    Ok(timeout.min(MAX_TIMEOUT))
}

pub struct Retrying<S> {
    tries: S,
    /// The store's folder or URL, for messages.
    location: String,
    timeout: Duration,
    /// When an operation last ran out of time, unless one has succeeded since.
    gave_up_at: Mutex<Option<Instant>>,
    was_written: AtomicBool,
}

impl<S> Retrying<S> {
    pub fn new(tries: S, location: String, timeout: Duration) -> Self {
        Self {
            tries,
            location,
            timeout,
            gave_up_at: Mutex::new(None),
            was_written: AtomicBool::new(false),
        }
    }

    fn run<T>(
        &self,
        verb: &str,
        key: &str,
        try_once: impl Fn() -> Result<T, Failure>,
    ) -> Result<T> {
        tracing::debug!(verb, key, "sending a request to the store");
        let result = check_key(key).and_then(|()| self.retry(key, try_once));
        result.or_machine_fault(|| format!("{verb} {key} in the store {}", self.location))
    }

    fn retry<T>(&self, key: &str, try_once: impl Fn() -> Result<T, Failure>) -> Result<T, String> {
        let start = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            let failure = match try_once() {
                Ok(value) => {
                    *mutex::lock(&self.gave_up_at) = None;
                    return Ok(value);
                }
                Err(failure) => failure,
            };
            if !failure.is_transient || signals::was_received() || self.gave_up_lately() {
                return Err(failure.cause);
            }
            let time_left = self.timeout.saturating_sub(start.elapsed());
            if time_left.is_zero() {
                *mutex::lock(&self.gave_up_at) = Some(Instant::now());
                let timeout = humantime::format_duration(self.timeout);
                let cause = failure.cause;
                return Err(format!(
                    "{cause}; gave up after {timeout} ({TIMEOUT_VARIABLE})"
                ));
            }
            tracing::debug!(
                key,
                cause = failure.cause,
                "retrying a request to the store"
            );
            // The random factor keeps jobs that collided from colliding again.
            let jittered = pause.mul_f64(0.5 + fastrand::f64() / 2.0);
            std::thread::sleep(jittered.min(time_left));
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// After one operation has run out of time, the next ones get a single try. Otherwise each step
    /// of the clean-up would wait as long again.
    fn gave_up_lately(&self) -> bool {
        mutex::lock(&self.gave_up_at).is_some_and(|time| time.elapsed() < self.timeout)
    }
}

/// Refuses a key that could leave its prefix, or that only one kind of store could hold.
fn check_key(key: &str) -> Result<(), String> {
    if key.is_empty() {
        return Ok(());
    }
    let has_bad_name = key.split('/').any(|name| matches!(name, "" | "." | ".."));
    if has_bad_name || key.contains(char::is_control) {
        return Err("this is not a valid key".to_owned());
    }
    Ok(())
}

impl<S: SingleTries> Backend for Retrying<S> {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.run("read", key, || self.tries.get(key))
    }

    fn put(&self, key: &str, bytes: &[u8]) -> Result<()> {
        self.run("write", key, || self.tries.put(key, bytes))?;
        self.was_written.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn create(&self, key: &str, bytes: &[u8]) -> Result<bool> {
        let created = self.run("write", key, || self.tries.create(key, bytes))?;
        self.was_written.fetch_or(created, Ordering::Relaxed);
        Ok(created)
    }

    fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        self.run("list", prefix, || self.tries.list(prefix))
    }

    fn delete(&self, key: &str) -> Result<()> {
        self.run("delete", key, || self.tries.delete(key))
    }

    fn delete_all(&self, keys: &[String]) -> Result<()> {
        for key in keys {
            check_key(key).or_machine_fault(|| format!("delete {key}"))?;
        }
        let Some(first_key) = keys.first() else {
            return Ok(());
        };
        self.run("delete", first_key, || self.tries.delete_all(keys))
    }

    fn was_written(&self) -> bool {
        self.was_written.load(Ordering::Relaxed)
    }

    fn location(&self) -> &str {
        &self.location
    }
}
