//! Reads a suite's GPUs from its name, such as `base-c-test-4-gpu-b200`, and from the label of its
//! runner, such as `linux-mi300-8gpu-sglang`.

use std::sync::LazyLock;

use regex::Regex;

/// The backends whose tests need no device that ci-run could hand out.
const BACKENDS_WITHOUT_GPUS: [&str; 2] = ["cpu", "mlx"];

static NVIDIA_MODEL: LazyLock<Regex> =
    LazyLock::new(|| compile(r"\b(g?[bh][1-9]00|h20|[al][1-9]0{1,2}[gs]?|l4|gb10|[3-5]0[6-9]0)\b"));
static AMD_MODEL: LazyLock<Regex> = LazyLock::new(|| compile(r"\bmi[0-9]{2,3}x?\b"));
static ASCEND_MODEL: LazyLock<Regex> = LazyLock::new(|| compile(r"\ba[2-9]\b"));

/// Matches `4-gpu`, `8gpu` and `16-npu`.
static COUNT_BEFORE_DEVICE: LazyLock<Regex> =
    LazyLock::new(|| compile(r"\b([1-9][0-9]?)-?(?:gpu|npu|hcu|xpu)s?\b"));
/// Matches the number in `linux-mi35x-gpu-8` and in `nightly-hcu-4-functional`.
static COUNT_AS_WORD: LazyLock<Regex> = LazyLock::new(|| compile(r"-(1|2|4|8|16)\b"));

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid expression")
}

/// The GPUs of one stage.
pub struct Gpus {
    /// `None` if no name tells the model of a CUDA suite.
    pub model: Option<String>,
    /// `None` if no name tells the number.
    pub count: Option<u32>,
}

/// `names` are the suite's name and then its runners' labels. The first that gives a model or a
/// count decides it, since a suite may use only a part of its runner.
pub fn gpus_for(backend: &str, names: &[&str]) -> Option<Gpus> {
    if BACKENDS_WITHOUT_GPUS.contains(&backend) {
        return None;
    }
    let names: Vec<String> = names.iter().map(|name| name.to_lowercase()).collect();
    let count = count_in(&names, &COUNT_BEFORE_DEVICE).or_else(|| count_in(&names, &COUNT_AS_WORD));
    Some(Gpus {
        model: model_in(&names, backend),
        count,
    })
}

fn count_in(names: &[String], pattern: &Regex) -> Option<u32> {
    names
        .iter()
        .find_map(|name| pattern.captures(name)?[1].parse().ok())
}

/// A suite of another vendor always gets a model, if only its backend's name. No NVIDIA device has
/// that in its name, so the suite cannot pass on one.
fn model_in(names: &[String], backend: &str) -> Option<String> {
    let find = |pattern: &Regex| {
        let found = names.iter().find_map(|name| pattern.find(name))?;
        Some(found.as_str().to_uppercase())
    };
    let model = match backend {
        "cuda" => return find(&NVIDIA_MODEL).map(with_product_line),
        "amd" => find(&AMD_MODEL),
        // NVIDIA has an A2 too.
        "npu" => find(&ASCEND_MODEL).map(|model| format!("Ascend-{model}")),
        _ => None,
    };
    model.or_else(|| Some(backend.to_uppercase()))
}

fn with_product_line(model: String) -> String {
    if model.starts_with(|first: char| first.is_ascii_digit()) {
        format!("RTX-{model}")
    } else {
        model
    }
}

#[cfg(test)]
mod tests {
    use super::gpus_for;

    #[test]
    fn the_suite_and_then_its_runner_give_the_gpus() {
        for (backend, names, expected) in [
            ("cuda", "unit-4-gpu-gb300", "4 GB300"),
            ("cuda", "unit-8-gpu-h20", "8 H20"),
            ("cuda", "unit-1-gpu-small 1-gpu-5090", "1 RTX-5090"),
            ("cuda", "soak 8-gpu-h200", "8 H200"),
            ("cuda", "unit-2-gpu-large", "2 any"),
            ("amd", "perf-4-gpu-m25 linux-mi35x-gpu-8", "4 MI35X"),
            ("amd", "perf linux-mi300-2gpu", "2 MI300"),
            ("amd", "perf-8-gpu-v31", "8 AMD"),
            ("npu", "unit-16-npu-a3", "16 Ascend-A3"),
            ("hcu", "nightly-hcu-large-model-8", "8 HCU"),
            ("xpu", "unit", "0 XPU"),
            ("cpu", "unit-2-gpu", "none"),
        ] {
            let names: Vec<_> = names.split(' ').collect();
            let description = match gpus_for(backend, &names) {
                Some(gpus) => format!(
                    "{} {}",
                    gpus.count.unwrap_or(0),
                    gpus.model.as_deref().unwrap_or("any")
                ),
                None => "none".to_owned(),
            };
            assert_eq!(description, expected, "{names:?}");
        }
    }
}
