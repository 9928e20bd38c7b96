//! The documents of the index. Each holds the metrics of one case in one run.
//!
//! Later releases must be able to read this format. Add fields, and change none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::host::hash::sha256;
use crate::project::metrics::Series;
use crate::results::perf::rules::benchmark::Benchmark;
use crate::results::perf::rules::comparison;
use crate::results::perf::rules::statistics::mean;
use crate::results::verdict::{Report, Verdict};

pub const VERSION: u32 = 1;
const ID_DIGITS: usize = 32;

/// What the flags of `perf upload` say about a run, which the run itself does not know.
pub struct UploadLabels {
    pub branch: Option<String>,
    /// The run's commit is merged into `branch`.
    pub post_merge: bool,
    /// The time at which the user made the run the baseline, if they did.
    pub accepted_at: Option<jiff::Timestamp>,
}

/// The fields of a document that come from the run.
#[derive(Serialize)]
pub struct Record {
    hardware: String,
    test: String,
    pub case: String,
    stage: String,
    commit: Option<String>,
    /// When the test's part started, in RFC 3339 format.
    started: String,
    /// Whether the record is fit to become a baseline without anybody accepting it.
    green: bool,
    metrics: BTreeMap<String, Metric>,
}

/// One metric of a record.
#[derive(Serialize, Deserialize)]
pub struct Metric {
    #[serde(flatten)]
    pub measured: Series,
    /// The samples that this metric was compared with, unless it improved on them.
    ///
    /// They remain the baseline until somebody accepts a result. Otherwise, slowdowns that are each
    /// within the tolerance would add up unnoticed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Vec<f64>>,
}

impl Record {
    /// One record for each case that the benchmark measured. `started` is when its part started.
    pub fn from_benchmark(benchmark: &Benchmark, report: &Report, started: &str) -> Vec<Self> {
        // The verdict alone is not enough, because a soft regression leaves its run green.
        let green =
            benchmark.shows_no_problem() && report.verdict == Verdict::Passed && !report.dirty;
        let mut records = Vec::new();
        for (case, measured_metrics) in benchmark.measured() {
            let mut metrics = BTreeMap::new();
            for (name, measured) in measured_metrics {
                let baseline = baseline_to_keep(benchmark, &case, &name);
                metrics.insert(name, Metric { measured, baseline });
            }
            records.push(Self {
                hardware: benchmark.hardware.clone(),
                test: benchmark.test.clone(),
                case,
                stage: report.stage.clone(),
                commit: report.commit.clone(),
                started: started.to_owned(),
                green,
                metrics,
            });
        }
        records
    }

    /// The two lines that upsert this record in a bulk request.
    ///
    /// A record that is already in the index only gains the labels of this upload.
    pub fn bulk_lines(&self, labels: &UploadLabels) -> String {
        let id = self.id(labels);
        let updated_fields = labels.updated_fields(&id);
        let mut document = self.new_document(labels);
        for (name, value) in &updated_fields {
            document[name] = value.clone();
        }
        let action = json!({"update": {"_id": id}});
        let update = json!({"doc": updated_fields, "upsert": document});
        format!("{action}\n{update}\n")
    }

    /// An id that is the same each time that this result is uploaded for the same branch.
    fn id(&self, labels: &UploadLabels) -> String {
        let identity = json!([
            self.hardware,
            self.case,
            self.stage,
            self.commit,
            self.started,
            labels.branch
        ]);
        sha256(identity.to_string().as_bytes())[..ID_DIGITS].to_owned()
    }

    /// The whole document, as it is when it is neither post-merge nor accepted.
    fn new_document(&self, labels: &UploadLabels) -> Value {
        let mut document = json!(self);
        document["version"] = json!(VERSION);
        document["branch"] = json!(labels.branch);
        document["mean"] = json!(self.means());
        document["post_merge"] = json!(false);
        document["accepted"] = json!(false);
        // Among the records that may be a baseline, the one with the latest `since` wins.
        document["since"] = json!(self.started);
        document
    }

    /// The mean of each metric, for dashboards.
    fn means(&self) -> BTreeMap<String, f64> {
        let mut means = BTreeMap::new();
        for (name, metric) in &self.metrics {
            // OpenSearch would read a dot in a field's name as a path into an object.
            let field = name.replace(|character: char| !character.is_alphanumeric(), "_");
            means.insert(field, mean(&metric.measured.samples));
        }
        means
    }
}

impl UploadLabels {
    /// The fields that this upload sets, whether or not the record is already in the index.
    fn updated_fields(&self, id: &str) -> Map<String, Value> {
        let mut fields = Map::new();
        fields.insert("id".into(), json!(id));
        if self.post_merge {
            fields.insert("post_merge".into(), json!(true));
        }
        if let Some(accepted_at) = self.accepted_at {
            fields.insert("accepted".into(), json!(true));
            fields.insert("since".into(), json!(accepted_at.to_string()));
        }
        fields
    }
}

/// The value of [`Metric::baseline`] for one metric of a benchmark.
fn baseline_to_keep(benchmark: &Benchmark, case: &str, metric: &str) -> Option<Vec<f64>> {
    let compared = benchmark
        .comparisons
        .iter()
        .find(|compared| compared.case == case && compared.metric == metric)?;
    if compared.verdict == comparison::MetricVerdict::Improved {
        return None;
    }
    let base = compared.base.as_ref()?;
    Some(base.samples.clone())
}
