//! NVIDIA's management library, loaded at run time. It makes no CUDA context and ignores the caller's mask.

use std::sync::Arc;
use std::time::Duration;

use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::ComputeMode;
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::ProcessInfo;

use super::Device;
use super::inventory::Address;
use super::questions::{Questions, ask};
use super::usage::{Program, Usage};
use crate::host::clock;

/// The first to have `nvmlDeviceGetMemoryInfo_v2` and the third version of the process lists.
const OLDEST_DRIVER: u32 = 510;

pub struct Driver {
    nvml: Arc<Nvml>,
    pub version: String,
    usages: Questions<Address, Result<Usage, String>>,
}

impl Driver {
    /// The driver and all its devices, or why there are none.
    pub fn load(limit: Duration) -> Result<(Self, Vec<Device>), String> {
        let silence = || {
            Err(format!(
                "the NVIDIA driver gave no answer in {}",
                humantime::format_duration(limit)
            ))
        };
        clock::receive(&ask(Self::load_now), limit).unwrap_or_else(|_| silence())
    }

    fn load_now() -> Result<(Self, Vec<Device>), String> {
        // Containers get only the name with the version.
        let nvml = Nvml::builder()
            .lib_path("libnvidia-ml.so.1".as_ref())
            .init()
            .map_err(|cause| match cause {
                NvmlError::LibloadingError(_) => {
                    "no NVIDIA driver: libnvidia-ml.so.1 cannot be loaded".to_owned()
                }
                cause => format!("the NVIDIA driver does not start: {cause}"),
            })?;
        let count = nvml
            .device_count()
            .map_err(|cause| format!("the NVIDIA driver cannot count its GPUs: {cause}"))?;
        let mut devices = Vec::new();
        let boards = (0..count).map(|position| (position, nvml.device_by_index(position)));
        // CUDA does not number the devices that a cgroup forbids.
        let allowed = boards.filter(|(_, board)| !matches!(board, Err(NvmlError::NoPermission)));
        for ((position, board), index) in allowed.zip(0..) {
            match board.and_then(|board| usable_parts(&board, position, index)) {
                Ok(parts) => devices.extend(parts),
                Err(cause) => devices.push(Device {
                    name: "unknown".into(),
                    uuid: format!("unknown-{index}"),
                    fault: Some(cause.to_string()),
                    ..Device::numbered(index)
                }),
            }
        }
        let version = nvml
            .sys_driver_version()
            .unwrap_or_else(|_| "of unknown version".into());
        Ok((
            Self {
                nvml: Arc::new(nvml),
                version,
                usages: Questions::default(),
            },
            devices,
        ))
    }

    /// Why it cannot tell what is on a device, if it is too old for that.
    pub fn shortcoming(&self) -> Option<String> {
        let major: u32 = self.version.split('.').next()?.parse().ok()?;
        let why = format!("drivers before {OLDEST_DRIVER} do not show ci-run what is on a GPU");
        (1..OLDEST_DRIVER).contains(&major).then_some(why)
    }

    /// `None` if the driver does not answer within the limit.
    pub fn usage(&self, device: &Device, limit: Duration) -> Option<Result<Usage, String>> {
        let nvml = self.nvml.clone();
        let address = device.address;
        self.usages.answer(address, limit, move || {
            usage_at(&nvml, address).map_err(|cause| cause.to_string())
        })
    }
}

fn usage_at(nvml: &Nvml, address: Address) -> Result<Usage, NvmlError> {
    // Not by UUID: that look-up fails for every device once any is lost.
    let board = nvml.device_by_index(address.board)?;
    match address.slice {
        Some(slice) => usage_of(&board.mig_device_by_index(slice)?),
        None => usage_of(&board),
    }
}

fn usage_of(handle: &nvml_wrapper::Device) -> Result<Usage, NvmlError> {
    let program = |process: ProcessInfo| Program {
        pid: process.pid,
        memory: match process.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => Some(bytes),
            UsedGpuMemory::Unavailable => None,
        },
    };
    // The list outgrows its buffer if many programs start between the two calls that read it.
    let processes = handle
        .running_compute_processes()
        .or_else(|_| handle.running_compute_processes());
    let mut programs: Vec<_> = optional(processes)?
        .into_iter()
        .flatten()
        .map(program)
        .collect();
    // The clients of an MPS server have a list of their own, and may stand in both.
    for client in handle
        .mps_running_compute_processes()
        .into_iter()
        .flatten()
        .map(program)
    {
        if programs.iter().all(|listed| listed.pid != client.pid) {
            programs.push(client);
        }
    }
    Ok(Usage {
        programs,
        memory: optional(handle.memory_info())?.map(|memory| memory.used),
    })
}

/// A board, or its slices if it is in MIG mode. `position` is NVML's number for it, and `index` is CUDA's.
fn usable_parts(
    board: &nvml_wrapper::Device,
    position: u32,
    index: u32,
) -> Result<Vec<Device>, NvmlError> {
    let capability =
        optional(board.cuda_compute_capability())?.map(|it| (it.major as u32, it.minor as u32));
    let is_numa_node = board.numa_node_id().is_ok();
    let describe = |part: &nvml_wrapper::Device, slice| -> Result<Device, NvmlError> {
        // Old drivers take no slice here, and give an error of their choice.
        let mode = part.compute_mode().unwrap_or(ComputeMode::Default);
        Ok(Device {
            name: part.name()?,
            uuid: part.uuid()?,
            memory: optional(part.memory_info())?.map(|memory| memory.total),
            capability,
            address: Address {
                board: position,
                slice,
            },
            is_numa_node,
            is_exclusive_process: mode == ComputeMode::ExclusiveProcess,
            fault: (mode == ComputeMode::Prohibited)
                .then(|| "its compute mode is `prohibited`".to_owned()),
            ..Device::numbered(index)
        })
    };
    if optional(board.mig_mode())?.is_none_or(|mode| mode.current == 0) {
        return Ok(vec![describe(board, None)?]);
    }
    let mut slices = Vec::new();
    for number in 0..board.mig_device_count()? {
        // The count is the most that there could be.
        if let Ok(slice) = board.mig_device_by_index(number) {
            let described = describe(&slice, Some(number))?;
            slices.push(Device {
                mask_id: described.uuid.clone(),
                board: Some(board.uuid()?),
                gpu_instance: gpu_instance(&slice),
                ..described
            });
        }
    }
    Ok(slices)
}

/// nvml-wrapper has no method for this.
fn gpu_instance(slice: &nvml_wrapper::Device) -> Option<u32> {
    let function = slice
        .nvml()
        .lib()
        .nvmlDeviceGetGpuInstanceId
        .as_ref()
        .ok()?;
    let mut id = 0;
    // SAFETY: the handle is a slice's, and the pointer is to an unsigned integer.
    (unsafe { function(slice.handle(), &mut id) } == 0).then_some(id)
}

/// Old drivers and small devices lack some calls.
fn optional<T>(answer: Result<T, NvmlError>) -> Result<Option<T>, NvmlError> {
    use NvmlError::{FailedToLoadSymbol, FunctionNotFound, NoPermission, NotSupported};
    match answer {
        Err(NotSupported | NoPermission | FunctionNotFound | FailedToLoadSymbol(_)) => Ok(None),
        answer => answer.map(Some),
    }
}
