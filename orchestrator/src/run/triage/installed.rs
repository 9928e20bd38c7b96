//! Undoes what the checkout of another commit has done to the user's Python.
//!
//! Any of its commands may install the project, as `pip install -e .` and `uv run` do. The user's
//! Python would then import the other commit, and later a folder that is gone.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::host::debug_log::OrLog;
use crate::host::files::{is_python_environment, rewrite_text};
use crate::project::disk::git;
use crate::run::session::stage_session::Session;

/// These variables name environments that a command may use without being told, as `uv run` does.
const ENVIRONMENT_VARIABLES: [&str; 3] = ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "CONDA_PREFIX"];

/// A larger file in `bin` is a compiled program, and not the script of an entry point.
const MAX_SCRIPT_BYTES: u64 = 16 * 1024;

/// The user's packages, as they were before another commit was checked out.
pub struct Installed {
    /// The `site-packages` of each suite's Python, and of each of `environments`.
    folders: BTreeSet<PathBuf>,
    /// The virtual environments that are active, or in the user's checkout.
    environments: Vec<PathBuf>,
    /// The names of the packages' `.dist-info` folders, which hold their versions.
    packages: BTreeSet<PathBuf>,
}

impl Installed {
    pub fn in_session(session: &Session) -> Self {
        let environments = environments_of(&session.project.root);
        let mut folders = session.python_sources(&BTreeSet::new());
        for environment in &environments {
            let below_lib = WalkDir::new(environment.join("lib")).max_depth(2);
            folders.extend(
                below_lib
                    .into_iter()
                    .flatten()
                    .map(|entry| entry.into_path()),
            );
        }
        folders.retain(|folder| {
            folder.ends_with("site-packages") || folder.ends_with("dist-packages")
        });
        let mut installed = Self {
            folders,
            environments,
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
        for file in self.entries().filter_map(pointer_of).chain(self.scripts()) {
            if let Ok(text) = fs::read_to_string(&file)
                && text.contains(&*other_top)
            {
                let pointed_back = text.replace(&*other_top, &users_top.to_string_lossy());
                rewrite_text(&file, &pointed_back)
                    .map_err(|error| error.message())
                    .or_log("repair an install");
            }
        }
    }

    /// An installer writes the path by which it reached the environment into the first line of each
    /// script. For a borrowed environment, that path is in the other checkout.
    fn scripts(&self) -> impl Iterator<Item = PathBuf> {
        let listings = self
            .environments
            .iter()
            .filter_map(|environment| environment.join("bin").read_dir().ok());
        let paths = listings.flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| {
            path.metadata()
                .is_ok_and(|file| file.len() <= MAX_SCRIPT_BYTES)
        })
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

fn environments_of(root: &Path) -> Vec<PathBuf> {
    let top = git::top_level(root).unwrap_or(root);
    let ignored = git::ignored_paths(top)
        .into_iter()
        .map(|path| top.join(path));
    let active = ENVIRONMENT_VARIABLES
        .iter()
        .filter_map(std::env::var_os)
        .map(|path| root.join(path));
    ignored
        .chain(active)
        .filter(|path| is_python_environment(path))
        .collect()
}

/// The file that says where an editable install is, if this entry of `site-packages` has one.
fn pointer_of(entry: PathBuf) -> Option<PathBuf> {
    let name = entry.file_name()?.to_string_lossy();
    let is_pointer =
        name.ends_with(".pth") || name.ends_with(".egg-link") || name.contains("editable");
    if is_pointer && entry.is_file() {
        return Some(entry);
    }
    let origin = entry.join("direct_url.json");
    let is_editable = fs::read_to_string(&origin).ok()?.contains("\"editable\"");
    is_editable.then_some(origin)
}

/// The project's own package is left out, since its version may change with every build.
fn is_from_index(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "dist-info")
        && !path.join("direct_url.json").exists()
}
