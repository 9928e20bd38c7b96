//! What git says about the checkout, where there is one.

use std::path::Path;

pub struct Checkout {
    pub commit: String,
    /// Tracked files differ from the commit.
    pub dirty: bool,
}

pub fn checkout(root: &Path) -> Option<Checkout> {
    let git = duct::cmd!("git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no");
    let status = git.dir(root).stdin_null().stderr_null().read().ok()?;
    let commit =
        status.lines().find_map(|line| line.strip_prefix("# branch.oid ")).filter(|oid| *oid != "(initial)")?;
    Some(Checkout { commit: commit.to_owned(), dirty: status.lines().any(|line| !line.starts_with('#')) })
}
