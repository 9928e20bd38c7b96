//! Sorts the devices that could serve a request by whether anything but a lease is in the way.

use std::collections::HashSet;

use super::health::{Availability, OtherUsers};
use super::policy::Candidate;
use super::pool::Pool;
use crate::host::gpu::devices::Device;
use crate::host::gpu::devices::usage::{Load, Reading};

/// The state of the devices at one attempt. Devices with a fault are in none of the lists.
#[derive(Default)]
pub struct DeviceSurvey {
    /// The devices that are free or leased, with the least used first. The policy chooses among
    /// these.
    pub candidates: Vec<Candidate>,
    /// For each device that may become free soon, the text that follows "waiting for".
    pub busy: Vec<String>,
    /// A message for each device that a foreign program has occupied for longer than the timeout.
    pub taken: Vec<String>,
}

impl DeviceSurvey {
    /// Assesses a reading of each device, and updates the pool's health records with it.
    pub fn new(
        pool: &Pool,
        readings: Vec<(&Device, Reading)>,
        leased_uuids: &HashSet<String>,
    ) -> Self {
        let mut survey = Self::default();
        let mut candidates: Vec<(Load, &Device)> = Vec::new();
        for (device, reading) in readings {
            if leased_uuids.contains(&device.uuid) {
                pool.health.note_leased(device);
                candidates.push((Load::default(), device));
                continue;
            }
            match pool.health.assess(device, &reading, OtherUsers::Absent) {
                Availability::Free => {
                    let usage = reading.into_usage().unwrap_or_default();
                    candidates.push((usage.load(device), device));
                }
                Availability::Busy(description) => survey.busy.push(description),
                Availability::Unavailable(reason) => {
                    // `Pool::left_out` already reports the devices that have a fault.
                    if pool.fault(device).is_none() {
                        survey.taken.push(pool.left_out_message(device, &reason));
                    }
                }
            }
        }

        candidates.sort_by_key(|(load, _)| *load);
        survey.candidates = candidates
            .into_iter()
            .map(|(_, device)| Candidate::of(device))
            .collect();
        survey
    }

    pub fn has_busy_device(&self) -> bool {
        !self.busy.is_empty()
    }
}
