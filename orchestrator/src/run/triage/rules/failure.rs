//! How one trial of a test ended, and whether two failures are the same.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::results::causes::messages::abridged;
use crate::results::causes::{CauseKey, cause_key};
use crate::results::verdict::{Outcome, ReportedTest};
use crate::runners::test_id::TestId;

/// The result of one trial.
#[derive(Clone, Debug, PartialEq)]
pub enum Observation {
    Passed,
    Failed(Failure),
    /// The checkout does not run the test. The text completes "the base ...".
    Absent(String),
    /// The trial proves nothing, for this reason.
    Unusable(String),
}

/// A failure, in a form that does not depend on the checkout in which it happened.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub outcome: Outcome,
    /// The reason as the report has it.
    pub reason: String,
    key: CauseKey,
    /// The function in which it happened.
    function: Option<String>,
    /// The text of the test's own line, if it happened in a function that the test called.
    caller: Option<String>,
    /// The whole message.
    pub words: Vec<String>,
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

static FOLDERS: LazyLock<Regex> = LazyLock::new(|| regex(r#"(^|[\s'"(\[=])/(?:[^\s/'"]+/)+"#));
/// What differs between checkouts or runs even if the code does not.
static INCIDENTAL: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"0x[0-9a-f]{6,}",
        // A line number, a port, or the minutes and seconds of a time.
        r"(?::[0-9]+)+|\b(?:line|port|pid)[ =][0-9]+",
        r"\b[0-9.]+ ?ms\b",
        r"\b[0-9]{4}-[0-9]{2}-[0-9]{2}",
    ];
    regex(&patterns.join("|"))
});
/// Of a time in seconds, only the number of digits before the point counts.
static SECONDS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\b([0-9]+)(?:\.[0-9]+)? ?(?:s|secs?|seconds)\b"));
static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"[0-9][0-9.e+-]*"));

impl Observation {
    pub fn of(test: &ReportedTest) -> Self {
        let reason = test.reason.as_deref().unwrap_or("it gives no reason");
        match test.outcome {
            Outcome::Passed | Outcome::Xpassed | Outcome::Flaky | Outcome::Reused => Self::Passed,
            Outcome::Skipped => Self::Absent(format!("skips it: {reason}")),
            Outcome::Waived => Self::Absent(format!("waives it: {reason}")),
            Outcome::Xfailed => Self::Absent(format!("expects it to fail: {reason}")),
            Outcome::Failed | Outcome::TimedOut | Outcome::Crashed | Outcome::NotRun => {
                Self::Failed(Failure::of(test))
            }
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) => Some(failure),
            _ => None,
        }
    }
}

impl Failure {
    pub fn of(test: &ReportedTest) -> Self {
        let reason = test.reason.clone().unwrap_or_default();
        let mut place = test.place().cloned();
        // A slow test is stopped at whichever line it has reached.
        if test.outcome == Outcome::TimedOut
            && let Some(place) = &mut place
        {
            place.at.code.clear();
        }
        let mut failure = Self {
            outcome: test.outcome,
            key: cause_key(
                &test.id,
                &FOLDERS.replace_all(&reason, "$1"),
                place.as_ref(),
            ),
            function: place.as_ref().map(|place| place.at.function.clone()),
            caller: place.and_then(|place| Some(place.called_from?.code)),
            words: Vec::new(),
            reason,
        };
        let message = test
            .telling_attempt()
            .and_then(|attempt| attempt.message.as_deref());
        failure.words = words_of(&format!(
            "{} {}",
            abridged(&failure.reason),
            message.unwrap_or_default()
        ));
        failure
    }

    /// The failure of an entry whose file does not import.
    pub fn of_import(entry: &TestId, reason: Option<String>) -> Self {
        Self::of(&ReportedTest::unstarted(
            entry.clone(),
            Outcome::Failed,
            reason,
        ))
    }

    /// Adds text that explains the failure, such as the log of a server that did not start.
    pub fn add_explanation(&mut self, text: &str) {
        self.words.extend(words_of(text));
    }

    /// Whether both happened at the same line, reached from the same line of the test, with a
    /// message of the same form.
    pub fn has_same_cause(&self, other: &Self) -> bool {
        self.outcome == other.outcome && self.key == other.key && self.caller == other.caller
    }

    /// Like [`Self::has_same_cause`], but the lines may have been edited.
    pub fn resembles(&self, other: &Self) -> bool {
        self.outcome == other.outcome
            && self.key.message == other.key.message
            && self.function == other.function
    }

    pub fn words_without_numbers(&self) -> Vec<String> {
        let masked = self.words.iter().map(|word| NUMBER.replace_all(word, "#"));
        masked.map(String::from).collect()
    }
}

fn words_of(message: &str) -> Vec<String> {
    let message = FOLDERS.replace_all(message, "$1");
    let message = INCIDENTAL.replace_all(&message, "#");
    let message = SECONDS.replace_all(&message, |time: &Captures| "#".repeat(time[1].len()));
    message.split_whitespace().map(str::to_owned).collect()
}

/// The largest set of these failures that have one cause. Among equals it is the first.
pub fn most_common<'f>(failures: &[&'f Failure]) -> Vec<&'f Failure> {
    let mut largest = Vec::new();
    for failure in failures {
        let mut alike = failures.to_vec();
        alike.retain(|other| other.has_same_cause(failure));
        if alike.len() > largest.len() {
            largest = alike;
        }
    }
    largest
}

/// Whether the message is the same each time.
pub fn is_constant(failures: &[&Failure]) -> bool {
    failures
        .windows(2)
        .all(|pair| pair[0].words == pair[1].words)
}

/// Whether the failures of two checkouts say the same. A word that varies within one checkout is
/// noise, such as a latency. One that does not, such as an accuracy, must be in both.
pub fn say_the_same(left: &[&Failure], right: &[&Failure]) -> bool {
    if is_constant(left) && is_constant(right) {
        return left.first().map(|failure| &failure.words)
            == right.first().map(|failure| &failure.words);
    }
    has_steady_words_of(left, right) && has_steady_words_of(right, left)
}

fn has_steady_words_of(failures: &[&Failure], others: &[&Failure]) -> bool {
    let known: BTreeSet<_> = failures.iter().flat_map(|failure| &failure.words).collect();
    let is_steady = |word: &&String| others.iter().all(|other| other.words.contains(word));
    let words = others.iter().take(1).flat_map(|other| &other.words);
    words.filter(is_steady).all(|word| known.contains(word))
}
