//! The operations that ci-run needs of a store, and a handle on one prefix of it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::random;

/// An object in a listing.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The key without the prefix that was listed.
    pub name: String,
    /// When the object was written, by the store's clock. On S3 this has whole seconds.
    pub modified: Timestamp,
}

/// A key is names joined by `/`. Each call blocks, retries what may be transient, and then fails
/// with a machine fault. A write is atomic: readers see all of it or nothing.
pub trait Backend: Send + Sync {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>>;
    fn put(&self, key: &str, bytes: &[u8]) -> Result<()>;
    /// Writes the object unless it exists, and returns whether it did. After a retry, `false` may
    /// also mean that the first try has written it.
    fn create(&self, key: &str, bytes: &[u8]) -> Result<bool>;
    /// All objects below `prefix/`, at any depth and in any order.
    fn list(&self, prefix: &str) -> Result<Vec<Entry>>;
    /// Deleting an object that does not exist is no error.
    fn delete(&self, key: &str) -> Result<()>;

    /// Deletes several objects, in as few requests as the store allows.
    fn delete_all(&self, keys: &[String]) -> Result<()> {
        for key in keys {
            self.delete(key)?;
        }
        Ok(())
    }

    /// Whether this process has written an object.
    fn was_written(&self) -> bool {
        false
    }

    /// How many objects a caller should read at once.
    fn parallel_reads(&self) -> usize {
        16
    }

    /// The store's folder or URL, for messages.
    fn location(&self) -> &str {
        "in memory"
    }
}

/// The objects below one prefix of a store.
#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    /// Empty, or ends with `/`.
    prefix: String,
}

impl Store {
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self {
            backend,
            prefix: String::new(),
        }
    }

    /// The objects below `prefix/`.
    pub fn under(&self, prefix: &str) -> Self {
        Self {
            backend: self.backend.clone(),
            prefix: format!("{}{prefix}/", self.prefix),
        }
    }

    fn full_key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    pub fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.backend.get(&self.full_key(key))
    }

    pub fn put(&self, key: &str, bytes: &[u8]) -> Result<()> {
        self.backend.put(&self.full_key(key), bytes)
    }

    /// Writes the object unless it exists. Returns `None` if the object now has these bytes, and
    /// otherwise the bytes that it has. A writer that must know whether it won puts something
    /// unique into them.
    pub fn create_or_get(&self, key: &str, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
        let key = self.full_key(key);
        if self.backend.create(&key, bytes)? {
            return Ok(None);
        }
        let existing = self.backend.get(&key)?.ok_or("it was deleted meanwhile");
        let existing = existing.or_machine_fault(|| format!("read {key} in the store"))?;
        Ok(Some(existing).filter(|existing| existing != bytes))
    }

    pub fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        self.backend
            .list(self.full_key(prefix).trim_end_matches('/'))
    }

    pub fn delete(&self, key: &str) -> Result<()> {
        self.backend.delete(&self.full_key(key))
    }

    pub fn delete_all(&self, keys: &[String]) -> Result<()> {
        let full_keys: Vec<_> = keys.iter().map(|key| self.full_key(key)).collect();
        self.backend.delete_all(&full_keys)
    }

    /// Whether this process has written an object, under any prefix.
    pub fn was_written(&self) -> bool {
        self.backend.was_written()
    }

    /// How many objects a caller should read at once.
    pub fn parallel_reads(&self) -> usize {
        self.backend.parallel_reads()
    }

    /// Fails if the store lets a second writer create an object that exists, as S3 servers do that
    /// ignore `If-None-Match`. Two jobs could then claim the same tests.
    pub fn check_create_is_exclusive(&self) -> Result<()> {
        let key = self.full_key(&format!("probe-{}", random::token()));
        self.backend.create(&key, b"first")?;
        let created_twice = self.backend.create(&key, b"second")?;
        self.backend.delete(&key).or_log("delete a probe");
        if created_twice {
            return Err(Error::Machine(format!(
                "the store {} ignores `If-None-Match`, so two jobs could claim the same tests; \
                 use a server that supports conditional writes, or a shared folder",
                self.backend.location()
            )));
        }
        Ok(())
    }

    pub fn get_json<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let bytes = self.get(key)?;
        bytes.map(|bytes| self.parse(key, &bytes)).transpose()
    }

    pub fn put_json(&self, key: &str, value: &impl Serialize) -> Result<()> {
        self.put(key, &to_json(value))
    }

    /// Like [`Self::create_or_get`]. Returns the value of an earlier writer, if there was one.
    pub fn create_or_get_json<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        value: &T,
    ) -> Result<Option<T>> {
        let existing = self.create_or_get(key, &to_json(value))?;
        existing.map(|bytes| self.parse(key, &bytes)).transpose()
    }

    /// `key` is for the message.
    pub fn parse<T: DeserializeOwned>(&self, key: &str, bytes: &[u8]) -> Result<T> {
        serde_json::from_slice(bytes)
            .or_machine_fault(|| format!("read {} in the store", self.full_key(key)))
    }
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("plain data has a JSON form")
}
