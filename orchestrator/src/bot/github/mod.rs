//! GitHub's REST API, for one repository. Only this folder holds a token.

mod auth;
mod client;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::rules::comments::{self, Comment};
use super::rules::merge_group::{self, MergeGroup};
use super::rules::order::Order;
use super::rules::policy::Pull;
use super::rules::task::Status;
use crate::project::config::Role;
use client::{Client, RETRIES};

pub use auth::Credentials;
pub use client::Failure;

type Result<T> = std::result::Result<T, Failure>;

/// The account that pushes merge groups.
const MERGE_QUEUE: &str = "github-merge-queue[bot]";

pub struct GitHub {
    client: Client,
    /// `OWNER/NAME`.
    repository: String,
}

impl GitHub {
    /// `api` is `https://api.github.com`, or `https://HOST/api/v3` for GitHub Enterprise Server.
    pub fn new(api: &str, repository: &str, credentials: Credentials) -> Self {
        Self {
            client: Client::new(api, repository, credentials),
            repository: repository.to_owned(),
        }
    }

    fn route(&self, rest: &str) -> String {
        format!("/repos/{}/{rest}", self.repository)
    }

    /// A custom role counts as the standard one that it builds on.
    pub fn role(&self, login: &str) -> Result<Role> {
        let answer: Value = match self.client.get(
            &self.route(&format!("collaborators/{login}/permission")),
            &[],
        ) {
            Err(Failure {
                status: Some(404), ..
            }) => return Ok(Role::None),
            other => other?,
        };
        Ok(["role_name", "permission"]
            .iter()
            .find_map(|key| Role::deserialize(&answer[key]).ok())
            .unwrap_or(Role::None))
    }

    pub fn pull(&self, number: u64) -> Result<Pull> {
        let pull: Value = self
            .client
            .get(&self.route(&format!("pulls/{number}")), &[])?;
        let text = |pointer: &str| {
            let found = pull
                .pointer(pointer)
                .and_then(Value::as_str)
                .map(str::to_owned);
            found.ok_or_else(|| {
                Failure::of(format!("GitHub's pull request {number} lacks {pointer}"))
            })
        };
        let labels = pull["labels"].as_array().into_iter().flatten();
        Ok(Pull {
            number,
            commit: text("/head/sha")?,
            branch: text("/head/ref")?,
            reference: format!("refs/pull/{number}/head"),
            base_branch: text("/base/ref")?,
            default_branch: text("/base/repo/default_branch")?,
            clone_url: text("/base/repo/clone_url")?,
            // A deleted fork has no repository.
            from_fork: !text("/head/repo/full_name")
                .is_ok_and(|name| name.eq_ignore_ascii_case(&self.repository)),
            is_open: text("/state")? == "open",
            labels: labels
                .filter_map(|label| Some(label["name"].as_str()?.to_owned()))
                .collect(),
        })
    }

    pub fn group_as_pull(&self, group: &MergeGroup) -> Result<Pull> {
        #[derive(Deserialize)]
        struct Repository {
            clone_url: String,
            default_branch: String,
        }
        let Repository {
            clone_url,
            default_branch,
        } = self
            .client
            .get(&format!("/repos/{}", self.repository), &[])?;
        Ok(Pull {
            commit: group.commit.clone(),
            reference: group.reference.clone(),
            base_branch: group.base_branch.clone(),
            default_branch,
            clone_url,
            ..Pull::default()
        })
    }

    pub fn is_protected(&self, branch: &str) -> Result<bool> {
        // A branch's name has no space, which this would turn into a plus sign.
        let name: String = form_urlencoded::byte_serialize(branch.as_bytes()).collect();
        match self
            .client
            .get::<Value>(&self.route(&format!("branches/{name}")), &[])
        {
            Err(Failure {
                status: Some(404), ..
            }) => Ok(false),
            other => Ok(other?["protected"] == true),
        }
    }

    /// The branches that are named like merge groups.
    pub fn merge_groups(&self) -> Result<Vec<MergeGroup>> {
        let route = format!(
            "git/matching-refs/{}",
            merge_group::REFERENCES.trim_start_matches("refs/")
        );
        let references: Vec<Value> = self
            .client
            .get(&self.route(route.trim_end_matches('/')), &[])?;
        let group = |found: &Value| {
            MergeGroup::at(found["ref"].as_str()?, found["object"]["sha"].as_str()?)
        };
        Ok(references.iter().filter_map(group).collect())
    }

    pub fn is_made_by_merge_queue(&self, group: &MergeGroup) -> Result<bool> {
        Ok(self
            .push_of(&group.reference, &group.commit)?
            .is_some_and(|push| push["actor"]["login"] == MERGE_QUEUE))
    }

