//! Checks that this machine has the hardware that the stage asks for.

use super::part_nodes::PartNodes;
use crate::host::gpu::Lease;
use std::collections::BTreeSet;

use procfs::{CpuInfo, Current};

use super::stage_session::Session;
use super::variables::{Env, to_env};
use crate::error::{Error, Result};
use crate::host::gpu::{Inventory, Pool, Simulated};
use crate::project::config::MissingGpus;
use crate::project::syntax::values::parse_finite_number;

/// Facts that say where a stage is placed or how busy the host is, rather than what hardware it
/// has.
const NOT_HARDWARE: [&str; 4] = [
    "gpu",
    "system_gpu_count",
    "hostname",
    "host_mem_available_mib",
];

/// The fraction by which real memory may differ from the declared amount. Drivers and kernels keep
/// differing shares of it for themselves.
const MEMORY_TOLERANCE: f64 = 0.05;

/// The GPUs on which a stage will run here.
pub struct Hardware {
    pub pool: Pool,
    /// Why a run here does not count as a run on the stage's real GPUs.
    pub degraded: Option<String>,
    /// The machine's GPUs, described for messages.
    description: String,
    /// The type of the GPUs that the stage's tests should get.
    gpu_type: Option<String>,
}

impl Hardware {
    /// The name of the hardware on which benchmarks are measured. A degraded run is named after its
    /// CPU, so that its numbers are never taken for those of the GPU.
    pub fn name(&self) -> String {
        match &self.gpu_type {
            Some(gpu_type) if self.degraded.is_none() => gpu_type.clone(),
            _ => cpu_name(),
        }
    }
}

/// `cpu`, followed by the words of the CPU's model name, with hyphens between them.
fn cpu_name() -> String {
    let cpus = CpuInfo::current().ok();
    let model = cpus.as_ref().and_then(|cpus| cpus.model_name(0));
    let model = model.unwrap_or(std::env::consts::ARCH);
    let mut name = "cpu".to_owned();
    for word in model.split(|character: char| !character.is_ascii_alphanumeric()) {
        if !word.is_empty() {
            name.push('-');
            name.push_str(word);
        }
    }
    name
}

