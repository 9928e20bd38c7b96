//! Bulk requests, which answer 200 even where they refuse every record.

use serde::Deserialize;
use serde_json::Value;

use super::index::{Index, TRIES, back_off, explain, is_passing};
use super::record::{Origin, Record};
use crate::error::{Error, Result};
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
    let (mut new, mut refused) = (0, Vec::new());
    for batch in records.chunks(BATCH) {
        let mut waiting = Vec::from_iter(batch);
        for attempt in 1..=TRIES {
            for (record, outcome) in send(&index, std::mem::take(&mut waiting), origin)? {
                match outcome.status {
                    201 => new += 1,
                    200 => {}
                    // 409: another upload of this run changed the record at the same moment.
                    status if attempt < TRIES && (status == 409 || is_passing(status)) => {
                        waiting.push(record)
                    }
                    status => refused.push(format!(
                        "{}: {}",
                        one_line(&record.case),
                        one_line(&explain(status, &outcome.error))
                    )),
                }
            }
            if waiting.is_empty() {
                break;
            }
            back_off(attempt);
        }
    }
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
