//! Lists the devices and reads their usage through NVML, NVIDIA's management library.
//!
//! The library is loaded at run time. It creates no CUDA context, and ignores the caller's mask.

use std::sync::Arc;
use std::time::Duration;

use nvml_wrapper::enum_wrappers::device::ComputeMode;
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::ProcessInfo;
use nvml_wrapper::{Device as Handle, Nvml};

use super::background_calls::{BackgroundCalls, spawn_call};
use crate::host::clock;
use crate::host::gpu::devices::usage::{Program, Reading, Usage};
use crate::host::gpu::devices::{Device, NvmlAddress};

/// The first driver with `nvmlDeviceGetMemoryInfo_v2` and the third version of the process lists.
const OLDEST_DRIVER: u32 = 510;

/// The loaded library.
pub struct Driver {
    nvml: Arc<Nvml>,
    pub version: String,
    usage_calls: BackgroundCalls<NvmlAddress, Reading>,
}

impl Driver {
    /// Loads the library and lists all its devices. The error says why there are no devices.
    pub fn load(timeout: Duration) -> Result<(Self, Vec<Device>), String> {
        let receiver = spawn_call(Self::load_on_this_thread);
        let Ok(loaded) = clock::recv_timeout(&receiver, timeout) else {
            let timeout = humantime::format_duration(timeout);
            return Err(format!("the NVIDIA driver gave no answer in {timeout}"));
        };
        loaded
    }

    fn load_on_this_thread() -> Result<(Self, Vec<Device>), String> {
        // In a container, only the file name with the version number exists.
        let nvml = Nvml::builder()
            .lib_path("libnvidia-ml.so.1".as_ref())
            .init()
            .map_err(describe_load_failure)?;
        let devices = list_devices(&nvml)?;
        let version = nvml
            .sys_driver_version()
            .unwrap_or_else(|_| "of unknown version".into());
        let driver = Self {
            nvml: Arc::new(nvml),
            version,
            usage_calls: BackgroundCalls::default(),
        };
        Ok((driver, devices))
    }

    /// If the driver is too old to report what is on a device, a message that says so.
    pub fn outdated_message(&self) -> Option<String> {
        let major_version: u32 = self.version.split('.').next()?.parse().ok()?;
        if !(1..OLDEST_DRIVER).contains(&major_version) {
            return None;
        }
        Some(format!(
            "drivers before {OLDEST_DRIVER} do not show ci-run what is on a GPU"
        ))
    }

    /// Reads what is on a device now.
    pub fn read(&self, device: &Device, timeout: Duration) -> Reading {
        let nvml = self.nvml.clone();
        let address = device.address;
        let read_usage = move || match usage_at(&nvml, address) {
            Ok(usage) => Reading::Usage(usage),
            Err(cause) => Reading::Failed(cause.to_string()),
        };
        self.usage_calls
            .call(address, timeout, read_usage)
            .unwrap_or(Reading::NoAnswer)
    }
}

fn describe_load_failure(cause: NvmlError) -> String {
    match cause {
        NvmlError::LibloadingError(_) => {
            "no NVIDIA driver: libnvidia-ml.so.1 cannot be loaded".to_owned()
        }
        cause => format!("the NVIDIA driver does not start: {cause}"),
    }
}

/// Lists every device. A board that NVML cannot describe is listed too, with a fault.
fn list_devices(nvml: &Nvml) -> Result<Vec<Device>, String> {
    let board_count = nvml
        .device_count()
        .map_err(|cause| format!("the NVIDIA driver cannot count its GPUs: {cause}"))?;
    let mut devices = Vec::new();
    let mut cuda_index = 0;
    for nvml_index in 0..board_count {
        let board = nvml.device_by_index(nvml_index);
        // CUDA gives no index to a device that a cgroup forbids.
        if matches!(board, Err(NvmlError::NoPermission)) {
            continue;
        }
        match board.and_then(|board| devices_of_board(&board, nvml_index, cuda_index)) {
            Ok(found) => devices.extend(found),
            Err(cause) => devices.push(Device {
                name: "unknown".into(),
                uuid: format!("unknown-{cuda_index}"),
                fault: Some(cause.to_string()),
                ..Device::with_index(cuda_index)
            }),
        }
        cuda_index += 1;
    }
    Ok(devices)
}

