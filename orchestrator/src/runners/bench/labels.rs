//! The labels that `benchmark_serving` prints, and the metrics that they stand for.

use std::collections::{BTreeMap, HashMap};

use crate::project::metrics::{Better, Metrics, Series};

pub const SUCCEEDED: &str = "Successful requests";
pub const FAILED: &str = "Failed requests";
/// Name, label and unit.
pub const THROUGHPUTS: [(&str, &str, &str); 4] = [
    ("seq_throughput", "Request throughput", "req/s"),
    ("token_throughput", "Output token throughput", "tok/s"),
    ("total_token_throughput", "Total Token throughput", "tok/s"),
    ("user_throughput", "User throughput", "tok/s"),
];
pub const LATENCIES: [&str; 4] = ["TTFT", "TPOT", "ITL", "E2EL"];
pub const STATISTICS: [&str; 3] = ["Mean", "Median", "P99"];

struct Metric {
    name: String,
    label: String,
    unit: &'static str,
    better: Better,
}

/// What the runs of one benchmark's client have printed so far.
pub struct Samples {
    wanted: Vec<Metric>,
    kept: BTreeMap<String, Vec<f64>>,
}

impl Samples {
    /// Without `streaming`, a client cannot time tokens, and prints made-up numbers for them.
    pub fn new(streaming: bool, speculative: bool) -> Self {
        let higher = |name: &str, label, unit| Metric {
            name: name.into(),
            label,
            unit,
            better: Better::Higher,
        };
        let mut wanted = Vec::from(
            THROUGHPUTS.map(|(name, label, unit)| higher(name, format!("{label} ({unit})"), unit)),
        );
        for latency in LATENCIES
            .into_iter()
            .filter(|&latency| streaming || latency == "E2EL")
        {
            wanted.extend(STATISTICS.map(|statistic| Metric {
                name: format!("{statistic}_{latency}").to_lowercase(),
                label: format!("{statistic} {latency} (ms)"),
                unit: "ms",
                better: Better::Lower,
            }));
        }
        wanted.extend(
            speculative
                .then(|| higher("al", "Mean Avg Decoded Tokens per Iter".into(), "tok/step")),
        );
        Self {
            wanted,
            kept: BTreeMap::new(),
        }
    }

    /// Takes one sample of each metric from a run's output, or says what is wrong with that run.
    pub fn add(&mut self, output: &str) -> Result<(), String> {
        let (printed, is_first) = (numbers(output), self.kept.is_empty());
        let has_other_latencies = self
            .wanted
            .iter()
            .any(|metric| metric.name.ends_with("ttft"));
        let can_lack_e2el =
            has_other_latencies && !printed.keys().any(|label| label.contains("e2el"));
        let mut missing = Vec::new();
        for Metric { name, label, .. } in &self.wanted {
            // Only TensorRT-LLM's client prints the first two, and vLLM's prints E2EL only on request.
            let is_optional = matches!(&**name, "user_throughput" | "al")
                || name.ends_with("e2el") && can_lack_e2el;
            match printed.get(&label.to_lowercase()) {
                Some(&value) if value.is_finite() && value >= 0.0 => {
                    self.kept.entry(name.clone()).or_default().push(value)
                }
                Some(value) => return Err(format!("printed {value} for `{label}`")),
                None if is_optional && (is_first || !self.kept.contains_key(name)) => {}
                None => missing.push(label),
            }
        }
        match missing[..] {
            [] => Ok(()),
            [label] => Err(format!("printed no `{label}`")),
            [label, ref others @ ..] => Err(format!(
                "printed no `{label}`, nor {} more metrics",
                others.len()
            )),
        }
    }

    /// A metrics file whose one case is the test itself.
    pub fn metrics(&self) -> Metrics {
        let entry = |Metric {
                         name, unit, better, ..
                     }: &Metric| {
            Some((
                name.clone(),
                Series {
                    better: *better,
                    unit: (*unit).into(),
                    samples: self.kept.get(name)?.clone(),
                },
            ))
        };
        Metrics::new(
            [(
                String::new(),
                self.wanted.iter().filter_map(entry).collect(),
            )]
            .into(),
        )
    }
}

/// `benchmark_serving` exits with 0 however many requests failed, and its older versions count only the others.
pub fn check_requests(output: &str, prompts: Option<f64>) -> Result<(), String> {
    let printed = numbers(output);
    let count = |label: &str| printed.get(&label.to_lowercase()).copied();
    let unanswered = count(SUCCEEDED).map(|succeeded| prompts.unwrap_or(1.0) - succeeded);
    match [count(FAILED), count("Total failed requests"), unanswered]
        .into_iter()
        .flatten()
        .fold(0.0, f64::max)
    {
        0.0 => Ok(()),
        1.0 => Err("had a failed request".into()),
        failed => Err(format!("had {failed} failed requests")),
    }
}

/// Each `Label: NUMBER` line, by its label in lower case. The last one counts.
fn numbers(output: &str) -> HashMap<String, f64> {
    let plain = console::strip_ansi_codes(output)
        .to_lowercase()
        .replace("e2e latency", "e2el");
    // vLLM's and SGLang's words for TensorRT-LLM's label.
    let decoded = "mean avg decoded tokens per iter:";
    let plain = plain
        .replace("acceptance length:", decoded)
        .replace("accept length:", decoded);
    let labelled = |line: &str| {
        let (label, number) = line.rsplit_once(':')?;
        // A launcher or a logger may put `[rank0]:` or the like in front.
        let label = label.rsplit([':', ']']).next()?;
        Some((
            Vec::from_iter(label.split_whitespace()).join(" "),
            number.trim().parse().ok()?,
        ))
    };
    plain.split(['\n', '\r']).filter_map(labelled).collect()
}
