//! GitHub's REST API, for one repository. Only this folder holds a token.

mod auth;
mod client;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

pub use auth::Credentials;
pub use client::Failure;
use client::{Client, TRIES};

use crate::bot::policy::Pull;
use crate::bot::task::Status;
use crate::input::config::Role;

type Result<T> = std::result::Result<T, Failure>;

pub struct GitHub {
    client: Client,
    /// `OWNER/NAME`.
    repository: String,
}

impl GitHub {
    /// `api` is `https://api.github.com`, or `https://HOST/api/v3` for GitHub Enterprise Server.
    pub fn new(api: &str, repository: &str, credentials: Credentials) -> Self {
        Self { client: Client::new(api, repository, credentials), repository: repository.to_owned() }
    }

    fn route(&self, rest: &str) -> String {
        format!("/repos/{}/{rest}", self.repository)
    }

    /// A custom role counts as the standard one that it builds on.
    pub fn role(&self, login: &str) -> Result<Role> {
        let answer: Value = match self.client.get(&self.route(&format!("collaborators/{login}/permission")), &[]) {
            Err(Failure { status: Some(404), .. }) => return Ok(Role::None),
            other => other?,
        };
        Ok(["role_name", "permission"]
            .iter()
            .find_map(|key| Role::deserialize(&answer[key]).ok())
            .unwrap_or(Role::None))
    }

    pub fn pull(&self, number: u64) -> Result<Pull> {
        let pull: Value = self.client.get(&self.route(&format!("pulls/{number}")), &[])?;
        let text = |pointer: &str| {
            let found = pull.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
            found.ok_or_else(|| Failure::of(format!("GitHub's pull request {number} lacks {pointer}")))
        };
        let labels = pull["labels"].as_array().into_iter().flatten();
        Ok(Pull {
            number,
            commit: text("/head/sha")?,
            branch: text("/head/ref")?,
            base_branch: text("/base/ref")?,
            clone_url: text("/base/repo/clone_url")?,
            // A deleted fork has no repository.
            from_fork: !text("/head/repo/full_name").is_ok_and(|name| name.eq_ignore_ascii_case(&self.repository)),
            is_open: text("/state")? == "open",
            labels: labels.filter_map(|label| Some(label["name"].as_str()?.to_owned())).collect(),
        })
    }

    /// Whether GitHub saw the head arrive before that moment. A commit's own dates are its author's to choose.
    pub fn was_pushed_before(&self, pull: &Pull, moment: &str) -> Result<bool> {
        let query = [("ref", &*format!("refs/heads/{}", pull.branch)), ("direction", "desc"), ("per_page", "1")];
        let pushes: Vec<Value> = match self.client.get(&self.route("activity"), &query) {
            Err(Failure { status: Some(403 | 404), .. }) => return Ok(false),
            other => other?,
        };
        let last = pushes.first().filter(|push| push["after"] == pull.commit.as_str());
        let pushed = last.and_then(|push| push["timestamp"].as_str()?.parse::<Timestamp>().ok());
        Ok(pushed.zip(moment.parse::<Timestamp>().ok()).is_some_and(|(pushed, moment)| pushed < moment))
    }

    /// The id of the event that last applied this label.
    pub fn labelling(&self, pr: u64, label: &str) -> Result<Option<u64>> {
        let events = self.client.list(&self.route(&format!("issues/{pr}/events")))?;
        let is_it =
            |event: &&Value| event["label"]["name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(label));
        Ok(events
            .iter()
            .filter(|event| event["event"] == "labeled")
            .filter(is_it)
            .filter_map(|event| event["id"].as_u64())
            .max())
    }

    /// Edits the reply that `known` or `mark` names, or else makes it. Returns its id.
    pub fn reply(&self, pr: u64, known: Option<u64>, mark: &str, body: &str) -> Result<u64> {
        let (mark, comments) = (format!("<!-- ci-run {mark} -->"), self.route(&format!("issues/{pr}/comments")));
        let body = json!({ "body": format!("{mark}\n{body}") });
        // An earlier try may have been taken although its answer never came.
        let find = || -> Result<_> {
            let is_ours = |comment: &&Value| comment["body"].as_str().is_some_and(|body| body.starts_with(&mark));
            Ok(self.client.list(&comments)?.iter().find(is_ours).and_then(|comment| comment["id"].as_u64()))
        };
        let (mut known, mut failures) = (known, 0);
        loop {
            if let Some(id) = known.take().map_or_else(find, |id| Ok(Some(id)))? {
                match self.client.send("PATCH", &self.route(&format!("issues/comments/{id}")), &body) {
                    // Somebody has deleted it.
                    Err(Failure { status: Some(404), .. }) => {}
                    edited => return edited.map(|_| id),
                }
            }
            match self.client.send_once("POST", &comments, &body) {
                Ok(comment) => return comment["id"].as_u64().ok_or_else(|| Failure::of("a comment has no id")),
                Err(failure) => failure.wait_to_retry(&mut failures, TRIES)?,
            }
        }
    }

    pub fn set_status(&self, Status { commit, context, state, description }: &Status) -> Result<()> {
        let body = json!({ "state": state, "context": context, "description": description });
        self.client.send("POST", &self.route(&format!("statuses/{commit}")), &body).map(drop)
    }

    /// The lines of a git configuration that let it fetch.
    pub fn git_config(&self) -> Result<String> {
        use base64::Engine;
        let pair = base64::prelude::BASE64_STANDARD.encode(format!("x-access-token:{}", self.client.token()?));
        Ok(format!("[http]\n\textraHeader = Authorization: Basic {pair}\n"))
    }
}
