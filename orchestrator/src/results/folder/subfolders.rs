//! Creates and removes the folders inside a folder of results.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::{OrMachineFault, Result};
use crate::results::run_folder::RunFolder;

/// Creates a folder and its parents, unless they exist.
pub fn create(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).or_machine_fault(|| format!("create {}", folder.display()))
}

/// Creates the folder of a part whose worker starts before there is a plan.
///
/// Returns the folder's absolute path.
pub fn create_part(out: &Path, part: usize) -> Result<PathBuf> {
    create_with_empty_journal(&RunFolder(out).part(part))
        .or_machine_fault(|| format!("write in {}", out.display()))
}

/// If this run is killed, the empty journal shows the next command that ci-run made the folder.
fn create_with_empty_journal(folder: &Path) -> io::Result<PathBuf> {
    fs::create_dir(folder)?;
    fs::write(folder.join(RunFolder::JOURNAL), "")?;
    folder.canonicalize()
}

/// Removes the folders that [`create_part`] made for the parts with unwanted numbers.
pub fn remove_parts(out: &Path, is_unwanted: impl Fn(usize) -> bool) -> Result<()> {
    let entries = out
        .read_dir()
        .or_machine_fault(|| format!("read {}", out.display()))?;
    for entry in entries.flatten() {
        let path = entry.path();
        if RunFolder::part_number(&path).is_some_and(&is_unwanted) {
            fs::remove_dir_all(&path).or_machine_fault(|| format!("remove {}", path.display()))?;
        }
    }
    Ok(())
}
