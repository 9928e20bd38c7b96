//! Who gets which devices next, from the claims of every run on the machine.
//!
//! A request gets all that it needs or nothing, so there is no deadlock. Waiters are served in order. One that does
//! not fit may be overtaken by the next few; against all later ones it reserves what it waits for, so none starves.

use serde::{Deserialize, Serialize};

/// How many later requests may take the idle devices that a larger one is gathering.
pub const OVERTAKERS: u64 = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Request {
    pub gpus: u32,
    /// Bytes on each device, which is then shared with others that name an amount.
    pub memory: Option<u64>,
    /// Alone on the machine.
    pub exclusive: bool,
    pub locks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub uuid: String,
    /// What sharers may divide. A device with none is never shared.
    pub memory: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub id: u64,
    /// Its place in the order of arrival.
    pub ticket: u64,
    pub pid: u32,
    /// For a run inside a test of another run: the claims around it, outermost first.
    pub within: Vec<u64>,
    pub request: Request,
    /// Of those that fit equally well, the first is taken.
    pub candidates: Vec<Candidate>,
    /// None while it waits.
    pub devices: Option<Vec<String>>,
    /// Its devices are being checked, which a sharer would disturb.
    pub checking: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    Grant(Vec<String>),
    /// What it waits for.
    Wait(String),
}

/// What a claim has, is about to get, or has reserved.
struct Use<'a> {
    claim: &'a Claim,
    devices: Vec<String>,
    /// It still waits, so its devices are only reserved.
    blocked: bool,
}

impl Claim {
    /// After a bad device the claim waits again, in its old place.
    pub fn end_check(&mut self, sound: bool) {
        self.checking = false;
        self.devices.take_if(|_| !sound);
    }

    /// An exclusive claim of a nested run clears only the test that it runs in: the rest may be waiting for that test.
    fn excludes(&self, other: &Claim) -> bool {
        self.request.exclusive && other.within.starts_with(&self.within)
    }

    fn owner(&self, asker: &Claim) -> String {
        if self.pid == asker.pid {
            "another part".into()
        } else {
            format!("the run with pid {}", self.pid)
        }
    }
}

pub fn decide(others: &[Claim], me: &Claim) -> Decision {
    let held = |claim| {
        Some(Use {
            claim,
            devices: Option::clone(&claim.devices)?,
            blocked: false,
        })
    };
    let mut uses: Vec<Use> = others.iter().filter_map(held).collect();
    let mut earlier: Vec<&Claim> = others
        .iter()
        .filter(|it| it.devices.is_none() && it.ticket < me.ticket)
        .collect();
    earlier.sort_by_key(|claim| claim.ticket);
    for claim in earlier {
        let (devices, obstacle) = attempt(&uses, claim);
        uses.push(Use {
            claim,
            devices,
            blocked: obstacle.is_some(),
        });
    }
    match attempt(&uses, me) {
        (devices, None) => Decision::Grant(devices),
        (_, Some(obstacle)) => Decision::Wait(obstacle),
    }
}

/// The devices that a claim gets or, if there is an obstacle, reserves.
fn attempt(uses: &[Use], me: &Claim) -> (Vec<String>, Option<String>) {
    // A nested run lives on its parent's lease, and must not queue behind those who wait for that lease to end.
    let rivals = uses.iter().filter(|it| !me.within.contains(&it.claim.id));
    let rivals: Vec<&Use> = rivals
        .filter(|it| !it.blocked || it.claim.within == me.within)
        .collect();
    if let Some(obstacle) = rivals.iter().find_map(|rival| conflict(rival.claim, me)) {
        return (Vec::new(), Some(obstacle));
    }
    if me.request.exclusive {
        return (
            me.candidates.iter().map(|it| it.uuid.clone()).collect(),
            None,
        );
    }
    let binding = |it: &&Use| !it.blocked || me.ticket.saturating_sub(it.claim.ticket) > OVERTAKERS;
    let rivals: Vec<&Use> = rivals.into_iter().filter(binding).collect();
    let mut ranked: Vec<(Rank, &Candidate)> = me
        .candidates
        .iter()
        .map(|it| (rank(it, &rivals, me), it))
        .collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    let wanted = me.request.gpus as usize;
    let free = ranked
        .iter()
        .filter(|(rank, _)| matches!(rank, Rank::Fits { .. }))
        .count();
    let devices = ranked
        .iter()
        .take(wanted)
        .map(|(_, it)| it.uuid.clone())
        .collect();
    (
        devices,
        (free < wanted).then(|| shortage(me, free, &rivals)),
    )
}

fn conflict(rival: &Claim, me: &Claim) -> Option<String> {
    if rival.excludes(me) {
        return Some(format!("the exclusive tests of {}", rival.owner(me)));
    }
    if me.excludes(rival) {
        return Some(format!(
            "the whole machine, which {} is using",
            rival.owner(me)
        ));
    }
    let lock = me
        .request
        .locks
        .iter()
        .find(|lock| rival.request.locks.contains(lock))?;
    Some(format!("the lock `{lock}`, behind {}", rival.owner(me)))
}

/// Lower is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// The tightest fit comes first, which keeps whole devices for those who need them.
    Fits { room: u64 },
    /// A waiter reserves those whose newest user is oldest. Nobody joins them, so they stay its choice and drain.
    Busy { newest: u64 },
}

fn rank(device: &Candidate, rivals: &[&Use], me: &Claim) -> Rank {
    let users: Vec<&Claim> = rivals
        .iter()
        .filter(|it| it.devices.contains(&device.uuid))
        .map(|it| it.claim)
        .collect();
    let Some(newest) = users.iter().map(|user| user.ticket).max() else {
        return Rank::Fits { room: u64::MAX };
    };
    let share = |user: &Claim| {
        user.request
            .memory
            .filter(|_| !user.checking && !user.request.exclusive)
    };
    let room = users
        .iter()
        .try_fold(device.memory.unwrap_or(0), |room, user| {
            room.checked_sub(share(user)?)
        });
    match (room, me.request.memory) {
        (Some(room), Some(wanted)) if wanted <= room && device.memory.is_some() => {
            Rank::Fits { room }
        }
        _ => Rank::Busy { newest },
    }
}

fn shortage(me: &Claim, free: usize, rivals: &[&Use]) -> String {
    let gpus = if me.request.gpus == 1 {
        "a GPU".into()
    } else {
        format!("{} GPUs", me.request.gpus)
    };
    let amount = me
        .request
        .memory
        .map(|bytes| format!("{} MiB on ", bytes / super::MIB))
        .unwrap_or_default();
    let in_the_way = rivals.iter().filter(|rival| {
        me.candidates
            .iter()
            .any(|it| rival.devices.contains(&it.uuid))
    });
    let mut owners: Vec<String> = in_the_way.map(|rival| rival.claim.owner(me)).collect();
    owners.sort();
    owners.dedup();
    format!(
        "{amount}{gpus} ({free} of {} free), behind {}",
        me.candidates.len(),
        owners.join(" and ")
    )
}
