//! Keeps tests away from the files through which a step of GitHub Actions sets its outputs and the
//! environment of later steps.

use std::ffi::OsString;
use std::path::Path;

const VARIABLES: [&str; 4] = ["GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE"];

/// Points each variable that is set at a file among the artifacts, so that code which writes to
/// these files still works.
pub fn redirected_env(artifacts: &Path) -> impl Iterator<Item = (OsString, OsString)> {
    VARIABLES
        .into_iter()
        .filter(|name| std::env::var_os(name).is_some())
        .map(|name| (name.into(), artifacts.join(name).into()))
}
