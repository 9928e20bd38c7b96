//! Paths that run this same binary again, even after its file has been replaced or removed.

use std::path::{Path, PathBuf};

use super::files::FileId;
use crate::error::{OrMachineFault, Result};

/// The path to use when ci-run or one of its keepers starts the process directly.
pub const FOR_CHILDREN: &str = "/proc/self/exe";

/// The path to put in a command line that another program runs. It works only on this machine, and
/// only while this process lives.
pub fn for_descendants() -> PathBuf {
    format!("/proc/{}/exe", std::process::id()).into()
}

/// The path for another user or another machine, which need a real file.
///
/// That is the installed file if it is still this binary, and otherwise a new copy in `folder`.
pub fn for_others(folder: &Path) -> Result<PathBuf> {
    let installed = std::env::current_exe().or_machine_fault(|| "find the ci-run binary")?;
    if file_id(&installed) == file_id(Path::new(FOR_CHILDREN)) {
        return Ok(installed);
    }
    copy_into(folder)
}

fn file_id(path: &Path) -> Option<FileId> {
    path.metadata().ok().map(|metadata| FileId::of(&metadata))
}

/// Copies the running binary. The copy is renamed into place, so that nobody runs half of it.
fn copy_into(folder: &Path) -> Result<PathBuf> {
    let action = || {
        let folder = folder.display();
        format!("copy the ci-run binary, whose file has been replaced, to {folder}")
    };
    let copy = std::path::absolute(folder.join("ci-run")).or_machine_fault(action)?;
    let temporary = tempfile::NamedTempFile::new_in(folder)
        .or_machine_fault(action)?
        .into_temp_path();
    std::fs::copy(FOR_CHILDREN, &temporary).or_machine_fault(action)?;
    temporary.persist(&copy).or_machine_fault(action)?;
    Ok(copy)
}
