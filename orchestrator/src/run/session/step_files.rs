//! Keeps tests from the files through which a step of GitHub Actions sets its outputs and later steps' variables.

use std::ffi::OsString;
use std::path::Path;

const VARIABLES: [&str; 4] = ["GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE"];

/// Points those that are set at files among the artifacts, so that code which writes to them still works.
pub fn redirected(artifacts: &Path) -> impl Iterator<Item = (OsString, OsString)> {
    let set = VARIABLES
        .into_iter()
        .filter(|name| std::env::var_os(name).is_some());
    set.map(|name| (name.into(), artifacts.join(name).into()))
}
