//! Comments as GitHub stores them: people's commands, and the replies that any process of the bot has made.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::command;
use super::order::Order;
use super::reply::Heading;
use super::task::Request;

/// Actions drops a job that has waited for a runner for this long.
const LONGEST_WAIT_MICROSECONDS: i64 = 24 * 3600 * 1_000_000;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Comment {
    id: u64,
    body: Option<String>,
    created_at: String,
    updated_at: Option<String>,
    /// None for a deleted account.
    user: Option<User>,
    issue_url: String,
    html_url: String,
}

#[derive(Debug, Deserialize)]
pub struct User {
    pub login: String,
    #[serde(rename = "type")]
    kind: Option<String>,
}

/// A comment that starts with the bot's hidden mark. Anybody can write one, so check its author.
pub struct Reply {
    pub order: Order,
    pub mark: String,
    /// The id of the comment that it answers, where the mark names one.
    pub answers: Option<u64>,
    /// None unless it tells of a run or of a commit that passed untested.
    pub heading: Option<Heading>,
}

impl User {
    pub fn is_bot(&self) -> bool {
        self.kind.as_deref() == Some("Bot")
    }
}

impl Comment {
    pub fn order(&self) -> Order {
        Order::new(&self.created_at, self.id)
    }

    pub fn last_change(&self) -> Order {
        Order::new(
            self.updated_at.as_ref().unwrap_or(&self.created_at),
            self.id,
        )
    }

    pub fn author(&self) -> Option<&User> {
        self.user.as_ref()
    }

    /// None for a comment on a plain issue.
    pub fn pr(&self) -> Option<u64> {
        let is_on_issue = self.html_url.rsplit('/').nth(1) == Some("issues");
        self.issue_url
            .rsplit('/')
            .next()?
            .parse()
            .ok()
            .filter(|_| !is_on_issue)
    }

    /// None unless it is a person's command.
    pub fn request(&self, pr: u64) -> Option<Request> {
        let author = self.author().filter(|user| !user.is_bot())?;
        Some(Request {
            // The comment's id is signed, unlike the delivery's, so a replay starts nothing either.
            key: self.id.to_string(),
            pr,
            author: author.login.clone(),
            line: command::line(self.body.as_ref()?)?,
            at: self.created_at.clone(),
            merge_group: None,
        })
    }

    /// For a comment from a list. Whoever can push can edit anybody's comment, so an edited one is not its author's word.
    pub fn unedited_request(&self, pr: u64) -> Option<Request> {
        self.request(pr)
            .filter(|_| self.last_change() == self.order())
    }

    pub fn reply(&self) -> Option<Reply> {
        static MARK: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?s)^<!-- ci-run (\w+(?: (\d+))?) -->\s*(.*)").expect("valid")
        });
        let found = MARK.captures(self.body.as_ref()?)?;
        Some(Reply {
            order: self.order(),
            mark: found[1].to_owned(),
            answers: found.get(2).and_then(|id| id.as_str().parse().ok()),
            heading: Heading::parse(&found[3]),
        })
    }
}

/// Names the command too, so that a process with another queue can see that it has been answered.
pub fn mark(random: &str, request: &Request) -> String {
    request
        .comment_id()
        .map_or_else(|| random.to_owned(), |id| format!("{random} {id}"))
}

/// The first line of a reply, which GitHub does not show.
pub fn hidden(mark: &str) -> String {
    format!("<!-- ci-run {mark} -->")
}

pub fn is_answered(request: &Request, replies: &[Reply]) -> bool {
    request
        .comment_id()
        .is_some_and(|id| replies.iter().any(|reply| reply.answers == Some(id)))
}

/// The pull request's other commands that still wait for an Actions job, oldest first.
pub fn waiting_beside(request: &Request, comments: &[Comment], replies: &[Reply]) -> Vec<Request> {
    let settles = |reply: &Reply| match reply.answers {
        Some(command) => reply.heading.as_ref().map(|_| command),
        // It may be the answer to any earlier command.
        None => Some(reply.order.id),
    };
    let last_settled = replies.iter().filter_map(settles).max();
    let oldest = request.order().microsecond - LONGEST_WAIT_MICROSECONDS;
    let mut waiting: Vec<_> = comments
        .iter()
        .filter_map(|comment| comment.unedited_request(request.pr))
        .collect();
    waiting.retain(|other| other.key != request.key && !is_answered(other, replies));
    waiting.retain(|other| other.comment_id() > last_settled && other.order().microsecond > oldest);
    waiting.sort_by_key(Request::order);
    waiting
}
