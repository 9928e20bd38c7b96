//! Finds out why `--affected` would run a test, or reuse it.

use serde::Serialize;

use crate::error::{Diagnostic, Result};
use crate::plan::affected::decision::{Choice, Mode};
use crate::plan::select::narrow::{Narrowing, pattern_selects};
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::results::journal::record::Settings;
use crate::run::session::stage_session::{Affected, Session};
use crate::runners::test_id::TestId;

#[derive(Serialize)]
pub struct Explanation {
    pub id: String,
    pub reused: bool,
    pub reason: String,
}

/// Explains each test that the narrowing names. The whole stage is decided, as a run would do.
pub fn explain(
    project: &Project,
    stage: Stage,
    settings: Settings,
    named: &Narrowing,
) -> Result<Vec<Explanation>> {
    let session = Session::new(project, stage, settings)?;
    let affected = Affected {
        // An audit decides in the same way, and writes nothing into the store.
        mode: Mode::Audit,
        runs_here: session.hardware().is_ok(),
    };
    let decision = session.decide_whole_stage(affected)?;

    let mut explanations = Vec::new();
    for (id, choice) in decision.choices {
        let test = TestId::guess(&id);
        if !named.whole_suites.is_empty()
            || named
                .tests
                .iter()
                .any(|pattern| pattern_selects(pattern, &test))
        {
            let (reused, reason) = match choice {
                Choice::Reuse(pass) => (true, pass.reason()),
                Choice::Run { reason, .. } => (false, reason.to_string()),
            };
            explanations.push(Explanation { id, reused, reason });
        }
    }
    if explanations.is_empty() {
        let message = format!(
            "stage {} runs no test that is named `{}`",
            session.stage.name,
            named.tests.join(" ")
        );
        return Err(Diagnostic::new(message)
            .help("`ci-run which NAME` finds a test and its stages")
            .into());
    }
    explanations.sort_by(|left, right| left.id.cmp(&right.id));
    Ok(explanations)
}
