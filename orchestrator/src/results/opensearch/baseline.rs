//! Fetches baselines: for each case, the newest record that is eligible to be one.
//!
//! The server picks those records, so a long history does not make the response larger.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::index::Index;
use super::record::{Metric, VERSION};
use crate::error::{Result, refuse_newer};
use crate::project::config::opensearch::{Baseline, OpenSearch};
use crate::project::metrics::{Cases, Series};

const CASES_PER_PAGE: usize = 200;

#[derive(Deserialize)]
struct SearchResponse {
    timed_out: bool,
    #[serde(default)]
    terminated_early: bool,
    #[serde(rename = "_shards")]
    shards: Shards,
    aggregations: Aggregations,
}

#[derive(Deserialize)]
struct Shards {
    total: u32,
    successful: u32,
}

#[derive(Deserialize)]
struct Aggregations {
    cases: Page,
}

/// One page of a composite aggregation, with a bucket for each case.
#[derive(Deserialize)]
struct Page {
    /// Where the next page starts.
    after_key: Option<Value>,
    buckets: Vec<Value>,
}

/// The fields of a document that a baseline needs.
#[derive(Deserialize)]
struct StoredRecord {
    test: String,
    case: String,
    /// When the record was accepted, or else when its part started.
    since: String,
    accepted: bool,
    metrics: BTreeMap<String, Metric>,
}

/// Fetches the baseline of every test on this hardware. It is empty if nothing was uploaded yet.
///
/// A response that may lack a case is a machine fault.
pub fn fetch_baseline(config: &OpenSearch, hardware: &str) -> Result<Cases> {
    let index = Index::new(config)?;
    if !index.exists()? {
        return Ok(Cases::new());
    }
    let records = fetch_all_pages(&index, newest_records_query(config, hardware))?;

    // Each test keeps only the cases of its newest run. Otherwise, a case that the test no longer
    // reports would stay in the baseline for ever.
    let mut runs_by_test: BTreeMap<String, BTreeMap<Timestamp, Cases>> = BTreeMap::new();
    for record in records.into_values() {
        let since = record.since.parse().map_err(|cause| {
            let case = &record.case;
            index.fault(&format!("`since` of {case} cannot be read: {cause}"))
        })?;
        let metrics = record.baseline_metrics();
        let runs = runs_by_test.entry(record.test).or_default();
        runs.entry(since).or_default().insert(record.case, metrics);
    }
    let mut baseline = Cases::new();
    for mut runs in runs_by_test.into_values() {
        if let Some((_, newest_cases)) = runs.pop_last() {
            baseline.extend(newest_cases);
        }
    }
    Ok(baseline)
}

impl StoredRecord {
    /// The samples to compare new results with.
    ///
    /// A record that nobody accepted passes on the baseline that it was itself compared with.
    fn baseline_metrics(&self) -> BTreeMap<String, Series> {
        let mut metrics = BTreeMap::new();
        for (name, metric) in &self.metrics {
            let mut series = metric.measured.clone();
            if !self.accepted
                && let Some(earlier_baseline) = &metric.baseline
            {
                series.samples = earlier_baseline.clone();
            }
            metrics.insert(name.clone(), series);
        }
        metrics
    }
}

/// Runs the query page by page, and returns the record of each case.
fn fetch_all_pages(index: &Index, mut query: Value) -> Result<BTreeMap<String, StoredRecord>> {
    let mut by_case = BTreeMap::new();
    loop {
        let page = fetch_page(index, &query)?;
        if page.buckets.is_empty() {
            return Ok(by_case);
        }
        for bucket in &page.buckets {
            let record = parse_record(index, &bucket["newest"]["hits"]["hits"][0]["_source"])?;
            if by_case.insert(record.case.clone(), record).is_some() {
                return Err(index.fault("it sent a page twice"));
            }
        }
        let Some(after_key) = page.after_key else {
            return Err(index.fault("its answer is partial: it names no next page"));
        };
        query["aggs"]["cases"]["composite"]["after"] = after_key;
    }
}

/// Fetches one page, and checks that the server searched the whole index for it.
fn fetch_page(index: &Index, query: &Value) -> Result<Page> {
    let route = "/_search?allow_partial_search_results=false";
    let response: SearchResponse = index.post(route, &query.to_string())?;
    let Shards { total, successful } = response.shards;
    if successful < total {
        return Err(index.fault(&format!(
            "its answer is partial: {successful} of {total} shards answered"
        )));
    }
    if response.timed_out || response.terminated_early {
        return Err(index.fault("its answer is partial: the search was cut short"));
    }
    Ok(response.aggregations.cases)
}

fn parse_record(index: &Index, document: &Value) -> Result<StoredRecord> {
    let case = &document["case"];
    refuse_newer(
        format!("the baseline of {case} in OpenSearch"),
        document["version"].as_u64(),
        VERSION,
    )?;
    StoredRecord::deserialize(document)
        .map_err(|cause| index.fault(&format!("the record of {case} cannot be read: {cause}")))
}

/// The query for the first page of the newest eligible record of each case.
fn newest_records_query(config: &OpenSearch, hardware: &str) -> Value {
    // A record must meet all of the `required` conditions, and one of the `eligible` ones.
    let required = [
        field_equals("hardware", hardware),
        field_equals("branch", config.branch.as_str()),
    ];
    let mut eligible = vec![field_equals("accepted", true)];
    if config.baseline == Baseline::PostMerge {
        let green_after_merge = [
            field_equals("post_merge", true),
            field_equals("green", true),
        ];
        eligible.push(json!({"bool": {"filter": green_after_merge}}));
    }
    let by_case = json!({
        "size": CASES_PER_PAGE,
        "sources": [{"case": {"terms": {"field": "case"}}}],
    });
    let newest = json!({"top_hits": {"size": 1, "sort": [{"since": "desc"}, {"id": "asc"}]}});
    json!({
        "size": 0,
        "track_total_hits": true,
        "query": {"bool": {"filter": required, "should": eligible, "minimum_should_match": 1}},
        "aggs": {"cases": {"composite": by_case, "aggs": {"newest": newest}}},
    })
}

fn field_equals(field: &str, value: impl Into<Value>) -> Value {
    json!({"term": {field: value.into()}})
}
