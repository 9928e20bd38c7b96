//! The recorder, which adds to a tree's trace what system calls do not show: when each test runs,
//! and which functions, modules and variables each Python uses.
//!
//! `python/` is loaded into every Python of the tree, and `notes.rs` defines what it sends.

pub mod notes;

use std::io;
use std::path::Path;

use super::embedded::{self, EmbeddedFile, embed};
use crate::host::process::trace::NOTE_DESCRIPTOR;

/// Every Python file of the recorder. A new file must be listed here.
const PYTHON_FILES: &[EmbeddedFile] = embed!(
    "python",
    [
        "ci_run_recorder/__init__.py",
        "ci_run_recorder/audit.py",
        "ci_run_recorder/functions.py",
        "ci_run_recorder/imports.py",
        "ci_run_recorder/native.py",
        "ci_run_recorder/notes.py",
        "ci_run_recorder/project.py",
        "ci_run_recorder/scopes.py",
        "ci_run_recorder/signals.py",
        "ci_run_recorder/variables.py",
    ]
);

/// The C files of this folder, as `build.rs` has compiled them.
const FRAME_HOOK: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/frame_hook.so"));
const SIGNAL_RESTART: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/signal_restart.so"));

/// Writes the recorder into a folder for `PYTHONPATH`. It watches the code under `repository`.
pub fn unpack(folder: &Path, repository: &Path) -> io::Result<()> {
    embedded::unpack(PYTHON_FILES, folder)?;
    std::fs::write(
        folder.join("sitecustomize.py"),
        include_str!("python/at_start.py"),
    )?;
    let package = folder.join("ci_run_recorder");
    let settings = format!("{NOTE_DESCRIPTOR}\n{}", repository.display());
    std::fs::write(package.join("settings.txt"), settings)?;
    std::fs::write(package.join("signal_restart.so"), SIGNAL_RESTART)?;
    std::fs::write(package.join("frame_hook.so"), FRAME_HOOK)
}
