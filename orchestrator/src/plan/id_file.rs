//! A file of test ids, one a line, as `pytest --collect-only -q` prints them.

use indexmap::IndexSet;
use regex::Regex;

use crate::error::Diagnostic;
use crate::project::syntax::source::Source;

const SUMMARY: &str = r"^(no tests|[\d/]+ tests?) (collected|ran)\b.* in \d";
/// What `--collect-only` prints with no `-q`, and with two.
const NOT_IDS: &str = r"^(=+ test session starts =+|<(Dir|Package|Module) .*>|[^:]+\.py: \d+)$";
/// How pytest and Python begin to say that they gave up.
const GAVE_UP: &str = concat!(
    r"^(!!!|INTERNALERROR>|ERROR[: ]|Exit: |ImportError while loading conftest",
    r"|Traceback \(most recent call last\)|Fatal Python error|\d+ errors? in \d)"
);
const COLLECT_AGAIN: &str = "fix the errors that pytest printed, and collect again";

/// The ids in their order, each once. pytest's colours, summary and warnings are left out.
pub fn parse(file_name: &str, text: &str) -> Result<Vec<String>, Diagnostic> {
    let [summary, not_ids, gave_up] = [SUMMARY, NOT_IDS, GAVE_UP]
        .map(|pattern| Regex::new(pattern).expect("the pattern is valid"));
    let mut ids = IndexSet::new();
    // A banner such as `=== warnings summary ===`, whose section runs to pytest's last line.
    let mut banner = None;
    let plain = console::strip_ansi_codes(text);
    let source = Source::new(file_name, &plain);
    for (number, written) in source.lines() {
        let line = written.trim();
        // The text of a warning is indented, and may say anything.
        let is_incomplete =
            gave_up.is_match(written) || summary.is_match(line) && line.contains(" error");
        if not_ids.is_match(line) {
            let error = source.error(number, "this is pytest's output, but not its list of ids");
            return Err(
                error.help("use `pytest --collect-only -q`; a -v or -q in addopts counts too")
            );
        } else if line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>") {
            return Err(source
                .error(number, "a merge-conflict marker")
                .help("finish the merge"));
        } else if is_incomplete {
            let error = source.error(
                number,
                "pytest could not collect every file, so tests are missing from these ids",
            );
            return Err(error.help(COLLECT_AGAIN));
        } else if summary.is_match(line) {
            banner = None;
        } else if line.starts_with("===") {
            banner.get_or_insert(number);
        } else if banner.is_none() && !line.is_empty() {
            ids.insert(line);
        }
    }
    if let Some(number) = banner {
        let error = source.error(
            number,
            "this is no test id, and no summary from pytest follows it",
        );
        return Err(error.help("give one id a line, or all that `pytest --collect-only -q` prints"));
    }
    if ids.is_empty() {
        let error = source.error(
            0,
            "holds no test id, as when pytest has died or has found no test",
        );
        return Err(error.help(COLLECT_AGAIN));
    }
    Ok(ids.into_iter().map(str::to_owned).collect())
}
