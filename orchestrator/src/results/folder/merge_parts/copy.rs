//! Copies the folders of parts into the output folder of a merge.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

use super::paths::{encloses, is_in_place, is_same_folder, subfolders};
use crate::error::{Diagnostic, Error, OrMachineFault, Result};
use crate::results::journal::Journal;
use crate::results::run_folder::RunFolder;

/// A file that marks a part's folder as a copy, which a later merge may replace.
const COPY_MARK: &str = "merged-copy";

/// Whether an earlier merge made this folder.
pub fn is_copy(part_folder: &Path) -> bool {
    part_folder.join(COPY_MARK).exists()
}

/// Copies the parts of `journals` into `out`, in place of any copies from an earlier merge.
pub fn copy_into(out: &Path, journals: &[&Journal]) -> Result<()> {
    for copy in copies_to_replace(out, journals)? {
        fs::remove_dir_all(&copy).or_machine_fault(|| format!("remove {}", copy.display()))?;
    }
    fs::create_dir_all(out).or_machine_fault(|| format!("make {}", out.display()))?;
    for journal in journals {
        if is_in_place(journal, out) {
            continue;
        }
        let source = &journal.folder;
        let target = out.join(&journal.begin.part);
        tracing::debug!(source = %source.display(), target = %target.display(), "copying a part");
        copy_part(source, &target)
            .or_machine_fault(|| format!("copy {} to {}", source.display(), target.display()))?;
    }
    Ok(())
}

/// The copies that an earlier merge left in `out`, and that a merge of `journals` would delete.
///
/// Fails if `out` lies inside one of the parts, or if the merge would overwrite original results.
pub fn copies_to_replace(out: &Path, journals: &[&Journal]) -> Result<Vec<PathBuf>> {
    for journal in journals {
        if encloses(&journal.folder, out) {
            return Err(Error::input(format!(
                "--out {} lies in the part {}: choose a folder outside it",
                out.display(),
                journal.folder.display()
            )));
        }
    }
    if !out.exists() {
        return Ok(Vec::new());
    }

    let mut copies = Vec::new();
    for folder in subfolders(out).or_machine_fault(|| format!("read {}", out.display()))? {
        if RunFolder::part_number(&folder).is_none() {
            continue;
        }
        let is_input = journals
            .iter()
            .any(|journal| is_same_folder(&journal.folder, &folder));
        if is_input {
            continue;
        }
        let is_target = journals
            .iter()
            .any(|journal| out.join(&journal.begin.part) == folder);
        if is_copy(&folder) {
            copies.push(folder);
        } else if is_target {
            let error = Diagnostic::new(format!(
                "{} holds other results, which the merge would overwrite",
                folder.display()
            ));
            return Err(error.help("give --out a new folder").into());
        }
    }
    Ok(copies)
}

/// Copies a part's folder, and marks the copy as one.
///
/// Symbolic links stay links. Sockets and pipes that a test left behind are not copied.
fn copy_part(source: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir(target)?;
    fs::write(target.join(COPY_MARK), "")?;
    for entry in WalkDir::new(source).min_depth(1) {
        let entry = entry?;
        let original = entry.path();
        let relative = original.strip_prefix(source).map_err(io::Error::other)?;
        let copy = target.join(relative);
        let file_type = entry.file_type();
        if file_type.is_dir() {
            fs::create_dir_all(copy)?;
        } else if file_type.is_symlink() {
            symlink(fs::read_link(original)?, copy)?;
        } else if file_type.is_file() {
            fs::copy(original, copy)?;
        }
    }
    Ok(())
}