    /// Whether GitHub saw the head arrive before that moment. A commit's own dates are its author's to choose.
    pub fn was_pushed_before(&self, pull: &Pull, moment: &str) -> Result<bool> {
        let push = self.push_of(&format!("refs/heads/{}", pull.branch), &pull.commit)?;
        let pushed = push.and_then(|push| push["timestamp"].as_str()?.parse::<Timestamp>().ok());
        Ok(pushed
            .zip(moment.parse::<Timestamp>().ok())
            .is_some_and(|(pushed, moment)| pushed < moment))
    }

    /// The reference's last entry in the activity log, if that brought this commit.
    fn push_of(&self, reference: &str, commit: &str) -> Result<Option<Value>> {
        let query = [("ref", reference), ("direction", "desc"), ("per_page", "1")];
        let pushes: Vec<Value> = match self.client.get(&self.route("activity"), &query) {
            Err(Failure {
                status: Some(403 | 404),
                ..
            }) => return Ok(None),
            other => other?,
        };
        Ok(pushes
            .into_iter()
            .next()
            .filter(|push| push["after"] == commit))
    }

    /// The event that last applied this label.
    pub fn labelling(&self, pr: u64, label: &str) -> Result<Option<Order>> {
        let events: Vec<Value> = self
            .client
            .list(&self.route(&format!("issues/{pr}/events")), &[])?;
        let is_it = |event: &&Value| {
            event["label"]["name"]
                .as_str()
                .is_some_and(|name| name.eq_ignore_ascii_case(label))
        };
        let order = |event: &Value| {
            Some(Order::new(
                event["created_at"].as_str().unwrap_or(""),
                event["id"].as_u64()?,
            ))
        };
        Ok(events
            .iter()
            .filter(|event| event["event"] == "labeled")
            .filter(is_it)
            .filter_map(order)
            .max())
    }

    pub fn comments(&self, pr: u64) -> Result<Vec<Comment>> {
        self.client
            .list(&self.route(&format!("issues/{pr}/comments")), &[])
    }

    /// Those of the whole repository that were written or edited after this moment.
    pub fn comments_since(&self, moment: Timestamp) -> Result<Vec<Comment>> {
        self.client.list(
            &self.route("issues/comments"),
            &[("since", &moment.to_string())],
        )
    }

    pub fn newest_comment(&self) -> Result<Option<Comment>> {
        let query = [
            ("sort", "created"),
            ("direction", "desc"),
            ("per_page", "1"),
        ];
        let comments: Vec<Comment> = self.client.get(&self.route("issues/comments"), &query)?;
        Ok(comments.into_iter().max_by_key(Comment::order))
    }

    /// Edits the reply that `known` or `mark` names, or else makes it. Returns its id.
    pub fn reply(&self, pr: u64, known: Option<u64>, mark: &str, body: &str) -> Result<u64> {
        let mark = comments::hidden(mark);
        let comments = self.route(&format!("issues/{pr}/comments"));
        let body = json!({ "body": format!("{mark}\n{body}") });
        // An earlier try may have been taken although its answer never came.
        let find = || -> Result<_> {
            let is_ours = |comment: &&Value| {
                comment["body"]
                    .as_str()
                    .is_some_and(|body| body.starts_with(&mark))
            };
            Ok(self
                .client
                .list::<Value>(&comments, &[])?
                .iter()
                .find(is_ours)
                .and_then(|comment| comment["id"].as_u64()))
        };
        let mut known = known;
        RETRIES.run(|| {
            if let Some(id) = known.take().map_or_else(find, |id| Ok(Some(id)))? {
                match self.client.send(
                    "PATCH",
                    &self.route(&format!("issues/comments/{id}")),
                    &body,
                ) {
                    // Somebody has deleted it.
                    Err(Failure {
                        status: Some(404), ..
                    }) => {}
                    edited => return Ok(edited.map(|_| id)?),
                }
            }
            let comment = self
                .client
                .send_once("POST", &comments, &body)
                .map_err(Failure::classify)?;
            Ok(comment["id"]
                .as_u64()
                .ok_or_else(|| Failure::of("a comment has no id"))?)
        })
    }

    pub fn set_status(
        &self,
        Status {
            commit,
            context,
            state,
            description,
        }: &Status,
    ) -> Result<()> {
        let body = json!({ "state": state, "context": context, "description": description });
        self.client
            .send("POST", &self.route(&format!("statuses/{commit}")), &body)
            .map(drop)
    }

    /// The lines of a git configuration that let it fetch.
    pub fn git_config(&self) -> Result<String> {
        use base64::Engine;
        let pair = base64::prelude::BASE64_STANDARD
            .encode(format!("x-access-token:{}", self.client.token()?));
        Ok(format!(
            "[http]\n\textraHeader = Authorization: Basic {pair}\n"
        ))
    }
}
