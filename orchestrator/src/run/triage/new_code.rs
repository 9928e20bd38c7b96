//! Notices that a test in the checkout of another commit has run the user's code, as happens with
//! an editable install. Its failure would otherwise excuse the very change that causes it.
//!
//! What code does depends on more than the files that it reads: on deleted ones, and on the sources
//! of generated and compiled ones. So any of the user's code counts, if anything has changed that
//! the other checkout did not supply itself.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::outside_work::find_outside_work;
use super::traced_paths::TracedPaths;
use crate::host::files::is_python_environment;
use crate::project::disk::{git, git_history};
use crate::run::session::stage_session::Session;

const ADVICE: &str = "give the suite a `pythonpath`, or a `setup` that installs the checkout";
const FOLDERS_OF_TESTS_AND_DOCS: [&str; 5] = ["test", "tests", "test-db", "doc", "docs"];
/// A file whose name has one of these in it says which packages are to be installed.
const NAMES_OF_MANIFESTS: [&str; 10] = [
    "requirements",
    "constraints",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "uv.lock",
    "poetry.lock",
    "Pipfile",
    "environment.y",
    "Dockerfile",
];

/// The code that the user's checkout has, and another checkout should not.
pub struct NewCode {
    users_top: PathBuf,
    other_top: PathBuf,
    /// The files that differ between the two, from their tops.
    changed: BTreeSet<PathBuf>,
    /// The names of the repository's top-level Python packages.
    packages: BTreeSet<String>,
    /// When the other checkout was made, in nanoseconds. What is older, it has not installed.
    checked_out: i64,
}

impl NewCode {
    pub fn between(users_top: &Path, other_top: &Path, commit: &str) -> Self {
        let markers: BTreeSet<_> = git::tracked_files(users_top, &["*/__init__.py"])
            .into_iter()
            .collect();
        let packages = markers.iter().filter_map(|marker| {
            let folder = marker.parent()?;
            let is_inner = markers.contains(&folder.with_file_name("__init__.py"));
            let name = folder.file_name()?.to_string_lossy().into_owned();
            (!is_inner && !is_of_tests_or_docs(marker)).then_some(name)
        });
        let mut changed = git_history::files_changed_since(users_top, commit);
        changed.retain(|file| !has_ending(file, "md") && !has_ending(file, "rst"));
        Self {
            users_top: users_top.to_owned(),
            other_top: other_top.to_owned(),
            changed,
            packages: packages.collect(),
            checked_out: nanoseconds_of_change(&other_top.join(".git")),
        }
    }

    /// Says how the session's trial has reached new code, or without a trace how it could have.
    pub fn find(&self, session: &Session, traced: Option<&TracedPaths>) -> Option<String> {
        let path = match traced {
            Some(traced) => self.used_in(traced)?.clone(),
            None => self.importable_in(session)?,
        };
        let path = path.display();
        Some(format!(
            "it uses the new code in {path}, as with an editable install; {ADVICE}"
        ))
    }

    /// Says so if the trial used a container or server that may have the new code.
    pub fn find_outside_trace(&self, traced: Option<&TracedPaths>) -> Option<String> {
        self.changes_to_product().next()?;
        let work = find_outside_work(traced?)?;
        Some(format!("it {work}, so it may have run the new code"))
    }

    /// Says so if the change asks for other packages, and the trial ran with those of the user's.
    pub fn find_new_packages(&self, traced: Option<&TracedPaths>) -> Option<String> {
        let manifest = self.changed.iter().find(|file| {
            let is_named = NAMES_OF_MANIFESTS
                .iter()
                .any(|name| file.to_string_lossy().contains(name));
            is_named && (!has_ending(file, "py") || file.ends_with("setup.py"))
        })?;
        let is_shared = |path: &PathBuf| {
            below_site_packages(path).is_some() && !path.starts_with(&self.other_top)
        };
        traced
            .is_none_or(|traced| traced.read.iter().any(is_shared))
            .then(|| {
                format!(
                    "{} has changed, and it runs with your installed packages; \
                 give the suite a `setup` that makes a virtual environment in the checkout",
                    manifest.display()
                )
            })
    }

