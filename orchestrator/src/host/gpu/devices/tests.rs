use super::usage::{Obstacle, Program, Usage};
use super::{Device, MIB, Simulated, mask};

fn board(index: u32, uuid: &str, name: &str) -> Device {
    Device {
        uuid: uuid.into(),
        name: name.into(),
        ..Device::with_index(index)
    }
}

/// A MIG slice of the board `GPU-cc`, whose index is 2.
fn slice(uuid: &str) -> Device {
    Device {
        mask_id: uuid.into(),
        board_uuid: Some("GPU-cc".into()),
        ..board(2, uuid, "slice")
    }
}

fn mask_ids(devices: &[Device]) -> String {
    let ids: Vec<&str> = devices
        .iter()
        .map(|device| device.mask_id.as_str())
        .collect();
    ids.join(",")
}

#[test]
fn a_cuda_mask_is_read_as_cuda_reads_it() {
    let all = [
        board(0, "GPU-aa10", "A"),
        board(1, "GPU-aa20", "A"),
        slice("MIG-d1"),
        slice("MIG-d2"),
    ];
    let cases = [
        ("", ""),
        ("-1", ""),
        ("NoDevFiles", ""),
        ("1,0", "1,0"),
        (" 1 , 0,", "1,0"),
        ("0,7,1", "0"),
        ("0,0,1", "0,1"),
        ("GPU-aa20,gpu-AA1", "1,0"),
        ("GPU-aa", ""),
        ("MIG-d2,MIG-d1", "MIG-d2,MIG-d1"),
        ("2", "MIG-d1"),
        ("GPU-cc", "MIG-d1"),
    ];
    for (cuda_mask, expected) in cases {
        let visible = mask::visible_devices(&all, cuda_mask);
        assert_eq!(mask_ids(&visible), expected, "{cuda_mask:?}");
    }
}

#[test]
fn only_indexes_among_different_models_need_cuda() {
    let same = [board(0, "a", "A"), board(1, "b", "A")];
    let mixed = [board(0, "a", "A"), board(1, "b", "B")];
    let bus_order = Some("PCI_BUS_ID");

    assert!(mask::needs_cuda_to_resolve(&mixed, "0", None));
    assert!(!mask::needs_cuda_to_resolve(&mixed, "0", bus_order));
    assert!(!mask::needs_cuda_to_resolve(&mixed, "GPU-a", None));
    assert!(!mask::needs_cuda_to_resolve(&same, "0", None));
}

#[test]
fn hip_indexes_refer_to_the_rocr_mask() {
    let read_variable = |name: &str| match name {
        "ROCR_VISIBLE_DEVICES" => Some("4,5,6".into()),
        "HIP_VISIBLE_DEVICES" => Some("2,0,3".into()),
        _ => None,
    };

    let found = mask::other_vendor(read_variable).unwrap();

    assert_eq!(found.variable, "HIP_VISIBLE_DEVICES");
    assert_eq!(mask_ids(&found.devices), "2,0");
    let uuids: Vec<_> = found.devices.iter().map(|device| &device.uuid).collect();
    assert_eq!(uuids, ["ROCm-6", "ROCm-4"]);
}

#[test]
fn simulated_gpus_are_a_name_and_a_count() {
    let simulated: Simulated = " H100 PCIe : 2".parse().unwrap();
    assert_eq!(simulated.to_string(), "H100 PCIe:2");

    let invalid = [
        "",
        "B200",
        ":4",
        "B200:0",
        "B200:-1",
        "B200:four",
        "B200:257",
    ];
    for text in invalid {
        assert!(text.parse::<Simulated>().is_err(), "{text:?}");
    }
}

/// The kind of obstacle on a device of 8,000 MiB. All amounts are in MiB.
fn obstacle(device: &Device, used: u64, programs: &[u64], lowest_unowned: u64) -> &'static str {
    let device = Device {
        memory: Some(8000 * MIB),
        ..device.clone()
    };
    let programs = programs.iter().map(|held| Program {
        pid: 1,
        memory: Some(held * MIB),
    });
    let usage = Usage {
        memory: Some(used * MIB),
        programs: programs.collect(),
    };
    match usage.obstacle(&device, lowest_unowned * MIB) {
        None => "nothing",
        Some(Obstacle::UnownedMemory(_)) => "memory",
        Some(Obstacle::Programs(_)) => "programs",
        Some(Obstacle::NoAnswer) => "no answer",
    }
}

#[test]
fn a_free_device_has_no_working_programs_and_no_unowned_memory() {
    let device = Device::default();
    assert_eq!(obstacle(&device, 500, &[], 0), "nothing");
    assert_eq!(obstacle(&device, 600, &[], 0), "memory");
    assert_eq!(obstacle(&device, 2100, &[], 2000), "nothing");
    assert_eq!(obstacle(&device, 5000, &[], 5000), "memory");
    assert_eq!(obstacle(&device, 900, &[900], 0), "nothing");
    assert_eq!(obstacle(&device, 2900, &[900], 0), "memory");
    assert_eq!(obstacle(&device, 1200, &[600, 600], 0), "programs");
}

#[test]
fn on_a_numa_node_only_programs_count() {
    let device = Device {
        is_numa_node: true,
        ..Device::default()
    };
    assert_eq!(obstacle(&device, 7000, &[], 0), "nothing");
    assert_eq!(obstacle(&device, 7000, &[3000], 0), "programs");
}

#[test]
fn in_exclusive_process_mode_any_context_is_an_obstacle() {
    let device = Device {
        is_exclusive_process: true,
        ..Device::default()
    };
    assert_eq!(obstacle(&device, 30, &[30], 0), "nothing");
    assert_eq!(obstacle(&device, 300, &[300], 0), "programs");
    assert_eq!(obstacle(&device, 0, &[], 0), "nothing");
}
