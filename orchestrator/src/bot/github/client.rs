//! Requests that obey rate limits, outlast server errors, and follow pages.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::http::{Request, Response};
use ureq::{Agent, Body};

use super::Result;
use super::auth::{Credentials, app_token};
use crate::error::Error;
use crate::host::http::{Retries, TryError};
use crate::host::signals;
use crate::host::streams::say;

pub const RETRIES: Retries = Retries {
    tries: 5,
    first_pause: Duration::from_millis(250),
    growth: 3,
};
const NO_RETRIES: Retries = Retries {
    tries: 1,
    ..RETRIES
};
/// An installation's token lasts an hour.
const TOKEN_LIFE: Duration = Duration::from_secs(50 * 60);

#[derive(Debug)]
pub struct Failure {
    pub status: Option<u16>,
    pub message: String,
}

impl Failure {
    pub fn of(message: impl ToString) -> Self {
        Self {
            status: None,
            message: message.to_string(),
        }
    }

    /// GitHub will refuse this request however often it is made.
    pub fn is_final(&self) -> bool {
        matches!(self.status, Some(400 | 403 | 404 | 410 | 422))
    }

    /// Only a server error or a broken connection is worth another try.
    pub fn classify(self) -> TryError<Self> {
        match self.status {
            Some(status) if status < 500 => TryError::Permanent(self),
            _ => TryError::Transient(self),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Machine(failure.message)
    }
}

pub struct Client {
    agent: Agent,
    api: String,
    repository: String,
    credentials: Credentials,
    installation_token: Mutex<Option<(Instant, String)>>,
}

struct Answer {
    body: Value,
    next_page: Option<String>,
}

impl Client {
    pub fn new(api: &str, repository: &str, credentials: Credentials) -> Self {
        let (api, repository) = (api.trim_end_matches('/').to_owned(), repository.to_owned());
        Self {
            agent: crate::host::http::agent(Some(Duration::from_secs(30))),
            api,
            repository,
            credentials,
            installation_token: Mutex::default(),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, route: &str, query: &[(&str, &str)]) -> Result<T> {
        let url = self.url(route, query);
        serde_json::from_value(
            self.call("GET", &url, None, RETRIES, &|| self.token())?
                .body,
        )
        .map_err(Failure::of)
    }

    /// Reads all pages.
    pub fn list<T: DeserializeOwned>(&self, route: &str, query: &[(&str, &str)]) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut page = Some(self.url(route, &[query, &[("per_page", "100")]].concat()));
        while let Some(url) = page {
            // The token goes nowhere else, and half a list must not pass for the whole.
            if !url.starts_with(&format!("{}/", self.api)) {
                return Err(Failure::of(format!(
                    "the next page of {route} is not under {}",
                    self.api
                )));
            }
            let answer = self.call("GET", &url, None, RETRIES, &|| self.token())?;
            items.extend(serde_json::from_value::<Vec<T>>(answer.body).map_err(Failure::of)?);
            page = answer.next_page;
        }
        Ok(items)
    }

    fn url(&self, route: &str, query: &[(&str, &str)]) -> String {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(query)
            .finish();
        format!(
            "{}{route}{}{query}",
            self.api,
            if query.is_empty() { "" } else { "?" }
        )
    }

    pub fn send(&self, method: &str, route: &str, body: &Value) -> Result<Value> {
        Ok(self
            .call(
                method,
                &format!("{}{route}", self.api),
                Some(body),
                RETRIES,
                &|| self.token(),
            )?
            .body)
    }

    /// For a request that would do its work twice if it were repeated.
    pub fn send_once(&self, method: &str, route: &str, body: &Value) -> Result<Value> {
        Ok(self
            .call(
                method,
                &format!("{}{route}", self.api),
                Some(body),
                NO_RETRIES,
                &|| self.token(),
            )?
            .body)
    }

