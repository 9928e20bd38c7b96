//! The endpoints of GitHub's REST API that the bot uses.
//!
//! Where a permission depends on a fact that GitHub does not confirm, these functions return the
//! answer that grants the least.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::auth::Credentials;
use super::client::{Client, RETRIES};
use super::error::{ApiError, Result};
use crate::bot::rules::comments::Comment;
use crate::bot::rules::event_time::EventTime;
use crate::bot::rules::merge_group::{self, MergeGroup};
use crate::bot::rules::message::CommitStatus;
use crate::bot::rules::pull_request::PullRequest;
use crate::bot::rules::reply_format;
use crate::bot::rules::task::Task;
use crate::project::config::Role;

/// The account that pushes merge groups.
const MERGE_QUEUE_LOGIN: &str = "github-merge-queue[bot]";

/// One repository on GitHub.
pub struct GitHub {
    client: Client,
    /// `OWNER/NAME`.
    repository: String,
}

impl GitHub {
    /// `api_url` is `https://api.github.com`, or `https://HOST/api/v3` for an Enterprise Server.
    pub fn new(api_url: &str, repository: &str, credentials: Credentials) -> Self {
        Self {
            client: Client::new(api_url, repository, credentials),
            repository: repository.to_owned(),
        }
    }

    fn route(&self, path: &str) -> String {
        format!("/repos/{}/{path}", self.repository)
    }

    /// Returns a user's role in the repository. An unknown user or role counts as `Role::None`.
    pub fn role(&self, login: &str) -> Result<Role> {
        let route = self.route(&format!("collaborators/{login}/permission"));
        let collaborator: Value = match self.client.get(&route, &[]) {
            Err(error) if error.is_not_found() => return Ok(Role::None),
            result => result?,
        };
        // `role_name` may be a custom role. `permission` is then the standard role beneath it.
        let role = Role::deserialize(&collaborator["role_name"])
            .or_else(|_| Role::deserialize(&collaborator["permission"]));
        Ok(role.unwrap_or(Role::None))
    }

    pub fn pull_request(&self, number: u64) -> Result<PullRequest> {
        let route = self.route(&format!("pulls/{number}"));
        let pull: Value = self.client.get(&route, &[])?;
        let text_at = |pointer: &str| match pull.pointer(pointer).and_then(Value::as_str) {
            Some(text) => Ok(text.to_owned()),
            None => Err(ApiError::new(format!(
                "GitHub's pull request {number} lacks {pointer}"
            ))),
        };
        // The head has no repository if its fork has been deleted, and must still count as a fork.
        let is_same_repository = text_at("/head/repo/full_name")
            .is_ok_and(|name| name.eq_ignore_ascii_case(&self.repository));
        Ok(PullRequest {
            number,
            commit: text_at("/head/sha")?,
            branch: text_at("/head/ref")?,
            reference: format!("refs/pull/{number}/head"),
            base_branch: text_at("/base/ref")?,
            default_branch: text_at("/base/repo/default_branch")?,
            clone_url: text_at("/base/repo/clone_url")?,
            from_fork: !is_same_repository,
            is_open: text_at("/state")? == "open",
            labels: label_names(&pull),
        })
    }

    /// Describes a merge group as a pull request, so that the same code can fetch and compare it.
    pub fn merge_group_as_pull_request(&self, group: &MergeGroup) -> Result<PullRequest> {
        #[derive(Deserialize)]
        struct Repository {
            clone_url: String,
            default_branch: String,
        }

        let route = format!("/repos/{}", self.repository);
        let repository: Repository = self.client.get(&route, &[])?;
        Ok(PullRequest {
            commit: group.commit.clone(),
            reference: group.reference.clone(),
            base_branch: group.base_branch.clone(),
            default_branch: repository.default_branch,
            clone_url: repository.clone_url,
            ..PullRequest::default()
        })
    }

