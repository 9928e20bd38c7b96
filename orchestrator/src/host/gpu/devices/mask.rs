//! Works out which devices a mask, such as `CUDA_VISIBLE_DEVICES`, selects.

use std::collections::HashSet;

use super::device::{Device, bare_uuid};

pub const CUDA: &str = "CUDA_VISIBLE_DEVICES";
/// The environment variable that sets how CUDA numbers the devices.
pub const CUDA_ORDER: &str = "CUDA_DEVICE_ORDER";
/// The value of [`CUDA_ORDER`] that makes CUDA number the devices as NVML does.
pub const PCI_BUS_ORDER: &str = "PCI_BUS_ID";

const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";
/// The mask variables of other vendors, each with the name of its platform.
///
/// HIP comes before ROCR because HIP's indexes refer to the devices that ROCR's mask selects.
const OTHER_VENDORS: [(&str, &str); 5] = [
    (HIP, "ROCm"),
    (ROCR, "ROCm"),
    ("ZE_AFFINITY_MASK", "XPU"),
    ("ASCEND_RT_VISIBLE_DEVICES", "Ascend"),
    ("MUSA_VISIBLE_DEVICES", "MUSA"),
];

/// The mask of a vendor other than NVIDIA.
pub struct VendorMask {
    pub variable: &'static str,
    pub devices: Vec<Device>,
}

/// The devices that CUDA would show under this mask, in the mask's order.
///
/// As in CUDA, an item that names no device ends the list.
pub fn visible_devices(all: &[Device], mask: &str) -> Vec<Device> {
    let devices = items(mask).map_while(|item| find_device(all, item));
    without_duplicates(devices.cloned())
}

/// Whether only CUDA itself can tell which devices this mask selects.
///
/// By default CUDA numbers the devices from the fastest to the slowest. On a machine with several
/// models of GPU, an index may therefore mean a different device to CUDA than to NVML.
pub fn needs_cuda_to_resolve(all: &[Device], mask: &str, device_order: Option<&str>) -> bool {
    let models: HashSet<&str> = all
        .iter()
        .filter(|device| !device.is_slice() && device.fault.is_none())
        .map(|board| board.name.as_str())
        .collect();
    let has_indexes = items(mask).any(|item| item.parse::<u32>().is_ok());
    models.len() > 1 && device_order != Some(PCI_BUS_ORDER) && has_indexes
}

/// The first mask of another vendor that is set, with the devices that it lists.
pub fn other_vendor(read_variable: impl Fn(&str) -> Option<String>) -> Option<VendorMask> {
    for (variable, platform) in OTHER_VENDORS {
        let Some(mask) = read_variable(variable) else {
            continue;
        };
        let outer_mask = if variable == HIP {
            read_variable(ROCR)
        } else {
            None
        };
        let devices = listed_devices(platform, &mask, outer_mask.as_deref());
        return Some(VendorMask { variable, devices });
    }
    None
}

fn items(mask: &str) -> impl Iterator<Item = &str> {
    mask.split(',').map(str::trim)
}

/// The device that an item of a CUDA mask names: by its index, or by a unique prefix of its UUID.
fn find_device<'a>(all: &'a [Device], item: &str) -> Option<&'a Device> {
    if let Ok(index) = item.parse::<u32>() {
        return all.iter().find(|device| device.index == index);
    }

    let item = item.to_ascii_lowercase();
    if item.starts_with("gpu-") || item.starts_with("mig-") {
        let prefix = bare_uuid(&item);
        let matching: Vec<&Device> = all
            .iter()
            .filter(|device| bare_uuid(&device.uuid).starts_with(&prefix))
            .collect();
        if let [device] = matching[..] {
            return Some(device);
        }
    }

    // The UUID of a board in MIG mode selects the board's first slice.
    all.iter().find(|device| {
        let board_uuid = device.board_uuid.as_ref();
        board_uuid.is_some_and(|uuid| uuid.eq_ignore_ascii_case(&item))
    })
}

/// Makes up a device for each item of another vendor's mask, up to the first invalid item.
fn listed_devices(platform: &str, mask: &str, outer_mask: Option<&str>) -> Vec<Device> {
    let mut devices = Vec::new();
    for (position, item) in items(mask).enumerate() {
        if item.is_empty() || item.starts_with('-') {
            break;
        }
        let Some(machine_wide_id) = resolve_in_outer_mask(item, outer_mask) else {
            break;
        };
        let index = item.parse().unwrap_or(position as u32);
        devices.push(Device {
            name: format!("{platform} device"),
            uuid: format!("{platform}-{machine_wide_id}"),
            mask_id: item.to_owned(),
            ..Device::with_index(index)
        });
    }
    without_duplicates(devices)
}

/// Under an outer mask, an item is an index into that mask. Otherwise it stands for itself.
fn resolve_in_outer_mask<'a>(item: &'a str, outer_mask: Option<&'a str>) -> Option<&'a str> {
    let Some(outer_mask) = outer_mask else {
        return Some(item);
    };
    let index = item.parse().ok()?;
    items(outer_mask).nth(index)
}

fn without_duplicates(devices: impl IntoIterator<Item = Device>) -> Vec<Device> {
    let mut seen_uuids = HashSet::new();
    devices
        .into_iter()
        .filter(|device| seen_uuids.insert(device.uuid.clone()))
        .collect()
}
