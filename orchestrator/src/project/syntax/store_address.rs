//! Parses the name of a store: a folder, `s3://BUCKET/PREFIX`, or `none`.

use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoreAddress {
    /// No store is used, even if a setting of lower rank names one.
    None,
    Folder(PathBuf),
    Bucket {
        name: String,
        /// Has no slash at either end, and may be empty.
        prefix: String,
    },
}

impl StoreAddress {
    /// What to write in place of an invalid address.
    pub const HELP: &str = "name a folder, `s3://BUCKET/PREFIX` or `none`";

    /// The error says what is wrong, without quoting the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        if text.is_empty() {
            return Err("the store's name is empty");
        }
        if text == "none" {
            return Ok(Self::None);
        }
        if let Some(rest) = text.strip_prefix("s3://") {
            return Self::parse_bucket(rest);
        }
        let first_name = text.split('/').next().unwrap_or_default();
        if first_name.contains(':') {
            return Err("the only kind of URL that a store can have is `s3://`");
        }
        if text.starts_with('~') || text.contains('$') {
            return Err("`~` and `$` are not expanded in a store's folder");
        }
        if text.contains(char::is_control) {
            return Err("the store's folder has a control character");
        }
        Ok(Self::Folder(text.into()))
    }

    fn parse_bucket(text: &str) -> Result<Self, &'static str> {
        if text.contains(['@', ':']) {
            return Err("keys and endpoints go into variables, not into the store's URL");
        }
        let text = text.trim_end_matches('/');
        let (name, prefix) = text.split_once('/').unwrap_or((text, ""));
        if !is_plain_name(name, "-_.") {
            return Err("a bucket's name takes letters, digits, `-`, `_` and `.`");
        }
        let is_plain_prefix = prefix.split('/').all(|name| is_plain_name(name, "-_.+="));
        if !prefix.is_empty() && !is_plain_prefix {
            return Err("a prefix takes names of letters, digits and `-_.+=`, joined by `/`");
        }
        Ok(Self::Bucket {
            name: name.to_owned(),
            prefix: prefix.to_owned(),
        })
    }

    pub fn is_bucket(&self) -> bool {
        matches!(self, Self::Bucket { .. })
    }
}

/// Whether the text can be one name in a key: ASCII letters, digits and the given punctuation.
pub fn is_plain_name(text: &str, punctuation: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    !matches!(text, "" | "." | "..") && text.chars().all(is_allowed)
}

impl fmt::Display for StoreAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::None => formatter.write_str("none"),
            Self::Folder(path) => write!(formatter, "{}", path.display()),
            Self::Bucket { name, prefix } => write!(formatter, "s3://{name}/{prefix}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::StoreAddress;

    #[test]
    fn a_valid_address_is_printed_in_a_form_that_parses_to_the_same() {
        for (text, printed) in [
            ("none", "none"),
            ("./none", "./none"),
            (" /mnt/ci store\r\n", "/mnt/ci store"),
            ("/mnt/host:export", "/mnt/host:export"),
            ("s3://bucket", "s3://bucket/"),
            ("s3://my.bucket/team/ci/", "s3://my.bucket/team/ci"),
        ] {
            let address = StoreAddress::parse(text).unwrap();
            assert_eq!(address.to_string(), printed);
            assert_eq!(StoreAddress::parse(printed), Ok(address));
        }
    }

    #[test]
    fn a_mistyped_url_is_not_taken_for_a_folder() {
        for text in [
            "",
            "gs://bucket",
            "https://host/bucket",
            "file:///mnt",
            "S3://bucket",
            "s3:/bucket",
            "s3:bucket",
            "s3://",
            "s3:///prefix",
            "s3://key:secret@bucket",
            "s3://host:9000/bucket",
            "s3://bucket/a//b",
            "s3://bucket/../b",
            "s3://bucket/a?region=b",
            "~/store",
            "$HOME/store",
        ] {
            assert!(StoreAddress::parse(text).is_err(), "{text}");
        }
    }
}
