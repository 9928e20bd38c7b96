//! The lock folder, through which all runs on a machine share leases.
//!
//! A lease is a file lock, so it ends when its holders exit. Every user can write the folder, so
//! this file follows no links in it, and gives nothing its final name before it is ready for use.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use tempfile::NamedTempFile;

use crate::error::{Error, Result, with_open_files_hint};

/// The default is not under `TMPDIR`, because that differs between users and between parts.
const DEFAULT_ROOT: &str = "/tmp/ci-run-locks";

/// The subfolder of the lock folder for one kind of lease, such as ports.
#[derive(Clone)]
pub struct LockFolder(PathBuf);

#[derive(Clone, Copy, PartialEq)]
enum Access {
    ReadOnly,
    ReadWrite,
}

fn configured_root() -> Option<PathBuf> {
    let root = std::env::var_os("CI_RUN_LOCK_DIR")?;
    (!root.is_empty()).then(|| root.into())
}

impl LockFolder {
    /// The folder that holds all subfolders.
    pub fn root() -> PathBuf {
        configured_root().unwrap_or_else(|| DEFAULT_ROOT.into())
    }

    /// Opens the subfolder named `kind`, and creates it and the lock folder if they are missing.
    pub fn open(kind: &str) -> Result<Self> {
        let configured_root = configured_root();
        let configured_root = configured_root.as_deref();
        let root = configured_root.unwrap_or(Path::new(DEFAULT_ROOT));

        let create = || {
            let root = std::path::absolute(root)?;
            // A configured root may be a link, which is the user's choice. The default root may
            // not, because anyone could have planted a link in /tmp.
            if !configured_root.is_some_and(Path::is_dir) {
                create_shared_folder(&root)?;
            }
            let subfolder = root.join(kind);
            create_shared_folder(&subfolder)?;
            Ok(Self(subfolder))
        };
        create().map_err(|cause| unusable_folder(root, cause))
    }

    /// Creates the folder again if it has been removed since it was opened.
    pub fn recreate_if_removed(&self) -> io::Result<()> {
        if let Some(root) = self.0.parent()
            && !root.is_dir()
        {
            create_shared_folder(root)?;
        }
        create_shared_folder(&self.0)
    }

    /// Turns a failed operation in this folder into a machine fault, with advice for the user.
    pub fn fault(&self, cause: io::Error) -> Error {
        unusable_folder(&self.0, cause)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// The names of the files, without hidden ones: those are temporary, and not yet locked.
    pub fn names(&self) -> io::Result<Vec<String>> {
        let names = fs::read_dir(&self.0)?
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        Ok(names.filter(|name| !name.starts_with('.')).collect())
    }

    pub fn open_read_only(&self, name: &str) -> io::Result<File> {
        self.open_existing(name, Access::ReadOnly)
    }

    /// Opens a file that every user can read and write, and creates it if it is missing. Such a
    /// file is never removed, so that all runs lock the same inode.
    pub fn open_permanent(&self, name: &str) -> io::Result<File> {
        match self.open_existing(name, Access::ReadWrite) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
            opened => return opened,
        }
        let created = self
            .create_temporary(0o666)?
            .persist_noclobber(self.path(name));
        match created {
            Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error),
            // If another run created the file first, its file serves just as well.
            _ => self.open_existing(name, Access::ReadWrite),
        }
    }

    /// Creates a file that is locked and written before it gets its name. Another run can therefore
    /// neither read it half written, nor find it unlocked and take it for a dead run's.
    pub fn create_locked(&self, name: &str, content: &[u8]) -> io::Result<File> {
        let mut temporary = self.create_temporary(0o644)?;
        temporary.as_file().lock()?;
        temporary.write_all(content)?;
        Ok(temporary.persist_noclobber(self.path(name))?)
    }

    /// Opens without `O_CREAT`, which `fs.protected_regular` refuses on another user's file.
    fn open_existing(&self, name: &str, access: Access) -> io::Result<File> {
        File::options()
            .read(true)
            .write(access == Access::ReadWrite)
            // Another user may have planted a link here, or a FIFO on which `open` would block.
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(self.path(name))
    }

    /// Creates a hidden file with exactly this mode, whatever the umask is.
    fn create_temporary(&self, mode: u32) -> io::Result<NamedTempFile> {
        let temporary = NamedTempFile::new_in(&self.0)?;
        let permissions = Permissions::from_mode(mode);
        temporary.as_file().set_permissions(permissions)?;
        Ok(temporary)
    }
}

/// Whether a file from [`LockFolder::create_locked`] is still locked by a live process.
///
/// The test takes a shared lock, so two processes that test at once do not mistake each other for
/// the holder.
pub fn is_held(file: &File) -> io::Result<bool> {
    let acquired = was_acquired(file.try_lock_shared())?;
    Ok(!acquired)
}

/// Whether a `try_lock` call got the lock. A lock that someone else holds is no error.
pub fn was_acquired(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

fn unusable_folder(folder: &Path, cause: io::Error) -> Error {
    // Another folder would not help a process that has run out of descriptors.
    if cause.raw_os_error() == Some(libc::EMFILE) {
        let cause = with_open_files_hint(cause);
        return Error::Machine(format!("cannot take a lease: {cause}"));
    }
    Error::Machine(format!(
        "cannot keep leases in {}: {cause}; \
         set CI_RUN_LOCK_DIR to a folder that all runs on this machine can write",
        folder.display()
    ))
}

/// Makes sure that `path` is a real folder. A new one is sticky and writable by all, like `/tmp`.
fn create_shared_folder(path: &Path) -> io::Result<()> {
    if path.symlink_metadata().is_err()
        && let Some(parent) = path.parent()
    {
        fs::create_dir_all(parent)?;
        // The folder gets its name last, so that no other user finds it with the mode of our umask.
        let temporary = tempfile::tempdir_in(parent)?;
        fs::set_permissions(&temporary, Permissions::from_mode(0o1777))?;
        let renamed = rename_without_replacing(temporary.path(), path);
        // The rename may fail because another run created the folder first, which is no error.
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

fn rename_without_replacing(from: &Path, to: &Path) -> io::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // NFS supports no flags for a rename.
        Err(rustix::io::Errno::INVAL) => fs::rename(from, to),
        renamed => renamed.map_err(io::Error::from),
    }
}
