//! Checks and parses GitHub's `issue_comment` and `merge_group` events, which come from a webhook
//! delivery or from the event file of an Actions job.

use ring::hmac;
use serde::Deserialize;

use super::comments::Comment;
use super::merge_group::MergeGroup;
use super::request::Request;

#[derive(Deserialize)]
struct CommentEvent {
    action: String,
    issue: Issue,
    comment: Comment,
    repository: Repository,
}

#[derive(Deserialize)]
struct Issue {
    number: u64,
    /// GitHub treats a pull request as an issue that has this field.
    pull_request: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct GroupEvent {
    action: String,
    /// Why the group was destroyed.
    reason: Option<String>,
    merge_group: Group,
    repository: Repository,
}

#[derive(Deserialize)]
struct Group {
    head_ref: String,
    head_sha: String,
    base_ref: String,
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
}

/// Checks a delivery's `X-Hub-Signature-256` header. Without this check, anybody who can reach the
/// server could send a command in a maintainer's name.
///
/// The comparison takes constant time, so that timing does not reveal the right signature.
pub fn has_valid_signature(secret: &[u8], body: &[u8], header: &str) -> bool {
    let Some(digits) = header.strip_prefix("sha256=") else {
        return false;
    };
    let Ok(signature) = hex::decode(digits) else {
        return false;
    };
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
    hmac::verify(&key, body, &signature).is_ok()
}

/// Returns the request in an event: a person's new command on a pull request of `repository`, or a
/// request from its merge queue. Returns `None` for every other event.
pub fn parse_event(
    event_name: &str,
    body: &[u8],
    repository: &str,
) -> serde_json::Result<Option<Request>> {
    let (request, source) = match event_name {
        "issue_comment" => {
            let event: CommentEvent = serde_json::from_slice(body)?;
            (event.request(), event.repository)
        }
        "merge_group" => {
            let event: GroupEvent = serde_json::from_slice(body)?;
            (event.request(), event.repository)
        }
        _ => return Ok(None),
    };
    // An App or an organisation signs the events of many repositories with one secret. A command
    // from another repository must not act on this one's pull request with the same number.
    if !source.full_name.eq_ignore_ascii_case(repository) {
        return Ok(None);
    }
    Ok(request)
}

impl CommentEvent {
    fn request(&self) -> Option<Request> {
        // An edit does not count, since somebody other than the author may have made it.
        if self.action != "created" || self.issue.pull_request.is_none() {
            return None;
        }
        self.comment.request(self.issue.number)
    }
}

impl GroupEvent {
    fn request(&self) -> Option<Request> {
        // A merged group is destroyed too, but its run goes on. Its commit is now on the base
        // branch, where the result still matters.
        let was_merged = self.reason.as_deref() == Some("merged");
        let is_dropped = match self.action.as_str() {
            "checks_requested" => false,
            "destroyed" if !was_merged => true,
            _ => return None,
        };
        let base_ref = &self.merge_group.base_ref;
        let base_branch = base_ref.strip_prefix("refs/heads/").unwrap_or(base_ref);
        Some(Request::for_merge_group(MergeGroup {
            reference: self.merge_group.head_ref.clone(),
            commit: self.merge_group.head_sha.clone(),
            base_branch: base_branch.to_owned(),
            is_dropped,
        }))
    }
}
