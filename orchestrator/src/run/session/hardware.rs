//! Whether this machine is what the stage asks for.

use std::collections::BTreeSet;
use std::ffi::OsString;

use procfs::Current;

use super::state::Session;
use crate::error::{Error, Result};
use crate::host::gpu::{Inventory, Pool, Simulated};
use crate::project::config::MissingGpus;
use crate::project::lists::facts::number;

/// Facts that say how a stage is placed or how busy the host is, rather than what hardware it has.
const NOT_HARDWARE: [&str; 4] = [
    "gpu",
    "system_gpu_count",
    "hostname",
    "host_mem_available_mib",
];

pub struct Hardware {
    pub pool: Pool,
    /// Why a run here is no run on the stage's real GPUs.
    pub degraded: Option<String>,
    /// For messages: what the machine has.
    found: String,
    /// The type of the GPUs that the stage's tests are to have.
    gpu: Option<String>,
}

impl Hardware {
    /// What benchmarks are measured on. A degraded run must never pass for its GPU.
    pub fn name(&self) -> String {
        self.gpu
            .clone()
            .filter(|_| self.degraded.is_none())
            .unwrap_or_else(|| {
                let cpus = procfs::CpuInfo::current().ok();
                let model = cpus
                    .as_ref()
                    .and_then(|cpus| cpus.model_name(0))
                    .unwrap_or(std::env::consts::ARCH);
                let words = model
                    .split(|character: char| !character.is_ascii_alphanumeric())
                    .filter(|word| !word.is_empty());
                Vec::from_iter(["cpu"].into_iter().chain(words)).join("-")
            })
    }
}

impl Session<'_> {
    pub fn hardware(&self) -> Result<Hardware> {
        let mut hardware = self.hardware_for_part()?;
        self.require(
            &mut hardware,
            self.stage.gpus(),
            &format!("stage {}", self.stage.name),
        )?;
        Ok(hardware)
    }

    /// For a job that was given only the GPUs that the tests of its part need, which may be fewer than the stage's.
    pub fn hardware_for_part(&self) -> Result<Hardware> {
        self.stage.refuse_several_nodes()?;
        let simulated = self
            .settings
            .simulate_gpus
            .as_deref()
            .map(str::parse::<Simulated>)
            .transpose();
        let simulated =
            simulated.map_err(|cause| Error::input(format!("--simulate-gpus: {cause}")))?;
        let inventory = Inventory::probe(simulated.as_ref())?;
        let kinds = if inventory.devices().is_empty() {
            "no GPU".to_owned()
        } else {
            inventory.kinds()
        };
        let found = format!("{kinds} ({})", inventory.origin());
        let contradiction = self.contradiction(&inventory);
        let pool = Pool::new(inventory, |name| self.stage.suits(name))?;
        let degraded = simulated.map(|gpus| format!("the GPUs are simulated ({gpus})"));
        let mut hardware = Hardware {
            gpu: self.gpu_type(&pool),
            pool,
            degraded,
            found,
        };
        contradiction.map_or(Ok(()), |what| self.lack(&mut hardware, what))?;
        Ok(hardware)
    }

    /// A MIG slice has a fraction of its board's speed, so its profile is part of the type: `H100-MIG-1g.10gb`.
    fn gpu_type(&self, pool: &Pool) -> Option<String> {
        let first = pool.usable().next().filter(|_| self.stage.gpus() > 0);
        let Some(declared) = &self.stage.config.gpu else {
            return first.map(|device| device.name.clone());
        };
        let slices = pool.usable().filter(|device| device.is_slice());
        let profiles: BTreeSet<_> = slices
            .filter_map(|slice| slice.name.rsplit(' ').next())
            .collect();
        Some(
            profiles
                .into_iter()
                .fold(declared.clone(), |name, profile| {
                    format!("{name}-MIG-{profile}")
                }),
        )
    }

    /// The variables that show so many GPUs as a lease would, for a process that collects and holds none.
    pub fn mask_of(&self, gpus: u32) -> Vec<(OsString, OsString)> {
        if gpus == 0 {
            return Vec::new();
        }
        let pool = self.unleased.get_or_init(|| {
            let simulated = self
                .settings
                .simulate_gpus
                .as_deref()
                .and_then(|gpus| gpus.parse::<Simulated>().ok());
            Pool::new(Inventory::probe(simulated.as_ref()).ok()?, |name| {
                self.stage.suits(name)
            })
            .ok()
        });
        let mask = pool.iter().flat_map(|pool| pool.sample_env(gpus));
        mask.map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    /// Why a job of this stage will be degraded, as far as is known before it runs.
    pub fn foreseen_degradation(&self, runs_here: bool) -> Option<String> {
        let may_lack = runs_here && self.project.config.missing_gpus == MissingGpus::Run;
        match &self.settings.simulate_gpus {
            Some(gpus) => Some(format!("the GPUs are simulated ({gpus})")),
            None => may_lack.then(|| self.hardware().ok()?.degraded).flatten(),
        }
    }

    pub fn require(&self, hardware: &mut Hardware, gpus: u32, who: &str) -> Result<()> {
        if gpus <= hardware.pool.largest_lease() {
            return Ok(());
        }
        let config = &self.stage.config;
        let kind = config
            .device
            .as_ref()
            .map(ToString::to_string)
            .or(config.gpu.clone())
            .unwrap_or("GPU".into());
        let left_out: String = hardware
            .pool
            .left_out()
            .iter()
            .map(|device| format!("; {device}"))
            .collect();
        let has_slices = hardware.pool.usable().any(|device| device.is_slice());
        let slices = if has_slices {
            "; a test can have only one MIG slice"
        } else {
            ""
        };
        let what = format!(
            "{who} needs {gpus} x {kind}, but this machine has {}{slices}{left_out}",
            hardware.found
        );
        self.lack(hardware, what)
    }

    fn lack(&self, hardware: &mut Hardware, what: String) -> Result<()> {
        if self.project.config.missing_gpus == MissingGpus::Fail {
            return Err(Error::Machine(format!(
                "{what}. To go on without, set `missing_gpus: run`"
            )));
        }
        let instead = if hardware.pool.largest_lease() == 0 {
            "on the CPU"
        } else {
            "on what there is"
        };
        hardware
            .degraded
            .get_or_insert(format!("{what}, so it runs {instead}"));
        Ok(())
    }

    fn contradiction(&self, inventory: &Inventory) -> Option<String> {
        let real = inventory.facts(
            inventory
                .devices()
                .iter()
                .find(|device| self.stage.suits(&device.name)),
        );
        let declared = self.stage.facts();
        declared
            .iter()
            .filter(|(name, _)| !NOT_HARDWARE.contains(name))
            .find_map(|(name, value)| {
                let real = real
                    .get(name)
                    .filter(|real| *real != "na" && !agrees(name, value, real))?;
                Some(format!(
                    "stage {} declares {name}: {value}, but here it is {real}",
                    self.stage.name
                ))
            })
    }
}

fn agrees(fact: &str, declared: &str, real: &str) -> bool {
    match (number(declared), number(real)) {
        // Drivers and kernels keep differing shares of memory for themselves.
        (Some(declared), Some(real)) if fact.contains("mem") => {
            (declared - real).abs() <= 0.05 * declared
        }
        (Some(declared), Some(real)) => declared == real,
        _ => declared.eq_ignore_ascii_case(real),
    }
}
