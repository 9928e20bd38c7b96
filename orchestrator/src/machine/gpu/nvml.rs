//! NVIDIA's management library, loaded at run time. It makes no CUDA context and ignores the caller's mask.

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use super::Device;

pub(super) struct Driver(Nvml);

impl Driver {
    /// The driver and all its devices, or why there are none.
    pub fn load() -> Result<(Self, Vec<Device>), String> {
        // Containers get only the name with the version.
        let nvml = Nvml::builder().lib_path("libnvidia-ml.so.1".as_ref()).init().map_err(|cause| match cause {
            NvmlError::LibloadingError(_) => "no NVIDIA driver: libnvidia-ml.so.1 cannot be loaded".to_owned(),
            cause => format!("the NVIDIA driver does not start: {cause}"),
        })?;
        let count = nvml.device_count().map_err(|cause| format!("the NVIDIA driver cannot count its GPUs: {cause}"))?;
        // CUDA does not number the devices that a cgroup forbids.
        let boards =
            (0..count).map(|at| nvml.device_by_index(at)).filter(|b| !matches!(b, Err(NvmlError::NoPermission)));
        let devices = boards.zip(0..).flat_map(|(board, index)| {
            board.and_then(|board| usable_parts(&board, index)).unwrap_or_else(|cause| {
                let (name, uuid) = ("unknown".into(), format!("unknown-{index}"));
                vec![Device { name, uuid, fault: Some(cause.to_string()), ..Device::numbered(index) }]
            })
        });
        let devices = devices.collect();
        Ok((Self(nvml), devices))
    }

    pub fn version(&self) -> String {
        self.0.sys_driver_version().unwrap_or_else(|_| "of unknown version".into())
    }

    /// None for a device that does not count its memory.
    pub fn memory_used(&self, device: &Device) -> Result<Option<u64>, NvmlError> {
        Ok(optional(self.0.device_by_uuid(device.uuid.as_str())?.memory_info())?.map(|memory| memory.used))
    }
}

/// A board, or its slices if it is in MIG mode.
fn usable_parts(board: &nvml_wrapper::Device, index: u32) -> Result<Vec<Device>, NvmlError> {
    let capability = optional(board.cuda_compute_capability())?.map(|it| (it.major as u32, it.minor as u32));
    let describe = |part: &nvml_wrapper::Device| -> Result<Device, NvmlError> {
        let memory = optional(part.memory_info())?.map(|memory| memory.total);
        Ok(Device { name: part.name()?, uuid: part.uuid()?, memory, capability, ..Device::numbered(index) })
    };
    if optional(board.mig_mode())?.is_none_or(|mode| mode.current == 0) {
        return Ok(vec![describe(board)?]);
    }
    let slices = (0..board.mig_device_count()?).filter_map(|at| board.mig_device_by_index(at).ok());
    slices.map(|slice| Ok(Device { mask_id: slice.uuid()?, board: Some(board.uuid()?), ..describe(&slice)? })).collect()
}

/// Old drivers and small devices lack some calls.
fn optional<T>(answer: Result<T, NvmlError>) -> Result<Option<T>, NvmlError> {
    use NvmlError::{FailedToLoadSymbol, FunctionNotFound, NoPermission, NotSupported};
    match answer {
        Err(NotSupported | NoPermission | FunctionNotFound | FailedToLoadSymbol(_)) => Ok(None),
        answer => answer.map(Some),
    }
}
