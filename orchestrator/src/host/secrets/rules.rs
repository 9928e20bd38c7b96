//! Which variables hold secrets, and in which forms those show up in text.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// A shorter value, such as `true` or `1`, would be found in all text. One in `secrets:` may have any length.
const SHORTEST_SECRET: usize = 6;
/// pytest shortens a long value to this many characters at each end, so pieces of this length are masked too.
const PIECE_LENGTH: usize = 12;

/// A text that nothing marks as secret, such as a login with no password, is a token only from this length on.
const SHORTEST_BARE_TOKEN: usize = 16;

/// A word of a variable's name that ends in one of these makes it a secret, as in `PGPASSWORD`.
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
/// These count only as whole words, and not as the whole name: `PWD` is the working directory.
const SECRET_WORDS: [&str; 8] = ["KEY", "KEYS", "PASS", "PWD", "PAT", "AUTH", "JWT", "CREDS"];
/// After one of these words, a key is something to look up by.
const KEYS_THAT_OPEN_NOTHING: [&str; 10] = [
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
/// A name that ends in one of these words tells something about a secret, or about a model's tokens.
const DESCRIPTIONS: [&str; 17] = [
    "PATH", "FILE", "DIR", "SOCK", "NAME", "USER", "USERNAME", "TYPE", "MODE", "METHOD", "ID",
    "IDS", "LEN", "LENGTH", "LIMIT", "SIZE", "COUNT",
];

pub fn is_own_credential(name: &str) -> bool {
    name == "CI_RUN_WEBHOOK_SECRET"
        || name.starts_with("CI_RUN_APP_")
        || ["USER", "PASSWORD", "TOKEN"]
            .contains(&name.strip_prefix("CI_RUN_OPENSEARCH_").unwrap_or_default())
}

/// The secrets that a variable holds: all of it, judged by its name, or those of the URLs and settings in it.
pub fn secrets_in(name: &str, value: &str) -> Vec<String> {
    // `GOOGLE_APPLICATION_CREDENTIALS` names a file, and a piece of its path would be found in many others.
    let is_a_file = value.starts_with('/') && std::path::Path::new(value).exists();
    let mut secrets = Vec::new();
    if is_named_like_a_secret(name) && !is_a_file {
        secrets.push(value.trim().to_owned());
        // As in `Bearer TOKEN`, and in a list of keys.
        let words = value
            .trim()
            .split([' ', ','])
            .filter(|word| word.len() >= SHORTEST_BARE_TOKEN);
        secrets.extend(
            words
                .filter(|_| !value.trim().contains('\n'))
                .map(str::to_owned),
        );
    } else {
        for rest in value.split("://").skip(1) {
            let (authority, path) = rest.split_once(['/', ' ']).unwrap_or((rest, ""));
            if let Some(secret) = secret_of_login(authority) {
                secrets.push(secret.to_owned());
                secrets.push(percent_decode_str(secret).decode_utf8_lossy().into_owned());
            }
            // Whoever knows a webhook's address can post to it.
            if name.to_uppercase().contains("WEBHOOK") && path.len() >= SHORTEST_BARE_TOKEN {
                secrets.push(path.trim().to_owned());
            }
        }
        // As in a connection string, or a URL's query.
        let settings = value
            .split([';', '&', '?', ' '])
            .filter_map(|setting| setting.split_once('='));
        secrets.extend(
            settings
                .filter(|(key, _)| is_named_like_a_secret(key))
                .map(|(_, secret)| secret.to_owned()),
        );
    }
    secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
    secrets.dedup();
    secrets
}

fn is_named_like_a_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    let words: Vec<_> = name
        .split(['_', '-'])
        .map(|word| word.trim_end_matches(char::is_numeric))
        .collect();
    let is_secret = |(place, word): (usize, &&str)| {
        let is_harmless_key = word.starts_with("KEY")
            && place > 0
            && KEYS_THAT_OPEN_NOTHING.contains(&words[place - 1]);
        SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
            || words.len() > 1 && SECRET_WORDS.contains(word) && !is_harmless_key
    };
    words.iter().enumerate().any(is_secret)
        && !words.last().is_some_and(|last| DESCRIPTIONS.contains(last))
}

fn secret_of_login(authority: &str) -> Option<&str> {
    let (login, _host) = authority.rsplit_once('@')?;
    match login.split_once(':') {
        Some((_user, password)) if !password.is_empty() && password != "x-oauth-basic" => {
            Some(password)
        }
        Some((user, _)) => Some(user).filter(|user| user.len() >= SHORTEST_BARE_TOKEN),
        None => Some(login).filter(|user| user.len() >= SHORTEST_BARE_TOKEN),
    }
}

/// As JSON, Python's `repr` and URLs write a text.
fn escaped_forms(text: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(text).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let as_ascii = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    let repr = json.replace("\\\"", "\"");
    let in_url = utf8_percent_encode(text, RESERVED_IN_URLS).to_string();
    vec![
        json.to_owned(),
        json.encode_utf16().map(as_ascii).collect(),
        repr.replace('\'', "\\'"),
        repr,
        form_urlencoded::byte_serialize(text.as_bytes()).collect(),
        in_url.replace("%20", "+"),
        in_url.replace("%2F", "/"),
        in_url,
    ]
}

/// The texts to mask for one secret: it, its lines, their escaped forms, and pieces of each in case it is cut short.
pub fn pieces(secret: &str) -> Vec<String> {
    let secret = secret.trim();
    let lines = secret
        .lines()
        .map(str::trim)
        .filter(|line| line.len() >= SHORTEST_SECRET);
    let mut pieces = Vec::new();
    for text in lines.chain([secret]) {
        pieces.extend(escaped_forms(text));
        pieces.push(text.to_owned());
        // Pieces of a text with spaces, such as a key file's, would be common words.
        if !text.contains(char::is_whitespace) {
            let characters: Vec<_> = text.chars().collect();
            pieces.extend(characters.chunks_exact(PIECE_LENGTH).map(String::from_iter));
            pieces.extend(
                characters
                    .rchunks_exact(PIECE_LENGTH)
                    .map(String::from_iter),
            );
        }
    }
    pieces.sort();
    pieces.dedup();
    pieces
}
