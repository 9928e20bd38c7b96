//! Updates recorded times with a run's measurements, without changing the file for mere noise.

use std::collections::{BTreeMap, BTreeSet};

use super::keys::{is_server_group, possible_groups};
use super::recorded::Durations;

/// The weight of a new measurement in the moving average. The stored value has the rest.
const MEASUREMENT_WEIGHT: f64 = 0.5;
/// A measurement is ignored if it differs from the stored value by no more than this fraction.
const NOISE_FRACTION: f64 = 0.2;
/// A measurement is also ignored if it differs by no more than this many seconds.
const NOISE_SECONDS: f64 = 0.02;
/// A shorter set-up is not worth a line in the file.
const MIN_SETUP_SECONDS: f64 = 0.05;

impl Durations {
    /// Merges in the times that a run measured, and removes the tests that no longer exist, for
    /// which `is_gone` is true. The times of all other tests stay as they are.
    pub fn update_with(&mut self, measured: &Durations, is_gone: impl Fn(&str) -> bool) {
        // The tests come first, because that step must see which set-ups are not yet stored.
        self.update_tests(measured);
        self.update_setups(measured);
        // A measured test is always kept. The machine that made the plan may lack a test that the
        // machine that ran it has.
        self.tests
            .retain(|id, _| measured.tests.contains_key(id) || !is_gone(id));
        self.remove_setups_without_tests();
    }

    fn update_tests(&mut self, measured: &Durations) {
        let mut new_setups = BTreeSet::new();
        for (group, &seconds) in &measured.setup {
            if seconds >= MIN_SETUP_SECONDS && !self.setup.contains_key(group) {
                new_setups.insert(group.as_str());
            }
        }
        for (id, &seconds) in &measured.tests {
            // The stored time may include a set-up that is now recorded separately. Averaging with
            // that time would count the set-up twice, so the test starts afresh.
            if possible_groups(id).any(|group| new_setups.contains(group)) {
                self.tests.remove(id);
            }
            update_average(&mut self.tests, id, seconds);
        }
    }

    fn update_setups(&mut self, measured: &Durations) {
        for (group, &seconds) in &measured.setup {
            if seconds < MIN_SETUP_SECONDS {
                self.setup.remove(group);
            } else {
                update_average(&mut self.setup, group, seconds);
            }
        }
    }

    /// A server's time is always kept, because test ids do not show which tests use the server.
    fn remove_setups_without_tests(&mut self) {
        let groups_with_tests: BTreeSet<&str> = self
            .tests
            .keys()
            .flat_map(|id| possible_groups(id))
            .collect();
        self.setup.retain(|group, _| {
            is_server_group(group) || groups_with_tests.contains(group.as_str())
        });
    }
}

/// Moves the stored value towards the measurement. A new key takes the measurement as it is.
fn update_average(times: &mut BTreeMap<String, f64>, key: &str, measured: f64) {
    let stored = times.entry(key.to_owned()).or_insert(measured);
    let change = measured - *stored;
    let noise = (*stored * NOISE_FRACTION).max(NOISE_SECONDS);
    if change.abs() > noise {
        *stored += change * MEASUREMENT_WEIGHT;
    }
}
