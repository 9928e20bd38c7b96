//! A token, or the key of a GitHub App that gets tokens.

use jsonwebtoken::{Algorithm, EncodingKey, Header};

use crate::error::{Diagnostic, Error, Result};

pub enum Credentials {
    Token(String),
    App { id: String, key: EncodingKey },
}

impl Credentials {
    pub fn from_environment() -> Result<Self> {
        let variable = |name| {
            std::env::var(name)
                .ok()
                .map(|value| value.trim().to_owned())
                .filter(|value| !value.is_empty())
        };
        match (
            variable("CI_RUN_APP_ID"),
            variable("CI_RUN_APP_KEY_FILE"),
            variable("GITHUB_TOKEN"),
        ) {
            (Some(id), Some(file), _) => {
                let pem = std::fs::read(&file).map_err(|cause| cause.to_string());
                let key = pem.and_then(|pem| {
                    EncodingKey::from_rsa_pem(&pem).map_err(|_| "it is no RSA key in PEM".into())
                });
                Ok(Self::App {
                    id,
                    key: key.map_err(|cause| Error::input(format!("{file}: {cause}")))?,
                })
            }
            (None, None, Some(token)) => Ok(Self::Token(token)),
            _ => Err(Diagnostic::new("the bot has no credentials")
                .help("set GITHUB_TOKEN, or both CI_RUN_APP_ID and CI_RUN_APP_KEY_FILE")
                .into()),
        }
    }
}

/// Dated a minute back for clocks that differ; GitHub allows ten minutes ahead.
pub fn app_token(id: &str, key: &EncodingKey) -> jsonwebtoken::errors::Result<String> {
    let now = jiff::Timestamp::now().as_second();
    let claims = serde_json::json!({ "iss": id, "iat": now - 60, "exp": now + 480 });
    jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, key)
}
