//! GitHub's `issue_comment` event, from a webhook or an Actions job.

use hmac::{Hmac, Mac};
use serde::Deserialize;
use sha2::Sha256;

use super::command;
use super::task::Request;

#[derive(Deserialize)]
struct Event {
    action: String,
    issue: Issue,
    comment: Comment,
    repository: Repository,
}

#[derive(Deserialize)]
struct Issue {
    number: u64,
    pull_request: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Comment {
    id: u64,
    body: String,
    created_at: String,
    user: User,
}

#[derive(Deserialize)]
struct User {
    login: String,
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
}

/// Compares in constant time. `header` is `X-Hub-Signature-256`.
pub fn is_signed(secret: &[u8], body: &[u8], header: &str) -> bool {
    let given = header.strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok());
    let keyed = Hmac::<Sha256>::new_from_slice(secret).ok();
    given.zip(keyed).is_some_and(|(given, keyed)| keyed.chain_update(body).verify_slice(&given).is_ok())
}

/// None for all but a person's new command on a pull request of `repository`.
pub fn request(name: &str, body: &[u8], repository: &str) -> serde_json::Result<Option<Request>> {
    if name != "issue_comment" {
        return Ok(None);
    }
    let Event { action, issue, comment, repository: of } = serde_json::from_slice(body)?;
    let is_wanted = action == "created"
        && issue.pull_request.is_some()
        && of.full_name.eq_ignore_ascii_case(repository)
        && comment.user.kind.as_deref() != Some("Bot");
    Ok(command::line(&comment.body).filter(|_| is_wanted).map(|line| Request {
        // The comment's id is signed, unlike the delivery's, so a replay starts nothing either.
        key: comment.id.to_string(),
        pr: issue.number,
        author: comment.user.login,
        line,
        at: comment.created_at,
    }))
}
