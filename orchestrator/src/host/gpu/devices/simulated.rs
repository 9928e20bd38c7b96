//! Simulated GPUs. They can be leased but not used, which lets any machine try a stage's packing.

use std::fmt;
use std::str::FromStr;

use super::device::{Device, MIB};

const MAX_COUNT: u32 = 256;
/// The memory of a device whose name matches no model. Such a device has no compute capability.
const DEFAULT_MEMORY_MIB: u64 = 81_920;
const MODELS: [Model; 7] = [
    Model::new("A10", 23_028, (8, 6)),
    Model::new("A100", 81_920, (8, 0)),
    Model::new("L40S", 46_068, (8, 9)),
    Model::new("H100", 81_559, (9, 0)),
    Model::new("H200", 143_771, (9, 0)),
    Model::new("B200", 183_359, (10, 0)),
    Model::new("GB200", 189_471, (10, 0)),
];

struct Model {
    name: &'static str,
    memory_mib: u64,
    capability: (u32, u32),
}

impl Model {
    const fn new(name: &'static str, memory_mib: u64, capability: (u32, u32)) -> Self {
        Self {
            name,
            memory_mib,
            capability,
        }
    }

    /// Whether the model's name is a word of `device_name`, as `H100` is of `H100 PCIe`.
    fn matches(&self, device_name: &str) -> bool {
        device_name
            .split(' ')
            .any(|word| word.eq_ignore_ascii_case(self.name))
    }
}

/// The value of `--simulate-gpus`: a name and a count, such as `B200:4`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Simulated {
    name: String,
    count: u32,
}

impl Simulated {
    pub fn devices(&self) -> Vec<Device> {
        let model = MODELS.iter().find(|model| model.matches(&self.name));
        let memory_mib = model.map_or(DEFAULT_MEMORY_MIB, |model| model.memory_mib);
        let name_in_uuid = self.name.to_uppercase().replace(' ', "-");
        (0..self.count)
            .map(|index| Device {
                name: self.name.clone(),
                uuid: format!("GPU-simulated-{name_in_uuid}-{index:03}"),
                memory: Some(memory_mib * MIB),
                capability: model.map(|model| model.capability),
                ..Device::with_index(index)
            })
            .collect()
    }
}

impl FromStr for Simulated {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("write a name and a count from 1 to {MAX_COUNT}, such as B200:4");
        let (name, count) = text.rsplit_once(':').ok_or_else(invalid)?;
        let name = name.trim();
        let count: u32 = count.trim().parse().map_err(|_| invalid())?;
        if name.is_empty() || !(1..=MAX_COUNT).contains(&count) {
            return Err(invalid());
        }
        Ok(Self {
            name: name.into(),
            count,
        })
    }
}

impl fmt::Display for Simulated {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.count)
    }
}
