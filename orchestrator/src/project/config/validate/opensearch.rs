//! Checks the `perf.opensearch` section.

use ureq::http::Uri;

use super::validator::Validator;
use crate::project::config::opensearch::OpenSearch;

const MAX_INDEX_NAME_BYTES: usize = 255;

impl Validator<'_> {
    pub fn check_opensearch(&mut self, opensearch: &OpenSearch) {
        let at = |key| ["perf", "opensearch", key];
        if opensearch.url.contains('@') {
            let message = "credentials do not belong in the project file";
            let help = "set CI_RUN_OPENSEARCH_USER and CI_RUN_OPENSEARCH_PASSWORD instead";
            self.report(&at("url"), message, help);
        } else if !is_server_address(&opensearch.url) {
            let help = "write it as https://HOST:PORT";
            self.report(&at("url"), "this is not a server's address", help);
        }
        if !is_index_name(&opensearch.index) {
            let help = format!(
                "use up to {MAX_INDEX_NAME_BYTES} of a-z, 0-9, `-`, `_` and `.`, \
                 and start with a letter or a digit"
            );
            self.report(&at("index"), "this is not the name of one index", &help);
        }
        if opensearch.branch.trim().is_empty() {
            let help = "name one, or leave the key out for `main`";
            self.report(&at("branch"), "the branch is empty", help);
        }
    }
}

/// Whether the text is an HTTP or HTTPS URL with a host, and with no query or fragment.
fn is_server_address(text: &str) -> bool {
    if text.contains(['?', '#']) {
        return false;
    }
    let Ok(url) = text.parse::<Uri>() else {
        return false;
    };
    matches!(url.scheme_str(), Some("http" | "https")) && url.host() != Some("")
}

fn is_index_name(name: &str) -> bool {
    name.len() <= MAX_INDEX_NAME_BYTES
        && name.starts_with(is_lowercase_or_digit)
        && name
            .chars()
            .all(|c| is_lowercase_or_digit(c) || "-_.".contains(c))
}

fn is_lowercase_or_digit(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit()
}
