//! The excerpts of logs that the page embeds, and the limit on their total size.

use index_vec::IndexVec;
use serde::Serialize;

use super::indexes::QuoteIndex;
use crate::host::text::{printable, shortened};
use crate::results::journal::span::Span;
use crate::results::report::logs::LogReader;

/// One page quotes about this many bytes of output and logs at most.
const BYTES_PER_PAGE: usize = 8 << 20;
/// If an equal share would be smaller than this, the page quotes only the first logs instead.
const MIN_BYTES_PER_QUOTE: usize = 2000;

/// An excerpt of a log.
#[derive(Serialize)]
pub struct Quote {
    /// The server whose log this is, or `None` for the output of a test or a fault.
    server: Option<String>,
    /// The log's path from the stage's folder.
    file: String,
    /// `None` if the page had no room for the text.
    text: Option<String>,
}

/// Collects the spans to quote. They are read only at the end, since the room for each depends on
/// their number. Add the most important spans first, because the last ones may get no room.
#[derive(Default)]
pub struct QuoteRequests<'a> {
    requests: IndexVec<QuoteIndex, Request<'a>>,
}

struct Request<'a> {
    part: Option<&'a str>,
    server: Option<&'a str>,
    span: &'a Span,
}

impl<'a> QuoteRequests<'a> {
    /// Returns the index that the quote will have, or `None` if the span is empty.
    pub fn add(
        &mut self,
        part: Option<&'a str>,
        server: Option<&'a str>,
        span: &'a Span,
    ) -> Option<QuoteIndex> {
        if span.end <= span.start {
            return None;
        }
        Some(self.requests.push(Request { part, server, span }))
    }

    /// Reads as much of the spans as fits on a page that shows only this stage.
    pub fn read(self, logs: LogReader) -> IndexVec<QuoteIndex, Quote> {
        let budget = Budget::new(BYTES_PER_PAGE, self.requests.len());
        let mut quotes = IndexVec::with_capacity(self.requests.len());
        for (index, Request { part, server, span }) in self.requests.into_iter_enumerated() {
            let file = match part {
                Some(part) => format!("{part}/{}", span.file),
                None => span.file.clone(),
            };
            let text = budget.has_room_for(index).then(|| {
                let log = printable(&logs(part, span));
                shortened(log.trim_matches('\n'), budget.bytes_per_quote)
            });
            let server = server.map(str::to_owned);
            quotes.push(Quote { server, file, text });
        }
        quotes
    }
}

/// Shortens one stage's quotes to its equal share of a page that shows `stage_count` stages.
pub fn shrink_to_share(quotes: &mut IndexVec<QuoteIndex, Quote>, stage_count: usize) {
    let budget = Budget::new(BYTES_PER_PAGE / stage_count.max(1), quotes.len());
    for (index, quote) in quotes.iter_mut_enumerated() {
        if !budget.has_room_for(index) {
            quote.text = None;
        } else if let Some(text) = &mut quote.text {
            *text = shortened(text, budget.bytes_per_quote);
        }
    }
}

/// How a number of bytes is divided among a stage's quotes.
struct Budget {
    bytes_per_quote: usize,
    /// Only this many quotes get any text.
    max_quotes: usize,
}

impl Budget {
    fn new(total_bytes: usize, quote_count: usize) -> Self {
        let bytes_per_quote = (total_bytes / quote_count.max(1)).max(MIN_BYTES_PER_QUOTE);
        Self {
            bytes_per_quote,
            max_quotes: total_bytes / bytes_per_quote,
        }
    }

    fn has_room_for(&self, quote: QuoteIndex) -> bool {
        quote.index() < self.max_quotes
    }
}
