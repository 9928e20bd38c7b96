//! A store in a folder, which may be on NFS. Each object is a file.
//!
//! The folder store of the `object_store` library does not serve here. Its listings hide I/O errors,
//! fail on NFS when another machine deletes a file, and follow links, which would lead retention
//! out of the store.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tempfile::NamedTempFile;
use walkdir::{DirEntry, WalkDir};

use super::interface::{Entry, Store};
use super::retrying::{self, Failure, Retrying, SingleTries};
use crate::error::{OrMachineFault, Result};
use crate::host::debug_log::OrLog;

/// An object has a name with this prefix until it is complete.
pub(super) const UNFINISHED_PREFIX: &str = ".ci-run-unfinished-";
/// The writer of an unfinished file of this age has been killed.
const ABANDONED_AGE: Duration = Duration::from_secs(24 * 3600);
/// The umask alone decides which other users may use the store.
const FILE_MODE: u32 = 0o666;

struct Folder {
    root: PathBuf,
}

/// Opens the folder, which is created if need be.
pub fn open_folder(root: &Path) -> Result<Store> {
    let location = root.display().to_string();
    fs::create_dir_all(root).or_machine_fault(|| format!("open the store {location}"))?;
    let folder = Folder { root: root.into() };
    let backend = Retrying::new(folder, location, retrying::timeout()?);
    Ok(Store::new(Arc::new(backend)))
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        // A write meets `NotFound` when a deletion removes its folder, which was empty just then.
        let is_race = error.kind() == ErrorKind::NotFound;
        let is_network_fault = matches!(
            error.kind(),
            ErrorKind::StaleNetworkFileHandle | ErrorKind::TimedOut | ErrorKind::Interrupted
        );
        Self {
            cause: error.to_string(),
            is_transient: is_race || is_network_fault || error.raw_os_error() == Some(libc::EIO),
        }
    }
}

impl Folder {
    /// Writes the bytes to a new file beside the object's.
    fn write_unfinished(&self, key: &str, bytes: &[u8]) -> io::Result<NamedTempFile> {
        let path = self.root.join(key);
        let folder = path.parent().unwrap_or(&self.root);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new()
            .prefix(UNFINISHED_PREFIX)
            .rand_bytes(16)
            .permissions(Permissions::from_mode(FILE_MODE))
            .tempfile_in(folder)?;
        file.write_all(bytes)?;
        // Other machines must not see the name before the bytes. NFS also reports a full disk here.
        file.as_file().sync_data()?;
        Ok(file)
    }

    /// The folders between the root and the object, from the innermost.
    fn folders_around(&self, key: &str) -> Vec<PathBuf> {
        let folders = Path::new(key).ancestors().skip(1);
        folders
            .filter(|folder| !folder.as_os_str().is_empty())
            .map(|folder| self.root.join(folder))
            .collect()
    }

    /// An NFS client remembers for up to a minute that a name was absent. Opening the name's folder
    /// makes it ask the server again.
    fn refresh_folders_around(&self, key: &str) {
        drop(File::open(&self.root));
        for folder in self.folders_around(key).iter().rev() {
            drop(File::open(folder));
        }
    }

    fn remove_empty_folders_around(&self, key: &str) {
        for folder in self.folders_around(key) {
            remove_if_only_abandoned_files(&folder).or_log("remove unfinished files");
            if fs::remove_dir(folder).is_err() {
                return;
            }
        }
    }
}

impl SingleTries for Folder {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, Failure> {
        self.refresh_folders_around(key);
        match fs::read(self.root.join(key)) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn put(&self, key: &str, bytes: &[u8]) -> Result<(), Failure> {
        let file = self.write_unfinished(key, bytes)?;
        file.persist(self.root.join(key)).map_err(io::Error::from)?;
        Ok(())
    }

    fn create(&self, key: &str, bytes: &[u8]) -> Result<bool, Failure> {
        let file = self.write_unfinished(key, bytes)?;
        // On NFS this makes a hard link, which the server does atomically.
        match file.persist_noclobber(self.root.join(key)) {
            Ok(_) => Ok(true),
            Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(failed) => Err(failed.error.into()),
        }
    }

    fn list(&self, prefix: &str) -> Result<Vec<Entry>, Failure> {
        self.refresh_folders_around(prefix);
        let folder = self.root.join(prefix);
        let mut entries = Vec::new();
        for found in WalkDir::new(&folder).min_depth(1) {
            match listed_entry(found, &folder) {
                Ok(Some(entry)) => entries.push(entry),
                Ok(None) => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                // A stale handle may hide files that exist, so it repeats the whole listing.
                Err(error) => return Err(error.into()),
            }
        }
        Ok(entries)
    }

    fn delete(&self, key: &str) -> Result<(), Failure> {
        match fs::remove_file(self.root.join(key)) {
            Ok(()) => self.remove_empty_folders_around(key),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

/// Returns `None` for what is no object: a folder, a link, or a temporary file.
fn listed_entry(found: walkdir::Result<DirEntry>, folder: &Path) -> io::Result<Option<Entry>> {
    let found = found?;
    let file_name = found.file_name().to_string_lossy();
    // NFS renames a deleted file to `.nfs…` for as long as it is open.
    let is_temporary = file_name.starts_with(UNFINISHED_PREFIX) || file_name.starts_with(".nfs");
    if is_temporary || !found.file_type().is_file() {
        return Ok(None);
    }
    let relative_path = found.path().strip_prefix(folder).ok();
    let Some(name) = relative_path.and_then(Path::to_str) else {
        return Ok(None);
    };
    let modified = found.metadata()?.modified()?;
    Ok(Some(Entry {
        name: name.to_owned(),
        modified: Timestamp::try_from(modified).map_err(io::Error::other)?,
    }))
}

/// Empties a folder that holds nothing but what killed writers left behind.
fn remove_if_only_abandoned_files(folder: &Path) -> io::Result<()> {
    let mut abandoned = Vec::new();
    for file in fs::read_dir(folder)? {
        let file = file?;
        let name = file.file_name();
        if !name.to_string_lossy().starts_with(UNFINISHED_PREFIX) {
            return Ok(());
        }
        let age = file.metadata()?.modified()?.elapsed().unwrap_or_default();
        if age < ABANDONED_AGE {
            return Ok(());
        }
        abandoned.push(file.path());
    }
    for path in abandoned {
        fs::remove_file(path)?;
    }
    Ok(())
}
