//! The properties of one GPU, which stay the same during a run.

/// The number of bytes in a mebibyte.
pub const MIB: u64 = 1 << 20;

/// The unit that is leased: a whole board, or one slice of a board that is in MIG mode.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Device {
    pub name: String,
    /// Identifies the device in leases, since it is the same for every run.
    pub uuid: String,
    /// The total memory in bytes. It is unknown for a device that is only listed in a mask.
    pub memory: Option<u64>,
    /// The device's index in PCI bus order. A MIG slice has the index of its board.
    pub index: u32,
    /// The text that selects this device in a mask.
    pub mask_id: String,
    /// The major and minor number of the CUDA compute capability.
    pub capability: Option<(u32, u32)>,
    /// For a MIG slice, the UUID of its board.
    pub board_uuid: Option<String>,
    /// For a MIG slice, its GPU instance. Slices of one board's instance share their memory.
    pub gpu_instance: Option<u32>,
    /// Why the driver cannot describe the device, or lets nobody compute on it.
    pub fault: Option<String>,
    pub address: NvmlAddress,
    /// The kernel manages the device's memory, as it does on GH200, GB200 and GB300.
    pub is_numa_node: bool,
    /// The device's compute mode admits only one process at a time.
    pub is_exclusive_process: bool,
}

/// The indexes by which NVML finds a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct NvmlAddress {
    pub board: u32,
    pub slice: Option<u32>,
}

impl Device {
    /// A device that masks select by this index, with every other field at its default.
    pub fn with_index(index: u32) -> Self {
        Self {
            index,
            mask_id: index.to_string(),
            ..Self::default()
        }
    }

    pub fn is_slice(&self) -> bool {
        self.board_uuid.is_some()
    }

    /// Whether a UUID that CUDA reported belongs to this device.
    ///
    /// The UUID of a slice's board counts too, since old drivers report that for the slice.
    pub fn is_known_to_cuda_as(&self, cuda_uuid: &str) -> bool {
        let matches = |uuid: &str| bare_uuid(uuid) == bare_uuid(cuda_uuid);
        matches(&self.uuid) || self.board_uuid.as_deref().is_some_and(matches)
    }
}

/// A UUID in lower case and without the prefix `GPU-` or `MIG-`, which a Jetson's UUIDs lack.
pub fn bare_uuid(uuid: &str) -> String {
    let uuid = uuid.to_ascii_lowercase();
    uuid.strip_prefix("gpu-")
        .or(uuid.strip_prefix("mig-"))
        .unwrap_or(&uuid)
        .to_owned()
}
