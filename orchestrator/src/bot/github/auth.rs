//! The bot's credentials for GitHub.

use jsonwebtoken::{Algorithm, EncodingKey, Header};

use crate::bot::secrets::trimmed_variable;
use crate::error::{Diagnostic, Error, Result};

/// A JWT is dated this far back, in case this machine's clock is ahead of GitHub's.
const JWT_BACKDATING_SECONDS: i64 = 60;
/// GitHub refuses a JWT that expires more than ten minutes from now.
const JWT_LIFETIME_SECONDS: i64 = 8 * 60;

/// A token, or the key with which a GitHub App gets tokens.
///
/// The type does not implement `Debug`, so that it cannot end up in a log.
pub enum Credentials {
    Token(String),
    App { id: String, key: EncodingKey },
}

impl Credentials {
    /// An App takes precedence over a token. Half of an App's settings is an error, so that the bot
    /// does not silently act under another identity than the intended one.
    pub fn from_environment() -> Result<Self> {
        let app_id = trimmed_variable("CI_RUN_APP_ID");
        let key_file = trimmed_variable("CI_RUN_APP_KEY_FILE");
        let token = trimmed_variable("GITHUB_TOKEN");
        match (app_id, key_file, token) {
            (Some(id), Some(key_file), _) => {
                let key = read_key(&key_file)?;
                Ok(Self::App { id, key })
            }
            (None, None, Some(token)) => Ok(Self::Token(token)),
            _ => Err(Diagnostic::new("the bot has no credentials")
                .help("set GITHUB_TOKEN, or both CI_RUN_APP_ID and CI_RUN_APP_KEY_FILE")
                .into()),
        }
    }
}

fn read_key(file: &str) -> Result<EncodingKey> {
    let pem = std::fs::read(file).map_err(|cause| Error::input(format!("{file}: {cause}")))?;
    EncodingKey::from_rsa_pem(&pem)
        .map_err(|_| Error::input(format!("{file}: it is no RSA key in PEM")))
}

/// Returns a JSON Web Token that proves the App's identity for a few minutes.
pub fn app_jwt(app_id: &str, key: &EncodingKey) -> jsonwebtoken::errors::Result<String> {
    let now = jiff::Timestamp::now().as_second();
    let claims = serde_json::json!({
        "iss": app_id,
        "iat": now - JWT_BACKDATING_SECONDS,
        "exp": now + JWT_LIFETIME_SECONDS,
    });
    jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, key)
}
