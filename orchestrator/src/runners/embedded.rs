//! Files that are compiled into this binary and written to disk when a suite needs them.
//!
//! The runners ship their Python code in this way, so that users have nothing to install.

use std::path::Path;
use std::{fs, io};

/// A text file inside this binary.
pub struct EmbeddedFile {
    /// Relative to the folder that the file is unpacked into.
    pub path: &'static str,
    pub text: &'static str,
}

/// `embed!("folder", ["a.py", "b/c.py"])` makes a slice of [`EmbeddedFile`]s.
///
/// The folder is relative to the source file that calls the macro.
macro_rules! embed {
    ($folder:literal, [$($path:literal),* $(,)?]) => {
        &[$($crate::runners::embedded::EmbeddedFile {
            path: $path,
            text: include_str!(concat!($folder, "/", $path)),
        }),*]
    };
}
pub(super) use embed;

/// Writes the files into `folder`, which no other process may be using yet.
pub fn unpack(files: &[EmbeddedFile], folder: &Path) -> io::Result<()> {
    for file in files {
        let path = folder.join(file.path);
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent)?;
        }
        fs::write(path, file.text)?;
    }
    Ok(())
}

/// Creates `folder` with the files in it, unless it exists.
///
/// The folder appears atomically, so that no worker sees only some of the files.
pub fn unpack_once(files: &[EmbeddedFile], folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    let parent = folder.parent().unwrap_or(folder);
    fs::create_dir_all(parent)?;
    let draft = tempfile::tempdir_in(parent)?;
    unpack(files, draft.path())?;
    match fs::rename(draft.path(), folder) {
        // Another caller has won the race, with the same files.
        Err(_) if folder.is_dir() => Ok(()),
        result => result,
    }
}
