//! The result of `bisect`, as JSON and as text.

use serde::Serialize;

use crate::host::text::one_line;
use crate::run::replay::analysis::search::SearchResult;
use crate::run::replay::analysis::suspects::Suspects;

const VERSION: u32 = 1;

/// The document that `bisect --json` prints.
#[derive(Serialize)]
pub struct BisectResult {
    version: u32,
    test: String,
    pub finding: Finding,
    /// The tests and imports after which the test fails, in the order in which they ran.
    culprits: Vec<Culprit>,
    /// The names of the culprits that are imported files.
    imports: Vec<String>,
    /// How many times the test was run.
    pub(super) trials: usize,
    /// The command that repeats the smallest trial that failed.
    pub(super) command: Option<String>,
    /// Why the test failed in that trial.
    #[serde(skip)]
    pub(super) failure_reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// The test fails after the culprits, and not alone.
    Found,
    FailsAlone,
    /// The test does not fail here, even after all suspects.
    NotReproduced,
    /// The test did not fail in the earlier run, so nothing was run.
    DidNotFail,
    /// The same trial gave two different results.
    Unsteady,
}

/// In JSON, a culprit is just its name.
#[derive(Serialize)]
#[serde(transparent)]
struct Culprit {
    /// A test's id, or an imported file.
    name: String,
    #[serde(skip)]
    is_import: bool,
    /// The culprit ran in the same process as the failed test.
    #[serde(skip)]
    is_in_same_process: bool,
}

impl BisectResult {
    pub(super) fn new(test: &str, finding: Finding) -> Self {
        Self {
            version: VERSION,
            test: test.to_owned(),
            finding,
            culprits: Vec::new(),
            imports: Vec::new(),
            trials: 0,
            command: None,
            failure_reason: None,
        }
    }

    pub(super) fn of_search(test: &str, search: SearchResult, suspects: &Suspects) -> Self {
        let numbers = match search {
            SearchResult::Culprits(numbers) => numbers,
            SearchResult::FailsAlone => return Self::new(test, Finding::FailsAlone),
            SearchResult::NeverFails => return Self::new(test, Finding::NotReproduced),
            SearchResult::Inconsistent => return Self::new(test, Finding::Unsteady),
        };
        let mut result = Self::new(test, Finding::Found);
        for suspect in suspects.in_order(&numbers) {
            if suspect.is_import() {
                result.imports.push(suspect.name().to_owned());
            }
            result.culprits.push(Culprit {
                name: suspect.name().to_owned(),
                is_import: suspect.is_import(),
                is_in_same_process: suspects.is_in_same_process(&suspect),
            });
        }
        result
    }

    /// The result as lines of text for people.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("{} {}", self.test, self.describe_finding())];
        lines.extend(self.culprits.iter().map(Culprit::line));
        if let Some(reason) = &self.failure_reason {
            lines.push(format!("the failure: {}", one_line(reason)));
        }
        if let Some(command) = &self.command {
            lines.push(format!("to see it: {command}"));
        }
        lines
    }

    /// Completes a sentence that begins with the test's id.
    fn describe_finding(&self) -> &'static str {
        match self.finding {
            Finding::Found if self.culprits.len() == 1 => "fails after:",
            Finding::Found => "fails after all of these:",
            Finding::FailsAlone => "fails alone, so no earlier test is to blame",
            Finding::NotReproduced => "does not fail here, alone or after all that came before it",
            Finding::DidNotFail => "did not fail in that run, so there is nothing to look for",
            Finding::Unsteady => {
                "both passes and fails after the same tests: it is flaky, or state outlives a trial"
            }
        }
    }
}

impl Culprit {
    fn line(&self) -> String {
        let mut line = if self.is_import {
            format!("  merely importing {}", self.name)
        } else {
            format!("  {}", self.name)
        };
        if !self.is_in_same_process {
            line.push_str(" (in an earlier process)");
        }
        line
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_json_is_as_the_manual_describes_it() {
        let mut result = BisectResult::new("b.py::test_y", Finding::Found);
        result.culprits.push(Culprit {
            name: "a.py::test_x".into(),
            is_import: false,
            is_in_same_process: true,
        });
        result.failure_reason = Some("only for the text".into());
        let expected = json!({
            "version": 1,
            "test": "b.py::test_y",
            "finding": "found",
            "culprits": ["a.py::test_x"],
            "imports": [],
            "trials": 0,
            "command": null,
        });
        assert_eq!(json!(result), expected);

        assert_eq!(json!(Finding::FailsAlone), "fails_alone");
        assert_eq!(json!(Finding::NotReproduced), "not_reproduced");
        assert_eq!(json!(Finding::DidNotFail), "did_not_fail");
        assert_eq!(json!(Finding::Unsteady), "unsteady");
    }
}
