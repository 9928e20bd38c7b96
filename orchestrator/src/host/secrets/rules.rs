//! Decides which environment variables hold secrets, and which parts of their values those are.

use std::path::Path;

use percent_encoding::percent_decode_str;

use super::store_credentials;

/// A shorter value, such as `true` or `1`, is not taken for a secret, because it would be masked
/// all over the output. A variable that is listed under `secrets:` may have any length.
pub const MIN_SECRET_LENGTH: usize = 6;

/// A text that nothing marks as a secret, such as a user name without a password in a URL, is taken
/// for a token only if it is at least this long.
const MIN_BARE_TOKEN_LENGTH: usize = 16;

/// A variable is a secret if a word of its name ends in one of these, as in `PGPASSWORD`.
const SECRET_ENDINGS: [&str; 14] = [
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "CREDENTIALS",
    "AUTHORIZATION",
    "APIKEY",
    "ACCESSKEY",
    "ACCOUNTKEY",
    "PRIVATEKEY",
    "SECRETKEY",
];
/// These mark a secret only as a whole word in a longer name: `PWD` alone is the working directory.
const SECRET_WORDS: [&str; 8] = ["KEY", "KEYS", "PASS", "PWD", "PAT", "AUTH", "JWT", "CREDS"];
/// After one of these words, `KEY` means a lookup key or a public key, as in `CACHE_KEY`.
const HARMLESS_KEY_KINDS: [&str; 10] = [
    "CACHE",
    "CONFIG",
    "GROUP",
    "MODEL",
    "PARTITION",
    "PROJECT",
    "PUBLIC",
    "ROUTING",
    "SORT",
    "STEP",
];
/// A variable whose name ends in one of these words only describes a secret, as `HF_TOKEN_PATH`
/// does, or is about a model's tokens.
const METADATA_WORDS: [&str; 17] = [
    "PATH", "FILE", "DIR", "SOCK", "NAME", "USER", "USERNAME", "TYPE", "MODE", "METHOD", "ID",
    "IDS", "LEN", "LENGTH", "LIMIT", "SIZE", "COUNT",
];

/// Whether the variable holds a credential that is meant for ci-run itself, and not for tests.
pub fn is_ci_run_credential(name: &str) -> bool {
    let is_opensearch_login = matches!(
        name.strip_prefix("CI_RUN_OPENSEARCH_"),
        Some("USER" | "PASSWORD" | "TOKEN")
    );
    name == "CI_RUN_WEBHOOK_SECRET"
        || name.starts_with("CI_RUN_APP_")
        || is_opensearch_login
        || store_credentials::belongs_to_store(name)
}

/// The secrets in an environment variable.
///
/// If the name marks the variable as a secret, that is its whole value. Otherwise, they are the
/// secrets of any URLs and settings in the value.
pub fn secrets_in(name: &str, value: &str) -> Vec<String> {
    // `GOOGLE_APPLICATION_CREDENTIALS` names a file. Fragments of its path would match many others.
    let names_a_file = value.starts_with('/') && Path::new(value).exists();
    let mut secrets = Vec::new();
    if is_named_like_a_secret(name) && !names_a_file {
        secrets.push(value.trim().to_owned());
        secrets.extend(tokens_in(value.trim()));
    } else {
        secrets.extend(secrets_in_urls(name, value));
        secrets.extend(secrets_in_settings(value));
    }
    secrets.retain(|secret| secret.len() >= MIN_SECRET_LENGTH);
    secrets.dedup();
    secrets
}

/// The long words in a secret of one line, as in `Bearer TOKEN` or in a list of keys.
fn tokens_in(secret: &str) -> Vec<String> {
    if secret.contains('\n') {
        return Vec::new();
    }
    secret
        .split([' ', ','])
        .filter(|word| word.len() >= MIN_BARE_TOKEN_LENGTH)
        .map(str::to_owned)
        .collect()
}

fn secrets_in_urls(name: &str, value: &str) -> Vec<String> {
    let is_webhook = name.to_uppercase().contains("WEBHOOK");
    let mut secrets = Vec::new();
    for after_scheme in value.split("://").skip(1) {
        let (authority, path) = after_scheme
            .split_once(['/', ' '])
            .unwrap_or((after_scheme, ""));
        if let Some(secret) = secret_in_authority(authority) {
            secrets.push(secret.to_owned());
            secrets.push(percent_decode_str(secret).decode_utf8_lossy().into_owned());
        }
        // Anyone who knows a webhook's path can post to it.
        if is_webhook && path.len() >= MIN_BARE_TOKEN_LENGTH {
            secrets.push(path.trim().to_owned());
        }
    }
    secrets
}

/// The password in `user:password@host`, or else a user name that is long enough to be a token.
fn secret_in_authority(authority: &str) -> Option<&str> {
    let (login, _host) = authority.rsplit_once('@')?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    // With GitHub's placeholder for a password, the token is the user name.
    if !password.is_empty() && password != "x-oauth-basic" {
        return Some(password);
    }
    (user.len() >= MIN_BARE_TOKEN_LENGTH).then_some(user)
}

/// The secrets among `key=value` settings, as in a connection string or the query of a URL.
fn secrets_in_settings(value: &str) -> Vec<String> {
    value
        .split([';', '&', '?', ' '])
        .filter_map(|setting| setting.split_once('='))
        .filter(|(key, _)| is_named_like_a_secret(key))
        .map(|(_, secret)| secret.to_owned())
        .collect()
}

fn is_named_like_a_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    // A number at the end of a word is ignored, as in `HF_TOKEN2`.
    let words: Vec<&str> = name
        .split(['_', '-'])
        .map(|word| word.trim_end_matches(char::is_numeric))
        .collect();
    if words
        .last()
        .is_some_and(|last| METADATA_WORDS.contains(last))
    {
        return false;
    }
    (0..words.len()).any(|index| word_marks_a_secret(&words, index))
}

fn word_marks_a_secret(words: &[&str], index: usize) -> bool {
    let word = words[index];
    if SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending)) {
        return true;
    }
    let is_harmless_key =
        word.starts_with("KEY") && index > 0 && HARMLESS_KEY_KINDS.contains(&words[index - 1]);
    words.len() > 1 && SECRET_WORDS.contains(&word) && !is_harmless_key
}
