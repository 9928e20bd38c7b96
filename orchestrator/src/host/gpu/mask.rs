//! What the caller's device masks mean.

use super::Device;

pub const CUDA: &str = "CUDA_VISIBLE_DEVICES";
pub const CUDA_ORDER: &str = "CUDA_DEVICE_ORDER";
pub const BY_BUS: &str = "PCI_BUS_ID";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";
/// HIP comes before ROCR because it counts within it.
const OTHERS: [(&str, &str); 4] = [
    (HIP, "ROCm"),
    (ROCR, "ROCm"),
    ("ZE_AFFINITY_MASK", "XPU"),
    ("ASCEND_RT_VISIBLE_DEVICES", "Ascend"),
];

fn words(mask: &str) -> impl Iterator<Item = &str> {
    mask.split(',').map(str::trim)
}

/// The devices that CUDA would show, in the mask's order. As in CUDA, a word that names nothing ends the list.
pub fn visible(all: &[Device], mask: &str) -> Vec<Device> {
    distinct(words(mask).map_while(|word| named(all, word)).cloned())
}

fn named<'a>(all: &'a [Device], word: &str) -> Option<&'a Device> {
    if let Ok(index) = word.parse::<u32>() {
        return all.iter().find(|device| device.index == index);
    }
    let word = word.to_ascii_lowercase();
    let is_uuid = word.starts_with("gpu-") || word.starts_with("mig-");
    let mut found = all
        .iter()
        .filter(|device| is_uuid && digits(&device.uuid).starts_with(&digits(&word)));
    match (found.next(), found.next()) {
        (Some(device), None) => Some(device),
        // A board in MIG mode stands for its first slice.
        _ => all.iter().find(|device| {
            device
                .board
                .as_ref()
                .is_some_and(|board| board.eq_ignore_ascii_case(&word))
        }),
    }
}

/// A UUID without its `GPU-` or `MIG-`, which those of a Jetson lack.
pub fn digits(uuid: &str) -> String {
    let uuid = uuid.to_ascii_lowercase();
    uuid.strip_prefix("gpu-")
        .or(uuid.strip_prefix("mig-"))
        .unwrap_or(&uuid)
        .to_owned()
}

/// CUDA counts from the fastest device unless told otherwise, so only CUDA knows what an index means among unlike ones.
pub fn needs_cuda_to_read(all: &[Device], mask: &str, order: Option<&str>) -> bool {
    let mut boards = all
        .iter()
        .filter(|device| device.board.is_none() && device.fault.is_none());
    let unlike = boards
        .next()
        .is_some_and(|first| boards.any(|other| other.name != first.name));
    unlike && order != Some(BY_BUS) && words(mask).any(|word| word.parse::<u32>().is_ok())
}

/// The first mask of another vendor that is set, and the devices that it lists.
pub fn other_vendor(
    variable: impl Fn(&str) -> Option<String>,
) -> Option<(&'static str, Vec<Device>)> {
    let (name, vendor, mask) = OTHERS
        .iter()
        .find_map(|&(name, vendor)| Some((name, vendor, variable(name)?)))?;
    let outer = variable(ROCR).filter(|_| name == HIP);
    let listed = words(&mask).take_while(|word| !word.is_empty() && !word.starts_with('-'));
    let devices = listed.enumerate().map_while(|(place, word)| {
        let identity = outer
            .as_ref()
            .map_or(Some(word), |outer| words(outer).nth(word.parse().ok()?))?;
        Some(Device {
            name: format!("{vendor} device"),
            uuid: format!("{vendor}-{identity}"),
            mask_id: word.to_owned(),
            ..Device::numbered(word.parse().unwrap_or(place as u32))
        })
    });
    Some((name, distinct(devices)))
}

fn distinct(devices: impl Iterator<Item = Device>) -> Vec<Device> {
    let mut seen = std::collections::HashSet::new();
    devices
        .filter(|device| seen.insert(device.uuid.clone()))
        .collect()
}
