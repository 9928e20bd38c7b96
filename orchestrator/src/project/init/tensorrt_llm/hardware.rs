//! What is known about the hardware that upstream's stage names start with, such as `DGX_B200`.

/// Each compute capability, and the GPU models that have it.
///
/// Waivers that start with `full:smNN/` need the capability. Upstream probes the GPU for it, but
/// planning must work without a GPU, so here it is looked up.
const COMPUTE_CAPABILITIES: [(&str, &[&str]); 8] = [
    ("8.0", &["A30", "A100", "A100X"]),
    ("8.6", &["A10", "A40"]),
    ("8.9", &["L4", "L20", "L40", "L40S"]),
    ("9.0", &["H20", "H100", "H200", "GH200"]),
    ("10.0", &["B100", "B200", "GB200"]),
    ("10.3", &["B300", "GB300"]),
    ("12.0", &["RTX5080", "RTX5090", "RTXPro6000", "RTXPro6000D"]),
    ("12.1", &["GB10"]),
];

/// These GPU models come only with NVIDIA's Grace CPU, which is an Arm CPU.
const GRACE_MODELS: [&str; 4] = ["GH200", "GB200", "GB300", "GB10"];

/// A stage or context with one of these words in its name runs on an Arm CPU.
const ARM_WORDS: [&str; 4] = ["arm", "arm64", "aarch64", "sbsa"];

/// The value of the fact `cpu` for a stage.
pub fn cpu_architecture(stage_name: &str, context_name: &str) -> &'static str {
    let both_names = format!("{stage_name}-{context_name}").to_lowercase();
    let has_arm_word = both_names
        .split(['-', '_'])
        .any(|word| ARM_WORDS.contains(&word));
    if has_arm_word || GRACE_MODELS.contains(&gpu_model(stage_name)) {
        "aarch64"
    } else {
        "x86_64"
    }
}

pub fn compute_capability(hardware: &str) -> Option<&'static str> {
    let model = gpu_model(hardware);
    COMPUTE_CAPABILITIES
        .iter()
        .find(|(_, models)| models.contains(&model))
        .map(|(capability, _)| *capability)
}

/// A pattern for the name that the driver gives the device. Returns `None` if the stage's `gpu`
/// setting is enough to find the device.
pub fn device_pattern(hardware: &str) -> Option<String> {
    if let Some(rest) = hardware.strip_prefix("RTX") {
        let model_number = rest.trim_matches(|c: char| !c.is_ascii_digit());
        return Some(format!("*RTX*{model_number}*"));
    }
    let model = gpu_model(hardware);
    if model == hardware {
        return None;
    }
    Some(format!("* {model}*"))
}

/// The first word with a digit in it, such as `B200` in `DGX_B200` or in `B200_PCIe`.
fn gpu_model(hardware: &str) -> &str {
    hardware
        .split(['_', '-'])
        .find(|word| word.contains(|c: char| c.is_ascii_digit()))
        .unwrap_or(hardware)
}
