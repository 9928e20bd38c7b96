//! A granted lease, as its user sees it.

use crate::host::gpu::devices::Device;
use crate::host::locks::lease_handle::LeaseHandle;

/// The right to use some devices and named locks.
///
/// The lease is released when this value has been dropped, and every process tree that was given
/// its holds is gone.
pub struct Lease {
    pub(super) env: Vec<(String, String)>,
    pub(super) labels: Vec<String>,
    pub(super) devices: Vec<Device>,
    /// This field comes before `claim` so that it is dropped first. Beacons without a claim would
    /// look like a lease whose file has been deleted.
    pub(super) beacons: LeaseHandle,
    pub(super) claim: LeaseHandle,
}

impl Lease {
    /// The environment variables that limit a process to the leased devices.
    ///
    /// There are none if the caller's mask should stay as it is.
    pub fn env(&self) -> Vec<(String, String)> {
        self.env.clone()
    }

    /// The names of the leased devices, for reports.
    pub fn labels(&self) -> Vec<String> {
        self.labels.clone()
    }

    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// The holds to give to a process tree, so that the lease lasts until the tree is gone.
    pub fn holds(&self) -> Vec<LeaseHandle> {
        vec![self.beacons.clone(), self.claim.clone()]
    }
}
