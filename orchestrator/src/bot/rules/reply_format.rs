//! The pieces of a reply that the bot reads back. **This format is frozen.**
//!
//! Machines share no queue, so they learn of each other's runs from the replies on GitHub. Released
//! versions both write and read those replies, so every text in this file must stay byte for byte.
//! No other file may read a reply's text. The wording around these pieces is in `reply.rs`.
//!
//! ```text
//! <!-- ci-run RANDOM COMMAND_ID -->     The hidden first line. COMMAND_ID may be absent.
//!
//! **STATE**: run ID of ` COMMIT `       Starts the text for a pull request's run.
//! **SUCCESS** for ` COMMIT `            Starts the text for a commit that passed untested.
//! **STATE** in the merge queue          Starts the text for a merge group, which readers ignore.
//!
//! **Partly tested**                     Starts a line in the text of a partial run.
//! ```
//!
//! The hidden line cannot carry the other facts. Released versions do not recognise a line with
//! more in it, and the replies that they have posted would still have to be read.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use super::event_time::EventTime;
use super::request::Request;
use super::task::Conclusion;
use crate::results::report::markdown::code_span;

/// The phrase that marks a partial run. The bot's other wording must not contain it.
pub const PARTIAL_RUN_PHRASE: &str = "**Partly tested**";

/// The state of a run, as the first word of its reply shows it.
#[derive(Clone, Copy, Debug)]
pub enum ShownState {
    Queued,
    Running,
    Ended(Conclusion),
}

impl fmt::Display for ShownState {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Queued => "QUEUED",
            Self::Running => "RUNNING",
            Self::Ended(Conclusion::Success) => "SUCCESS",
            Self::Ended(Conclusion::Failure | Conclusion::MachineFault) => "FAILURE",
            Self::Ended(Conclusion::Aborted) => "ABORTED",
        })
    }
}

/// Returns the marker for a new task. It includes the id of the command's comment, so that a
/// machine with another queue can see that the command has been answered.
pub fn new_marker(random: &str, request: &Request) -> String {
    match request.comment_id() {
        Some(command_id) => format!("{random} {command_id}"),
        None => random.to_owned(),
    }
}

/// Returns the comment to post: a first line that GitHub does not show, and then the reply's text.
pub fn with_marker(marker: &str, text: &str) -> String {
    format!("{}\n{text}", marker_line(marker))
}

/// Whether a posted comment starts with this marker.
pub fn has_marker(comment: &str, marker: &str) -> bool {
    comment.starts_with(&marker_line(marker))
}

fn marker_line(marker: &str) -> String {
    format!("<!-- ci-run {marker} -->")
}

/// Returns the start of the reply for a pull request's run.
pub fn run_opening(state: ShownState, run_id: i64, commit: &str) -> String {
    format!("**{state}**: run {run_id} of {}", code_span(commit))
}

/// Returns the start of the reply for a commit that has passed without a test.
pub fn untested_opening(commit: &str) -> String {
    format!("**SUCCESS** for {}", code_span(commit))
}

/// Returns the start of the reply for a merge group. It matches neither of the other openings, so
/// that the group's run is not taken for a run of the pull request.
pub fn merge_group_opening(state: ShownState) -> String {
    format!("**{state}** in the merge queue")
}

/// A comment that starts with a hidden marker. Anybody can write such a comment, so check its
/// author before trusting it.
#[derive(Debug, PartialEq)]
pub struct PostedReply {
    pub time: EventTime,
    pub marker: String,
    /// The id of the comment that the reply answers, if the marker names one.
    pub command_id: Option<u64>,
    /// `None` unless the reply is about a pull request's run, or a commit that passed untested.
    pub summary: Option<ReplySummary>,
}

/// What a reply's text says about a commit.
#[derive(Debug, PartialEq)]
pub struct ReplySummary {
    /// `None` if the commit passed untested.
    pub run_id: Option<i64>,
    pub commit: String,
    /// A run that is still under way reads as `Aborted`, and a machine fault as `Failure`.
    pub conclusion: Conclusion,
    pub is_partial: bool,
}

impl PostedReply {
    /// Reads what [`with_marker`] has written. Returns `None` for any other comment.
    pub fn parse(comment: &str, time: EventTime) -> Option<Self> {
        static MARKED_COMMENT: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(?s)^<!-- ci-run (?<marker>\w+(?: (?<command>\d+))?) -->\s*(?<text>.*)";
            Regex::new(pattern).expect("valid")
        });

        let captures = MARKED_COMMENT.captures(comment)?;
        let command_id = captures.name("command");
        Some(Self {
            time,
            marker: captures["marker"].to_owned(),
            command_id: command_id.and_then(|id| id.as_str().parse().ok()),
            summary: ReplySummary::parse(&captures["text"]),
        })
    }
}

impl ReplySummary {
    /// Reads a text that starts with [`run_opening`] or [`untested_opening`].
    fn parse(text: &str) -> Option<Self> {
        static OPENING: LazyLock<Regex> = LazyLock::new(|| {
            let pattern =
                r"^\*\*(?<state>[A-Z]+)\*\*(?:: run (?<run>\d+) of| for) ` ?(?<commit>\w+)";
            Regex::new(pattern).expect("valid")
        });

        let captures = OPENING.captures(text)?;
        let conclusion = match &captures["state"] {
            "SUCCESS" => Conclusion::Success,
            "FAILURE" => Conclusion::Failure,
            _ => Conclusion::Aborted,
        };
        Some(Self {
            run_id: captures.name("run").and_then(|id| id.as_str().parse().ok()),
            commit: captures["commit"].to_owned(),
            conclusion,
            is_partial: has_partial_run_notice(text),
        })
    }
}

/// A reply quotes the output of tests, which may hold the phrase too. Quoted text stands in code
/// spans, where it cannot start a line, or in code blocks, which this skips.
fn has_partial_run_notice(text: &str) -> bool {
    let mut open_fence = None;
    for line in text.lines() {
        match open_fence {
            Some(fence) if line == fence => open_fence = None,
            Some(_) => {}
            None if line.starts_with(PARTIAL_RUN_PHRASE) => return true,
            None => open_fence = opening_fence(line),
        }
    }
    false
}

/// The backticks of a line that starts one of our code blocks.
fn opening_fence(line: &str) -> Option<&str> {
    let fence = line.strip_suffix("text")?;
    let is_fence = fence.len() >= 3 && fence.bytes().all(|byte| byte == b'`');
    is_fence.then_some(fence)
}
