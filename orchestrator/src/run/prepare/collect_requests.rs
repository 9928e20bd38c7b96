//! Works out which paths to collect for a list's entries, by looking them up in the checkout.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::plan::select::collect_request::{CollectRequest, collect_requests};
use crate::project::disk::globs::expand_glob;
use crate::project::lists::entry::Entry;
use crate::project::syntax::nearest::nearest;
use crate::run::session::stage_session::Session;

impl Session<'_> {
    /// What to collect for these entries, by suite. `None` stands for all tests of all suites.
    pub fn requests_for_entries(
        &self,
        entries: Option<&[Entry]>,
    ) -> BTreeMap<String, CollectRequest> {
        collect_requests(
            &self.project.config,
            entries,
            |suite, path| closest_existing_path(&self.project.root.join(&suite.root), path),
            |suite, glob| expand_glob(&self.project.root.join(&suite.root), glob),
        )
    }
}

/// Returns `path` if it exists under `root`, and otherwise the path that is spelt most like it.
/// Collecting that path lets the error for a misspelt entry suggest real tests.
fn closest_existing_path(root: &Path, path: &str) -> Option<String> {
    let mut found = PathBuf::new();
    for name in Path::new(path) {
        let folder = root.join(&found);
        if folder.join(name).exists() {
            found.push(name);
        } else {
            found.push(closest_child(&folder, name)?);
        }
    }
    found.into_os_string().into_string().ok()
}

fn closest_child(folder: &Path, name: &OsStr) -> Option<String> {
    let children = folder.read_dir().ok()?.flatten();
    let mut names: Vec<_> = children
        .filter_map(|child| child.file_name().into_string().ok())
        .collect();
    names.sort();
    let closest = nearest(name.to_str()?, names.iter().map(String::as_str), 1);
    closest.first().map(ToString::to_string)
}
