//! Turns each HTTP request into a command for the replicas, and their answer into a response.

use std::collections::BTreeSet;
use std::io::Read;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tiny_http::{Header, Method, Request, Response};

use super::completions::Completion;
use super::pool::Pool;
use crate::api::{Generate, StartProfile};
use crate::replica::Command;

const MAX_BODY_BYTES: usize = 8 << 20;

/// An error response. A plain message converts into one with status 400.
struct Refusal {
    status: u16,
    message: String,
}

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Self {
            status: 400,
            message,
        }
    }
}

/// The body of a successful response.
enum Body {
    Json(Value),
    /// A completion that has yet to run, and whose tokens will be streamed.
    Events(Completion),
}

/// Answers one request. `pool` is `None` while the replicas are loading.
pub(super) fn respond(mut request: Request, pool: Option<&Pool>) {
    let Some(pool) = pool else {
        send_json(request, 503, &json!({"error": "loading"}));
        return;
    };
    match route(&mut request, pool) {
        Ok(Body::Json(body)) => send_json(request, 200, &body),
        Ok(Body::Events(completion)) => completion.respond_streamed(pool, request.into_writer()),
        Err(refusal) => send_json(request, refusal.status, &json!({"error": refusal.message})),
    }
}

fn send_json(request: Request, status: u16, body: &Value) {
    let content_type =
        Header::from_bytes("Content-Type", "application/json").expect("a valid header");
    let response = Response::from_string(body.to_string())
        .with_status_code(status)
        .with_header(content_type);
    // An error here only means that the client has disconnected.
    let _ = request.respond(response);
}

fn route(request: &mut Request, pool: &Pool) -> Result<Body, Refusal> {
    let method = request.method().clone();
    let path = without_query(request.url()).to_owned();
    let body = match (&method, path.as_str()) {
        (Method::Get, "/health") => json!({"status": "ok"}),
        (Method::Get, "/server_info") => server_info(pool)?,
        (Method::Post, "/generate") => {
            let generate: Generate = read_json(request)?;
            generate.validate()?;
            let outputs = pool.call(&Command::Generate(generate))?;
            json!({"outputs": outputs})
        }
        (Method::Post, "/v1/completions") => {
            let completion = Completion::parse(read_json(request)?)?;
            if completion.stream {
                return Ok(Body::Events(completion));
            }
            completion.respond_whole(pool)?
        }
        (Method::Post, "/reset_prefix_cache") => {
            call_and_confirm(pool, &Command::ResetPrefixCache)?
        }
        (Method::Post, "/update_weights") => {
            let update = read_json(request)?;
            call_and_confirm(pool, &Command::UpdateWeights(update))?
        }
        (Method::Post, "/start_profile") => {
            let settings: StartProfile = read_json(request)?;
            settings.validate()?;
            call_and_confirm(pool, &Command::StartProfile(settings))?
        }
        (Method::Post, "/stop_profile") => {
            let traces = pool.call(&Command::StopProfile)?;
            json!({"traces": traces})
        }
        _ => {
            return Err(Refusal {
                status: 404,
                message: format!("no route for {method} {path}"),
            });
        }
    };
    Ok(Body::Json(body))
}

fn without_query(url: &str) -> &str {
    match url.split_once('?') {
        Some((path, _query)) => path,
        None => url,
    }
}

/// Runs a command that has no result, and returns the body that confirms it.
fn call_and_confirm(pool: &Pool, command: &Command) -> Result<Value, String> {
    pool.call(command)?;
    Ok(json!({"status": "ok"}))
}

/// Returns the body of `/server_info`: the state of each replica, and the distinct devices in use.
pub(super) fn server_info(pool: &Pool) -> Result<Value, String> {
    let replicas = pool.call(&Command::Describe)?;
    let distinct_devices: BTreeSet<&str> = replicas
        .iter()
        .filter_map(|replica| replica["shards"].as_array())
        .flatten()
        .filter_map(|shard| shard["device"].as_str())
        .collect();
    let devices: Vec<&str> = distinct_devices.into_iter().collect();
    Ok(json!({"device": devices.join(", "), "replicas": replicas}))
}

/// Reads and parses the request's body. An empty body counts as `{}`.
fn read_json<T: DeserializeOwned>(request: &mut Request) -> Result<T, Refusal> {
    let mut bytes = Vec::new();
    request
        .as_reader()
        .take(MAX_BODY_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| error.to_string())?;
    if bytes.len() > MAX_BODY_BYTES {
        return Err(Refusal {
            status: 413,
            message: format!("the body is over {MAX_BODY_BYTES} bytes"),
        });
    }
    if bytes.is_empty() {
        bytes.extend_from_slice(b"{}");
    }
    serde_json::from_slice(&bytes).map_err(|error| Refusal::from(error.to_string()))
}