    pub fn token(&self) -> Result<String> {
        let (id, key) = match &self.credentials {
            Credentials::Token(token) => return Ok(token.clone()),
            Credentials::App { id, key } => (id, key),
        };
        let mut kept = self
            .installation_token
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some((_, token)) = kept
            .as_ref()
            .filter(|(since, _)| since.elapsed() < TOKEN_LIFE)
        {
            return Ok(token.clone());
        }
        let as_app = || app_token(id, key).map_err(Failure::of);
        let url = format!("{}/repos/{}/installation", self.api, self.repository);
        let installation = self.call("GET", &url, None, RETRIES, &as_app)?.body;
        let url = format!(
            "{}/app/installations/{}/access_tokens",
            self.api, installation["id"]
        );
        let granted = self
            .call("POST", &url, Some(&json!({})), RETRIES, &as_app)?
            .body;
        let token = granted["token"]
            .as_str()
            .ok_or_else(|| Failure::of("GitHub granted the App no token"))?;
        Ok(kept.insert((Instant::now(), token.to_owned())).1.clone())
    }

    fn call(
        &self,
        method: &str,
        url: &str,
        body: Option<&Value>,
        retries: Retries,
        token: &dyn Fn() -> Result<String>,
    ) -> Result<Answer> {
        retries.run(|| {
            tracing::debug!(method, url, "GitHub request");
            let request = Request::builder().method(method).uri(url);
            let request = request
                .header("Authorization", format!("Bearer {}", token()?))
                .header("Accept", "application/vnd.github+json")
                .header("X-GitHub-Api-Version", "2022-11-28");
            let sent = match body {
                Some(body) => request
                    .header("Content-Type", "application/json")
                    .body(body.to_string())
                    .map(|request| self.agent.run(request)),
                None => request.body(()).map(|request| self.agent.run(request)),
            };
            let read = |mut response: Response<Body>| {
                Ok((response.body_mut().read_to_string()?, response))
            };
            let (status, cause) = match sent.map_err(Failure::of)?.and_then(read) {
                Ok((text, response)) if response.status().is_success() => {
                    return Ok(Answer {
                        body: serde_json::from_str(&text).map_err(Failure::of)?,
                        next_page: next_page(&response),
                    });
                }
                Ok((text, response)) => {
                    if let Some(wait) = limited_for(&response, &text) {
                        say(&format!(
                            "GitHub limits our rate; waiting {}s",
                            wait.as_secs()
                        ));
                        let pause = move || {
                            std::thread::sleep(wait);
                            Ok(())
                        };
                        signals::unless_cancelled(pause)
                            .map_err(|error| Failure::of(error.message()))?;
                        return Err(TryError::RateLimited);
                    }
                    let said = serde_json::from_str::<Value>(&text).unwrap_or_default();
                    (
                        Some(response.status().as_u16()),
                        format!(
                            "{} {}",
                            response.status(),
                            said["message"].as_str().unwrap_or_default()
                        ),
                    )
                }
                Err(cause) => (None, cause.to_string()),
            };
            Err(Failure {
                status,
                message: format!("{method} {url}: {cause}"),
            }
            .classify())
        })
    }
}

fn header<'r>(response: &'r Response<Body>, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

fn next_page(response: &Response<Body>) -> Option<String> {
    let link = header(response, "link")?
        .split(',')
        .find(|link| link.contains(r#"rel="next""#))?;
    Some(link.split_once('<')?.1.split_once('>')?.0.to_owned())
}

fn limited_for(response: &Response<Body>, text: &str) -> Option<Duration> {
    let (status, number) = (response.status().as_u16(), |name| {
        header(response, name)?.parse::<i64>().ok()
    });
    let until_reset =
        number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let until_reset = until_reset.map(|reset| reset - jiff::Timestamp::now().as_second() + 1);
    let unsaid = (status == 429 || text.contains("rate limit")).then_some(60);
    let seconds = number("retry-after")
        .or(until_reset)
        .or(unsaid)
        .filter(|_| matches!(status, 403 | 429))?;
    Some(Duration::from_secs(seconds.clamp(1, 3600) as u64))
}