    pub fn is_protected(&self, branch: &str) -> Result<bool> {
        // Unescaped, a name such as `main#x` would be answered for `main`. This encoding would turn
        // a space into a plus sign, but a branch's name has no spaces.
        let name: String = form_urlencoded::byte_serialize(branch.as_bytes()).collect();
        let route = self.route(&format!("branches/{name}"));
        match self.client.get::<Value>(&route, &[]) {
            Ok(branch) => Ok(branch["protected"] == true),
            Err(error) if error.is_not_found() => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Lists the branches that are named like merge groups, whoever has pushed them.
    pub fn merge_groups(&self) -> Result<Vec<MergeGroup>> {
        let prefix = merge_group::REFERENCE_PREFIX
            .trim_start_matches("refs/")
            .trim_end_matches('/');
        let route = self.route(&format!("git/matching-refs/{prefix}"));
        let references: Vec<Value> = self.client.get(&route, &[])?;
        Ok(references.iter().filter_map(as_merge_group).collect())
    }

    pub fn is_made_by_merge_queue(&self, group: &MergeGroup) -> Result<bool> {
        let push = self.last_push_of(&group.reference, &group.commit)?;
        Ok(push.is_some_and(|push| push["actor"]["login"] == MERGE_QUEUE_LOGIN))
    }

    /// Whether GitHub saw the head commit arrive before this RFC 3339 time. The dates in the commit
    /// itself prove nothing, since its author can choose them.
    pub fn was_pushed_before(&self, pull: &PullRequest, time: &str) -> Result<bool> {
        let reference = format!("refs/heads/{}", pull.branch);
        let Some(push) = self.last_push_of(&reference, &pull.commit)? else {
            return Ok(false);
        };
        let push_time = push["timestamp"].as_str().unwrap_or_default();
        match (push_time.parse::<Timestamp>(), time.parse::<Timestamp>()) {
            (Ok(push_time), Ok(time)) => Ok(push_time < time),
            _ => Ok(false),
        }
    }

    /// Returns the reference's newest entry in the activity log, if that entry brought this commit.
    /// Returns `None` also if the server has no activity log, or the token may not read it.
    fn last_push_of(&self, reference: &str, commit: &str) -> Result<Option<Value>> {
        let query = [("ref", reference), ("direction", "desc"), ("per_page", "1")];
        let pushes: Vec<Value> = match self.client.get(&self.route("activity"), &query) {
            Err(error) if matches!(error.status, Some(403 | 404)) => return Ok(None),
            result => result?,
        };
        let newest_push = pushes.into_iter().next();
        Ok(newest_push.filter(|push| push["after"] == commit))
    }

    /// Returns the event that last applied this label to the pull request.
    pub fn last_label_event(&self, pr: u64, label: &str) -> Result<Option<EventTime>> {
        let route = self.route(&format!("issues/{pr}/events"));
        let events: Vec<Value> = self.client.list(&route, &[])?;
        Ok(events
            .iter()
            .filter(|event| applies_label(event, label))
            .filter_map(event_time)
            .max())
    }

    pub fn comments(&self, pr: u64) -> Result<Vec<Comment>> {
        self.client.list(&self.comments_route(pr), &[])
    }

    /// Lists the comments in the whole repository that were written or edited since this time.
    pub fn comments_since(&self, time: Timestamp) -> Result<Vec<Comment>> {
        let route = self.route("issues/comments");
        self.client.list(&route, &[("since", &time.to_string())])
    }

    /// Returns the newest comment in the whole repository.
    pub fn newest_comment(&self) -> Result<Option<Comment>> {
        let query = [
            ("sort", "created"),
            ("direction", "desc"),
            ("per_page", "1"),
        ];
        let comments: Vec<Comment> = self.client.get(&self.route("issues/comments"), &query)?;
        Ok(comments.into_iter().max_by_key(Comment::created))
    }

    /// Edits the task's reply, or creates it if there is none. Returns the reply's id.
    pub fn post_reply(&self, task: &Task, text: &str) -> Result<u64> {
        let body = json!({ "body": reply_format::with_marker(&task.marker, text) });
        let mut known_id = task.reply_id;
        RETRIES.run(|| {
            // An earlier try may have created the reply although its response never arrived, so
            // every try without a known id looks for the reply first.
            let existing_id = match known_id.take() {
                Some(id) => Some(id),
                None => self.find_reply(task)?,
            };
            if let Some(id) = existing_id {
                let route = self.route(&format!("issues/comments/{id}"));
                match self.client.send("PATCH", &route, &body) {
                    Ok(_) => return Ok(id),
                    // Somebody has deleted the reply, so it is created again below.
                    Err(error) if error.is_not_found() => {}
                    Err(error) => return Err(error.into()),
                }
            }

            let comment = self
                .client
                .send_once("POST", &self.comments_route(task.request.pr), &body)
                .map_err(ApiError::into_try_error)?;
            match comment["id"].as_u64() {
                Some(id) => Ok(id),
                None => Err(ApiError::new("a comment has no id").into()),
            }
        })
    }

    /// Returns the id of the first comment that has the task's marker. A later one is a copy, since
    /// nobody knows the marker before the bot has posted it.
    fn find_reply(&self, task: &Task) -> Result<Option<u64>> {
        let route = self.comments_route(task.request.pr);
        let comments: Vec<Value> = self.client.list(&route, &[])?;
        for comment in &comments {
            let body = comment["body"].as_str().unwrap_or_default();
            if reply_format::has_marker(body, &task.marker) {
                return Ok(comment["id"].as_u64());
            }
        }
        Ok(None)
    }

    fn comments_route(&self, pr: u64) -> String {
        self.route(&format!("issues/{pr}/comments"))
    }

    pub fn set_status(&self, status: &CommitStatus) -> Result<()> {
        let route = self.route(&format!("statuses/{}", status.commit));
        let body = json!({
            "state": status.state,
            "context": status.context,
            "description": status.description,
        });
        self.client.send("POST", &route, &body)?;
        Ok(())
    }

    /// Returns the text of a git configuration file that authenticates a fetch. It contains the
    /// token, so it must never be logged, or stored where a pull request's code can read it.
    pub fn git_credentials(&self) -> Result<String> {
        let user_and_password = format!("x-access-token:{}", self.client.token()?);
        let encoded = BASE64_STANDARD.encode(user_and_password);
        Ok(format!(
            "[http]\n\textraHeader = Authorization: Basic {encoded}\n"
        ))
    }
}

fn label_names(pull: &Value) -> Vec<String> {
    let Some(labels) = pull["labels"].as_array() else {
        return Vec::new();
    };
    labels
        .iter()
        .filter_map(|label| label["name"].as_str())
        .map(str::to_owned)
        .collect()
}

fn as_merge_group(reference: &Value) -> Option<MergeGroup> {
    let name = reference["ref"].as_str()?;
    let commit = reference["object"]["sha"].as_str()?;
    MergeGroup::from_reference(name, commit)
}

fn applies_label(event: &Value, label: &str) -> bool {
    let name = event["label"]["name"].as_str();
    event["event"] == "labeled" && name.is_some_and(|name| name.eq_ignore_ascii_case(label))
}

fn event_time(event: &Value) -> Option<EventTime> {
    let time = event["created_at"].as_str().unwrap_or_default();
    Some(EventTime::new(time, event["id"].as_u64()?))
}
