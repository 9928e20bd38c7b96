//! Explains why a request has to wait.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::claim::Claim;
use crate::host::gpu::devices::MIB;

/// Why a request is not granted yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WaitReason {
    /// For people: the text that follows "waiting for".
    pub description: String,
    /// The pids of the other runs whose claims are in the way.
    pub blocking_runs: BTreeSet<u32>,
}

impl WaitReason {
    /// A wait for the driver or for a device, which no other run's claim causes.
    pub fn for_device(description: String) -> Self {
        Self {
            description,
            blocking_runs: BTreeSet::new(),
        }
    }

    /// `claim` waits because `rival` is exclusive.
    pub fn behind_exclusive(claim: &Claim, rival: &Claim) -> Self {
        let description = format!("the exclusive tests of {}", owner_name(rival, claim));
        Self::behind(claim, &[rival], description)
    }

    /// `claim` is exclusive, and waits for `rival` to be released.
    pub fn for_whole_machine(claim: &Claim, rival: &Claim) -> Self {
        let owner = owner_name(rival, claim);
        let description = format!("the whole machine, which {owner} is using");
        Self::behind(claim, &[rival], description)
    }

    /// `claim` waits for a named lock, which `rival` holds or asked for earlier.
    pub fn for_lock(claim: &Claim, rival: &Claim, lock: &str) -> Self {
        let description = format!("the lock `{lock}`, behind {}", owner_name(rival, claim));
        Self::behind(claim, &[rival], description)
    }

    /// Only `free_count` of the claim's candidates are free, because `rivals` have the others.
    pub fn for_gpus(claim: &Claim, rivals: &[&Claim], free_count: usize) -> Self {
        let amount = match claim.request.memory {
            Some(bytes) => format!("{} MiB on ", bytes / MIB),
            None => String::new(),
        };
        let gpus = match claim.request.gpus {
            1 => "a GPU".to_owned(),
            count => format!("{count} GPUs"),
        };
        let mut owners: Vec<String> = rivals
            .iter()
            .map(|rival| owner_name(rival, claim))
            .collect();
        owners.sort();
        owners.dedup();
        let description = format!(
            "{amount}{gpus} ({free_count} of {} free), behind {}",
            claim.candidates.len(),
            owners.join(" and ")
        );
        Self::behind(claim, rivals, description)
    }

    fn behind(claim: &Claim, rivals: &[&Claim], description: String) -> Self {
        let blocking_runs = rivals
            .iter()
            .map(|rival| rival.pid)
            .filter(|&pid| pid != claim.pid)
            .collect();
        Self {
            description,
            blocking_runs,
        }
    }
}

/// Names the owner of `rival`, in a message for the owner of `claim`.
fn owner_name(rival: &Claim, claim: &Claim) -> String {
    if rival.pid == claim.pid {
        "another part".into()
    } else {
        format!("the run with pid {}", rival.pid)
    }
}
