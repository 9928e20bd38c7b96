//! The devices that this run may use.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::Duration;

use super::nvml::Driver;
use super::usage::{Reading, Usage};
use super::{Simulated, cuda, facts, health, mask};
use crate::error::{Error, Result};

/// How long one who can ask again waits for the driver, and how long one who cannot.
const GLANCE: Duration = Duration::from_millis(500);
const LONGEST_ANSWER: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Device {
    pub name: String,
    /// What it is leased by.
    pub uuid: String,
    /// In bytes; unknown for a device that is only listed in a mask.
    pub memory: Option<u64>,
    /// In the order of the PCI bus. A MIG slice has its board's.
    pub index: u32,
    /// What stands for it in a mask.
    pub mask_id: String,
    pub capability: Option<(u32, u32)>,
    /// For a MIG slice, the UUID of its board.
    pub board: Option<String>,
    /// Slices of one board with the same number here share their memory.
    pub gpu_instance: Option<u32>,
    /// Why the driver cannot describe it, or lets nobody compute on it.
    pub fault: Option<String>,
    pub address: Address,
    /// Its memory is managed by the kernel, as on GH200, GB200 and GB300.
    pub is_numa_node: bool,
    /// Its compute mode lets in one process at a time.
    pub is_exclusive_process: bool,
}

/// Where NVML finds a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Address {
    pub board: u32,
    pub slice: Option<u32>,
}

impl Device {
    pub fn numbered(index: u32) -> Self {
        Self {
            index,
            mask_id: index.to_string(),
            ..Self::default()
        }
    }

    pub fn is_slice(&self) -> bool {
        self.board.is_some()
    }

    /// Old drivers give a slice its board's UUID.
    pub fn is_known_to_cuda_as(&self, uuid: &str) -> bool {
        [&self.uuid]
            .into_iter()
            .chain(&self.board)
            .any(|own| mask::digits(own) == mask::digits(uuid))
    }
}

pub enum Source {
    Nvml(Box<Driver>),
    Simulated,
    /// Another vendor's mask, taken on trust.
    Listed,
    /// Why there is no driver.
    Nothing(String),
}

pub struct Inventory {
    pub source: Source,
    /// The variable through which a lease is handed to its processes.
    pub mask: &'static str,
    devices: Vec<Device>,
}

impl Inventory {
    /// A machine with no driver has no devices, which is no error.
    pub fn probe(simulate: Option<&Simulated>) -> Result<Self> {
        let variable =
            |name: &str| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        let (cuda_mask, other) = (variable(mask::CUDA), mask::other_vendor(variable));
        if let Some(simulated) = simulate {
            let mask = other
                .filter(|_| cuda_mask.is_none())
                .map_or(mask::CUDA, |(name, _)| name);
            let all = simulated.devices();
            let devices = variable(mask)
                .map(|words| mask::visible(&all, &words))
                .unwrap_or(all);
            return Ok(Self {
                source: Source::Simulated,
                mask,
                devices,
            });
        }
        let (driver, all) = match (Driver::load(health::patience()?), other) {
            (Ok(found), _) => found,
            // Slurm sets every vendor's mask, so on an NVIDIA node they must not hide a broken driver.
            (Err(_), Some((mask, devices))) if !Path::new("/dev/nvidiactl").exists() => {
                return Ok(Self {
                    source: Source::Listed,
                    mask,
                    devices,
                });
            }
            (Err(why), _) => {
                return Ok(Self {
                    source: Source::Nothing(why),
                    mask: mask::CUDA,
                    devices: Vec::new(),
                });
            }
        };
        let mut devices = match cuda_mask {
            None => all,
            Some(words)
                if mask::needs_cuda_to_read(
                    &all,
                    &words,
                    variable(mask::CUDA_ORDER).as_deref(),
                ) =>
            {
                let uuids = cuda::visible_uuids(Vec::new(), health::patience()?).map_err(|cause| {
                    Error::Machine(format!(
                        "the GPUs here are of several kinds, and CUDA did not say which ones {}={words} means \
                         ({cause}); put UUIDs in the mask, or set {}={}",
                        mask::CUDA,
                        mask::CUDA_ORDER,
                        mask::BY_BUS
                    ))
                })?;
                mask::visible(&all, &uuids)
            }
            Some(words) => mask::visible(&all, &words),
        };
        // Two parts on slices that share their memory would share a GPU unasked.
        let mut instances = HashSet::new();
        devices.retain(|device| {
            device
                .gpu_instance
                .is_none_or(|id| instances.insert((device.address.board, id)))
        });
        Ok(Self {
            source: Source::Nvml(Box::new(driver)),
            mask: mask::CUDA,
            devices,
        })
    }

