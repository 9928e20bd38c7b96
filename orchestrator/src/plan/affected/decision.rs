//! What `--affected` is asked, and what it answers.

use std::collections::HashMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

/// The values of `--affected`. The comments on the variants appear in `--help`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Run only the tests that a change can affect
    #[default]
    Reuse,
    /// Run every test, and report what would have been saved, and missed
    Audit,
}

/// A test that the plan would run without `--affected`.
pub struct Candidate<'c> {
    pub id: &'c str,
    /// Tests with the same number are reused together or not at all.
    pub tie: Option<usize>,
    pub timeout_s: Option<f64>,
    /// Why the test runs whatever the records say.
    pub must_run: Option<&'static str>,
}

/// How likely a test is to fail, from the most likely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suspicion {
    FailedLast,
    Edited,
    /// It ran the changed code itself.
    NearChange,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    Run {
        reason: Rc<str>,
        suspicion: Suspicion,
    },
    Reuse(ReusedPass),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReusedPass {
    /// The place of the pass's record among those that were read, from the newest.
    pub record: usize,
    pub seconds: f64,
    pub commit: Option<String>,
}

/// The choice for each candidate, by its id.
#[derive(Debug, Default)]
pub struct Decision {
    pub mode: Mode,
    pub choices: HashMap<String, Choice>,
}

impl Choice {
    pub fn run(reason: impl Into<Rc<str>>) -> Self {
        Self::Run {
            reason: reason.into(),
            suspicion: Suspicion::Other,
        }
    }
}

impl ReusedPass {
    /// The reason that plans and reports give.
    pub fn reason(&self) -> String {
        match &self.commit {
            Some(commit) => format!("passed at {commit}, and nothing that it used has changed"),
            None => "passed before, and nothing that it used has changed".to_owned(),
        }
    }
}

impl Decision {
    pub fn pass_of(&self, id: &str) -> Option<&ReusedPass> {
        match self.choices.get(id)? {
            Choice::Reuse(pass) => Some(pass),
            Choice::Run { .. } => None,
        }
    }

    pub fn suspicion_of(&self, id: &str) -> Suspicion {
        match self.choices.get(id) {
            Some(Choice::Run { suspicion, .. }) => *suspicion,
            _ => Suspicion::Other,
        }
    }
}
