//! A temporary folder that does not outlast its run for long: if the run is killed, the next sweep removes it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::geteuid;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::debug_log::OrLog;
use super::locks::folder::{Folder, is_held};
use super::random;

const KIND: &str = "scratch";

pub struct Scratch {
    folder: TempDir,
    /// Locked while we live.
    note: Option<(PathBuf, File)>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    path: OsString,
    /// In a container that shares our locks, the same path can be another folder.
    identity: (u64, u64),
}

impl Scratch {
    pub fn new(root: &Path) -> io::Result<Self> {
        let folder = TempDir::with_prefix_in("ci-", root)?;
        let about = folder.path().metadata()?;
        let note = serde_json::to_vec(&Note {
            path: folder.path().into(),
            identity: (about.dev(), about.ino()),
        })?;
        let name = random::token();
        // A lock folder that cannot be used is reported by the first lease.
        let note = Folder::open(KIND)
            .ok()
            .and_then(|notes| Some((notes.path(&name), notes.publish(&name, &note).ok()?)));
        Ok(Self { folder, note })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let (Ok(()), Some((note, _))) = (fs::remove_dir_all(self.path()), &self.note) {
            fs::remove_file(note).or_log("remove the note of a scratch folder");
        }
    }
}

/// What cannot be removed now is left for the next sweep.
pub fn remove_abandoned() {
    let Ok(notes) = Folder::open(KIND) else {
        return;
    };
    notes
        .names()
        .into_iter()
        .flatten()
        .for_each(|name| _ = remove_if_abandoned(&notes, &name));
}

fn remove_if_abandoned(notes: &Folder, name: &str) -> io::Result<()> {
    let (file, me) = (notes.existing(name, false)?, geteuid().as_raw());
    // Anyone can write a note, so even root follows only its own.
    if file.metadata()?.uid() != me || is_held(&file)? {
        return Ok(());
    }
    let note: Note = serde_json::from_str(&io::read_to_string(&file)?)?;
    match fs::symlink_metadata(&note.path) {
        Ok(about) if (about.dev(), about.ino()) == note.identity => fs::remove_dir_all(&note.path)?,
        Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause),
        _ => {}
    }
    fs::remove_file(notes.path(name))
}
