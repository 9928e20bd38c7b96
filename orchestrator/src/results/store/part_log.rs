//! A collection of records, one for each part that ran, to which many machines add without a lock.
//!
//! A writer adds an object with a new name, and never changes one. When there are many small
//! objects, it writes their merged records as one more object and only then deletes them. Two
//! writers may do that at once, and a part may be added twice, so readers drop duplicates.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::location::ProjectStore;
use crate::error::{Error, Result};
use crate::host::debug_log::OrLog;
use crate::host::random;
use crate::host::store::{Entry, Store};

/// A writer compacts the small objects once there are more than this many.
const MAX_SMALL_OBJECTS: usize = 16;
/// A compaction drops the records that are this much older than the newest.
const KEPT_MILLISECONDS: i64 = 90 * 24 * 3600 * 1000;
/// How often a reader starts again because a compaction deleted an object that it had listed.
const MAX_READS: usize = 8;

/// What one part of one run contributes to a log.
pub trait PartRecord: Serialize + DeserializeOwned {
    /// The log's prefix in the store.
    const PREFIX: &str;
    /// An object of this many results is never compacted again.
    const FULL_SIZE: usize;
    /// A reader ignores the oldest objects, beyond this many results.
    const MAX_READ_SIZE: usize;

    /// Identifies the part, however often it is merged.
    fn key(&self) -> String;

    /// How many results the record holds.
    fn size(&self) -> usize;

    /// Removes what no reader needs any more from these records, which are oldest first.
    fn shrink(_records: &mut Vec<Stored<Self>>) {}
}

/// A record with its times, in milliseconds by the store's clock.
#[derive(Serialize, Deserialize)]
pub struct Stored<R> {
    /// When the part was first added, which orders the parts. An object that has not been compacted
    /// has no times, since they are those of the object itself.
    #[serde(default)]
    pub first_ms: i64,
    /// When this version of the part was added. The latest version counts.
    #[serde(default)]
    pub version_ms: i64,
    pub record: R,
}

/// The form in which a writer adds a record.
#[derive(Serialize)]
struct Unstamped<'r, R> {
    record: &'r R,
}

/// Adds the records. Compacting is only an optimisation, so a failure of that is no error.
pub fn append<R: PartRecord>(store: &ProjectStore, records: &[R]) -> Result<()> {
    if records.is_empty() {
        return Ok(());
    }
    let log = store.own.under(R::PREFIX);
    let size = records.iter().map(R::size).sum();
    let unstamped: Vec<_> = records.iter().map(|record| Unstamped { record }).collect();
    log.put_json(&new_name(size), &unstamped)?;
    compact::<R>(&log).or_log("compact objects in the store");
    Ok(())
}

/// Each part's latest record from all readable prefixes, oldest first.
pub fn read<R: PartRecord>(store: &ProjectStore) -> Result<Vec<Stored<R>>> {
    let mut records = Vec::new();
    for prefix in store.readable() {
        records.extend(read_prefix(&prefix.under(R::PREFIX))?);
    }
    Ok(without_duplicates(records))
}

fn read_prefix<R: PartRecord>(log: &Store) -> Result<Vec<Stored<R>>> {
    for _ in 0..MAX_READS {
        let mut objects = list(log)?;
        objects.sort_by_key(|object| std::cmp::Reverse(object.entry.modified));
        truncate_to_size(&mut objects, R::MAX_READ_SIZE);
        if let Some(records) = read_objects(log, &objects)? {
            return Ok(records);
        }
    }
    Err(Error::Machine(format!(
        "cannot read {} in the store: its objects keep disappearing",
        R::PREFIX
    )))
}

fn compact<R: PartRecord>(log: &Store) -> Result<()> {
    let mut objects = list(log)?;
    objects.retain(|object| object.size < R::FULL_SIZE);
    if objects.len() <= MAX_SMALL_OBJECTS {
        return Ok(());
    }
    objects.sort_by_key(|object| object.entry.modified);
    truncate_to_size(&mut objects, R::FULL_SIZE.saturating_mul(2));
    // If an object is gone, another writer is compacting.
    let Some(records) = read_objects::<R>(log, &objects)? else {
        return Ok(());
    };
    let mut records = without_duplicates(records);
    let newest_ms = records.last().map_or(0, |stored| stored.first_ms);
    records.retain(|stored| newest_ms - stored.first_ms < KEPT_MILLISECONDS);
    R::shrink(&mut records);

    let size = records.iter().map(|stored| stored.record.size()).sum();
    log.put_json(&new_name(size), &records)?;
    for object in objects {
        log.delete(&object.entry.name)?;
    }
    Ok(())
}

struct Object {
    entry: Entry,
    size: usize,
}

