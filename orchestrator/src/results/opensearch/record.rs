//! A document of the index: one case of one run. Later releases must read it: add fields, change none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::host::hash::sha256;
use crate::project::metrics::Series;
use crate::results::perf::compare::Verdict as Judged;
use crate::results::perf::sampling::Benchmark;
use crate::results::perf::statistics::mean;
use crate::results::verdict::{Report, Verdict};

pub const VERSION: u32 = 1;

/// What the uploader says about a run.
pub struct Origin {
    pub branch: Option<String>,
    pub post_merge: bool,
    /// The moment at which it became the baseline.
    pub accepted: Option<jiff::Timestamp>,
}

#[derive(Serialize)]
pub struct Record {
    hardware: String,
    test: String,
    pub case: String,
    stage: String,
    commit: Option<String>,
    /// RFC 3339.
    started: String,
    /// Fit to become a baseline without anybody accepting it.
    green: bool,
    metrics: BTreeMap<String, Metric>,
}

#[derive(Serialize, Deserialize)]
pub struct Metric {
    #[serde(flatten)]
    pub measured: Series,
    /// The samples that it was compared with, unless it improved on them. They stay the baseline until somebody
    /// accepts a result, or slowdowns within the tolerance would add up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Vec<f64>>,
}

impl Metric {
    fn of(benchmark: &Benchmark, case: &str, name: &str, measured: Series) -> Self {
        let comparison = benchmark
            .comparisons
            .iter()
            .find(|one| one.case == case && one.metric == name);
        let base = comparison
            .filter(|one| one.verdict != Judged::Improved)
            .and_then(|one| one.base.as_ref());
        Self {
            measured,
            baseline: base.map(|base| base.samples.clone()),
        }
    }
}

impl Record {
    pub fn of(benchmark: &Benchmark, report: &Report, started: &str) -> Vec<Self> {
        let mut records = Vec::new();
        for (case, measured) in benchmark.measured() {
            let metric = |(name, series): (String, Series)| {
                (name.clone(), Metric::of(benchmark, &case, &name, series))
            };
            let metrics = measured.into_iter().map(metric).collect();
            records.push(Self {
                hardware: benchmark.hardware.clone(),
                test: benchmark.test.clone(),
                case,
                stage: report.stage.clone(),
                commit: report.commit.clone(),
                started: started.to_owned(),
                // A soft regression leaves its run green, too.
                green: benchmark.is_clear() && report.verdict == Verdict::Passed && !report.dirty,
                metrics,
            });
        }
        records
    }

    /// The two lines of a bulk request. A record that is there already only gains the marks of this upload.
    pub fn bulk_lines(&self, origin: &Origin) -> String {
        let identity = json!([
            self.hardware,
            self.case,
            self.stage,
            self.commit,
            self.started,
            origin.branch
        ]);
        let id = sha256(identity.to_string().as_bytes())[..32].to_owned();
        let mut marks = json!({"id": id});
        if origin.post_merge {
            marks["post_merge"] = true.into();
        }
        if let Some(moment) = origin.accepted {
            (marks["accepted"], marks["since"]) = (true.into(), moment.to_string().into());
        }
        let added = json!({
            "version": VERSION, "branch": origin.branch, "mean": self.means(),
            "post_merge": false, "accepted": false, "since": self.started,
        });
        let mut whole = json!(self);
        for (key, value) in [&added, &marks]
            .into_iter()
            .filter_map(Value::as_object)
            .flatten()
        {
            whole[key] = value.clone();
        }
        format!(
            "{}\n{}\n",
            json!({"update": {"_id": id}}),
            json!({"doc": marks, "upsert": whole})
        )
    }

    /// For dashboards. A dot in a field's name would make it an object.
    fn means(&self) -> BTreeMap<String, f64> {
        let field = |name: &str| name.replace(|c: char| !c.is_alphanumeric(), "_");
        self.metrics
            .iter()
            .map(|(name, metric)| (field(name), mean(&metric.measured.samples)))
            .collect()
    }
}

const FIELDS: [(&str, &[&str]); 4] = [
    (
        "keyword",
        &[
            "id", "hardware", "test", "case", "stage", "commit", "branch",
        ],
    ),
    ("boolean", &["green", "post_merge", "accepted"]),
    ("date", &["started", "since"]),
    ("integer", &["version"]),
];

fn fields() -> impl Iterator<Item = (&'static str, &'static str)> {
    FIELDS
        .into_iter()
        .flat_map(|(kind, names)| names.iter().map(move |name| (*name, kind)))
}

pub fn mappings() -> Value {
    let mut properties = json!({"metrics": {"type": "object", "enabled": false}});
    fields().for_each(|(name, kind)| properties[name] = json!({"type": kind}));
    let means = json!({"means": {"path_match": "mean.*", "mapping": {"type": "double"}}});
    json!({"dynamic_templates": [means], "properties": properties})
}

pub fn fits(mappings: &Value) -> bool {
    fields().all(|(name, kind)| mappings["properties"][name]["type"] == kind)
}