    /// Those within the caller's mask, in its order.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// The host's facts and, if one is given, a device's.
    pub fn facts(&self, device: Option<&Device>) -> BTreeMap<String, String> {
        let mut all = facts::of_host();
        all.extend(device.into_iter().flat_map(facts::of_device));
        all.push(("system_gpu_count", self.devices.len().to_string()));
        if matches!(self.source, Source::Listed) {
            all.retain(|(name, _)| *name != "gpu");
        }
        all.into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    /// Where the devices are known from, or why there are none.
    pub fn origin(&self) -> String {
        let mask = std::env::var(self.mask)
            .map(|words| format!(", within {}={words}", self.mask))
            .unwrap_or_default();
        match &self.source {
            Source::Nvml(driver) => format!("NVIDIA driver {}{mask}", driver.version),
            Source::Simulated => format!("simulated{mask}"),
            Source::Listed => format!("listed by the caller{mask}"),
            Source::Nothing(why) => why.clone(),
        }
    }

    /// Such as "2 x NVIDIA B200, 1 x NVIDIA T400".
    pub fn kinds(&self) -> String {
        let kinds = self.devices.chunk_by(|a, b| a.name == b.name);
        Vec::from_iter(kinds.map(|same| format!("{} x {}", same.len(), same[0].name))).join(", ")
    }

    /// Only NVIDIA's driver can say what is on a device.
    pub fn has_driver(&self) -> bool {
        matches!(self.source, Source::Nvml(_))
    }

    /// Why the driver cannot tell what is on a device, if it cannot.
    pub fn shortcoming(&self) -> Option<String> {
        match &self.source {
            Source::Nvml(driver) => driver.shortcoming(),
            _ => None,
        }
    }

    /// Empty where there is no driver to ask.
    pub fn usage(&self, device: &Device) -> Result<Usage, String> {
        self.read(device, LONGEST_ANSWER)
            .unwrap_or_else(|| Err("the driver gives no answer".into()))
    }

    /// As [`Self::usage`], for a loop that must stay ready for a cancel.
    pub fn glance(&self, device: &Device) -> Reading {
        self.read(device, GLANCE)
    }

    fn read(&self, device: &Device, limit: Duration) -> Reading {
        match &self.source {
            Source::Nvml(driver) if device.fault.is_none() => driver.usage(device, limit),
            _ => Some(Ok(Usage::default())),
        }
    }

    /// How reports name a device.
    pub fn label(&self, device: &Device) -> String {
        match self.source {
            Source::Simulated => format!("GPU {} (simulated {})", device.mask_id, device.name),
            Source::Nvml(_) if device.fault.is_none() => {
                format!("GPU {} ({}, {})", device.index, device.name, device.uuid)
            }
            _ => format!("GPU {} ({})", device.mask_id, device.name),
        }
    }

    /// The variables that show a process these devices and no others.
    pub fn env(&self, devices: &[&Device]) -> Vec<(String, String)> {
        let ids: Vec<&str> = devices
            .iter()
            .map(|device| device.mask_id.as_str())
            .collect();
        let order =
            (self.mask == mask::CUDA).then(|| (mask::CUDA_ORDER.into(), mask::BY_BUS.into()));
        [(self.mask.into(), ids.join(","))]
            .into_iter()
            .chain(order)
            .collect()
    }
}