/// The board itself or, if it is in MIG mode, its slices.
fn devices_of_board(
    board: &Handle,
    nvml_index: u32,
    cuda_index: u32,
) -> Result<Vec<Device>, NvmlError> {
    let capability = if_supported(board.cuda_compute_capability())?
        .map(|capability| (capability.major as u32, capability.minor as u32));
    let board_properties = Device {
        capability,
        is_numa_node: board.numa_node_id().is_ok(),
        address: NvmlAddress {
            board: nvml_index,
            slice: None,
        },
        ..Device::with_index(cuda_index)
    };

    let is_in_mig_mode = if_supported(board.mig_mode())?.is_some_and(|mode| mode.current != 0);
    if !is_in_mig_mode {
        return Ok(vec![describe(board, board_properties)?]);
    }

    let mut slices = Vec::new();
    for slice_index in 0..board.mig_device_count()? {
        // NVML counts the slices that the board could have, so some indexes are unused.
        let Ok(handle) = board.mig_device_by_index(slice_index) else {
            continue;
        };
        let mut slice = describe(&handle, board_properties.clone())?;
        slice.address.slice = Some(slice_index);
        slice.mask_id = slice.uuid.clone();
        slice.board_uuid = Some(board.uuid()?);
        slice.gpu_instance = gpu_instance(&handle);
        slices.push(slice);
    }
    Ok(slices)
}

/// Completes `board_properties` with the properties that each slice or whole board has for itself.
fn describe(handle: &Handle, board_properties: Device) -> Result<Device, NvmlError> {
    // Old drivers reject a slice in this call, and differ in the error that they return.
    let compute_mode = handle.compute_mode().unwrap_or(ComputeMode::Default);
    let is_prohibited = compute_mode == ComputeMode::Prohibited;
    Ok(Device {
        name: handle.name()?,
        uuid: handle.uuid()?,
        memory: if_supported(handle.memory_info())?.map(|memory| memory.total),
        is_exclusive_process: compute_mode == ComputeMode::ExclusiveProcess,
        fault: is_prohibited.then(|| "its compute mode is `prohibited`".to_owned()),
        ..board_properties
    })
}

/// Calls the library directly, since nvml-wrapper has no method for this.
fn gpu_instance(slice: &Handle) -> Option<u32> {
    let library = slice.nvml().lib();
    let get_instance_id = library.nvmlDeviceGetGpuInstanceId.as_ref().ok()?;
    let mut instance_id = 0;
    // SAFETY: the handle is a slice's, and the pointer is to an unsigned integer.
    let status = unsafe { get_instance_id(slice.handle(), &mut instance_id) };
    (status == 0).then_some(instance_id)
}

fn usage_at(nvml: &Nvml, address: NvmlAddress) -> Result<Usage, NvmlError> {
    // A look-up by UUID would fail for every device as soon as any one device is lost.
    let board = nvml.device_by_index(address.board)?;
    match address.slice {
        Some(slice_index) => usage_of(&board.mig_device_by_index(slice_index)?),
        None => usage_of(&board),
    }
}

fn usage_of(handle: &Handle) -> Result<Usage, NvmlError> {
    let programs = programs_on(handle)?;
    let memory = if_supported(handle.memory_info())?.map(|memory| memory.used);
    Ok(Usage { memory, programs })
}

fn programs_on(handle: &Handle) -> Result<Vec<Program>, NvmlError> {
    // Reading the list takes two calls into NVML. If many programs start between them, the list
    // outgrows its buffer, so a failure is retried once.
    let processes = handle
        .running_compute_processes()
        .or_else(|_| handle.running_compute_processes());
    let processes = if_supported(processes)?.unwrap_or_default();
    let mut programs: Vec<Program> = processes.into_iter().map(to_program).collect();

    // The clients of an MPS server are in a separate list, and may be in both lists.
    for client in handle.mps_running_compute_processes().unwrap_or_default() {
        if programs.iter().all(|program| program.pid != client.pid) {
            programs.push(to_program(client));
        }
    }
    Ok(programs)
}

fn to_program(process: ProcessInfo) -> Program {
    let memory = match process.used_gpu_memory {
        UsedGpuMemory::Used(bytes) => Some(bytes),
        UsedGpuMemory::Unavailable => None,
    };
    Program {
        pid: process.pid,
        memory,
    }
}

/// Returns `None` for a call that is not available, as some are on old drivers and small devices.
fn if_supported<T>(result: Result<T, NvmlError>) -> Result<Option<T>, NvmlError> {
    use NvmlError::{FailedToLoadSymbol, FunctionNotFound, NoPermission, NotSupported};
    match result {
        Ok(value) => Ok(Some(value)),
        Err(NotSupported | NoPermission | FunctionNotFound | FailedToLoadSymbol(_)) => Ok(None),
        Err(cause) => Err(cause),
    }
}
