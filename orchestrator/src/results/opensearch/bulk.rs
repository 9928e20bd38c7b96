//! Stores records with bulk requests.
//!
//! A bulk request gets status 200 even if every record in it is refused, so the status of each
//! record must be checked.

use serde::Deserialize;
use serde_json::Value;

use super::index::{Index, RETRIES, describe_error, is_transient};
use super::record::{Record, UploadLabels};
use crate::error::{Error, Result};
use crate::host::http::TryError;
use crate::host::text::one_line;
use crate::project::config::opensearch::OpenSearch;

const BATCH_SIZE: usize = 200;
const MAX_REFUSALS_SHOWN: usize = 5;

// The HTTP status of one record in a bulk response.
const UPDATED: u16 = 200;
const CREATED: u16 = 201;
/// Another upload of the same run changed the record at the same moment.
const CONFLICT: u16 = 409;

#[derive(Deserialize)]
struct BulkResponse {
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    update: UpdateResult,
}

#[derive(Deserialize)]
struct UpdateResult {
    status: u16,
    #[serde(default)]
    error: Value,
}

/// What has become of the records that were sent so far.
#[derive(Default)]
struct Tally {
    /// How many records the index did not have before.
    new_count: usize,
    /// A line for each record that the index refused.
    refusals: Vec<String>,
}

/// Why some records of a batch are not in the index yet.
#[derive(Debug)]
enum BatchError {
    RequestFailed(Error),
    /// A line for each record that was refused for a reason that may be temporary.
    RecordsRefused(Vec<String>),
}

/// Stores the records, and returns how many of them were new. Creates the index if needed.
///
/// A record that is refused does not hold back the others, but makes the result an error.
pub fn store_records(
    config: &OpenSearch,
    records: &[Record],
    labels: &UploadLabels,
) -> Result<usize> {
    let index = Index::new(config)?;
    if !index.exists()? {
        index.create()?;
    }
    let mut tally = Tally::default();
    for batch in records.chunks(BATCH_SIZE) {
        store_batch(&index, batch, labels, &mut tally)?;
    }
    if tally.refusals.is_empty() {
        return Ok(tally.new_count);
    }

    let summary = index.fault(&format!(
        "it refused {} of {} records, and has the rest",
        tally.refusals.len(),
        records.len()
    ));
    tally.refusals.truncate(MAX_REFUSALS_SHOWN);
    let examples = tally.refusals.join("\n  ");
    Err(Error::Machine(format!(
        "{}\n  {examples}",
        summary.message()
    )))
}

/// Stores one batch. Each retry sends only the records that are still missing.
fn store_batch(
    index: &Index,
    batch: &[Record],
    labels: &UploadLabels,
    tally: &mut Tally,
) -> Result<()> {
    let mut pending: Vec<&Record> = batch.iter().collect();
    let stored = RETRIES.run(|| {
        let sent = std::mem::take(&mut pending);
        let results = send(index, &sent, labels).map_err(BatchError::RequestFailed)?;
        let mut transient_refusals = Vec::new();
        for (record, result) in sent.into_iter().zip(results) {
            match result.status {
                CREATED => tally.new_count += 1,
                UPDATED => {}
                status if status == CONFLICT || is_transient(status) => {
                    pending.push(record);
                    transient_refusals.push(describe_refusal(record, &result));
                }
                _ => tally.refusals.push(describe_refusal(record, &result)),
            }
        }
        if pending.is_empty() {
            return Ok(());
        }
        let error = BatchError::RecordsRefused(transient_refusals);
        Err(TryError::Transient(error))
    });
    match stored {
        Ok(()) => {}
        Err(BatchError::RecordsRefused(refusals)) => tally.refusals.extend(refusals),
        Err(BatchError::RequestFailed(error)) => return Err(error),
    }
    Ok(())
}

/// Sends one bulk request, and returns the result for each record, in the same order.
fn send(index: &Index, records: &[&Record], labels: &UploadLabels) -> Result<Vec<UpdateResult>> {
    let body: String = records
        .iter()
        .map(|record| record.bulk_lines(labels))
        .collect();
    // The refresh makes the records searchable at once, so that the next run's gate finds them.
    let BulkResponse { items } = index.post("/_bulk?refresh=true", &body)?;
    if items.len() != records.len() {
        return Err(index.fault(&format!(
            "it answered for {} of {} records",
            items.len(),
            records.len()
        )));
    }
    Ok(items.into_iter().map(|item| item.update).collect())
}

fn describe_refusal(record: &Record, result: &UpdateResult) -> String {
    let cause = describe_error(result.status, &result.error);
    format!("{}: {}", one_line(&record.case), one_line(&cause))
}
