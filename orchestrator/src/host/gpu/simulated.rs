//! GPUs that exist only as leases, for trying a stage's packing on any machine.

use std::fmt;
use std::str::FromStr;

use super::{Device, MIB};

const MOST: u32 = 256;
/// Name, MiB and compute capability. Any other name gets 80 GiB and no capability.
const MODELS: [(&str, u64, (u32, u32)); 7] = [
    ("A10", 23_028, (8, 6)),
    ("A100", 81_920, (8, 0)),
    ("L40S", 46_068, (8, 9)),
    ("H100", 81_559, (9, 0)),
    ("H200", 143_771, (9, 0)),
    ("B200", 183_359, (10, 0)),
    ("GB200", 189_471, (10, 0)),
];

/// Written `B200:4`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Simulated {
    name: String,
    count: u32,
}

impl Simulated {
    pub fn devices(&self) -> Vec<Device> {
        let model = MODELS.iter().find(|model| {
            self.name
                .split(' ')
                .any(|word| word.eq_ignore_ascii_case(model.0))
        });
        let device = |index| Device {
            name: self.name.clone(),
            uuid: format!(
                "GPU-simulated-{}-{index:03}",
                self.name.to_uppercase().replace(' ', "-")
            ),
            memory: Some(model.map_or(81_920, |model| model.1) * MIB),
            capability: model.map(|model| model.2),
            ..Device::numbered(index)
        };
        (0..self.count).map(device).collect()
    }
}

impl FromStr for Simulated {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text
            .rsplit_once(':')
            .map(|(name, count)| (name.trim(), count.trim().parse()))
        {
            Some((name, Ok(count @ 1..=MOST))) if !name.is_empty() => Ok(Self {
                name: name.into(),
                count,
            }),
            _ => Err(format!(
                "write a name and a count from 1 to {MOST}, such as B200:4"
            )),
        }
    }
}

impl fmt::Display for Simulated {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.count)
    }
}
