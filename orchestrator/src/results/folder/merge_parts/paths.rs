//! Compares and lists folders, which the user may have named through symbolic links.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::results::journal::Journal;

/// The folders directly inside `folder`, sorted by name.
pub fn subfolders(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut subfolders = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            subfolders.push(path);
        }
    }
    subfolders.sort();
    Ok(subfolders)
}

/// Whether the journal's folder already is where a merge into `out` would copy it.
pub fn is_in_place(journal: &Journal, out: &Path) -> bool {
    is_same_folder(&journal.folder, &out.join(&journal.begin.part))
}

/// Whether `inner`, which need not exist yet, is `folder` or lies inside it.
pub fn encloses(folder: &Path, inner: &Path) -> bool {
    let Ok(inner) = std::path::absolute(inner) else {
        return false;
    };
    let nearest_existing = inner
        .ancestors()
        .find_map(|ancestor| ancestor.canonicalize().ok());
    let Some(nearest_existing) = nearest_existing else {
        return false;
    };
    nearest_existing
        .ancestors()
        .any(|ancestor| is_same_folder(ancestor, folder))
}

/// Whether both paths exist and lead to the same place.
pub fn is_same_folder(left: &Path, right: &Path) -> bool {
    match (left.canonicalize(), right.canonicalize()) {
        (Ok(left), Ok(right)) => left == right,
        _ => false,
    }
}
