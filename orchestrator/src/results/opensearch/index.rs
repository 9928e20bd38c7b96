//! Sends requests to one index, and retries them while the server is busy.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::{HeaderValue, Request};

use super::{credentials, mappings};
use crate::error::{Diagnostic, Error, Result};
use crate::host::http::{self, Retries, TryError};
use crate::host::text::one_line;
use crate::project::config::opensearch::OpenSearch;

pub const RETRIES: Retries = Retries {
    tries: 4,
    first_pause: Duration::from_millis(200),
    growth: 2,
};
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESPONSE_BYTES: u64 = 1 << 28;

/// A client for one index. No other value holds the credentials.
pub struct Index {
    agent: Agent,
    url: String,
    authorization: Option<HeaderValue>,
}

struct Response {
    status: u16,
    /// The body, or `None` if it is not JSON.
    json: Option<Value>,
}

/// Why a request failed.
#[derive(Debug)]
struct RequestError {
    /// OpenSearch's name for the error, if the response has one.
    error_type: Option<String>,
    error: Error,
}

impl RequestError {
    fn has_type(&self, error_type: &str) -> bool {
        self.error_type.as_deref() == Some(error_type)
    }
}

impl Index {
    pub fn new(config: &OpenSearch) -> Result<Self> {
        let authorization = credentials::authorization_for(&config.url)?;
        Ok(Self {
            agent: http::agent(Some(REQUEST_TIMEOUT)),
            url: format!("{}/{}", config.url.trim_end_matches('/'), config.index),
            authorization,
        })
    }

    /// Whether the index exists.
    ///
    /// An index whose fields have other types is an error, since queries would find nothing in it.
    pub fn exists(&self) -> Result<bool> {
        let response = match self.request("GET", "/_mapping", "") {
            Ok(response) => response,
            Err(failure) if failure.has_type("index_not_found_exception") => return Ok(false),
            Err(failure) => return Err(failure.error),
        };
        // The configured name may be an alias, whose response has an entry for each of its indexes.
        let all_mappings: Vec<&Value> = match response.as_object() {
            Some(indexes) => indexes.values().map(|index| &index["mappings"]).collect(),
            None => Vec::new(),
        };
        if all_mappings.is_empty() || !all_mappings.iter().all(|value| value.is_object()) {
            return Err(self.fault("its answer is not that of OpenSearch"));
        }
        if !all_mappings.into_iter().all(mappings::are_compatible) {
            let message = format!("{} is an index that ci-run did not create", self.url);
            let help = "give `perf.opensearch.index` a name that is not in use";
            return Err(Diagnostic::new(message).help(help).into());
        }
        Ok(true)
    }

    pub fn create(&self) -> Result<()> {
        let body = json!({"mappings": mappings::for_new_index()}).to_string();
        match self.request("PUT", "", &body) {
            Ok(_) => Ok(()),
            // Another upload may have won the race to create the index.
            Err(failure) if failure.has_type("resource_already_exists_exception") => Ok(()),
            Err(failure) => Err(failure.error),
        }
    }

    /// Posts `body` to `route`, which is relative to the index's URL, and parses the response.
    pub fn post<T: DeserializeOwned>(&self, route: &str, body: &str) -> Result<T> {
        let response = self
            .request("POST", route, body)
            .map_err(|failure| failure.error)?;
        serde_json::from_value(response)
            .map_err(|cause| self.fault(&format!("its answer cannot be read: {cause}")))
    }

    /// A machine fault that names this index.
    pub fn fault(&self, cause: &str) -> Error {
        Error::Machine(format!("OpenSearch at {}: {}", self.url, one_line(cause)))
    }

    /// Sends a request, with retries. That is safe because all of ci-run's requests are idempotent.
    fn request(&self, method: &str, route: &str, body: &str) -> Result<Value, RequestError> {
        RETRIES.run(|| {
            tracing::debug!(method, url = self.url, route, "OpenSearch request");
            match self.send(method, route, body) {
                Ok(response) => self.check_response(response),
                Err(cause) => Err(self.transient_error(&cause.to_string())),
            }
        })
    }

    /// Gives the body of a successful response, or else an error that says whether to retry.
    fn check_response(&self, response: Response) -> Result<Value, TryError<RequestError>> {
        let Response { status, json } = response;
        if (200..300).contains(&status) {
            return json.ok_or_else(|| self.transient_error("its answer is not JSON"));
        }
        let body = json.unwrap_or_default();
        let error = &body["error"];
        let mut cause = describe_error(status, error);
        if matches!(status, 401 | 403) {
            cause += &format!("; {}", credentials::advice());
        }
        let failure = RequestError {
            error_type: error["type"].as_str().map(str::to_owned),
            error: self.fault(&cause),
        };
        if is_transient(status) {
            Err(TryError::Transient(failure))
        } else {
            Err(TryError::Permanent(failure))
        }
    }

    fn transient_error(&self, cause: &str) -> TryError<RequestError> {
        TryError::Transient(RequestError {
            error_type: None,
            error: self.fault(cause),
        })
    }

    /// Sends a request once. An empty `body` means that the request has none.
    fn send(&self, method: &str, route: &str, body: &str) -> Result<Response, ureq::Error> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{route}", self.url));
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let mut response = if body.is_empty() {
            self.agent.run(request.body(())?)?
        } else {
            let request = request.header("Content-Type", "application/json");
            self.agent.run(request.body(body)?)?
        };
        let bytes = response
            .body_mut()
            .with_config()
            .limit(MAX_RESPONSE_BYTES)
            .read_to_vec()?;
        Ok(Response {
            status: response.status().as_u16(),
            json: serde_json::from_slice(&bytes).ok(),
        })
    }
}

/// Whether a request that got this HTTP status may succeed in a moment.
pub fn is_transient(status: u16) -> bool {
    status == 429 || status >= 500
}

/// Describes the `error` of a response, which is either a string or an object with details.
pub fn describe_error(status: u16, error: &Value) -> String {
    let details = [
        error,
        &error["type"],
        &error["reason"],
        &error["caused_by"]["reason"],
    ];
    let mut description = format!("status {status}");
    for detail in details.into_iter().filter_map(Value::as_str) {
        description += &format!(": {detail}");
    }
    description
}
