//! Facts about a machine, named and written as TensorRT-LLM's probe does.

use procfs::Current;

use super::{Device, MIB};

type Facts = Vec<(&'static str, String)>;

pub fn of_device(device: &Device) -> Facts {
    let mut facts = vec![("gpu", device.name.replace("NVIDIA", "").trim().to_owned())];
    facts.extend(device.memory.map(|bytes| ("gpu_memory", mebibytes(bytes))));
    if let Some(capability @ (major, minor)) = device.capability {
        facts.push(("compute_capability", format!("{major}.{minor}")));
        let features = [
            ("supports_int8", (6, 1)),
            ("supports_tf32", (8, 0)),
            ("supports_fp8", (8, 9)),
        ];
        facts.extend(features.map(|(name, since)| (name, (capability >= since).to_string())));
    }
    facts
}

pub fn of_host() -> Facts {
    let uname = rustix::system::uname();
    let names = [
        ("cpu", uname.machine()),
        ("sysname", uname.sysname()),
        ("hostname", uname.nodename()),
    ];
    let mut facts: Facts = names
        .map(|(name, value)| (name, value.to_string_lossy().into_owned()))
        .into();
    facts.extend(of_distribution(
        &std::fs::read_to_string("/etc/os-release").unwrap_or_default(),
    ));
    if let Ok(memory) = procfs::Meminfo::current() {
        facts.push(("host_mem_total_mib", mebibytes(memory.mem_total)));
        facts.extend(
            memory
                .mem_available
                .map(|bytes| ("host_mem_available_mib", mebibytes(bytes))),
        );
    }
    facts
}

fn of_distribution(os_release: &str) -> Facts {
    let value = |key: &str| {
        shlex::split(os_release.lines().find_map(|line| line.strip_prefix(key))?)?.pop()
    };
    [
        ("linux_distribution_name", "ID="),
        ("linux_version", "VERSION_ID="),
        ("linux_codename", "VERSION_CODENAME="),
    ]
    .map(|(name, key)| (name, value(key).unwrap_or_else(|| "na".into())))
    .into()
}

/// As Python prints a float: `23028.0`.
fn mebibytes(bytes: u64) -> String {
    format!("{:?}", (bytes as f64 / MIB as f64 * 100.0).round() / 100.0)
}
