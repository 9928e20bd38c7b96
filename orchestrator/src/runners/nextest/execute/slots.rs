//! Keeps the tests of all parts within nextest's `test-threads` and each test group's
//! `max-threads`.
//!
//! Each limit is a pool of slots, and a test holds one slot for each thread that it requires. A
//! slot is a locked file in the suite's shared folder, so a worker that dies releases its slots.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::lock_files::{open_lock_file, try_lock};
use super::waiting::Waiter;
use crate::runners::nextest::config::file::Settings;
use crate::runners::nextest::profile::Profile;

/// nextest's name for the group of the tests that belong to no group.
const NO_GROUP: &str = "@global";

/// The slots of one running test. Dropping this value releases them.
pub struct Slots {
    global: LockedSlots,
    group: Option<GroupSlots>,
}

struct GroupSlots {
    group_name: String,
    slots: LockedSlots,
}

/// The locked files of one pool, by slot number.
type LockedSlots = BTreeMap<usize, File>;

impl Slots {
    /// Waits until the test has all the slots that its settings require.
    pub fn acquire(
        shared_folder: &Path,
        profile: &Profile,
        settings: &Settings,
        waiter: &mut Waiter,
    ) -> io::Result<Self> {
        let needed = match settings.threads_required {
            Some(count) => count.resolve(profile.test_threads),
            None => 1,
        };

        // The group's slots come first. A test that held global slots while it waited for its group
        // would keep other tests from running.
        let mut group = None;
        if let Some(name) = &settings.test_group
            && let Some(&size) = profile.groups.get(name)
        {
            let pool = Pool {
                folder: shared_folder.join("groups").join(name),
                size,
            };
            let reason = format!("test group {name} of {}", profile.file);
            group = Some(GroupSlots {
                group_name: name.clone(),
                slots: pool.acquire(needed, &reason, waiter)?,
            });
        }

        // Even without a limit, each test takes a global slot, whose number it gets in a variable.
        let size = if profile.limits_threads {
            profile.test_threads
        } else {
            usize::MAX
        };
        let pool = Pool {
            folder: shared_folder.join("threads"),
            size,
        };
        let reason = if profile.limits_threads {
            format!("{} of nextest's {size} test threads", needed.min(size))
        } else {
            "one of nextest's test slots".to_owned()
        };
        let global = pool.acquire(needed, &reason, waiter)?;
        Ok(Self { global, group })
    }

    /// Sets the environment variables in which nextest tells a test about its slots.
    pub fn set_variables(&self, command: &mut Command) {
        command.env("NEXTEST_TEST_GLOBAL_SLOT", lowest_number(&self.global));
        match &self.group {
            Some(group) => {
                command.env("NEXTEST_TEST_GROUP", &group.group_name);
                command.env("NEXTEST_TEST_GROUP_SLOT", lowest_number(&group.slots));
            }
            None => {
                command.env("NEXTEST_TEST_GROUP", NO_GROUP);
                command.env("NEXTEST_TEST_GROUP_SLOT", "none");
            }
        }
    }
}

fn lowest_number(slots: &LockedSlots) -> String {
    slots.keys().next().copied().unwrap_or_default().to_string()
}

/// A folder of lock files, which are named by the slot numbers below `size`.
struct Pool {
    folder: PathBuf,
    size: usize,
}

impl Pool {
    /// Waits for `needed` slots. As in nextest, a test that needs more than there are takes all.
    fn acquire(&self, needed: usize, reason: &str, waiter: &mut Waiter) -> io::Result<LockedSlots> {
        let needed = needed.min(self.size);
        // Only one worker at a time gathers slots. That way, two tests that need many slots cannot
        // deadlock with half of them each, and tests that need few cannot starve such a test.
        let _turn = waiter.lock(&self.folder.join("turn"), reason)?;
        let mut locked = LockedSlots::new();
        waiter.wait_until(reason, || self.lock_free_slots(&mut locked, needed))?;
        Ok(locked)
    }

    /// Adds the lowest free slots to `locked`, and returns whether it now holds enough.
    fn lock_free_slots(&self, locked: &mut LockedSlots, needed: usize) -> io::Result<bool> {
        for number in 0..self.size {
            if locked.contains_key(&number) {
                continue;
            }
            let slot = open_lock_file(&self.folder.join(number.to_string()))?;
            if try_lock(&slot)? {
                locked.insert(number, slot);
            }
            if locked.len() == needed {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
