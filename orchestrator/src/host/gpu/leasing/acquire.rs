//! Takes a lease from a pool. This is the entry point of the steps that `mod.rs` describes.

use super::cancel::Cancel;
use super::lease::Lease;
use super::policy::{Request, WaitReason};
use super::pool::Pool;
use super::waiter::{Grant, Waiter};
use crate::error::Result;

impl Pool {
    /// Blocks until the request is granted, or returns `None` once cancelled.
    ///
    /// `on_wait` receives the text that follows "waiting for", whenever that text changes.
    pub fn acquire(
        &self,
        request: &Request,
        cancel: &Cancel,
        mut on_wait: impl FnMut(String),
    ) -> Result<Option<Lease>> {
        self.acquire_with_reasons(request, cancel, |reason| on_wait(reason.description))
    }

    /// As [`Self::acquire`], for a caller that needs to know which runs it is waiting for.
    pub fn acquire_with_reasons(
        &self,
        request: &Request,
        cancel: &Cancel,
        mut on_wait: impl FnMut(WaitReason),
    ) -> Result<Option<Lease>> {
        let waiter = Waiter::new(self, request, cancel, &mut on_wait)?;
        let Some(grant) = waiter.wait()? else {
            tracing::debug!(?request, "a request for a lease was cancelled");
            return Ok(None);
        };

        if let Some(bytes) = request.memory {
            let mut on_memory_wait = |description| on_wait(WaitReason::for_device(description));
            for device in &grant.devices {
                // The amounts are not enforced, so the lease stands even if there is no room.
                if !self.await_room(device, bytes, cancel, &mut on_memory_wait) {
                    break;
                }
            }
        }
        Ok(Some(self.lease_from(grant, request)))
    }

    fn lease_from(&self, grant: Grant, request: &Request) -> Lease {
        let devices = grant.devices;
        let has_whole_pool = request.exclusive && devices.len() == self.suitable.len();
        let keeps_callers_mask = devices.is_empty() || has_whole_pool;
        let env = if keeps_callers_mask {
            Vec::new()
        } else {
            self.inventory.env(&devices)
        };
        let labels = devices
            .iter()
            .map(|device| self.inventory.label(device))
            .collect();
        Lease {
            env,
            labels,
            devices: devices.into_iter().cloned().collect(),
            beacons: grant.beacons,
            claim: grant.claim,
        }
    }
}
