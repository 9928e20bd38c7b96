//! Bulk requests, which answer 200 even where they refuse every record.

use serde::Deserialize;
use serde_json::Value;

use super::index::{Index, RETRIES, explain, is_passing};
use super::record::{Origin, Record};
use crate::error::{Error, Result};
use crate::host::http::TryError;
use crate::project::config::opensearch::OpenSearch;
use crate::results::report::one_line;

const BATCH: usize = 200;
const REFUSALS_SHOWN: usize = 5;

#[derive(Deserialize)]
struct Answer {
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    update: Outcome,
}

#[derive(Deserialize)]
struct Outcome {
    status: u16,
    #[serde(default)]
    error: Value,
}

/// Returns how many records were new. One that is refused does not hold back the others.
pub fn upload(config: &OpenSearch, records: &[Record], origin: &Origin) -> Result<usize> {
    let index = Index::new(config)?;
    if !index.exists()? {
        index.create()?;
    }
    let mut tally = Tally::default();
    for batch in records.chunks(BATCH) {
        upload_batch(&index, batch, origin, &mut tally)?;
    }
    let Tally { new, refused } = tally;
    if refused.is_empty() {
        return Ok(new);
    }
    let (count, shown) = (
        refused.len(),
        refused[..refused.len().min(REFUSALS_SHOWN)].join("\n  "),
    );
    let fault = index.fault(&format!(
        "it refused {count} of {} records, and has the rest",
        records.len()
    ));
    Err(Error::Machine(format!("{}\n  {shown}", fault.message())))
}

#[derive(Default)]
struct Tally {
    /// How many records the index did not have before.
    new: usize,
    /// A line for each record that the index refused.
    refused: Vec<String>,
}

/// Why a batch is not all in the index yet.
#[derive(Debug)]
enum Unfinished {
    RequestFailed(Error),
    /// A line for each record that was refused for a reason that may pass.
    Refused(Vec<String>),
}

/// Each retry sends only the records that are still missing.
fn upload_batch(index: &Index, batch: &[Record], origin: &Origin, tally: &mut Tally) -> Result<()> {
    let mut waiting: Vec<_> = batch.iter().collect();
    let uploaded = RETRIES.run(|| {
        let outcomes =
            send(index, std::mem::take(&mut waiting), origin).map_err(Unfinished::RequestFailed)?;
        let mut refused_for_now = Vec::new();
        for (record, outcome) in outcomes {
            let refusal = || {
                format!(
                    "{}: {}",
                    one_line(&record.case),
                    one_line(&explain(outcome.status, &outcome.error))
                )
            };
            match outcome.status {
                201 => tally.new += 1,
                200 => {}
                // 409: another upload of this run changed the record at the same moment.
                status if status == 409 || is_passing(status) => {
                    waiting.push(record);
                    refused_for_now.push(refusal());
                }
                _ => tally.refused.push(refusal()),
            }
        }
        if waiting.is_empty() {
            Ok(())
        } else {
            Err(TryError::Transient(Unfinished::Refused(refused_for_now)))
        }
    });
    match uploaded {
        Ok(()) => {}
        Err(Unfinished::Refused(lines)) => tally.refused.extend(lines),
        Err(Unfinished::RequestFailed(error)) => return Err(error),
    }
    Ok(())
}

fn send<'r>(
    index: &Index,
    records: Vec<&'r Record>,
    origin: &Origin,
) -> Result<Vec<(&'r Record, Outcome)>> {
    let body: String = records
        .iter()
        .map(|record| record.bulk_lines(origin))
        .collect();
    // The next run's gate must find them.
    let Answer { items } = index.post("/_bulk?refresh=true", &body)?;
    if items.len() != records.len() {
        return Err(index.fault(&format!(
            "it answered for {} of {} records",
            items.len(),
            records.len()
        )));
    }
    Ok(records
        .into_iter()
        .zip(items.into_iter().map(|item| item.update))
        .collect())
}
