//! A case from the JUnit file that a test wrote, as workers report it and reports store it.

use serde::{Deserialize, Serialize};

use super::ending::Ending;

/// One `testcase` element. It is shown with its test, and is never planned, waived or retried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JunitCase {
    /// The element's `classname`, which may be empty.
    pub class: String,
    pub name: String,
    /// `Passed`, `Failed` or `Skipped`.
    pub outcome: Ending,
    pub duration_s: f64,
    /// Why the case failed or skipped, in one line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The start and end of a failed case's traceback and output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

impl JunitCase {
    /// The class and the name, as in `Gemm.fp8`. CTest gives both the same text.
    pub fn full_name(&self) -> String {
        if self.class.is_empty() || self.class == self.name {
            self.name.clone()
        } else {
            format!("{}.{}", self.class, self.name)
        }
    }

    /// All of the case's text, any of which may quote a secret.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        [&mut self.class, &mut self.name]
            .into_iter()
            .chain(&mut self.reason)
            .chain(&mut self.output)
    }
}

/// Counts the cases, as in "40 passed, 2 failed". Returns `None` if there are none.
pub fn case_totals<'c>(cases: impl Iterator<Item = &'c JunitCase> + Clone) -> Option<String> {
    let mut totals = Vec::new();
    for (outcome, name) in [
        (Ending::Passed, "passed"),
        (Ending::Failed, "failed"),
        (Ending::Skipped, "skipped"),
    ] {
        let count = cases.clone().filter(|case| case.outcome == outcome).count();
        if count > 0 {
            totals.push(format!("{count} {name}"));
        }
    }
    (!totals.is_empty()).then(|| totals.join(", "))
}
