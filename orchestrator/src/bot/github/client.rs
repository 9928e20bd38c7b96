//! Sends authenticated requests to GitHub. It waits out rate limits, retries after server errors,
//! and follows pagination.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use jsonwebtoken::EncodingKey;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::{Request, Response};

use super::auth::{Credentials, app_jwt};
use super::error::{ApiError, Result};
use crate::host::http::{self, Retries, TryError};
use crate::host::mutex::lock;
use crate::host::signals;
use crate::host::streams::eprint_line;

pub const RETRIES: Retries = Retries {
    tries: 5,
    first_pause: Duration::from_millis(250),
    growth: 3,
};
const NO_RETRIES: Retries = Retries {
    tries: 1,
    ..RETRIES
};
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// An App's installation token expires after an hour, so it is renewed somewhat earlier.
const TOKEN_RENEWAL_AGE: Duration = Duration::from_secs(50 * 60);
/// The wait after a rate limit, if GitHub does not say how long it lasts.
const DEFAULT_RATE_LIMIT_SECONDS: i64 = 60;
const MAX_RATE_LIMIT_SECONDS: i64 = 3600;

/// An HTTP client that holds the bot's credentials. Routes are paths below the API's URL.
pub struct Client {
    agent: Agent,
    /// The URL has no trailing slash.
    api_url: String,
    /// `OWNER/NAME`.
    repository: String,
    credentials: Credentials,
    installation_token: Mutex<Option<CachedToken>>,
}

struct CachedToken {
    token: String,
    granted: Instant,
}

/// A request, without its token.
struct Call<'c> {
    method: &'c str,
    url: String,
    body: Option<&'c Value>,
    retries: Retries,
}

/// A successful response.
struct Page {
    body: Value,
    next_url: Option<String>,
}

impl Client {
    pub fn new(api_url: &str, repository: &str, credentials: Credentials) -> Self {
        Self {
            agent: http::agent(Some(REQUEST_TIMEOUT)),
            api_url: api_url.trim_end_matches('/').to_owned(),
            repository: repository.to_owned(),
            credentials,
            installation_token: Mutex::default(),
        }
    }

    /// Gets one object, or the first page of a list.
    pub fn get<T: DeserializeOwned>(&self, route: &str, query: &[(&str, &str)]) -> Result<T> {
        let page = self.execute(&Call::get(self.url(route, query)))?;
        serde_json::from_value(page.body).map_err(ApiError::new)
    }

    /// Gets all pages of a list.
    pub fn list<T: DeserializeOwned>(&self, route: &str, query: &[(&str, &str)]) -> Result<Vec<T>> {
        let query = [query, &[("per_page", "100")]].concat();
        let mut next_url = Some(self.url(route, &query));
        let mut items = Vec::new();
        while let Some(url) = next_url {
            // The next page's URL comes from a response, and the token must not follow it to
            // another server. This is an error, so that half a list does not pass for all of it.
            if !url.starts_with(&format!("{}/", self.api_url)) {
                return Err(ApiError::new(format!(
                    "the next page of {route} is not under {}",
                    self.api_url
                )));
            }
            let page = self.execute(&Call::get(url))?;
            let page_items: Vec<T> = serde_json::from_value(page.body).map_err(ApiError::new)?;
            items.extend(page_items);
            next_url = page.next_url;
        }
        Ok(items)
    }

    /// Sends a request that is safe to repeat.
    pub fn send(&self, method: &str, route: &str, body: &Value) -> Result<Value> {
        let call = Call::with_body(method, self.url(route, &[]), body);
        Ok(self.execute(&call)?.body)
    }

    /// Sends a request without retries, because repeating it could do its work twice.
    pub fn send_once(&self, method: &str, route: &str, body: &Value) -> Result<Value> {
        let call = Call {
            retries: NO_RETRIES,
            ..Call::with_body(method, self.url(route, &[]), body)
        };
        Ok(self.execute(&call)?.body)
    }

    /// Returns the token for requests about the repository. An App's token is cached.
    pub fn token(&self) -> Result<String> {
        let (app_id, key) = match &self.credentials {
            Credentials::Token(token) => return Ok(token.clone()),
            Credentials::App { id, key } => (id, key),
        };
        let mut cache = lock(&self.installation_token);
        if let Some(cached) = cache.as_ref()
            && cached.granted.elapsed() < TOKEN_RENEWAL_AGE
        {
            return Ok(cached.token.clone());
        }
        let token = self.request_installation_token(app_id, key)?;
        *cache = Some(CachedToken {
            token: token.clone(),
            granted: Instant::now(),
        });
        Ok(token)
    }

    fn request_installation_token(&self, app_id: &str, key: &EncodingKey) -> Result<String> {
        let new_jwt = || app_jwt(app_id, key).map_err(ApiError::new);

        let route = format!("/repos/{}/installation", self.repository);
        let find_installation = Call::get(self.url(&route, &[]));
        let installation = self.execute_with(&find_installation, &new_jwt)?.body;

        let route = format!("/app/installations/{}/access_tokens", installation["id"]);
        let no_options = json!({});
        let create_token = Call::with_body("POST", self.url(&route, &[]), &no_options);
        let grant = self.execute_with(&create_token, &new_jwt)?.body;

        match grant["token"].as_str() {
            Some(token) => Ok(token.to_owned()),
            None => Err(ApiError::new("GitHub granted the App no token")),
        }
    }

