//! Reads the state of the paths that records name.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use regex::bytes::Regex;

use super::paths::{self, file_name};
use crate::host::files;
use crate::host::hash::{hash, sha256_of_stream};
use crate::plan::affected::checkout::{ABSENT, Checkout};
use crate::plan::affected::record::Aspect;
use crate::project::python::definitions::{self, Definitions};

/// A larger file counts by its size and time. A build's output must count by its content, since its
/// time differs in every checkout. Outside the project, large files are models and libraries.
const MAX_HASHED_BYTES_IN_PROJECT: u64 = 1 << 30;
const MAX_HASHED_BYTES_ELSEWHERE: u64 = 4 << 20;

/// The time of a file's last change, in seconds and nanoseconds. Unlike the time of modification,
/// no program can set it.
pub type ChangeTime = (i64, i64);

/// The files as they are when each is first asked for.
pub struct Disk {
    repository: PathBuf,
    states: RefCell<HashMap<(Aspect, String), String>>,
    definitions: RefCell<HashMap<String, Option<Arc<Definitions>>>>,
    /// The pattern that finds some variables in Python source, and the one for other files.
    variable_patterns: RefCell<HashMap<Vec<String>, [Regex; 2]>>,
}

impl Disk {
    pub fn new(repository: &Path) -> Self {
        Self {
            repository: repository.to_owned(),
            states: RefCell::default(),
            definitions: RefCell::default(),
            variable_patterns: RefCell::default(),
        }
    }

    fn is_of_project(&self, path: &Path) -> bool {
        path.starts_with(&self.repository) && !paths::is_installed(path)
    }

    fn read_state(&self, aspect: Aspect, path: &Path) -> String {
        if aspect == Aspect::Module {
            return hash(
                &module_files(path)
                    .iter()
                    .map(|file| file.strip_prefix(&self.repository).ok())
                    .collect::<Vec<_>>(),
            );
        }
        let Ok(metadata) = path.metadata() else {
            return ABSENT.to_owned();
        };
        let mut state = match aspect {
            Aspect::Listing => listing_state(path, |_| true),
            Aspect::Content if metadata.is_file() => self.content_state(path, &metadata),
            _ if metadata.is_dir() => "folder".to_owned(),
            _ => "file".to_owned(),
        };
        // An absolute target may hold the checkout's own path.
        if let Ok(target) = path.read_link()
            && target.is_relative()
        {
            state += &format!(" at {}", target.display());
        }
        state
    }

    fn content_state(&self, path: &Path, metadata: &Metadata) -> String {
        let size = metadata.len();
        let limit = if self.is_of_project(path) {
            MAX_HASHED_BYTES_IN_PROJECT
        } else {
            MAX_HASHED_BYTES_ELSEWHERE
        };
        let is_executable = metadata.mode() & 0o100 != 0;
        if size <= limit {
            let content = File::open(path).and_then(sha256_of_stream).ok();
            hash(&(content, is_executable))
        } else if paths::is_installed(path) {
            // Each installation has other times. The package's own list of hashes is a setting.
            hash(&size)
        } else {
            hash(&(size, metadata.mtime(), metadata.mtime_nsec(), is_executable))
        }
    }
}

impl Checkout for Disk {
    fn holds_text(&self, path: &str, lowercase_text: &str) -> bool {
        let text = files::read_text(&self.repository.join(path));
        text.is_ok_and(|text| text.to_lowercase().contains(lowercase_text))
    }

    fn state(&self, aspect: Aspect, path: &str) -> String {
        let mut states = self.states.borrow_mut();
        let entry = states.entry((aspect, path.to_owned()));
        entry
            .or_insert_with(|| self.read_state(aspect, &self.repository.join(path)))
            .clone()
    }

    fn definitions(&self, paths: &[&str]) -> Vec<Option<Arc<Definitions>>> {
        let mut known = self.definitions.borrow_mut();
        let repository = &self.repository;
        let unread: Vec<_> = paths
            .iter()
            .filter(|&&path| !known.contains_key(path))
            .collect();
        let read = unread.into_par_iter().map(|&path| {
            let text = files::read_text(&repository.join(path)).ok();
            let definitions = text.and_then(|text| definitions::read(path, &text));
            (path.to_owned(), definitions.map(Arc::new))
        });
        known.extend(read.collect::<Vec<_>>());
        paths.iter().map(|&path| known[path].clone()).collect()
    }

    fn variable_named_in<'v>(&self, path: &str, variables: &[&'v str]) -> Option<&'v str> {
        if variables.is_empty() {
            return None;
        }
        let path = self.repository.join(path);
        let is_python = paths::is_python(&path);
        let is_small_file = |metadata: Metadata| {
            metadata.is_file() && metadata.len() <= MAX_HASHED_BYTES_IN_PROJECT
        };
        if !(is_python || self.is_of_project(&path)) || !path.metadata().is_ok_and(is_small_file) {
            return None;
        }
        let mut patterns = self.variable_patterns.borrow_mut();
        let names = variables.iter().map(|&name| name.to_owned()).collect();
        let patterns = patterns
            .entry(names)
            .or_insert_with(|| variable_patterns(variables));
        let content = fs::read(path).ok()?;
        let found = patterns[usize::from(!is_python)].captures(&content)?;
        variables
            .iter()
            .copied()
            .find(|name| name.as_bytes() == &found[1])
    }
}

/// Python has the name in quotes or in a shell command. A compiler may pack strings without a gap.
fn variable_patterns(variables: &[&str]) -> [Regex; 2] {
    let names: Vec<_> = variables.iter().map(|name| regex::escape(name)).collect();
    let names = names.join("|");
    [
        format!(r#"(?-u)(?:["']|\$\{{?)({names})\b"#),
        format!("({names})"),
    ]
    .map(|pattern| {
        Regex::new(&pattern).expect("an environment is far smaller than a pattern's limit")
    })
}

/// The state of a folder's listing, with only the entries for whose path `counts` holds.
pub fn listing_state(folder: &Path, counts: impl Fn(&Path) -> bool) -> String {
    let entries = entries(folder).into_iter();
    let counted = entries.filter(|entry| counts(entry) && !paths::is_tool_folder(file_name(entry)));
    let names: Vec<_> = counted
        .map(|entry| {
            (
                entry
                    .file_name()
                    .map(|name| name.to_string_lossy().into_owned()),
                entry.is_dir(),
            )
        })
        .collect();
    hash(&names)
}

/// The files and folders from which Python could import a module at this path.
pub fn module_files(path: &Path) -> Vec<PathBuf> {
    let name = file_name(path);
    let is_for_module = |entry: &PathBuf| {
        let ending = file_name(entry).strip_prefix(name);
        ending.is_some_and(|ending| {
            matches!(ending, "" | ".py" | ".pyc")
                || (ending.starts_with('.') && ending.ends_with(".so"))
        })
    };
    let mut found: Vec<_> = entries(path.parent().unwrap_or(path))
        .into_iter()
        .filter(is_for_module)
        .collect();
    found.extend(Some(path.join("__init__.py")).filter(|file| file.exists()));
    found
}

fn entries(folder: &Path) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}

/// When the path, or the link that it is, last changed.
pub fn change_time(path: &Path) -> Option<ChangeTime> {
    let times = [path.metadata(), path.symlink_metadata()]
        .into_iter()
        .flatten();
    times
        .map(|metadata| (metadata.ctime(), metadata.ctime_nsec()))
        .max()
}
