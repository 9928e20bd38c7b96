//! Facts about the machine, with the names and formats that TensorRT-LLM's probe gives them.

use procfs::Current;

use crate::host::gpu::devices::{Device, MIB};

/// Pairs of a fact's name and its value.
type Facts = Vec<(&'static str, String)>;

/// The facts that say whether a device has a feature, each with the least compute capability.
const FEATURES: [(&str, (u32, u32)); 3] = [
    ("supports_int8", (6, 1)),
    ("supports_tf32", (8, 0)),
    ("supports_fp8", (8, 9)),
];

/// The facts that come from `/etc/os-release`, each with the start of its line there.
const DISTRIBUTION_FACTS: [(&str, &str); 3] = [
    ("linux_distribution_name", "ID="),
    ("linux_version", "VERSION_ID="),
    ("linux_codename", "VERSION_CODENAME="),
];

pub fn of_device(device: &Device) -> Facts {
    let model = device.name.replace("NVIDIA", "").trim().to_owned();
    let mut facts = vec![("gpu", model)];
    if let Some(bytes) = device.memory {
        facts.push(("gpu_memory", format_mebibytes(bytes)));
    }
    if let Some(capability) = device.capability {
        let (major, minor) = capability;
        facts.push(("compute_capability", format!("{major}.{minor}")));
        for (name, least_capability) in FEATURES {
            let is_supported = capability >= least_capability;
            facts.push((name, is_supported.to_string()));
        }
    }
    facts
}

pub fn of_host() -> Facts {
    let mut facts = Facts::new();

    let uname = rustix::system::uname();
    let uname_facts = [
        ("cpu", uname.machine()),
        ("sysname", uname.sysname()),
        ("hostname", uname.nodename()),
    ];
    for (name, value) in uname_facts {
        facts.push((name, value.to_string_lossy().into_owned()));
    }

    let os_release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    for (name, line_start) in DISTRIBUTION_FACTS {
        let value = os_release_value(&os_release, line_start);
        facts.push((name, value.unwrap_or_else(|| "na".into())));
    }

    if let Ok(memory) = procfs::Meminfo::current() {
        facts.push(("host_mem_total_mib", format_mebibytes(memory.mem_total)));
        if let Some(bytes) = memory.mem_available {
            facts.push(("host_mem_available_mib", format_mebibytes(bytes)));
        }
    }
    facts
}

/// The rest of the first line that starts with `line_start`, without its shell quoting.
fn os_release_value(os_release: &str, line_start: &str) -> Option<String> {
    let quoted = os_release
        .lines()
        .find_map(|line| line.strip_prefix(line_start))?;
    shlex::split(quoted)?.pop()
}

/// Rounds to two decimal places, and formats the number as Python prints a float: `23028.0`.
fn format_mebibytes(bytes: u64) -> String {
    let mebibytes = bytes as f64 / MIB as f64;
    let rounded = (mebibytes * 100.0).round() / 100.0;
    format!("{rounded:?}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn features_follow_the_capability() {
        for (capability, fp8) in [((8, 6), "false"), ((8, 9), "true"), ((10, 0), "true")] {
            let facts = of_device(&Device {
                capability: Some(capability),
                ..Device::default()
            });
            assert!(facts.contains(&("supports_fp8", fp8.into())), "{facts:?}");
        }
    }
}
