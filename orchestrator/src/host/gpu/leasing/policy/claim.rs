//! A request for a lease, and its entry in the machine's queue.
//!
//! These types are stored as JSON in the lock folder, where other versions of ci-run read them.
//! Their serialised form must not change.

use serde::{Deserialize, Serialize};

use crate::host::gpu::devices::Device;

/// The resources that a lease is to cover.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Request {
    pub gpus: u32,
    /// The bytes needed on each device. A request that names an amount shares its devices with
    /// other such requests. Without an amount, it gets whole devices.
    pub memory: Option<u64>,
    /// No other lease may exist on the machine at the same time.
    pub exclusive: bool,
    /// Named locks, each of which only one lease can hold at a time.
    pub locks: Vec<String>,
}

/// A device that could serve a claim, if no other lease has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub uuid: String,
    /// The bytes that sharing requests may divide. If this is `None`, the device is never shared.
    #[serde(rename = "memory")]
    pub shareable_memory: Option<u64>,
}

/// A request in the machine's queue, which is either waiting or granted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// A random number, which also names the claim's file.
    pub id: u64,
    /// The claim's position in the order of arrival.
    pub ticket: u64,
    /// The pid of the run that made the claim.
    pub pid: u32,
    /// For a run inside a test of another run: the ids of the claims around it, outermost first.
    #[serde(rename = "within")]
    pub enclosing_claims: Vec<u64>,
    pub request: Request,
    /// The devices that the claim could use. Among those that fit equally well, the first is taken.
    pub candidates: Vec<Candidate>,
    /// The UUIDs of the granted devices, or `None` while the claim waits.
    pub devices: Option<Vec<String>>,
    /// The granted devices are being probed. No other claim may share them yet, since it would
    /// disturb the probe.
    #[serde(rename = "checking")]
    pub is_probing: bool,
}

impl Candidate {
    pub fn of(device: &Device) -> Self {
        let shareable_memory = if device.is_exclusive_process {
            None
        } else {
            device.memory
        };
        Self {
            uuid: device.uuid.clone(),
            shareable_memory,
        }
    }
}

impl Claim {
    pub fn is_granted(&self) -> bool {
        self.devices.is_some()
    }

    /// The UUIDs of the devices that the claim holds. There are none while it waits.
    pub fn granted_devices(&self) -> &[String] {
        self.devices.as_deref().unwrap_or_default()
    }

    /// Whether this claim is exclusive, and so cannot be granted together with `other`.
    ///
    /// An exclusive claim of a nested run excludes only claims inside the same test. The other
    /// claims may be waiting for that test to finish, so waiting for them could deadlock.
    pub fn excludes(&self, other: &Claim) -> bool {
        self.request.exclusive && other.enclosing_claims.starts_with(&self.enclosing_claims)
    }

    /// The bytes that the claim takes of each of its devices, or `None` if it takes them whole.
    pub fn memory_share(&self) -> Option<u64> {
        if self.is_probing || self.request.exclusive {
            return None;
        }
        self.request.memory
    }
}
