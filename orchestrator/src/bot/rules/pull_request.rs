//! The facts about a pull request that the bot's decisions depend on.

/// A pull request as GitHub describes it now. A merge group or a local checkout fills in only the
/// fields that apply to it.
#[derive(Clone, Debug, Default)]
pub struct PullRequest {
    pub number: u64,
    /// The full hash of the head commit.
    pub commit: String,
    /// The name of the head branch.
    pub branch: String,
    /// The git reference under which the head can be fetched from the base repository.
    pub reference: String,
    pub base_branch: String,
    pub default_branch: String,
    /// The URL of the base repository. A fetch sends the bot's token there, so this must never be
    /// a fork's URL.
    pub clone_url: String,
    pub from_fork: bool,
    pub is_open: bool,
    pub labels: Vec<String>,
}