    fn used_in<'t>(&self, traced: &'t TracedPaths) -> Option<&'t PathBuf> {
        let is_supplied = |file: &Path| traced.read.contains(&self.other_top.join(file));
        let has_unsupplied_change = self.changes_to_product().any(|file| !is_supplied(file));
        let mut outside = traced
            .read
            .iter()
            .filter(|path| !path.starts_with(&self.other_top));
        outside.find(|path| {
            self.is_changed_file(path)
                || self.is_copy_of_changed_file(path)
                || (has_unsupplied_change
                    && self.is_users_code(path, traced.executed.contains(*path)))
        })
    }

    fn importable_in(&self, session: &Session) -> Option<PathBuf> {
        self.changes_to_product().next()?;
        let mut sources = session.python_sources(&self.packages).into_iter();
        sources.find(|path| {
            let is_in_users_checkout =
                path.starts_with(&self.users_top) && !is_in_python_environment(path);
            is_in_users_checkout || self.is_users_code(path, false)
        })
    }

    fn changes_to_product(&self) -> impl Iterator<Item = &PathBuf> {
        self.changed
            .iter()
            .filter(|file| !is_of_tests_or_docs(file))
    }

    fn is_changed_file(&self, path: &Path) -> bool {
        let Ok(relative) = path.strip_prefix(&self.users_top) else {
            return false;
        };
        // A new file counts only if it is code. Others are mostly counters that tests write.
        let is_code_or_old = has_ending(path, "py") || self.other_top.join(relative).exists();
        is_code_or_old
            && relative
                .ancestors()
                .any(|changed| self.changed.contains(changed))
    }

    /// Whether this is a changed file as `pip install .` has copied it.
    fn is_copy_of_changed_file(&self, path: &Path) -> bool {
        let Some(in_packages) = below_site_packages(path) else {
            return false;
        };
        let mut originals = self
            .changed
            .iter()
            .filter(|file| file.ends_with(in_packages));
        originals.any(|file| fs::read(self.users_top.join(file)).ok() == fs::read(path).ok())
    }

    /// Whether this is code in the user's checkout, or of a package that was installed from there.
    fn is_users_code(&self, path: &Path, is_executed: bool) -> bool {
        if let Some(in_packages) = below_site_packages(path) {
            let package = in_packages.iter().next().and_then(OsStr::to_str);
            return package.is_some_and(|name| self.packages.contains(name))
                && path.exists()
                && nanoseconds_of_change(path) < self.checked_out;
        }
        let is_library = path
            .file_name()
            .is_some_and(|name| name.to_string_lossy().contains(".so"));
        (is_executed || is_library || has_ending(path, "py"))
            && path.starts_with(&self.users_top)
            && !is_in_python_environment(path)
    }
}

/// An installer may keep a file's time of modification, but cannot keep this one.
fn nanoseconds_of_change(path: &Path) -> i64 {
    path.metadata()
        .map_or(0, |file| file.ctime() * 1_000_000_000 + file.ctime_nsec())
}

fn is_of_tests_or_docs(file: &Path) -> bool {
    let is_named = |name: &OsStr| {
        FOLDERS_OF_TESTS_AND_DOCS
            .iter()
            .any(|folder| name == *folder)
    };
    file.iter().any(is_named)
}

fn is_in_python_environment(path: &Path) -> bool {
    path.ancestors().any(is_python_environment)
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension()
        .is_some_and(|extension| extension == ending)
}

fn below_site_packages(path: &Path) -> Option<&Path> {
    let mut folders = path.ancestors();
    let packages = folders
        .find(|folder| folder.ends_with("site-packages") || folder.ends_with("dist-packages"))?;
    path.strip_prefix(packages).ok()
}
