//! Gives tests' artifacts names that GitHub's `upload-artifact` takes. One that it refuses fails the whole upload.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

use crate::host::file_names::{REFUSED, accepted};
use crate::host::streams::say;
use crate::results::report::one_line;
use crate::results::run_folder::RunFolder;

const LONGEST_NAME_BYTES: usize = 255;

/// Renames the artifacts of these parts when it is dropped, so that a run that ends in an error is covered too.
pub struct RenameAtEnd(pub Vec<PathBuf>);

impl Drop for RenameAtEnd {
    fn drop(&mut self) {
        for folder in self.0.iter().map(|part| part.join(RunFolder::ARTIFACTS)) {
            if let Err(cause) = rename_all(&folder) {
                say(&one_line(&format!(
                    "warning: cannot rename an artifact in {}: {cause}",
                    folder.display()
                )));
            }
        }
    }
}

/// Goes on after an error, and returns the last.
fn rename_all(folder: &Path) -> io::Result<()> {
    // A folder comes after its contents, so no path changes before its turn.
    let walk = WalkDir::new(folder)
        .follow_root_links(false)
        .contents_first(true)
        .sort_by_file_name();
    let paths: Vec<_> = walk
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path)
        .collect();
    let links = links_within(folder, &paths);
    let mut renames = Renames::default();
    let mut outcome = Ok(());
    for path in paths {
        outcome = renames.rename(path).and(outcome);
    }
    for (link, target) in links {
        outcome = renames.repair(folder, &link, &target).and(outcome);
    }
    outcome
}

/// The links that lead to another artifact, each with its target.
fn links_within(folder: &Path, paths: &[PathBuf]) -> Vec<(PathBuf, PathBuf)> {
    let links = paths.iter().filter(|path| path.is_symlink());
    let resolved = links.filter_map(|link| Some((link.clone(), link.canonicalize().ok()?)));
    resolved
        .filter(|(_, target)| target.starts_with(folder))
        .collect()
}

/// Old and new paths, in the order of the renames.
#[derive(Default)]
struct Renames(Vec<(PathBuf, PathBuf)>);

impl Renames {
    fn rename(&mut self, path: PathBuf) -> io::Result<()> {
        let name = path
            .file_name()
            .map(OsStr::to_string_lossy)
            .unwrap_or_default();
        if name.contains(REFUSED) {
            let new = free_path(&path, &accepted(&name));
            fs::rename(&path, &new)?;
            self.0.push((path, new));
        }
        Ok(())
    }

    fn new_path(&self, path: &Path) -> PathBuf {
        self.0.iter().fold(path.to_owned(), |path, (old, new)| {
            match path.strip_prefix(old) {
                Ok(rest) => new.components().chain(rest.components()).collect(),
                Err(_) => path,
            }
        })
    }

    /// Points a link at its target again, by a relative path, if a rename has come between them.
    fn repair(&self, folder: &Path, link: &Path, target: &Path) -> io::Result<()> {
        let link = self.new_path(link);
        let target = self.new_path(target);
        if link.canonicalize().is_ok_and(|now| now == target) {
            return Ok(());
        }
        let up: PathBuf = link
            .ancestors()
            .skip(1)
            .take_while(|above| *above != folder)
            .map(|_| "..")
            .collect();
        fs::remove_file(&link)?;
        std::os::unix::fs::symlink(
            up.join(target.strip_prefix(folder).unwrap_or(&target)),
            link,
        )
    }
}

/// Beside `path`. Where `name` is taken, a number goes in front, which keeps the extension.
fn free_path(path: &Path, name: &str) -> PathBuf {
    let mut free = path.with_file_name(name);
    let mut number = 1;
    while free.symlink_metadata().is_ok() {
        number += 1;
        let prefix = format!("{number}-");
        let mut rest = name.chars();
        while prefix.len() + rest.as_str().len() > LONGEST_NAME_BYTES {
            rest.next();
        }
        free = path.with_file_name(prefix + rest.as_str());
    }
    free
}
