//! The devices that this run may use: those of the machine that are within the caller's mask.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::Duration;

use super::nvml::Driver;
use super::timeout::gpu_timeout;
use super::{cuda, facts};
use crate::error::{Error, Result};
use crate::host::gpu::devices::mask::{self, VendorMask};
use crate::host::gpu::devices::usage::{Reading, Usage, comma_separated};
use crate::host::gpu::devices::{Device, Simulated};

/// How long a caller that will ask again waits for the driver.
const QUICK_READ_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a caller that asks only once waits for the driver.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// The devices within the caller's mask, and the means to read their usage.
pub struct Inventory {
    source: Source,
    /// The environment variable that shows a process the devices of its lease.
    mask_variable: &'static str,
    devices: Vec<Device>,
}

/// Where the list of devices comes from.
enum Source {
    Nvml(Box<Driver>),
    Simulated,
    /// The devices are the items of another vendor's mask, which cannot be verified.
    VendorMask,
    /// There are no devices, because the driver could not be loaded for this reason.
    NoDriver(String),
}

impl Inventory {
    /// Finds the devices. A machine without a driver has none, which is not an error.
    pub fn discover(simulated: Option<&Simulated>) -> Result<Self> {
        let vendor_mask = mask::other_vendor(read_variable);
        if let Some(simulated) = simulated {
            return Ok(Self::of_simulated(simulated, vendor_mask));
        }
        let inventory = match Driver::load(gpu_timeout()?) {
            Ok((driver, all_devices)) => Self::of_driver(driver, all_devices)?,
            Err(cause) => Self::without_driver(cause, vendor_mask),
        };
        tracing::debug!(devices = ?inventory.devices, "looked for GPUs");
        Ok(inventory)
    }

    /// Simulated devices obey CUDA's mask or, if that is not set, another vendor's.
    fn of_simulated(simulated: &Simulated, vendor_mask: Option<VendorMask>) -> Self {
        let mask_variable = match vendor_mask {
            Some(vendor_mask) if read_variable(mask::CUDA).is_none() => vendor_mask.variable,
            _ => mask::CUDA,
        };
        let mut devices = simulated.devices();
        if let Some(callers_mask) = read_variable(mask_variable) {
            devices = mask::visible_devices(&devices, &callers_mask);
        }
        Self {
            source: Source::Simulated,
            mask_variable,
            devices,
        }
    }

    fn of_driver(driver: Driver, all_devices: Vec<Device>) -> Result<Self> {
        let mut devices = within_cuda_mask(all_devices)?;
        keep_one_slice_per_gpu_instance(&mut devices);
        Ok(Self {
            source: Source::Nvml(Box::new(driver)),
            mask_variable: mask::CUDA,
            devices,
        })
    }

    fn without_driver(cause: String, vendor_mask: Option<VendorMask>) -> Self {
        // Slurm sets the masks of all vendors. On an NVIDIA node, the other vendors' masks must
        // not hide the fact that the driver is broken.
        if let Some(vendor_mask) = vendor_mask
            && !Path::new("/dev/nvidiactl").exists()
        {
            return Self {
                source: Source::VendorMask,
                mask_variable: vendor_mask.variable,
                devices: vendor_mask.devices,
            };
        }
        Self {
            source: Source::NoDriver(cause),
            mask_variable: mask::CUDA,
            devices: Vec::new(),
        }
    }

    /// The devices within the caller's mask, in the mask's order.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// Whether the devices come from NVIDIA's driver. No other source can report their usage.
    pub fn has_driver(&self) -> bool {
        matches!(self.source, Source::Nvml(_))
    }

    pub fn is_simulated(&self) -> bool {
        matches!(self.source, Source::Simulated)
    }

    /// Whether the devices are known only from another vendor's mask, so their model is unknown.
    pub fn is_from_vendor_mask(&self) -> bool {
        matches!(self.source, Source::VendorMask)
    }

    /// If the driver is too old to report what is on a device, a message that says so.
    pub fn outdated_driver_message(&self) -> Option<String> {
        match &self.source {
            Source::Nvml(driver) => driver.outdated_message(),
            _ => None,
        }
    }