impl Session<'_> {
    /// Discovers the machine's GPUs, and checks their number and facts against the stage.
    pub fn hardware(&self) -> Result<Hardware> {
        let mut hardware = self.hardware_for_part()?;
        let needed_by = format!("stage {}", self.stage.name);
        self.require_gpus(&mut hardware, self.stage.gpus(), &needed_by)?;
        Ok(hardware)
    }

    /// Like [`Self::hardware`], but accepts any number of GPUs. A job may have been given only the
    /// GPUs that the tests of its part need, which can be fewer than the stage's.
    pub fn hardware_for_part(&self) -> Result<Hardware> {
        let simulated = self.simulated_gpus()?;
        let missing_nodes = self.hold_nodes()?;
        let inventory = Inventory::discover(simulated.as_ref())?;
        let description = describe_gpus(&inventory);
        let mismatch = self.mismatched_fact(&inventory);
        let pool = Pool::new(inventory, |name| self.stage.accepts_device(name))?;
        let mut hardware = Hardware {
            gpu_type: self.gpu_type(&pool),
            pool,
            degraded: simulated.map(degraded_by_simulation),
            description,
        };
        if let Some(shortage) = missing_nodes {
            self.fail_or_degrade_to_one_node(&mut hardware, &shortage)?;
        }
        if let Some(shortage) = self.gpu_shortage_on_other_nodes() {
            self.fail_or_degrade(&mut hardware, shortage)?;
        }
        if let Some(mismatch) = mismatch {
            self.fail_or_degrade(&mut hardware, mismatch)?;
        }
        Ok(hardware)
    }

    fn simulated_gpus(&self) -> Result<Option<Simulated>> {
        let Some(text) = &self.settings.simulate_gpus else {
            return Ok(None);
        };
        match text.parse::<Simulated>() {
            Ok(simulated) => Ok(Some(simulated)),
            Err(cause) => Err(Error::input(format!("--simulate-gpus: {cause}"))),
        }
    }

    /// The type that the stage declares, or else the name of the first usable GPU.
    ///
    /// A MIG slice has a fraction of its board's speed, so its profile is part of the type, as in
    /// `H100-MIG-1g.10gb`.
    fn gpu_type(&self, pool: &Pool) -> Option<String> {
        let Some(declared) = &self.stage.config.gpu else {
            if self.stage.gpus() == 0 {
                return None;
            }
            return pool.usable().next().map(|device| device.name.clone());
        };
        let mig_profiles: BTreeSet<_> = pool
            .usable()
            .filter(|device| device.is_slice())
            .filter_map(|slice| slice.name.rsplit(' ').next())
            .collect();
        let mut gpu_type = declared.clone();
        for profile in mig_profiles {
            gpu_type.push_str("-MIG-");
            gpu_type.push_str(profile);
        }
        Some(gpu_type)
    }

    /// The environment variables that show this many GPUs, just as a lease would. They are for a
    /// process that collects tests and holds no lease.
    pub fn gpu_mask(&self, gpus: u32) -> Env {
        if gpus == 0 || self.node_group().is_some() {
            return Env::new();
        }
        match self.unleased_pool.get_or_init(|| self.discover_pool()) {
            Some(pool) => to_env(pool.sample_env(gpus)),
            None => Env::new(),
        }
    }

    /// Ignores errors, since collection must work on a machine without GPUs.
    fn discover_pool(&self) -> Option<Pool> {
        let simulated = self.simulated_gpus().unwrap_or_default();
        let inventory = Inventory::discover(simulated.as_ref()).ok()?;
        Pool::new(inventory, |name| self.stage.accepts_device(name)).ok()
    }

    /// Why a job of this stage will be degraded, as far as that is known before the job runs. This
    /// machine's GPUs count only if the job `runs_here`.
    pub fn expected_degradation(&self, runs_here: bool) -> Option<String> {
        if let Some(gpus) = &self.settings.simulate_gpus {
            return Some(degraded_by_simulation(gpus));
        }
        if runs_here && self.project.config.missing_gpus == MissingGpus::Run {
            return self.hardware().ok()?.degraded;
        }
        None
    }

    /// Checks that one lease can have this node's share of this many GPUs. `needed_by` names the
    /// stage or the test.
    pub fn require_gpus(&self, hardware: &mut Hardware, gpus: u32, needed_by: &str) -> Result<()> {
        let gpus = gpus.div_ceil(PartNodes::of(self.node_group()).count());
        if gpus <= hardware.pool.largest_lease() {
            return Ok(());
        }
        let kind = self.stage.gpu_kind();
        let mut shortage = format!(
            "{needed_by} needs {gpus} x {kind}, but this machine has {}",
            hardware.description
        );
        if hardware.pool.usable().any(|device| device.is_slice()) {
            shortage.push_str("; a test can have only one MIG slice");
        }
        for device in hardware.pool.left_out() {
            shortage.push_str("; ");
            shortage.push_str(&device);
        }
        self.fail_or_degrade(hardware, shortage)
    }

    /// The most GPUs that a test may need for it to run here. A degraded run takes any test.
    pub fn most_gpus_for_a_test(&self, hardware: &Hardware) -> u32 {
        if hardware.degraded.is_some() && self.project.config.missing_gpus == MissingGpus::Run {
            return u32::MAX;
        }
        hardware.pool.largest_lease() * PartNodes::of(self.node_group()).count()
    }

    /// Applies the project's `missing_gpus` setting. A degraded run keeps its first reason.
    fn fail_or_degrade(&self, hardware: &mut Hardware, problem: String) -> Result<()> {
        if self.project.config.missing_gpus == MissingGpus::Fail {
            return Err(Error::Machine(format!(
                "{problem}. To go on without, set `missing_gpus: run`"
            )));
        }
        let fallback = if hardware.pool.largest_lease() == 0 {
            "on the CPU"
        } else {
            "on what there is"
        };
        if hardware.degraded.is_none() {
            hardware.degraded = Some(format!("{problem}, so it runs {fallback}"));
        }
        Ok(())
    }

    /// Missing nodes are named even in a run that is degraded already.
    fn fail_or_degrade_to_one_node(&self, hardware: &mut Hardware, problem: &str) -> Result<()> {
        self.fail_or_degrade(hardware, problem.to_owned())?;
        let mut reason = format!("{problem}, so it runs on this machine alone");
        if let Some(gpus) = &self.settings.simulate_gpus {
            reason = format!("{reason}, and {}", degraded_by_simulation(gpus));
        }
        hardware.degraded = Some(reason);
        Ok(())
    }

    /// The environment variables that limit a process to a lease's GPUs. On several nodes there are
    /// none: `srun` would carry them to nodes whose GPUs have other ids.
    pub fn mask_of(&self, lease: &Lease) -> Env {
        if self.node_group().is_some() {
            return Env::new();
        }
        to_env(lease.env())
    }

    /// Describes the first of the stage's hardware facts that is not true of this machine.
    fn mismatched_fact(&self, inventory: &Inventory) -> Option<String> {
        let devices = inventory.devices();
        let suitable = devices
            .iter()
            .find(|device| self.stage.accepts_device(&device.name));
        let real_facts = inventory.facts(suitable);
        let declared_facts = self.stage.facts();
        for (name, declared) in declared_facts.iter() {
            if NOT_HARDWARE.contains(&name) {
                continue;
            }
            let Some(real) = real_facts.get(name) else {
                continue;
            };
            let is_known = real != "na";
            if is_known && !values_match(name, declared, real) {
                return Some(format!(
                    "stage {} declares {name}: {declared}, but here it is {real}",
                    self.stage.name
                ));
            }
        }
        None
    }
}

fn degraded_by_simulation(gpus: impl std::fmt::Display) -> String {
    format!("the GPUs are simulated ({gpus})")
}

fn describe_gpus(inventory: &Inventory) -> String {
    let kinds = if inventory.devices().is_empty() {
        "no GPU".to_owned()
    } else {
        inventory.kinds()
    };
    format!("{kinds} ({})", inventory.origin())
}

fn values_match(fact: &str, declared: &str, real: &str) -> bool {
    match (parse_finite_number(declared), parse_finite_number(real)) {
        (Some(declared), Some(real)) if fact.contains("mem") => {
            (declared - real).abs() <= MEMORY_TOLERANCE * declared
        }
        (Some(declared), Some(real)) => declared == real,
        _ => declared.eq_ignore_ascii_case(real),
    }
}
