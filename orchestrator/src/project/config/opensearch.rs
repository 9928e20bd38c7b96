//! Where benchmark results are uploaded, and which of them are the baseline.

use schemars::JsonSchema;
use serde::Deserialize;
use ureq::http::Uri;

/// An OpenSearch index for benchmark results. Credentials come from variables, never from this file.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OpenSearch {
    /// Such as `https://search.example.com:9200`.
    pub url: String,
    /// The first upload creates it.
    pub index: String,
    /// The branch whose records are the baseline. Default: `main`.
    #[serde(default = "main_branch")]
    pub branch: String,
    /// What the gate compares with. Default: `accepted`.
    #[serde(default)]
    pub baseline: Baseline,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Baseline {
    /// The record that `perf upload --accept` sent last.
    #[default]
    Accepted,
    /// That, with the gains of later green results from `perf upload --post-merge`.
    PostMerge,
    /// The files in the repository. The index is only for uploads.
    Files,
}

fn main_branch() -> String {
    "main".to_owned()
}

impl OpenSearch {
    /// Each wrong key, with the cause and what to do.
    pub fn mistakes(&self) -> Vec<(&'static str, &'static str, &'static str)> {
        let mut found = Vec::new();
        let is_plain =
            |url: Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host() != Some("");
        if self.url.contains('@') {
            let help = "set CI_RUN_OPENSEARCH_USER and CI_RUN_OPENSEARCH_PASSWORD instead";
            found.push(("url", "credentials do not belong in the project file", help));
        } else if self.url.contains(['?', '#']) || !self.url.parse().is_ok_and(is_plain) {
            found.push((
                "url",
                "this is not a server's address",
                "write it as https://HOST:PORT",
            ));
        }
        let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_name = self.index.starts_with(is_word)
            && self.index.chars().all(|c| is_word(c) || "-_.".contains(c));
        if !is_name || self.index.len() > 255 {
            let help =
                "use up to 255 of a-z, 0-9, `-`, `_` and `.`, and start with a letter or a digit";
            found.push(("index", "this is not the name of one index", help));
        }
        if self.branch.trim().is_empty() {
            found.push((
                "branch",
                "the branch is empty",
                "name one, or leave the key out for `main`",
            ));
        }
        found
    }
}
