//! Requests to one index, which outlast a busy server. Nothing else holds its credentials.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::{HeaderValue, Request};

use super::record;
use crate::error::{Diagnostic, Error, Result};
use crate::host::http::{Retries, TryError};
use crate::project::config::opensearch::OpenSearch;
use crate::results::report::one_line;

pub const RETRIES: Retries = Retries {
    tries: 4,
    first_pause: Duration::from_millis(200),
    growth: 2,
};
const USER: &str = "CI_RUN_OPENSEARCH_USER";
const PASSWORD: &str = "CI_RUN_OPENSEARCH_PASSWORD";
const TOKEN: &str = "CI_RUN_OPENSEARCH_TOKEN";
const SERVER: &str = "CI_RUN_OPENSEARCH_URL";

pub struct Index {
    agent: Agent,
    url: String,
    authorization: Option<HeaderValue>,
}

#[derive(Debug)]
struct Refusal {
    /// OpenSearch's name for the error.
    kind: String,
    error: Error,
}

impl Index {
    pub fn new(config: &OpenSearch) -> Result<Self> {
        let url = format!("{}/{}", config.url.trim_end_matches('/'), config.index);
        let authorization = authorization()?;
        if authorization.is_some() {
            refuse_other_server(&config.url)?;
        }
        Ok(Self {
            agent: crate::host::http::agent(Some(Duration::from_secs(30))),
            url,
            authorization,
        })
    }

    /// One with other types would answer our queries with nothing, so it is refused.
    pub fn exists(&self) -> Result<bool> {
        let answer = match self.call("GET", "/_mapping", "") {
            Err(refusal) if refusal.kind == "index_not_found_exception" => return Ok(false),
            answer => answer.map_err(|refusal| refusal.error)?,
        };
        // An alias answers under the names of its indexes.
        let indexes = Vec::from_iter(
            answer
                .as_object()
                .into_iter()
                .flatten()
                .map(|(_, index)| &index["mappings"]),
        );
        if indexes.is_empty() || !indexes.iter().all(|mappings| mappings.is_object()) {
            return Err(self.fault("its answer is not that of OpenSearch"));
        }
        if !indexes.into_iter().all(record::fits) {
            let error = Diagnostic::new(format!(
                "{} is an index that ci-run did not create",
                self.url
            ));
            return Err(error
                .help("give `perf.opensearch.index` a name that is not in use")
                .into());
        }
        Ok(true)
    }

    pub fn create(&self) -> Result<()> {
        match self.call(
            "PUT",
            "",
            &json!({"mappings": record::mappings()}).to_string(),
        ) {
            // Another upload may have been faster.
            Err(refusal) if refusal.kind != "resource_already_exists_exception" => {
                Err(refusal.error)
            }
            _ => Ok(()),
        }
    }

    pub fn post<T: DeserializeOwned>(&self, route: &str, body: &str) -> Result<T> {
        let answer = self
            .call("POST", route, body)
            .map_err(|refusal| refusal.error)?;
        serde_json::from_value(answer)
            .map_err(|cause| self.fault(&format!("its answer cannot be read: {cause}")))
    }

    pub fn fault(&self, cause: &str) -> Error {
        Error::Machine(format!("OpenSearch at {}: {}", self.url, one_line(cause)))
    }

    /// Every request of ours can be repeated without harm.
    fn call(&self, method: &str, route: &str, body: &str) -> Result<Value, Refusal> {
        RETRIES.run(|| {
            tracing::debug!(method, url = self.url, route, "OpenSearch request");
            let (kind, cause, may_pass) = match self.exchange(method, route, body) {
                Ok((200..300, Some(answer))) => return Ok(answer),
                Ok((200..300, None)) => (String::new(), "its answer is not JSON".to_owned(), true),
                Ok((status, answer)) => {
                    let error = &answer.unwrap_or_default()["error"];
                    let mut cause = explain(status, error);
                    if matches!(status, 401 | 403) {
                        cause += &format!("; check {USER} and {PASSWORD}, or {TOKEN}");
                    }
                    (
                        error["type"].as_str().unwrap_or_default().to_owned(),
                        cause,
                        is_passing(status),
                    )
                }
                Err(cause) => (String::new(), cause.to_string(), true),
            };
            let refusal = Refusal {
                kind,
                error: self.fault(&cause),
            };
            Err(if may_pass {
                TryError::Transient(refusal)
            } else {
                TryError::Permanent(refusal)
            })
        })
    }

    fn exchange(
        &self,
        method: &str,
        route: &str,
        body: &str,
    ) -> Result<(u16, Option<Value>), ureq::Error> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{route}", self.url));
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let mut response = match body {
            "" => self.agent.run(request.body(())?)?,
            _ => self.agent.run(
                request
                    .header("Content-Type", "application/json")
                    .body(body)?,
            )?,
        };
        let bytes = response
            .body_mut()
            .with_config()
            .limit(1 << 28)
            .read_to_vec()?;
        Ok((
            response.status().as_u16(),
            serde_json::from_slice(&bytes).ok(),
        ))
    }
}

/// The same request may well succeed in a moment.
pub fn is_passing(status: u16) -> bool {
    status == 429 || status >= 500
}

pub fn explain(status: u16, error: &Value) -> String {
    let words = [
        error,
        &error["type"],
        &error["reason"],
        &error["caused_by"]["reason"],
    ];
    words
        .into_iter()
        .filter_map(Value::as_str)
        .fold(format!("status {status}"), |text, word| text + ": " + word)
}

/// A pull request can change the project file, so that file cannot say who gets the credentials.
fn refuse_other_server(url: &str) -> Result<()> {
    let trusted = std::env::var(SERVER).unwrap_or_default();
    if trusted.trim().trim_end_matches('/') == url.trim_end_matches('/') {
        return Ok(());
    }
    let error = Diagnostic::new(format!(
        "the credentials are not sent to {url}, since {SERVER} does not name it"
    ));
    Err(error
        .help(format!(
            "if that is your OpenSearch, set {SERVER} to it where you set the credentials"
        ))
        .into())
}

fn authorization() -> Result<Option<HeaderValue>> {
    // CI systems give a secret that is not set as an empty variable, and one from a file may end in a newline.
    let read = |name| {
        Some(
            std::env::var(name)
                .ok()?
                .trim_end_matches(['\r', '\n'])
                .to_owned(),
        )
    };
    let text =
        match [USER, PASSWORD, TOKEN].map(|name| read(name).filter(|value| !value.is_empty())) {
            [None, None, None] => return Ok(None),
            [Some(user), Some(password), None] => format!(
                "Basic {}",
                BASE64_STANDARD.encode(format!("{user}:{password}"))
            ),
            [None, None, Some(token)] => format!("Bearer {token}"),
            _ => {
                return Err(Error::input(format!(
                    "set both {USER} and {PASSWORD}, or else only {TOKEN}"
                )));
            }
        };
    text.parse()
        .map(Some)
        .map_err(|_| Error::input(format!("{TOKEN} holds a character that no token has")))
}
