//! The newest record of each case that may be its baseline. The server picks them, so history costs no transfer.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::index::Index;
use super::record::{Metric, VERSION};
use crate::error::{Result, refuse_newer};
use crate::project::config::opensearch::{Baseline, OpenSearch};
use crate::project::metrics::{Cases, Series};

const PAGE: usize = 200;

#[derive(Deserialize)]
struct Answer {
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

#[derive(Deserialize)]
struct Page {
    after_key: Option<Value>,
    buckets: Vec<Value>,
}

#[derive(Deserialize)]
struct Stored {
    test: String,
    case: String,
    since: String,
    accepted: bool,
    metrics: BTreeMap<String, Metric>,
}

/// Empty where nothing was uploaded yet; an answer that may lack a case is a fault.
pub fn baseline(config: &OpenSearch, hardware: &str) -> Result<Cases> {
    let index = Index::new(config)?;
    let records = if index.exists()? {
        search(&index, query(config, hardware))?
    } else {
        BTreeMap::new()
    };
    // A case that its test no longer reports must not outlive the test's next baseline.
    let mut tests: BTreeMap<String, BTreeMap<jiff::Timestamp, Cases>> = BTreeMap::new();
    for Stored {
        test,
        case,
        since,
        accepted,
        metrics,
    } in records.into_values()
    {
        let since = since
            .parse()
            .map_err(|cause| index.fault(&format!("`since` of {case} cannot be read: {cause}")))?;
        let metrics = metrics
            .into_iter()
            .map(|(name, metric)| (name, to_compare_with(metric, accepted)))
            .collect();
        tests
            .entry(test)
            .or_default()
            .entry(since)
            .or_default()
            .insert(case, metrics);
    }
    Ok(tests
        .into_values()
        .filter_map(|runs| runs.into_values().next_back())
        .flatten()
        .collect())
}

fn to_compare_with(Metric { measured, baseline }: Metric, accepted: bool) -> Series {
    match baseline {
        Some(samples) if !accepted => Series {
            samples,
            ..measured
        },
        _ => measured,
    }
}

fn search(index: &Index, mut query: Value) -> Result<BTreeMap<String, Stored>> {
    let mut cases = BTreeMap::new();
    loop {
        let answer: Answer = index.post(
            "/_search?allow_partial_search_results=false",
            &query.to_string(),
        )?;
        let Shards { total, successful } = answer.shards;
        if successful < total {
            return Err(index.fault(&format!(
                "its answer is partial: {successful} of {total} shards answered"
            )));
        }
        if answer.timed_out || answer.terminated_early {
            return Err(index.fault("its answer is partial: the search was cut short"));
        }
        let page = answer.aggregations.cases;
        if page.buckets.is_empty() {
            return Ok(cases);
        }
        for bucket in &page.buckets {
            let stored = read(index, &bucket["newest"]["hits"]["hits"][0]["_source"])?;
            if cases.insert(stored.case.clone(), stored).is_some() {
                return Err(index.fault("it sent a page twice"));
            }
        }
        let after = page
            .after_key
            .ok_or_else(|| index.fault("its answer is partial: it names no next page"))?;
        query["aggs"]["cases"]["composite"]["after"] = after;
    }
}

fn read(index: &Index, source: &Value) -> Result<Stored> {
    refuse_newer(
        format!("the baseline of {} in OpenSearch", source["case"]),
        source["version"].as_u64(),
        VERSION,
    )?;
    Stored::deserialize(source).map_err(|cause| {
        index.fault(&format!(
            "the record of {} cannot be read: {cause}",
            source["case"]
        ))
    })
}

fn query(config: &OpenSearch, hardware: &str) -> Value {
    let is = |field: &str, value: Value| json!({"term": {field: value}});
    let mut eligible = vec![is("accepted", true.into())];
    if config.baseline == Baseline::PostMerge {
        eligible.push(
            json!({"bool": {"filter": [is("post_merge", true.into()), is("green", true.into())]}}),
        );
    }
    let place = [
        is("hardware", hardware.into()),
        is("branch", config.branch.as_str().into()),
    ];
    json!({
        "size": 0,
        "track_total_hits": true,
        "query": {"bool": {"filter": place, "should": eligible, "minimum_should_match": 1}},
        "aggs": {"cases": {
            "composite": {"size": PAGE, "sources": [{"case": {"terms": {"field": "case"}}}]},
            "aggs": {"newest": {"top_hits": {"size": 1, "sort": [{"since": "desc"}, {"id": "asc"}]}}},
        }},
    })
}
