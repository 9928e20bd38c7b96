//! Tries on the machine's real GPUs what runs rely on. It takes leases like any run, so it disturbs none.

mod holder;

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;

use super::usage::Usage;
use super::{Cancel, Device, Inventory, MIB, Pool, Request, cuda, health, holders};
use crate::error::Result;
use crate::host::backoff::Backoff;
use crate::host::clock::Stopwatch;
use holder::{Holder, News};

pub use holder::{MODE as HOLDER_MODE, main as holder_main};

/// For all checks together, which leaves time to end their processes within two minutes.
const TIME_FOR_ALL: Duration = Duration::from_secs(100);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// What a holder allocates, unless that is more than an eighth of the device.
const HELD_BYTES: u64 = 1024 * MIB;

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub result: Outcome,
    pub detail: String,
    pub duration_s: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed,
    /// It does not apply to this machine, or an earlier check has left it nothing to work with.
    Skipped,
}

/// An error is a failure.
type Finding = Result<(Outcome, String), String>;

type Step = fn(&mut SelfTest) -> Finding;

struct SelfTest<'i> {
    inventory: &'i Inventory,
    began: Stopwatch,
    patience: Duration,
    /// The devices that have passed the probe.
    sound: Vec<&'i Device>,
    /// What was on each device before any check, by its UUID.
    at_start: HashMap<&'i str, Usage>,
}

/// `on_check` hears of each check as it ends.
pub fn run(inventory: &Inventory, mut on_check: impl FnMut(&Check)) -> Result<Vec<Check>> {
    let patience = health::patience()?.min(LONGEST_WAIT);
    let began = Stopwatch::start();
    let devices = inventory.devices().iter();
    let at_start = devices
        .filter_map(|device| Some((device.uuid.as_str(), inventory.glance(device)?.ok()?)))
        .collect();
    let mut test = SelfTest {
        inventory,
        began,
        patience,
        sound: Vec::new(),
        at_start,
    };
    let steps: [(&str, Step); 8] = [
        ("inventory", |test| test.inventory()),
        ("mask", |test| test.masks()),
        ("probe", |test| test.probes()),
        ("contention", |test| {
            test.on_one_device(SelfTest::contention)
        }),
        ("sharing", |test| test.on_one_device(SelfTest::sharing)),
        ("memory-after-cancel", |test| {
            test.on_one_device(|test, device| test.memory(device, Holder::cancel))
        }),
        ("memory-after-kill", |test| {
            test.on_one_device(|test, device| test.memory(device, Holder::kill_cuda_process))
        }),
        ("memory-after-ci-run-killed", |test| {
            test.on_one_device(|test, device| test.memory(device, Holder::kill))
        }),
    ];
    let mut checks = Vec::new();
    for (name, step) in steps {
        let stopwatch = Stopwatch::start();
        let finding = if test.limit().is_zero() {
            Err("the checks before it took all the time".into())
        } else {
            step(&mut test)
        };
        let (result, detail) = finding.unwrap_or_else(|failure| (Outcome::Failed, failure));
        let check = Check {
            name,
            result,
            detail,
            duration_s: stopwatch.elapsed().as_millis() as f64 / 1000.0,
        };
        on_check(&check);
        checks.push(check);
    }
    Ok(checks)
}

fn passed(detail: impl Into<String>) -> Finding {
    Ok((Outcome::Passed, detail.into()))
}

fn skipped(why: &str) -> Finding {
    Ok((Outcome::Skipped, why.to_owned()))
}

impl<'i> SelfTest<'i> {
    /// For the next wait.
    fn limit(&self) -> Duration {
        self.patience
            .min(TIME_FOR_ALL.saturating_sub(self.began.elapsed()))
    }

