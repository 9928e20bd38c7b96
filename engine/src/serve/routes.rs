//! From an HTTP request to a command, and from its answer to JSON.

use std::io::Read;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tiny_http::{Header, Method, Request, Response};

use super::completions::Completion;
use super::pool::Pool;
use crate::api::{Generate, StartProfile};
use crate::replica::Command;

const MAX_BODY: usize = 8 << 20;

struct Refusal(u16, String);

impl From<String> for Refusal {
    fn from(why: String) -> Self {
        Self(400, why)
    }
}

enum Body {
    Whole(Value),
    Events(Completion),
}

pub(super) fn respond(mut request: Request, pool: Option<&Pool>) {
    let Some(pool) = pool else {
        return send(request, 503, &json!({"error": "loading"}));
    };
    match route(&mut request, pool) {
        Ok(Body::Whole(body)) => send(request, 200, &body),
        Ok(Body::Events(completion)) => completion.stream(pool, request.into_writer()),
        Err(Refusal(status, why)) => send(request, status, &json!({"error": why})),
    }
}

fn send(request: Request, status: u16, body: &Value) {
    let json = Header::from_bytes("Content-Type", "application/json").expect("a valid header");
    // An error here means that the client has left.
    let _ = request.respond(
        Response::from_string(body.to_string())
            .with_status_code(status)
            .with_header(json),
    );
}

fn route(request: &mut Request, pool: &Pool) -> Result<Body, Refusal> {
    let path = request
        .url()
        .split('?')
        .next()
        .unwrap_or_default()
        .to_owned();
    let done = |command| pool.call(&command).map(|_| json!({"status": "ok"}));
    Ok(Body::Whole(
        match (request.method().clone(), path.as_str()) {
            (Method::Get, "/health") => json!({"status": "ok"}),
            (Method::Get, "/server_info") => describe(pool)?,
            (Method::Post, "/generate") => {
                let generate: Generate = body(request)?;
                generate.validate()?;
                json!({"outputs": pool.call(&Command::Generate(generate))?})
            }
            (Method::Post, "/v1/completions") => match Completion::parse(body(request)?)? {
                completion if completion.stream => return Ok(Body::Events(completion)),
                completion => completion.whole(pool)?,
            },
            (Method::Post, "/reset_prefix_cache") => done(Command::ResetPrefixCache)?,
            (Method::Post, "/update_weights") => done(Command::UpdateWeights(body(request)?))?,
            (Method::Post, "/start_profile") => {
                let start: StartProfile = body(request)?;
                start.validate()?;
                done(Command::StartProfile(start))?
            }
            (Method::Post, "/stop_profile") => json!({"traces": pool.call(&Command::StopProfile)?}),
            (method, path) => return Err(Refusal(404, format!("no route for {method} {path}"))),
        },
    ))
}

pub(super) fn describe(pool: &Pool) -> Result<Value, String> {
    let replicas = pool.call(&Command::Describe)?;
    let shards = replicas
        .iter()
        .filter_map(|replica| replica["shards"].as_array())
        .flatten();
    let mut devices: Vec<_> = shards
        .filter_map(|shard| shard["device"].as_str())
        .collect();
    devices.sort_unstable();
    devices.dedup();
    Ok(json!({"device": devices.join(", "), "replicas": replicas}))
}

/// No body means `{}`.
fn body<T: DeserializeOwned>(request: &mut Request) -> Result<T, Refusal> {
    let mut bytes = Vec::new();
    request
        .as_reader()
        .take(MAX_BODY as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| error.to_string())?;
    if bytes.len() > MAX_BODY {
        return Err(Refusal(413, format!("the body is over {MAX_BODY} bytes")));
    }
    Ok(
        serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes })
            .map_err(|error| error.to_string())?,
    )
}
