//! Comments as GitHub stores them, and which commands among them still wait for an answer.

use serde::Deserialize;

use super::command::command_line;
use super::event_time::EventTime;
use super::reply_format::PostedReply;
use super::request::Request;

/// GitHub Actions drops a job that has waited for a runner for 24 hours.
const MAX_JOB_WAIT_MICROSECONDS: i64 = 24 * 3600 * 1_000_000;

/// A comment on an issue or a pull request, as GitHub's API and events describe it.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Comment {
    id: u64,
    body: Option<String>,
    created_at: String,
    updated_at: Option<String>,
    /// `None` if the account has been deleted.
    user: Option<User>,
    issue_url: String,
    html_url: String,
}

/// The author of a comment.
#[derive(Debug, Deserialize)]
pub struct User {
    pub login: String,
    #[serde(rename = "type")]
    account_type: Option<String>,
}

impl User {
    /// Whether the account belongs to a GitHub App, such as GitHub Actions.
    pub fn is_bot(&self) -> bool {
        self.account_type.as_deref() == Some("Bot")
    }
}

impl Comment {
    pub fn created(&self) -> EventTime {
        EventTime::new(&self.created_at, self.id)
    }

    /// Returns the time of the last edit, or of the comment's creation if there was none.
    pub fn last_changed(&self) -> EventTime {
        let time = self.updated_at.as_ref().unwrap_or(&self.created_at);
        EventTime::new(time, self.id)
    }

    pub fn author(&self) -> Option<&User> {
        self.user.as_ref()
    }

    /// Returns the number of the pull request, or `None` for a comment on a plain issue.
    pub fn pr(&self) -> Option<u64> {
        // The API's URL has `issues/NUMBER` for both. Only the web page's URL tells them apart.
        let is_on_issue = self.html_url.rsplit('/').nth(1) == Some("issues");
        if is_on_issue {
            return None;
        }
        self.issue_url.rsplit('/').next()?.parse().ok()
    }

    /// Returns the comment's command, if it has one and a person wrote it.
    pub fn request(&self, pr: u64) -> Option<Request> {
        let author = self.author()?;
        // Another bot may repeat a stranger's text, or answer this bot's replies in a loop.
        if author.is_bot() {
            return None;
        }
        Some(Request {
            // A webhook's signature covers the comment's id, but not the delivery's id. With this
            // key, somebody who replays a captured delivery starts nothing.
            key: self.id.to_string(),
            pr,
            author: author.login.clone(),
            line: command_line(self.body.as_ref()?)?,
            written_at: self.created_at.clone(),
            merge_group: None,
        })
    }

    /// Returns the command of a comment that came from a listing, unless it has been edited.
    ///
    /// Anybody with write access can edit anybody's comment, and could otherwise put a command into
    /// an admin's comment to run it with the admin's rights.
    pub fn unedited_request(&self, pr: u64) -> Option<Request> {
        if self.last_changed() != self.created() {
            return None;
        }
        self.request(pr)
    }

    /// Reads the comment as one of the bot's replies. This does not check its author.
    pub fn as_reply(&self) -> Option<PostedReply> {
        PostedReply::parse(self.body.as_ref()?, self.created())
    }
}

pub fn is_answered(request: &Request, replies: &[PostedReply]) -> bool {
    let Some(command_id) = request.comment_id() else {
        return false;
    };
    replies
        .iter()
        .any(|reply| reply.command_id == Some(command_id))
}

/// Returns the pull request's other commands that still wait for an Actions job, oldest first.
/// Commands that are settled or too old are left out, so that a stale command is never revived.
pub fn other_waiting_commands(
    request: &Request,
    comments: &[Comment],
    replies: &[PostedReply],
) -> Vec<Request> {
    let last_settled_id = replies.iter().filter_map(settles_commands_up_to).max();
    let oldest_possible = request.time().microsecond - MAX_JOB_WAIT_MICROSECONDS;

    let mut waiting = Vec::new();
    for comment in comments {
        let Some(other) = comment.unedited_request(request.pr) else {
            continue;
        };
        let is_settled = is_answered(&other, replies) || Some(comment.id) <= last_settled_id;
        let is_recent = other.time().microsecond > oldest_possible;
        if other.key != request.key && !is_settled && is_recent {
            waiting.push(other);
        }
    }
    waiting.sort_by_key(Request::time);
    waiting
}

/// Returns the comment id up to which this reply shows that no command waits any more.
fn settles_commands_up_to(reply: &PostedReply) -> Option<u64> {
    match reply.command_id {
        // A run or an untested pass replaces the commands before it.
        Some(command_id) if reply.summary.is_some() => Some(command_id),
        Some(_) => None,
        // A reply that names no command may be the answer to any earlier one.
        None => Some(reply.time.id),
    }
}
