//! Renames the artifacts of tests so that GitHub's `upload-artifact` accepts them.
//!
//! A single name that it refuses would fail the whole upload.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::{DirEntry, WalkDir};

use crate::host::file_names::{REFUSED_CHARACTERS, sanitize_file_name};
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::results::run_folder::RunFolder;

const MAX_NAME_BYTES: usize = 255;

/// Holds the folders of parts, and renames the artifacts in them when it is dropped.
///
/// Renaming on drop also covers a run that ends with an error.
pub struct RenameArtifactsOnDrop(pub Vec<PathBuf>);

impl Drop for RenameArtifactsOnDrop {
    fn drop(&mut self) {
        for part_folder in &self.0 {
            let folder = part_folder.join(RunFolder::ARTIFACTS);
            if let Err(cause) = rename_all(&folder) {
                eprint_line(&one_line(&format!(
                    "warning: cannot rename an artifact in {}: {cause}",
                    folder.display()
                )));
            }
        }
    }
}

/// Renames everything under `folder` that needs it. Continues after an error, and returns the last.
fn rename_all(folder: &Path) -> io::Result<()> {
    // A folder comes after its contents, so that every path is still valid when its turn comes.
    let walk = WalkDir::new(folder)
        .follow_root_links(false)
        .contents_first(true)
        .sort_by_file_name();
    let paths: Vec<_> = walk
        .into_iter()
        .flatten()
        .map(DirEntry::into_path)
        .collect();
    let links = links_between_artifacts(folder, &paths);

    let mut renames = Renames::default();
    let mut result = Ok(());
    for path in paths {
        if let Err(cause) = renames.rename_if_refused(path) {
            result = Err(cause);
        }
    }
    for link in &links {
        if let Err(cause) = renames.repair_link(folder, link) {
            result = Err(cause);
        }
    }
    result
}

/// A symbolic link from one artifact to another, with the paths from before any rename.
struct Link {
    path: PathBuf,
    target: PathBuf,
}

fn links_between_artifacts(folder: &Path, paths: &[PathBuf]) -> Vec<Link> {
    let mut links = Vec::new();
    for path in paths {
        if path.is_symlink()
            && let Ok(target) = path.canonicalize()
            && target.starts_with(folder)
        {
            let path = path.clone();
            links.push(Link { path, target });
        }
    }
    links
}

/// The old and the new path of each rename so far, oldest first.
#[derive(Default)]
struct Renames(Vec<(PathBuf, PathBuf)>);

impl Renames {
    fn rename_if_refused(&mut self, path: PathBuf) -> io::Result<()> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.contains(REFUSED_CHARACTERS) {
            let new_path = unused_sibling(&path, &sanitize_file_name(&name));
            fs::rename(&path, &new_path)?;
            self.0.push((path, new_path));
        }
        Ok(())
    }

    /// Where a file is now, after the renames of the file itself and of the folders around it.
    fn current_path(&self, original: &Path) -> PathBuf {
        let mut path = original.to_owned();
        for (old, new) in &self.0 {
            if let Ok(rest) = path.strip_prefix(old) {
                // `join` would add a trailing slash if `rest` is empty.
                path = new.components().chain(rest.components()).collect();
            }
        }
        path
    }

    /// If a rename has broken the link, points it at its target again, with a relative path.
    fn repair_link(&self, folder: &Path, link: &Link) -> io::Result<()> {
        let path = self.current_path(&link.path);
        let target = self.current_path(&link.target);
        if path.canonicalize().is_ok_and(|resolved| resolved == target) {
            return Ok(());
        }
        let up_to_folder: PathBuf = path
            .ancestors()
            .skip(1)
            .take_while(|ancestor| *ancestor != folder)
            .map(|_| "..")
            .collect();
        let down_to_target = target.strip_prefix(folder).unwrap_or(&target);
        fs::remove_file(&path)?;
        symlink(up_to_folder.join(down_to_target), path)
    }
}

/// An unused path beside `path`. It has the name `name`, or `2-name` and so on if that is taken.
///
/// The number goes in front, and a name that gets too long loses its start, so that the file
/// extension survives.
fn unused_sibling(path: &Path, name: &str) -> PathBuf {
    let mut candidate = path.with_file_name(name);
    let mut number = 1;
    while candidate.symlink_metadata().is_ok() {
        number += 1;
        let prefix = format!("{number}-");
        let mut shortened = name.chars();
        while prefix.len() + shortened.as_str().len() > MAX_NAME_BYTES {
            shortened.next();
        }
        candidate = path.with_file_name(prefix + shortened.as_str());
    }
    candidate
}