    /// The facts of the host and, if a device is given, the facts of that device.
    pub fn facts(&self, device: Option<&Device>) -> BTreeMap<String, String> {
        let mut facts = facts::of_host();
        if let Some(device) = device {
            facts.extend(facts::of_device(device));
        }
        facts.push(("system_gpu_count", self.devices.len().to_string()));
        if self.is_from_vendor_mask() {
            facts.retain(|(name, _)| *name != "gpu");
        }
        facts
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    /// For messages: where the list of devices comes from, or why there are no devices.
    pub fn origin(&self) -> String {
        let within_mask = match std::env::var(self.mask_variable) {
            Ok(callers_mask) => format!(", within {}={callers_mask}", self.mask_variable),
            Err(_) => String::new(),
        };
        match &self.source {
            Source::Nvml(driver) => format!("NVIDIA driver {}{within_mask}", driver.version),
            Source::Simulated => format!("simulated{within_mask}"),
            Source::VendorMask => format!("listed by the caller{within_mask}"),
            Source::NoDriver(cause) => cause.clone(),
        }
    }

    /// For messages: the models and their counts, such as "2 x NVIDIA B200, 1 x NVIDIA T400".
    pub fn kinds(&self) -> String {
        let counted_models = self
            .devices
            .chunk_by(|left, right| left.name == right.name)
            .map(|group| format!("{} x {}", group.len(), group[0].name));
        comma_separated(counted_models)
    }

    /// The name of a device in reports.
    pub fn label(&self, device: &Device) -> String {
        match self.source {
            Source::Simulated => format!("GPU {} (simulated {})", device.mask_id, device.name),
            Source::Nvml(_) if device.fault.is_none() => {
                format!("GPU {} ({}, {})", device.index, device.name, device.uuid)
            }
            _ => format!("GPU {} ({})", device.mask_id, device.name),
        }
    }

    /// Reads what is on a device now. The usage is empty if there is no driver to ask.
    pub fn usage(&self, device: &Device) -> Result<Usage, String> {
        match self.read(device, READ_TIMEOUT) {
            Reading::Usage(usage) => Ok(usage),
            Reading::Failed(cause) => Err(cause),
            Reading::NoAnswer => Err("the driver gives no answer".into()),
        }
    }

    /// As [`Self::usage`] with a short timeout, for a loop that must notice a cancellation soon.
    pub fn quick_reading(&self, device: &Device) -> Reading {
        self.read(device, QUICK_READ_TIMEOUT)
    }

    fn read(&self, device: &Device, timeout: Duration) -> Reading {
        match &self.source {
            Source::Nvml(driver) if device.fault.is_none() => driver.read(device, timeout),
            _ => Reading::Usage(Usage::default()),
        }
    }

    /// The environment variables that show a process these devices and no others.
    ///
    /// The first variable is the mask.
    pub fn env(&self, devices: &[&Device]) -> Vec<(String, String)> {
        let mask_ids: Vec<&str> = devices
            .iter()
            .map(|device| device.mask_id.as_str())
            .collect();
        let mut env = vec![(self.mask_variable.into(), mask_ids.join(","))];
        if self.mask_variable == mask::CUDA {
            env.push((mask::CUDA_ORDER.into(), mask::PCI_BUS_ORDER.into()));
        }
        env
    }
}

fn read_variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?;
    Some(value.to_string_lossy().into_owned())
}

/// The devices that the caller's `CUDA_VISIBLE_DEVICES` selects, or all if it is not set.
fn within_cuda_mask(all_devices: Vec<Device>) -> Result<Vec<Device>> {
    let Some(callers_mask) = read_variable(mask::CUDA) else {
        return Ok(all_devices);
    };
    let device_order = read_variable(mask::CUDA_ORDER);
    if !mask::needs_cuda_to_resolve(&all_devices, &callers_mask, device_order.as_deref()) {
        return Ok(mask::visible_devices(&all_devices, &callers_mask));
    }

    // The helper inherits the caller's mask, so it needs no variables of its own.
    let uuids = cuda::visible_uuids(Vec::new(), gpu_timeout()?).map_err(|cause| {
        Error::Machine(format!(
            "the GPUs here are of several kinds, and CUDA did not say which ones \
             {}={callers_mask} means ({cause}); put UUIDs in the mask, or set {}={}",
            mask::CUDA,
            mask::CUDA_ORDER,
            mask::PCI_BUS_ORDER
        ))
    })?;
    Ok(mask::visible_devices(&all_devices, &uuids))
}

/// MIG slices of one GPU instance share their memory. If two parts each leased such a slice, they
/// would share a GPU without having asked for that.
fn keep_one_slice_per_gpu_instance(devices: &mut Vec<Device>) {
    let mut seen_instances = HashSet::new();
    devices.retain(|device| match device.gpu_instance {
        Some(instance) => seen_instances.insert((device.address.board, instance)),
        None => true,
    });
}