/// The name has the size, so that a listing is enough to decide what to read or to compact.
fn new_name(size: usize) -> String {
    format!("{size}-{}.json", random::token())
}

/// Leaves out the objects that ci-run did not name.
fn list(log: &Store) -> Result<Vec<Object>> {
    let mut objects = Vec::new();
    for entry in log.list("")? {
        if let Some(stem) = entry.name.strip_suffix(".json")
            && let Some((size, token)) = stem.split_once('-')
            && u64::from_str_radix(token, 16).is_ok()
            && let Ok(size) = size.parse()
        {
            objects.push(Object { entry, size });
        }
    }
    Ok(objects)
}

/// Keeps the first objects, up to the one with which their sizes reach the limit.
fn truncate_to_size(objects: &mut Vec<Object>, limit: usize) {
    let mut total: usize = 0;
    objects.retain(|object| {
        let has_room = total < limit;
        total = total.saturating_add(object.size);
        has_room
    });
}

/// Returns `None` if an object has been deleted since it was listed. A damaged object counts as
/// empty, because no verdict depends on a log, and one bad object must not stop every run.
fn read_objects<R: PartRecord>(log: &Store, objects: &[Object]) -> Result<Option<Vec<Stored<R>>>> {
    let mut all_records = Vec::new();
    for Object { entry, .. } in objects {
        let Some(bytes) = log.get(&entry.name)? else {
            return Ok(None);
        };
        let records: Vec<Stored<R>> = serde_json::from_slice(&bytes).unwrap_or_else(|cause| {
            tracing::debug!(entry.name, %cause, "ignored a damaged object in the store");
            Vec::new()
        });
        for mut stored in records {
            if stored.version_ms == 0 {
                stored.version_ms = entry.modified.as_millisecond();
                stored.first_ms = stored.version_ms;
            }
            all_records.push(stored);
        }
    }
    Ok(Some(all_records))
}

/// Keeps the latest version of each part, and sorts the parts oldest first. The result does not
/// depend on the order of `records`.
fn without_duplicates<R: PartRecord>(mut records: Vec<Stored<R>>) -> Vec<Stored<R>> {
    records.sort_by_cached_key(|stored| (stored.version_ms, stored.record.size()));
    let mut by_key: BTreeMap<String, Stored<R>> = BTreeMap::new();
    for mut stored in records {
        let key = stored.record.key();
        if let Some(earlier) = by_key.get(&key) {
            stored.first_ms = stored.first_ms.min(earlier.first_ms);
        }
        by_key.insert(key, stored);
    }
    let mut records: Vec<_> = by_key.into_values().collect();
    records.sort_by_key(|stored| stored.first_ms);
    records
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::scratch::Scratch;
    use crate::host::store;

    impl PartRecord for (String, usize) {
        const PREFIX: &str = "log";
        const FULL_SIZE: usize = 1000;
        const MAX_READ_SIZE: usize = usize::MAX;

        fn key(&self) -> String {
            self.0.clone()
        }

        fn size(&self) -> usize {
            self.1
        }
    }

    #[test]
    fn racing_writers_lose_nothing_count_nothing_twice_and_leave_few_objects() {
        let folder = Scratch::new(&std::env::temp_dir()).unwrap();
        let open = || store::open_folder(folder.path()).unwrap();
        let write = |writer: usize| {
            let log = open().under("log");
            for number in 0..40 {
                // Each part is added by two writers.
                let record = (format!("{}-{number}", writer / 2), 1_usize);
                let object = [Unstamped { record: &record }];
                log.put_json(&new_name(1), &object).unwrap();
                compact::<(String, usize)>(&log).or_log("compact");
            }
        };
        std::thread::scope(|scope| {
            for writer in 0..4 {
                scope.spawn(move || write(writer));
            }
        });

        let log = open().under("log");
        compact::<(String, usize)>(&log).unwrap();
        assert!(list(&log).unwrap().len() <= MAX_SMALL_OBJECTS);
        log.put("1-abc.json", b"damaged").unwrap();
        let records = without_duplicates(read_prefix::<(String, usize)>(&log).unwrap());
        assert_eq!(records.len(), 80);
    }

    #[test]
    fn a_part_that_is_added_again_is_replaced_and_keeps_its_place() {
        let stored = |key: &str, size: usize, at| Stored {
            first_ms: at,
            version_ms: at,
            record: (key.to_owned(), size),
        };
        let records = vec![stored("b", 1, 3), stored("a", 7, 2), stored("b", 9, 1)];
        let records = without_duplicates(records).into_iter();
        let records: Vec<_> = records.map(|stored| stored.record).collect();
        assert_eq!(records, [("b".to_owned(), 1), ("a".to_owned(), 7)]);
    }
}
