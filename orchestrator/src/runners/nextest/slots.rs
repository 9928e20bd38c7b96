//! Keeps the tests of all parts within nextest's `test-threads` and each test group's `max-threads`.
//!
//! A slot is a locked file in the suite's shared folder, so a worker that dies gives its slots back.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;

use super::config::Settings;
use super::profile::Profile;
use super::waiting::{Waiting, lock_file, try_lock};

/// What nextest calls the group of the tests that are in none.
const NO_GROUP: &str = "@global";

/// The slots of one running test.
pub struct Slots {
    global: Held,
    group: Option<(String, Held)>,
}

/// Locked files, by slot number.
type Held = BTreeMap<usize, File>;

impl Slots {
    pub fn take(
        shared: &Path,
        profile: &Profile,
        settings: &Settings,
        waiting: &mut Waiting,
    ) -> io::Result<Self> {
        let needed = settings
            .threads_required
            .map_or(1, |count| count.resolve(profile.test_threads));
        // The group's come first: a test that waits for its group must not keep other tests from running.
        let mut group = None;
        if let Some((name, &size)) = settings
            .test_group
            .as_ref()
            .and_then(|name| profile.groups.get_key_value(name))
        {
            let reason = format!("test group {name} of {}", profile.file);
            let held = take_from(
                &shared.join("groups").join(name),
                size,
                needed,
                &reason,
                waiting,
            )?;
            group = Some((name.clone(), held));
        }
        let size = if profile.limits_threads {
            profile.test_threads
        } else {
            usize::MAX
        };
        let reason = format!("{} of nextest's {size} test threads", needed.min(size));
        let global = take_from(&shared.join("threads"), size, needed, &reason, waiting)?;
        Ok(Self { global, group })
    }

    pub fn variables(&self) -> [(&'static str, String); 3] {
        let number = |held: &Held| held.keys().next().copied().unwrap_or_default().to_string();
        let group = self.group.as_ref();
        [
            ("NEXTEST_TEST_GLOBAL_SLOT", number(&self.global)),
            (
                "NEXTEST_TEST_GROUP",
                group.map_or(NO_GROUP, |(name, _)| name).to_owned(),
            ),
            (
                "NEXTEST_TEST_GROUP_SLOT",
                group.map_or("none".to_owned(), |(_, held)| number(held)),
            ),
        ]
    }
}

/// Takes the lowest free slots of a pool. As in nextest, a test that needs more than there are takes them all.
fn take_from(
    pool: &Path,
    size: usize,
    needed: usize,
    reason: &str,
    waiting: &mut Waiting,
) -> io::Result<Held> {
    let needed = needed.min(size);
    // One worker gathers at a time. Two heavy tests cannot each hold half, and light ones cannot starve a heavy one.
    let _turn = waiting.lock(&pool.join("turn"), reason)?;
    let mut held = Held::new();
    waiting.until(reason, || {
        for number in 0..size {
            if held.contains_key(&number) {
                continue;
            }
            let slot = lock_file(&pool.join(number.to_string()))?;
            if try_lock(&slot)? {
                held.insert(number, slot);
            }
            if held.len() == needed {
                return Ok(true);
            }
        }
        Ok(false)
    })?;
    Ok(held)
}
