//! What git says about the checkout, where there is one.

use std::path::Path;

use crate::error::{Diagnostic, OrMachine, Result};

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

/// A file that git neither tracks nor ignores, if there is one. It could be a `conftest.py`.
pub fn untracked(root: &Path) -> Option<String> {
    let git =
        duct::cmd!("git", "ls-files", "--others", "--exclude-standard", "--directory", "--no-empty-directory", ":/");
    let listing = git.dir(root).stdin_null().stderr_null().read().ok()?;
    // Python writes these as it imports, and reads one only beside its source.
    listing.lines().find(|path| !path.ends_with("__pycache__/")).map(str::to_owned)
}

/// The paths under `root` that differ between the work tree and its merge base with `base`.
pub fn changed(root: &Path, base: &str) -> Result<Vec<String>> {
    let args =
        ["diff", "--name-only", "--no-renames", "--relative", "-z", "--merge-base", "--end-of-options", base, "--"];
    let git = duct::cmd("git", args).dir(root).stdin_null().stdout_capture().stderr_capture().unchecked();
    let output = git.run().or_machine(|| "run git")?;
    if !output.status.success() {
        let cause = String::from_utf8_lossy(&output.stderr);
        let error = Diagnostic::new(format!("--base {base}: {}", cause.lines().next().unwrap_or_default()));
        return Err(error.help("fetch that branch, with enough history to reach the merge base").into());
    }
    // A new file is a change before it is added, too.
    let new = duct::cmd!("git", "ls-files", "--others", "--exclude-standard", "-z").dir(root).stdin_null();
    let paths = [output.stdout, new.stdout_capture().run().or_machine(|| "run git")?.stdout].concat();
    let paths = String::from_utf8_lossy(&paths);
    Ok(paths.split_terminator('\0').filter(|path| !path.contains("__pycache__/")).map(str::to_owned).collect())
}
