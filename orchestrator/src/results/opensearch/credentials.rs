//! Reads the credentials for OpenSearch from the environment, and decides which server gets them.

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::http::HeaderValue;

use crate::error::{Diagnostic, Error, Result};

const USER: &str = "CI_RUN_OPENSEARCH_USER";
const PASSWORD: &str = "CI_RUN_OPENSEARCH_PASSWORD";
const TOKEN: &str = "CI_RUN_OPENSEARCH_TOKEN";
/// The environment variable that names the only server to which the credentials may be sent.
const TRUSTED_URL: &str = "CI_RUN_OPENSEARCH_URL";

/// The `Authorization` header for the server at `url`, or `None` if no credentials are set.
///
/// Fails if credentials are set, but are meant for another server.
pub fn authorization_for(url: &str) -> Result<Option<HeaderValue>> {
    let authorization = authorization_from_environment()?;
    if authorization.is_some() {
        check_server_is_trusted(url)?;
    }
    Ok(authorization)
}

/// The advice for a request that the server rejected as unauthorized.
pub fn advice() -> String {
    format!("check {USER} and {PASSWORD}, or {TOKEN}")
}

/// A pull request can change the project file, so that file cannot decide who gets the credentials.
fn check_server_is_trusted(url: &str) -> Result<()> {
    let trusted_url = std::env::var(TRUSTED_URL).unwrap_or_default();
    if trusted_url.trim().trim_end_matches('/') == url.trim_end_matches('/') {
        return Ok(());
    }
    let message =
        format!("the credentials are not sent to {url}, since {TRUSTED_URL} does not name it");
    let help = format!(
        "if that is your OpenSearch, set {TRUSTED_URL} to it where you set the credentials"
    );
    Err(Diagnostic::new(message).help(help).into())
}

fn authorization_from_environment() -> Result<Option<HeaderValue>> {
    let user = read_secret(USER);
    let password = read_secret(PASSWORD);
    let token = read_secret(TOKEN);
    let header = match (user, password, token) {
        (None, None, None) => return Ok(None),
        (Some(user), Some(password), None) => {
            let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
            format!("Basic {encoded}")
        }
        (None, None, Some(token)) => format!("Bearer {token}"),
        _ => {
            return Err(Error::input(format!(
                "set both {USER} and {PASSWORD}, or else only {TOKEN}"
            )));
        }
    };
    // Base64 is always valid in a header, so only a token can fail here.
    let header = header
        .parse()
        .map_err(|_| Error::input(format!("{TOKEN} holds a character that no token has")))?;
    Ok(Some(header))
}

/// The value of an environment variable, or `None` if it is unset or empty.
///
/// CI systems pass a secret that is not set as an empty variable, and a secret that comes from a
/// file may end in a newline.
fn read_secret(variable: &str) -> Option<String> {
    let value = std::env::var(variable).ok()?;
    let value = value.trim_end_matches(['\r', '\n']);
    if value.is_empty() {
        return None;
    }
    Some(value.to_owned())
}
