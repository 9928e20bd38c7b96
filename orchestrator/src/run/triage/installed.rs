//! Undoes what the checkout of another commit has done to the user's Python.
//!
//! Any of its commands may install the project, as `pip install -e .` and `uv run` do. The user's
//! Python would then import the other commit, and later a folder that is gone.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::host::debug_log::OrLog;
use crate::host::files::rewrite_text;
use crate::run::session::stage_session::Session;

/// The user's packages, as they were before another commit was checked out.
pub struct Installed {
    /// The `site-packages` of each suite's Python.
    folders: Vec<PathBuf>,
    /// The names of the packages' `.dist-info` folders, which hold their versions.
    packages: BTreeSet<PathBuf>,
}

impl Installed {
    pub fn in_session(session: &Session) -> Self {
        let mut folders = Vec::from_iter(session.python_sources(&BTreeSet::new()));
        folders.retain(|folder| {
            folder.ends_with("site-packages") || folder.ends_with("dist-packages")
        });
        let mut installed = Self {
            folders,
            packages: BTreeSet::new(),
        };
        installed.packages = installed
            .entries()
            .filter(|path| is_from_index(path))
            .collect();
        installed
    }

    fn entries(&self) -> impl Iterator<Item = PathBuf> {
        let listings = self
            .folders
            .iter()
            .filter_map(|folder| folder.read_dir().ok());
        listings.flatten().flatten().map(|entry| entry.path())
    }

    /// Makes each editable install of the other checkout one of the user's.
    pub fn point_back(&self, other_top: &Path, users_top: &Path) {
        let other_top = other_top.to_string_lossy();
        for entry in self.entries() {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            let is_pointer =
                name.ends_with(".pth") || name.ends_with(".egg-link") || name.contains("editable");
            let file = if is_pointer && entry.is_file() {
                entry.clone()
            } else {
                entry.join("direct_url.json")
            };
            if let Ok(text) = fs::read_to_string(&file)
                && text.contains(&*other_top)
                && (file == entry || text.contains("\"editable\""))
            {
                let pointed_back = text.replace(&*other_top, &users_top.to_string_lossy());
                rewrite_text(&file, &pointed_back)
                    .map_err(|error| error.message())
                    .or_log("repair an install");
            }
        }
    }

    /// A package that is still a copy of one of these checkouts.
    pub fn copy_of(&self, other_tops: &[PathBuf]) -> Option<PathBuf> {
        self.entries().find(|entry| {
            let origin = fs::read_to_string(entry.join("direct_url.json")).unwrap_or_default();
            other_tops
                .iter()
                .any(|top| origin.contains(&*top.to_string_lossy()))
        })
    }

    /// The names and versions of the packages that are no longer installed.
    pub fn lost_packages(&self) -> Vec<String> {
        let lost = self.packages.iter().filter(|folder| !folder.exists());
        lost.filter_map(|folder| Some(folder.file_stem()?.to_string_lossy().into_owned()))
            .collect()
    }
}

/// The project's own package is left out, since its version may change with every build.
fn is_from_index(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "dist-info")
        && !path.join("direct_url.json").exists()
}
