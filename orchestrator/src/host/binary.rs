//! Paths that run this very program again, even after its file has been replaced or removed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{OrMachine, Result};

/// For a process that ci-run or one of its keepers starts itself.
pub const FOR_CHILDREN: &str = "/proc/self/exe";

/// For a command line that another program starts on this machine, while this process lives.
pub fn for_descendants() -> PathBuf {
    format!("/proc/{}/exe", std::process::id()).into()
}

/// For another user or another machine, which need a real file: the installed one, or else a copy in `folder`.
pub fn for_others(folder: &Path) -> Result<PathBuf> {
    let identity = |path: &Path| path.metadata().map(|about| (about.dev(), about.ino())).ok();
    let installed = std::env::current_exe().or_machine(|| "find the ci-run binary")?;
    if identity(&installed) == identity(FOR_CHILDREN.as_ref()) {
        return Ok(installed);
    }
    let copying = || {
        format!(
            "copy the ci-run binary, whose file has been replaced, to {}",
            folder.display()
        )
    };
    let copy = std::path::absolute(folder.join("ci-run")).or_machine(copying)?;
    let draft = tempfile::NamedTempFile::new_in(folder)
        .or_machine(copying)?
        .into_temp_path();
    std::fs::copy(FOR_CHILDREN, &draft).or_machine(copying)?;
    draft.persist(&copy).or_machine(copying)?;
    Ok(copy)
}
