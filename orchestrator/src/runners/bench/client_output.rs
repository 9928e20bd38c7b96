//! Parses the `Label: NUMBER` lines that a benchmark's client prints.

use std::collections::HashMap;

use super::labels::{ACCEPTANCE_LENGTH, E2EL, FAILED_REQUESTS, SUCCESSFUL_REQUESTS};

/// The numbers that one run of a client has printed.
pub struct ClientOutput {
    /// The key is the label in lower case. If a label was printed twice, the last number counts.
    numbers: HashMap<String, f64>,
}

impl ClientOutput {
    pub fn parse(output: &str) -> Self {
        let text = console::strip_ansi_codes(output).to_lowercase();
        // vLLM and SGLang have their own spellings of some of TensorRT-LLM's labels.
        let acceptance_length = format!("{}:", ACCEPTANCE_LENGTH.to_lowercase());
        let text = text
            .replace("e2e latency", "e2el")
            .replace("acceptance length:", &acceptance_length)
            .replace("accept length:", &acceptance_length);
        let numbers = text.split(['\n', '\r']).filter_map(parse_line).collect();
        Self { numbers }
    }

    /// The number that was printed under a label, in any letter case.
    pub fn number(&self, label: &str) -> Option<f64> {
        self.numbers.get(&label.to_lowercase()).copied()
    }

    /// Whether any statistic of the end-to-end latency was printed.
    pub fn has_e2el(&self) -> bool {
        let e2el = E2EL.to_lowercase();
        self.numbers.keys().any(|label| label.contains(&e2el))
    }

    /// Fails if any request has failed. The error completes the phrase "the client ...".
    ///
    /// `benchmark_serving` exits with 0 however many requests failed, and its older versions print
    /// only how many succeeded. If `expected_requests` is unknown, at least one must succeed.
    pub fn check_requests(&self, expected_requests: Option<f64>) -> Result<(), String> {
        let expected = expected_requests.unwrap_or(1.0);
        let succeeded = self.number(SUCCESSFUL_REQUESTS);
        let failure_counts = [
            self.number(FAILED_REQUESTS),
            self.number("Total failed requests"),
            succeeded.map(|succeeded| expected - succeeded),
        ];
        let failed = failure_counts.into_iter().flatten().fold(0.0, f64::max);
        match failed {
            0.0 => Ok(()),
            1.0 => Err("had a failed request".into()),
            _ => Err(format!("had {failed} failed requests")),
        }
    }
}

/// Returns the label, with single spaces between its words, and the number.
fn parse_line(line: &str) -> Option<(String, f64)> {
    let (before_number, number) = line.rsplit_once(':')?;
    let number = number.trim().parse().ok()?;
    // A launcher or a logger may put a prefix such as `[rank0]:` in front of the label.
    let label = before_number.rsplit([':', ']']).next()?;
    let label_words: Vec<&str> = label.split_whitespace().collect();
    Some((label_words.join(" "), number))
}
