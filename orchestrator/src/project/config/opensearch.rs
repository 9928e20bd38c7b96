//! The `perf.opensearch` section: where results are uploaded, and which of them is the baseline.

use schemars::JsonSchema;
use serde::Deserialize;

/// An OpenSearch index for benchmark results. Credentials come from environment variables, never
/// from this file.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OpenSearch {
    /// The server's address, such as `https://search.example.com:9200`.
    pub url: String,
    /// The name of the index. The first upload creates the index.
    pub index: String,
    /// The branch whose results can become the baseline. Default: `main`.
    #[serde(default = "main_branch")]
    pub branch: String,
    /// Which result the performance gate uses as the baseline. Default: `accepted`.
    #[serde(default)]
    pub baseline: Baseline,
}

/// The source of the baseline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Baseline {
    /// The result that was last uploaded with `perf upload --accept`.
    #[default]
    Accepted,
    /// The accepted result, updated with the improvements in later green results from `perf upload
    /// --post-merge`.
    PostMerge,
    /// The baseline files in the repository. The index only receives uploads.
    Files,
}

fn main_branch() -> String {
    "main".to_owned()
}