    /// The NVIDIA devices that the driver can describe.
    fn devices(&self) -> Vec<&'i Device> {
        self.inventory
            .devices()
            .iter()
            .filter(|device| self.inventory.has_driver() && device.fault.is_none())
            .collect()
    }

    fn inventory(&self) -> Finding {
        let origin = self.inventory.origin();
        if !self.inventory.has_driver() || self.inventory.devices().is_empty() {
            return Err(format!("there is no NVIDIA GPU ({origin})"));
        }
        if let Some(shortcoming) = self.inventory.shortcoming() {
            return Err(format!("{shortcoming} ({origin})"));
        }
        self.each(
            &Vec::from_iter(self.inventory.devices()),
            |device| match &device.fault {
                Some(fault) => Err(fault.clone()),
                None => self.inventory.usage(device).map(drop),
            },
        )?;
        passed(format!("{} ({origin})", self.inventory.kinds()))
    }

    fn masks(&self) -> Finding {
        let devices = self.devices();
        if devices.is_empty() {
            return skipped("there is no device to name");
        }
        self.each(&devices, |device| self.check_mask(&[device]))?;
        let boards: Vec<_> = devices
            .iter()
            .copied()
            .filter(|device| !device.is_slice())
            .rev()
            .collect();
        if boards.len() > 1 {
            self.check_mask(&boards)?;
        }
        passed("CUDA sees the devices that a mask names, and no others")
    }

    fn check_mask(&self, devices: &[&Device]) -> Result<(), String> {
        let env = self.inventory.env(devices);
        let mask = format!("{}={}", env[0].0, env[0].1);
        let seen = cuda::visible_uuids(env, self.limit())
            .map_err(|cause| format!("with {mask}, {cause}"))?;
        let uuids: Vec<_> = seen.split(',').collect();
        if uuids.len() == devices.len()
            && devices
                .iter()
                .zip(uuids)
                .all(|(device, uuid)| device.is_known_to_cuda_as(uuid))
        {
            return Ok(());
        }
        Err(format!("with {mask}, CUDA sees {seen}"))
    }

    /// A device that another run or program has is not waited for, as long as any other can be tried.
    fn probes(&mut self) -> Finding {
        let all = self.devices();
        if all.is_empty() {
            return skipped("there is no device to probe");
        }
        let leases = holders().map_err(|error| error.message())?;
        let is_idle = |device: &&Device| {
            let has_programs = |usage: Usage| usage.has_working_programs(device);
            !leases.contains_key(&device.uuid)
                && !self.inventory.usage(device).is_ok_and(has_programs)
        };
        let idle: Vec<_> = all.iter().copied().filter(is_idle).collect();
        let tried = if idle.is_empty() {
            all[..1].to_vec()
        } else {
            idle
        };
        let sound = std::sync::Mutex::new(Vec::new());
        let result = self.each(&tried, |device| {
            self.lease_briefly(device)?;
            sound
                .lock()
                .unwrap_or_else(std::sync::PoisonError::into_inner)
                .push(device);
            Ok(())
        });
        self.sound = sound.into_inner().unwrap_or_default();
        self.sound
            .sort_by_key(|device| (device.index, &device.uuid));
        result?;
        let untried = if tried.len() < all.len() {
            "; the others are in use"
        } else {
            ""
        };
        passed(format!(
            "a kernel gave the right result on {} of {}{untried}",
            tried.len(),
            all.len()
        ))
    }

    /// A lease is given only on a device that has passed the probe.
    fn lease_briefly(&self, device: &Device) -> Result<(), String> {
        // With a driver that does not answer, the steps below would each use up their own limit.
        self.inventory.usage(device)?;
        let inventory = Inventory::probe(None).map_err(|error| error.message())?;
        let pool = Pool::of(inventory, |other| other.uuid == device.uuid, self.limit());
        let cancel = Cancel::default();
        let limit = self.limit();
        let mut obstacle = None;
        let on_wait = |what| {
            if obstacle.replace(what).is_none() {
                let deadline = cancel.clone();
                std::thread::spawn(move || {
                    std::thread::sleep(limit);
                    deadline.cancel();
                });
            }
        };
        match pool.acquire(
            &Request {
                gpus: 1,
                ..Request::default()
            },
            &cancel,
            on_wait,
        ) {
            Ok(Some(_)) => Ok(()),
            Ok(None) => Err(format!(
                "gave up waiting for {}",
                obstacle.unwrap_or_default()
            )),
            Err(error) => Err(pool
                .health
                .fault(device)
                .unwrap_or_else(|| error.message().replace("\n ", ";"))),
        }
    }

    /// Tries the devices side by side, since CUDA can take many seconds to start. The error names each that failed.
    fn each(
        &self,
        devices: &[&'i Device],
        attempt: impl Fn(&'i Device) -> Result<(), String> + Sync,
    ) -> Result<(), String> {
        let failures: Vec<String> = std::thread::scope(|scope| {
            let named = |device: &'i Device| {
                attempt(device)
                    .err()
                    .map(|why| format!("GPU {}: {why}", device.mask_id))
            };
            let threads: Vec<_> = devices
                .iter()
                .map(|&device| scope.spawn(move || named(device)))
                .collect();
            threads
                .into_iter()
                .filter_map(|thread| thread.join().unwrap_or(Some("the check panicked".into())))
                .collect()
        });
        if failures.is_empty() {
            Ok(())
        } else {
            Err(failures.join("; "))
        }
    }

    fn on_one_device(&self, check: impl FnOnce(&Self, &Device) -> Finding) -> Finding {
        match self.sound.first() {
            Some(device) => {
                check(self, device).map_err(|why| format!("GPU {}: {why}", device.mask_id))
            }
            None => skipped("no device has passed the probe"),
        }
    }

    fn contention(&self, device: &Device) -> Finding {
        let mut first = self.holding(device, false)?;
        let mut second = Holder::start(device, held_bytes(device), false)?;
        match second.next_news(self.limit())? {
            News::Waiting(obstacle)
                if obstacle.contains(&format!("run with pid {}", first.pid())) => {}
            _ => {
                return Err(
                    "a second run did not see the first one's lease; do file locks work in the lock folder?".into()
                );
            }
        }
        first.cancel();
        self.await_holding(&mut second)?;
        passed("a second run waited for the first, and then computed")
    }

    fn sharing(&self, device: &Device) -> Finding {
        if device.is_exclusive_process {
            return skipped("the device is in exclusive-process mode, so it is never shared");
        }
        if device.memory.is_none() {
            return skipped("the device does not count its memory, so it is never shared");
        }
        let _first = self.holding(device, true)?;
        let _second = self.holding(device, true)?;
        passed(format!(
            "two runs held {} MiB each on one device",
            held_bytes(device) / MIB
        ))
    }

    /// Does `end` to a holder, and sees its memory come back.
    fn memory(&self, device: &Device, end: fn(&mut Holder)) -> Finding {
        let threshold = held_bytes(device) / 2;
        // The memory of the earlier checks' holders would hide this one's as it came back.
        if let Some(at_start) = self.at_start.get(device.uuid.as_str()) {
            self.comes_back_to(at_start, device, threshold / 2, self.limit() / 2)?;
        }
        let before = self.inventory.usage(device)?;
        let mut holder = self.holding(device, false)?;
        let is_visible = self
            .inventory
            .usage(device)?
            .exceeds(&before, device, threshold);
        let stopwatch = Stopwatch::start();
        let limit = self.limit();
        end(&mut holder);
        if !holder.await_end(limit) {
            return Err("the holder's CUDA process did not end".into());
        }
        if !is_visible && device.memory.is_some() && !device.is_numa_node {
            return Err("the driver does not show the memory that a process holds".into());
        }
        if !is_visible {
            return skipped(
                "the process ended, but the driver shows neither processes nor memory that can be relied on",
            );
        }
        if !self.comes_back_to(
            &before,
            device,
            threshold,
            limit.saturating_sub(stopwatch.elapsed()),
        )? {
            return Err(format!(
                "the memory was still in use {} s after its holder was ended",
                limit.as_secs()
            ));
        }
        passed(format!(
            "{} MiB came back in {:.2} s",
            held_bytes(device) / MIB,
            stopwatch.elapsed().as_secs_f64()
        ))
    }

    /// Says whether the use of the device fell to within `margin` bytes of `before` in time.
    fn comes_back_to(
        &self,
        before: &Usage,
        device: &Device,
        margin: u64,
        limit: Duration,
    ) -> Result<bool, String> {
        let stopwatch = Stopwatch::start();
        let mut backoff = Backoff::up_to(Duration::from_millis(100));
        while self
            .inventory
            .usage(device)?
            .exceeds(before, device, margin)
        {
            if stopwatch.elapsed() > limit {
                return Ok(false);
            }
            backoff.sleep();
        }
        Ok(true)
    }

    fn holding(&self, device: &Device, is_shared: bool) -> Result<Holder, String> {
        let mut holder = Holder::start(device, held_bytes(device), is_shared)?;
        self.await_holding(&mut holder)?;
        Ok(holder)
    }

    fn await_holding(&self, holder: &mut Holder) -> Result<(), String> {
        let mut obstacle = String::new();
        loop {
            match holder
                .next_news(self.limit())
                .map_err(|failure| format!("{failure}{obstacle}"))?
            {
                News::Holding => return Ok(()),
                News::Waiting(what) => obstacle = format!("; it waited for {what}"),
            }
        }
    }
}

fn held_bytes(device: &Device) -> u64 {
    device
        .memory
        .map_or(HELD_BYTES / 8, |total| HELD_BYTES.min(total / 8))
}
