//! Waits, on devices that are leased already, for the memory of processes that have ended.

use std::time::Duration;

use super::health::{Company, Standing, TIME_TO_SETTLE};
use super::pool::DRIVER_POLL;
use super::usage::{SLACK, Usage};
use super::{Cancel, Device, Pool};
use crate::host::backoff::Backoff;
use crate::host::clock::Stopwatch;
use crate::host::process::ledger;

impl Pool {
    /// For a lease of which one tree has ended. `amount` is a sharer's. Says whether the lease is still of use.
    pub fn await_memory(
        &self,
        devices: &[Device],
        amount: Option<u64>,
        company: Company,
        cancel: &Cancel,
        mut on_wait: impl FnMut(String),
    ) -> bool {
        let company = if ledger::enclosing_claims().is_empty() {
            company
        } else {
            Company::Others
        };
        devices.iter().all(|device| match (amount, company) {
            (Some(bytes), Company::Nobody) => {
                self.await_room(&[device], bytes, cancel, &mut on_wait)
            }
            (None, Company::Nobody) => self.await_standing(device, company, cancel, &mut on_wait),
            (None, Company::Others) if self.health.lists_programs(device) => {
                self.await_standing(device, company, cancel, &mut on_wait)
            }
            _ => {
                self.await_drop(device, amount, cancel, &mut on_wait);
                true
            }
        })
    }

    /// Other sharers may be unlisted, or over their amounts, so a device that has no room is not called stuck.
    pub fn await_room(
        &self,
        devices: &[&Device],
        bytes: u64,
        cancel: &Cancel,
        on_wait: &mut impl FnMut(String),
    ) -> bool {
        let limit = self.health.patience();
        devices.iter().all(|device| {
            self.poll(device, limit, cancel, on_wait, |now| {
                now.has_room_for(device, bytes)
            })
        })
    }

    fn await_standing(
        &self,
        device: &Device,
        company: Company,
        cancel: &Cancel,
        on_wait: &mut impl FnMut(String),
    ) -> bool {
        let mut backoff = Backoff::up_to(DRIVER_POLL);
        let mut has_said = false;
        while !cancel.is_cancelled() {
            match self
                .health
                .standing(device, &self.inventory.glance(device), company)
            {
                Standing::Free => return true,
                Standing::Unavailable(_) => return false,
                Standing::Busy(obstacle) if !has_said => on_wait(obstacle),
                Standing::Busy(_) => {}
            }
            has_said = true;
            backoff.sleep();
        }
        false
    }

    /// Beside live processes that the driver may not list, the only sign of memory coming back is a fall in its use.
    fn await_drop(
        &self,
        device: &Device,
        amount: Option<u64>,
        cancel: &Cancel,
        on_wait: &mut impl FnMut(String),
    ) {
        let mut highest = 0;
        let is_back = |now: &Usage| {
            let used = now.memory.unwrap_or(0);
            highest = highest.max(used);
            let has_room = amount.is_some_and(|bytes| now.has_room_for(device, bytes));
            has_room || used + SLACK < highest || self.health.is_at_its_lowest(device, now)
        };
        self.poll(
            device,
            TIME_TO_SETTLE.min(self.health.patience()),
            cancel,
            on_wait,
            is_back,
        );
    }

    /// Says whether the device came to be as `is_back` wants within the limit.
    fn poll(
        &self,
        device: &Device,
        limit: Duration,
        cancel: &Cancel,
        on_wait: &mut impl FnMut(String),
        mut is_back: impl FnMut(&Usage) -> bool,
    ) -> bool {
        let began = Stopwatch::start();
        let mut backoff = Backoff::up_to(DRIVER_POLL);
        let mut news = Some(format!("the memory of GPU {} to come back", device.mask_id));
        while !cancel.is_cancelled() && began.elapsed() <= limit {
            match self.inventory.glance(device) {
                Some(Ok(usage)) if is_back(&usage) => return true,
                Some(Err(_)) => return false,
                _ => news.take().into_iter().for_each(&mut *on_wait),
            }
            backoff.sleep();
        }
        false
    }
}
