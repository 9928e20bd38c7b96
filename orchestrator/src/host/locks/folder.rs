//! The folder through which all runs on a machine share leases. A lease is an `flock`, so it ends with its holders.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::error::{Error, Result, explain};

/// Not under `TMPDIR`, which differs between users and between parts.
const DEFAULT_FOLDER: &str = "/tmp/ci-run-locks";

/// A share in a lease, which lasts until every clone is dropped and every tree that was given one is gone.
#[derive(Clone)]
pub struct Hold(pub Arc<Held>);

pub struct Held {
    pub files: Vec<File>,
    /// The GPU claim that this is, if it is one.
    pub claim: Option<u64>,
    pub on_release: Option<Box<dyn FnOnce() + Send + Sync>>,
}

impl Hold {
    pub fn of(files: Vec<File>) -> Self {
        Self(Arc::new(Held {
            files,
            claim: None,
            on_release: None,
        }))
    }

    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        self.0.files.iter().map(AsRawFd::as_raw_fd)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.files.clear();
        self.on_release
            .take()
            .into_iter()
            .for_each(|release| release());
    }
}

#[derive(Clone)]
pub struct Folder(PathBuf);

impl Folder {
    /// The folder for one kind of lease, made if need be.
    pub fn open(kind: &str) -> Result<Self> {
        let chosen = std::env::var_os("CI_RUN_LOCK_DIR")
            .filter(|path| !path.is_empty())
            .map(PathBuf::from);
        let root = Self(chosen.clone().unwrap_or_else(|| DEFAULT_FOLDER.into()));
        let make = || {
            let root = std::path::absolute(&root.0)?;
            // A link is the user's own choice there; in /tmp anyone could have planted it.
            if !chosen.is_some_and(|path| path.is_dir()) {
                make_shared(&root)?;
            }
            make_shared(&root.join(kind)).map(|()| Self(root.join(kind)))
        };
        make().map_err(|cause| root.fault(cause))
    }

    /// Makes the folder again if it has been removed since it was opened.
    pub fn restore(&self) -> io::Result<()> {
        if let Some(root) = self.0.parent().filter(|root| !root.is_dir()) {
            make_shared(root)?;
        }
        make_shared(&self.0)
    }

    pub fn fault(&self, cause: io::Error) -> Error {
        if cause.raw_os_error() == Some(libc::EMFILE) {
            return Error::Machine(format!("cannot take a lease: {}", explain(cause)));
        }
        Error::Machine(format!(
            "cannot keep leases in {}: {cause}; set CI_RUN_LOCK_DIR to a folder that all runs on this machine can write",
            self.0.display()
        ))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn names(&self) -> io::Result<Vec<String>> {
        let names = fs::read_dir(&self.0)?
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        Ok(names.filter(|name| !name.starts_with('.')).collect())
    }

    /// Opens without `O_CREAT`, which `fs.protected_regular` refuses on another user's file.
    pub fn existing(&self, name: &str, write: bool) -> io::Result<File> {
        File::options()
            .read(true)
            .write(write)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(self.path(name))
    }

    /// A file that every user can open, and that is never removed.
    pub fn permanent(&self, name: &str, write: bool) -> io::Result<File> {
        match self.existing(name, write) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                match self.draft(0o666)?.persist_noclobber(self.path(name)) {
                    Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => {
                        Err(failed.error)
                    }
                    _ => self.existing(name, write),
                }
            }
            opened => opened,
        }
    }

    /// A new file that is locked and filled before anyone can see it.
    pub fn publish(&self, name: &str, content: &[u8]) -> io::Result<File> {
        let mut draft = self.draft(0o644)?;
        draft.as_file().lock()?;
        draft.write_all(content)?;
        Ok(draft.persist_noclobber(self.path(name))?)
    }

    fn draft(&self, mode: u32) -> io::Result<tempfile::NamedTempFile> {
        let draft = tempfile::NamedTempFile::new_in(&self.0)?;
        draft
            .as_file()
            .set_permissions(Permissions::from_mode(mode))?;
        Ok(draft)
    }
}

/// Whether a published file still has a holder. Those who ask at the same time do not mistake each other for one.
pub fn is_held(file: &File) -> io::Result<bool> {
    taken(file.try_lock_shared()).map(|taken| !taken)
}

pub fn taken(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

/// Makes a folder like `/tmp`. It gets its name last, so that no other user meets it with our umask.
fn make_shared(path: &Path) -> io::Result<()> {
    if let (Err(_), Some(parent)) = (path.symlink_metadata(), path.parent()) {
        fs::create_dir_all(parent)?;
        let draft = tempfile::tempdir_in(parent)?;
        fs::set_permissions(&draft, Permissions::from_mode(0o1777))?;
        let renamed = match renameat_with(CWD, draft.path(), CWD, path, RenameFlags::NOREPLACE) {
            // NFS takes no flags.
            Err(rustix::io::Errno::INVAL) => fs::rename(&draft, path),
            renamed => renamed.map_err(io::Error::from),
        };
        if !path.exists() {
            renamed?;
        }
    }
    if path.symlink_metadata()?.is_dir() {
        Ok(())
    } else {
        Err(io::Error::other("it is a link or a file"))
    }
}
