//! Parses a file with one test id per line, such as the output of `pytest --collect-only -q`.

use indexmap::IndexSet;
use regex::Regex;

use crate::error::Diagnostic;
use crate::project::syntax::source::Source;

/// The last line of pytest's output.
const SUMMARY: &str = r"^(no tests|[\d/]+ tests?) (collected|ran)\b.* in \d";
/// Lines that `--collect-only` prints without `-q`, or with `-qq`.
const WRONG_VERBOSITY: &str =
    r"^(=+ test session starts =+|<(Dir|Package|Module) .*>|[^:]+\.py: \d+)$";
/// The starts of the messages with which pytest and Python report a fatal error.
const FATAL_ERROR: &str = concat!(
    r"^(!!!|INTERNALERROR>|ERROR[: ]|Exit: |ImportError while loading conftest",
    r"|Traceback \(most recent call last\)|Fatal Python error|\d+ errors? in \d)"
);
const COLLECT_AGAIN: &str = "fix the errors that pytest printed, and collect again";

/// Returns the ids in their order, without duplicates. pytest's colours, summary and warnings are
/// left out.
pub fn parse(file_name: &str, text: &str) -> Result<Vec<String>, Diagnostic> {
    let patterns = Patterns::new();
    let plain_text = console::strip_ansi_codes(text);
    let source = Source::new(file_name, &plain_text);
    let mut ids = IndexSet::new();
    // A banner such as `=== warnings summary ===` starts a section that runs to pytest's summary.
    let mut open_banner_line = None;
    for (line_number, raw_line) in source.lines() {
        patterns.check_line(&source, line_number, raw_line)?;
        // Files that were joined with `cat` each bring their own byte-order mark.
        let line = raw_line.trim_start_matches('\u{feff}').trim();
        if patterns.summary.is_match(line) {
            open_banner_line = None;
        } else if line.starts_with("===") {
            open_banner_line.get_or_insert(line_number);
        } else if open_banner_line.is_none() && !line.is_empty() {
            ids.insert(line);
        }
    }

    if let Some(line_number) = open_banner_line {
        let message = "this is no test id, and no summary from pytest follows it";
        let help = "give one id a line, or all that `pytest --collect-only -q` prints";
        return Err(source.error(line_number, message).help(help));
    }
    if ids.is_empty() {
        let message = "holds no test id, as when pytest has died or has found no test";
        return Err(source.error(0, message).help(COLLECT_AGAIN));
    }
    Ok(ids.into_iter().map(str::to_owned).collect())
}

struct Patterns {
    summary: Regex,
    wrong_verbosity: Regex,
    fatal_error: Regex,
}

impl Patterns {
    fn new() -> Self {
        let compile = |pattern| Regex::new(pattern).expect("the pattern is valid");
        Self {
            summary: compile(SUMMARY),
            wrong_verbosity: compile(WRONG_VERBOSITY),
            fatal_error: compile(FATAL_ERROR),
        }
    }

    /// Fails if the line shows that the file is not a complete list of ids.
    fn check_line(&self, source: &Source, number: u32, raw_line: &str) -> Result<(), Diagnostic> {
        let line = raw_line.trim();
        if self.wrong_verbosity.is_match(line) {
            let message = "this is pytest's output, but not its list of ids";
            let help = "use `pytest --collect-only -q`; a -v or -q in addopts counts too";
            return Err(source.error(number, message).help(help));
        }
        if line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>") {
            let error = source.error(number, "a merge-conflict marker");
            return Err(error.help("finish the merge"));
        }
        // The untrimmed line is matched, because the indented text of a warning may be anything.
        let is_fatal_error = self.fatal_error.is_match(raw_line);
        let is_summary_with_errors = self.summary.is_match(line) && line.contains(" error");
        if is_fatal_error || is_summary_with_errors {
            let message =
                "pytest could not collect every file, so tests are missing from these ids";
            return Err(source.error(number, message).help(COLLECT_AGAIN));
        }
        Ok(())
    }
}