    fn url(&self, route: &str, query: &[(&str, &str)]) -> String {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(query)
            .finish();
        let separator = if query.is_empty() { "" } else { "?" };
        format!("{}{route}{separator}{query}", self.api_url)
    }

    fn execute(&self, call: &Call) -> Result<Page> {
        self.execute_with(call, &|| self.token())
    }

    /// Each try asks `token` again, since a token can expire during the wait for a rate limit.
    fn execute_with(&self, call: &Call, token: &dyn Fn() -> Result<String>) -> Result<Page> {
        call.retries.run(|| {
            tracing::debug!(method = call.method, url = call.url, "GitHub request");
            let response = self.exchange(call, &token()?)?;
            if response.status().is_success() {
                return Ok(Page {
                    body: serde_json::from_str(response.body()).map_err(ApiError::new)?,
                    next_url: next_page_url(&response),
                });
            }
            if let Some(wait) = rate_limit_wait(&response) {
                sleep_for_rate_limit(wait)?;
                return Err(TryError::RateLimited);
            }
            Err(call.refused(&response).into_try_error())
        })
    }

    /// Sends the request once, and reads the whole response, whatever its status.
    fn exchange(&self, call: &Call, token: &str) -> Result<Response<String>, TryError<ApiError>> {
        let request = Request::builder()
            .method(call.method)
            .uri(&call.url)
            .header("Authorization", format!("Bearer {token}"))
            .header("Accept", "application/vnd.github+json")
            .header("X-GitHub-Api-Version", "2022-11-28");
        let sent = match call.body {
            Some(body) => {
                let request = request
                    .header("Content-Type", "application/json")
                    .body(body.to_string())
                    .map_err(ApiError::new)?;
                self.agent.run(request)
            }
            None => self.agent.run(request.body(()).map_err(ApiError::new)?),
        };

        let connection_failed = |cause: ureq::Error| {
            let message = format!("{} {}: {cause}", call.method, call.url);
            TryError::Transient(ApiError::new(message))
        };
        let (head, mut body) = sent.map_err(connection_failed)?.into_parts();
        let text = body.read_to_string().map_err(connection_failed)?;
        Ok(Response::from_parts(head, text))
    }
}

impl<'c> Call<'c> {
    fn get(url: String) -> Self {
        Self {
            method: "GET",
            url,
            body: None,
            retries: RETRIES,
        }
    }

    fn with_body(method: &'c str, url: String, body: &'c Value) -> Self {
        Self {
            method,
            url,
            body: Some(body),
            retries: RETRIES,
        }
    }

    /// Describes an error response, with GitHub's explanation if it has one.
    fn refused(&self, response: &Response<String>) -> ApiError {
        let status = response.status();
        let body: Value = serde_json::from_str(response.body()).unwrap_or_default();
        let explanation = body["message"].as_str().unwrap_or_default();
        ApiError {
            status: Some(status.as_u16()),
            message: format!("{} {}: {status} {explanation}", self.method, self.url),
        }
    }
}

fn header<'r>(response: &'r Response<String>, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

fn number_header(response: &Response<String>, name: &str) -> Option<i64> {
    header(response, name)?.parse().ok()
}

/// Reads a header such as `Link: <URL>; rel="next", <URL>; rel="last"`.
fn next_page_url(response: &Response<String>) -> Option<String> {
    let link = header(response, "link")?
        .split(',')
        .find(|link| link.contains(r#"rel="next""#))?;
    let (_, after_bracket) = link.split_once('<')?;
    let (url, _) = after_bracket.split_once('>')?;
    Some(url.to_owned())
}

/// Returns how long to wait if the response reports a rate limit, and `None` otherwise.
fn rate_limit_wait(response: &Response<String>) -> Option<Duration> {
    let status = response.status().as_u16();
    if !matches!(status, 403 | 429) {
        return None;
    }
    let seconds = if let Some(seconds) = number_header(response, "retry-after") {
        seconds
    } else if let Some(seconds) = seconds_until_quota_resets(response) {
        seconds
    } else if status == 429 || response.body().contains("rate limit") {
        DEFAULT_RATE_LIMIT_SECONDS
    } else {
        // GitHub also uses 403 for a missing permission.
        return None;
    };
    let seconds = seconds.clamp(1, MAX_RATE_LIMIT_SECONDS);
    Some(Duration::from_secs(seconds as u64))
}

/// Returns `None` unless the quota of requests is used up.
fn seconds_until_quota_resets(response: &Response<String>) -> Option<i64> {
    if number_header(response, "x-ratelimit-remaining") != Some(0) {
        return None;
    }
    let reset_time = number_header(response, "x-ratelimit-reset")?;
    Some(reset_time - jiff::Timestamp::now().as_second() + 1)
}

/// A signal interrupts the wait, which can last an hour.
fn sleep_for_rate_limit(wait: Duration) -> Result<()> {
    eprint_line(&format!(
        "GitHub limits our rate; waiting {}s",
        wait.as_secs()
    ));
    let sleep = move || {
        std::thread::sleep(wait);
        Ok(())
    };
    signals::unless_cancelled(sleep).map_err(|error| ApiError::new(error.message()))
}
