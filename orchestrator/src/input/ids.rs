//! A file of test ids, one a line, as `pytest --collect-only -q` prints them.

use indexmap::IndexSet;
use regex::Regex;

use super::source::Source;
use crate::error::Diagnostic;

const SUMMARY: &str = r"^(no tests|[\d/]+ tests?) collected\b.* in \d";
/// What `--collect-only` prints with no `-q`, and with two.
const NOT_IDS: &str = r"^(=+ test session starts =+|<(Dir|Package|Module) .*>|[^:]+\.py: \d+)$";

/// The ids in their order, each once. pytest's summary and warnings are left out.
pub fn parse<'a>(file_name: &str, text: &'a str) -> Result<Vec<&'a str>, Diagnostic> {
    let [summary, not_ids] = [SUMMARY, NOT_IDS].map(|pattern| Regex::new(pattern).expect("the pattern is valid"));
    let mut ids = IndexSet::new();
    // A banner such as `=== warnings summary ===`, whose section runs to pytest's last line.
    let mut banner = None;
    let source = Source::new(file_name, text);
    for (number, line) in source.lines().map(|(number, line)| (number, line.trim())) {
        let at = || source.location(number);
        if not_ids.is_match(line) {
            return Err(Diagnostic::new("this is pytest's output, but not its list of ids")
                .at(at())
                .help("use `pytest --collect-only -q`; a -v or -q in addopts counts too"));
        } else if line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>") {
            return Err(source.error(number, "a merge-conflict marker").help("finish the merge"));
        } else if summary.is_match(line) {
            if line.contains(" error") {
                return Err(Diagnostic::new(
                    "pytest could not collect every file, so tests are missing from these ids",
                )
                .at(at())
                .help("fix the errors that pytest printed, and collect again"));
            }
            banner = None;
        } else if line.starts_with("===") {
            banner.get_or_insert_with(at);
        } else if banner.is_none() && !line.is_empty() {
            ids.insert(line);
        }
    }
    match banner {
        None => Ok(ids.into_iter().collect()),
        Some(banner) => Err(Diagnostic::new("this is no test id, and no summary from pytest follows it")
            .at(banner)
            .help("give one id a line, or all that `pytest --collect-only -q` prints")),
    }
}
