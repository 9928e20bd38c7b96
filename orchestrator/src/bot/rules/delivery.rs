//! GitHub's `issue_comment` and `merge_group` events, from a webhook or an Actions job.

use ring::hmac;
use serde::Deserialize;

use super::comments::Comment;
use super::merge_group::MergeGroup;
use super::task::Request;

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
    pull_request: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct GroupEvent {
    action: String,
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

/// Compares in constant time. `header` is `X-Hub-Signature-256`.
pub fn is_signed(secret: &[u8], body: &[u8], header: &str) -> bool {
    let given = header
        .strip_prefix("sha256=")
        .and_then(|digits| hex::decode(digits).ok());
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
    given.is_some_and(|given| hmac::verify(&key, body, &given).is_ok())
}

/// None for all but a person's new command on a pull request of `repository`, and a request of its merge queue.
pub fn request(name: &str, body: &[u8], repository: &str) -> serde_json::Result<Option<Request>> {
    let (request, source) = match name {
        "issue_comment" => serde_json::from_slice(body)
            .map(|event: CommentEvent| (event.request(), event.repository))?,
        "merge_group" => serde_json::from_slice(body)
            .map(|event: GroupEvent| (event.request(), event.repository))?,
        _ => return Ok(None),
    };
    Ok(request.filter(|_| source.full_name.eq_ignore_ascii_case(repository)))
}

impl CommentEvent {
    fn request(&self) -> Option<Request> {
        let is_wanted = self.action == "created" && self.issue.pull_request.is_some();
        self.comment
            .request(self.issue.number)
            .filter(|_| is_wanted)
    }
}

impl GroupEvent {
    fn request(&self) -> Option<Request> {
        let is_dropped = match self.action.as_str() {
            "checks_requested" => false,
            // A merged group's commit is now on the base branch, where its run's result still belongs.
            "destroyed" if self.reason.as_deref() != Some("merged") => true,
            _ => return None,
        };
        let Group {
            head_ref,
            head_sha,
            base_ref,
        } = &self.merge_group;
        let base_branch = base_ref
            .strip_prefix("refs/heads/")
            .unwrap_or(base_ref)
            .to_owned();
        Some(
            MergeGroup {
                reference: head_ref.clone(),
                commit: head_sha.clone(),
                base_branch,
                is_dropped,
            }
            .request(),
        )
    }
}
