//! Which variables hold secrets, and in which forms those show up in text.

/// A shorter value, such as `true` or `1`, would be found in all text. One in `secrets:` may have any length.
const SHORTEST_SECRET: usize = 6;
/// pytest shortens a long value to this many characters at each end, so pieces of this length are masked too.
const PIECE_LENGTH: usize = 12;

/// A word of a variable's name that ends in one of these makes it a secret, as in `PGPASSWORD`.
const SECRET_ENDINGS: [&str; 9] =
    ["TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "APIKEY"];
/// These count only as whole words, and not as the whole name: `PWD` is the working directory.
const SECRET_WORDS: [&str; 7] = ["KEY", "PASS", "PWD", "PAT", "AUTH", "JWT", "CREDS"];
/// A name that ends in one of these words tells something about a secret, or about a model's tokens.
const DESCRIPTIONS: [&str; 17] = [
    "PATH", "FILE", "DIR", "SOCK", "NAME", "USER", "USERNAME", "TYPE", "MODE", "METHOD", "ID", "IDS", "LEN", "LENGTH",
    "LIMIT", "SIZE", "COUNT",
];

pub fn is_own_credential(name: &str) -> bool {
    name == "CI_RUN_WEBHOOK_SECRET"
        || name.starts_with("CI_RUN_APP_")
        || ["USER", "PASSWORD", "TOKEN"].contains(&name.strip_prefix("CI_RUN_OPENSEARCH_").unwrap_or_default())
}

/// The secret that a variable holds, judged by its name, or the password of the URL in it.
pub fn secret_in(name: &str, value: &str) -> Option<String> {
    // `GOOGLE_APPLICATION_CREDENTIALS` names a file, and a piece of its path would be found in many others.
    let is_a_file = value.starts_with('/') && std::path::Path::new(value).exists();
    let secret = if is_named_like_a_secret(name) && !is_a_file { value.trim() } else { password_of_url(value)? };
    (secret.len() >= SHORTEST_SECRET).then(|| secret.to_owned())
}

fn is_named_like_a_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    let words: Vec<_> = name.split(['_', '-']).collect();
    let is_secret = |word: &&str| {
        SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending)) || words.len() > 1 && SECRET_WORDS.contains(word)
    };
    words.iter().any(is_secret) && !words.last().is_some_and(|last| DESCRIPTIONS.contains(last))
}

fn password_of_url(value: &str) -> Option<&str> {
    let (_, rest) = value.split_once("://")?;
    let authority = rest.split(['/', ' ']).next()?;
    let (login, _host) = authority.rsplit_once('@')?;
    login.split_once(':').map(|(_user, password)| password)
}

/// The texts to mask for one secret: it, its lines, their escaped forms, and pieces of each in case it is cut short.
pub fn pieces(secret: &str) -> Vec<String> {
    let secret = secret.trim();
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_SECRET);
    let mut pieces = Vec::new();
    for text in lines.chain([secret]) {
        let quoted = serde_json::Value::from(text).to_string();
        pieces.push(quoted[1..quoted.len() - 1].to_owned());
        pieces.push(form_urlencoded::byte_serialize(text.as_bytes()).collect());
        pieces.push(text.to_owned());
        // Pieces of a text with spaces, such as a key file's, would be common words.
        if !text.contains(char::is_whitespace) {
            let characters: Vec<_> = text.chars().collect();
            pieces.extend(characters.chunks_exact(PIECE_LENGTH).map(String::from_iter));
            pieces.extend(characters.rchunks_exact(PIECE_LENGTH).map(String::from_iter));
        }
    }
    pieces.sort();
    pieces.dedup();
    pieces
}
