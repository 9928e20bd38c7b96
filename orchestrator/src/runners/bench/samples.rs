//! Gathers the metrics of one benchmark. Each run of the client gives one sample of each metric.

use std::collections::BTreeMap;

use super::client_output::ClientOutput;
use super::labels::{
    ACCEPTANCE_LENGTH, E2EL, ITL, MEAN, MEDIAN, OUTPUT_THROUGHPUT, P99, REQUEST_THROUGHPUT,
    TOTAL_THROUGHPUT, TPOT, TTFT, Throughput, USER_THROUGHPUT, latency_label,
};
use crate::project::metrics::{Better, Cases, Metrics, Series};

/// The facts about a benchmark that decide which metrics it has.
pub struct Features {
    /// A client that does not stream cannot time single tokens, and prints made-up numbers for
    /// them.
    pub streaming: bool,
    pub speculative_decoding: bool,
}

/// The samples that the runs of one benchmark's client have given so far.
pub struct Samples {
    metrics: Vec<Metric>,
}

struct Metric {
    name: String,
    /// The label under which the client prints the metric.
    label: String,
    unit: &'static str,
    better: Better,
    presence: Presence,
    samples: Vec<f64>,
}

/// Whether a client must print a metric. Once a run has printed it, all later runs must too.
#[derive(Clone, Copy)]
enum Presence {
    Required,
    /// Not every client prints the metric.
    Optional,
    /// The metric is required if the client prints any statistic of E2EL. vLLM's client prints
    /// those only on request.
    WithOtherE2el,
}

impl Samples {
    pub fn new(features: Features) -> Self {
        let mut metrics = vec![
            Metric::throughput(REQUEST_THROUGHPUT, Presence::Required),
            Metric::throughput(OUTPUT_THROUGHPUT, Presence::Required),
            Metric::throughput(TOTAL_THROUGHPUT, Presence::Required),
            // Only TensorRT-LLM's client prints this one.
            Metric::throughput(USER_THROUGHPUT, Presence::Optional),
        ];
        if features.streaming {
            for latency in [TTFT, TPOT, ITL] {
                metrics.extend(Metric::latency_statistics(latency, Presence::Required));
            }
            metrics.extend(Metric::latency_statistics(E2EL, Presence::WithOtherE2el));
        } else {
            metrics.extend(Metric::latency_statistics(E2EL, Presence::Required));
        }
        if features.speculative_decoding {
            metrics.push(Metric::acceptance_length());
        }
        Self { metrics }
    }

    /// Takes one sample of each metric from a run's output. An error completes the phrase "the
    /// client ...".
    pub fn add(&mut self, output: &ClientOutput) -> Result<(), String> {
        let mut missing_labels = Vec::new();
        for metric in &mut self.metrics {
            let label = &metric.label;
            match output.number(label) {
                Some(value) if value.is_finite() && value >= 0.0 => metric.samples.push(value),
                Some(value) => return Err(format!("printed {value} for `{label}`")),
                None if metric.may_be_missing_from(output) => {}
                None => missing_labels.push(label),
            }
        }
        match missing_labels.as_slice() {
            [] => Ok(()),
            [label] => Err(format!("printed no `{label}`")),
            [label, others @ ..] => {
                let count = others.len();
                Err(format!("printed no `{label}`, nor {count} more metrics"))
            }
        }
    }

    /// The contents of a metrics file. Its only case has no name, and so is the test itself.
    pub fn into_metrics(self) -> Metrics {
        let mut series_by_name = BTreeMap::new();
        for metric in self.metrics {
            if metric.samples.is_empty() {
                continue;
            }
            let series = Series {
                better: metric.better,
                unit: metric.unit.into(),
                samples: metric.samples,
            };
            series_by_name.insert(metric.name, series);
        }
        Metrics::new(Cases::from([(String::new(), series_by_name)]))
    }
}

impl Metric {
    fn throughput(throughput: Throughput, presence: Presence) -> Self {
        Self {
            name: throughput.metric_name.into(),
            label: throughput.label(),
            unit: throughput.unit,
            better: Better::Higher,
            presence,
            samples: Vec::new(),
        }
    }

    fn latency_statistics(latency: &str, presence: Presence) -> [Self; 3] {
        [MEAN, MEDIAN, P99].map(|statistic| Self {
            name: format!("{statistic}_{latency}").to_lowercase(),
            label: latency_label(statistic, latency),
            unit: "ms",
            better: Better::Lower,
            presence,
            samples: Vec::new(),
        })
    }

    fn acceptance_length() -> Self {
        Self {
            name: "al".into(),
            label: ACCEPTANCE_LENGTH.into(),
            unit: "tok/step",
            better: Better::Higher,
            presence: Presence::Optional,
            samples: Vec::new(),
        }
    }

    fn may_be_missing_from(&self, output: &ClientOutput) -> bool {
        let is_optional = match self.presence {
            Presence::Required => false,
            Presence::Optional => true,
            Presence::WithOtherE2el => !output.has_e2el(),
        };
        is_optional && self.samples.is_empty()
    }
}
