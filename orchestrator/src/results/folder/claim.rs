//! One live command's hold on a folder of results.
//!
//! Earlier results are set aside at once, so that they cannot pass for this command's even if it is killed. They are
//! deleted only when the command is known to be good, and come back if it is refused.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::contents::{Contents, Standing, has_signature};
use crate::error::{Diagnostic, Error, OrMachine, Result};
use crate::host::random;
use crate::results::journal::file::part_number;
use crate::results::run_folder::RunFolder;

/// Holds the lock and what is set aside, deep enough that `merge` finds no part there.
const WORK_FOLDER: &str = ".ci-run-claim";
const LOCK: &str = "lock";
const SET_ASIDE: &str = "earlier";

/// Dropping it before [`Claim::commit`] puts the folder back as it was.
pub struct Claim {
    /// As the user gave it.
    pub path: PathBuf,
    _lock: File,
    /// The folders that did not exist, innermost first.
    new_folders: Vec<PathBuf>,
    new_files: Vec<PathBuf>,
    /// Inputs of the command, which are not set aside.
    spared: Vec<PathBuf>,
    cleared: Vec<(PathBuf, Contents)>,
    /// Where each earlier result was, and where it is now.
    set_aside: Vec<(PathBuf, PathBuf)>,
    is_committed: AtomicBool,
}

impl Claim {
    /// Makes the folder if need be. One that another live command holds is refused.
    pub fn take(path: &Path) -> Result<Self> {
        if path.exists() && !path.is_dir() {
            return Err(Error::input(format!(
                "--out {} is a file, and must be a folder",
                path.display()
            )));
        }
        if let Some(parent) = live_owner_above(path) {
            return Err(still_running(parent));
        }
        let is_new = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
        let new_folders = path
            .ancestors()
            .take_while(is_new)
            .map(Path::to_owned)
            .collect();
        let Some(lock) =
            lock(&path.join(WORK_FOLDER)).or_machine(|| format!("write in {}", path.display()))?
        else {
            return Err(still_running(path));
        };
        Ok(Self {
            path: path.to_owned(),
            _lock: lock,
            new_folders,
            new_files: Vec::new(),
            spared: Vec::new(),
            cleared: Vec::new(),
            set_aside: Vec::new(),
            is_committed: AtomicBool::new(false),
        })
    }

    pub fn add_file(&mut self, name: &str, text: &str) -> Result<()> {
        let file = self.path.join(name);
        fs::write(&file, text).or_machine(|| format!("write {}", file.display()))?;
        self.new_files.push(file);
        Ok(())
    }

    /// For a pipeline's results. In the checkout they would make it unclean, and end all reuse.
    pub fn hide_from_git_if_new(&mut self) -> Result<()> {
        if self.new_folders.is_empty() {
            Ok(())
        } else {
            self.add_file(".gitignore", "*\n")
        }
    }

    pub fn spare(&mut self, input: &Path) {
        self.spared.extend(input.canonicalize());
    }

    /// Sets aside the earlier results in `folder`, which is the claimed one or lies in it.
    pub fn clear(&mut self, folder: &Path, contents: Contents) -> Result<()> {
        if !folder.exists() {
            self.new_folders.insert(0, folder.to_owned());
        }
        let children = self
            .children(folder, contents)
            .or_machine(|| format!("read {}", folder.display()))?;
        if let Some((foreign, _)) = children
            .iter()
            .find(|(_, standing)| *standing == Standing::InTheWay)
        {
            let error = Diagnostic::new(format!(
                "{} is in the way, and ci-run did not write it",
                foreign.display()
            ));
            return Err(error.help("move it, or choose another --out").into());
        }
        let aside = self.path.join(WORK_FOLDER).join(SET_ASIDE);
        for (earlier, _) in children
            .into_iter()
            .filter(|(_, standing)| *standing == Standing::Replaced)
        {
            let place = aside.join(random::token());
            let moved = fs::create_dir_all(&aside).and_then(|()| fs::rename(&earlier, &place));
            moved.or_machine(|| format!("remove the earlier {}", earlier.display()))?;
            self.set_aside.push((earlier, place));
        }
        self.cleared.push((folder.to_owned(), contents));
        Ok(())
    }

    /// Deletes the earlier results: the command is good, and the folder is now its own.
    pub fn commit(&self) {
        if self.is_committed.swap(true, Ordering::Relaxed) {
            return;
        }
        // What will not go stays out of every reader's sight.
        fs::remove_dir_all(self.path.join(WORK_FOLDER).join(SET_ASIDE)).ok();
        for (folder, _) in self
            .cleared
            .iter()
            .filter(|(folder, _)| *folder != self.path)
        {
            fs::remove_dir(folder).ok();
        }
    }

    /// Only wrong input leaves the earlier results in place. After any other failure they would pass for this command's.
    pub fn commit_unless_refused<T>(&self, result: Result<T>) -> Result<T> {
        if !matches!(result, Err(Error::Input(_))) {
            self.commit();
        }
        result
    }

    fn children(&self, folder: &Path, contents: Contents) -> io::Result<Vec<(PathBuf, Standing)>> {
        let entries = match folder.read_dir() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let has_our_plan = has_signature(&RunFolder(folder).plan());
        let mut children = Vec::new();
        for entry in entries {
            let path = entry?.path();
            let standing = contents.standing(&path, has_our_plan);
            if standing != Standing::Stays
                && !path
                    .canonicalize()
                    .is_ok_and(|path| self.spared.contains(&path))
            {
                children.push((path, standing));
            }
        }
        Ok(children)
    }

    fn roll_back(&self) {
        for (folder, contents) in &self.cleared {
            let children = self.children(folder, *contents).unwrap_or_default();
            for (own, _) in children
                .iter()
                .filter(|(_, standing)| *standing == Standing::Replaced)
            {
                fs::remove_dir_all(own)
                    .or_else(|_| fs::remove_file(own))
                    .ok();
            }
        }
        for (home, place) in &self.set_aside {
            fs::rename(place, home).ok();
        }
        for file in &self.new_files {
            fs::remove_file(file).ok();
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let is_committed = self.is_committed.load(Ordering::Relaxed);
        if !is_committed {
            self.roll_back();
        }
        let work = self.path.join(WORK_FOLDER);
        fs::remove_dir(work.join(SET_ASIDE)).ok();
        fs::remove_file(work.join(LOCK)).ok();
        fs::remove_dir(work).ok();
        for folder in self.new_folders.iter().filter(|_| !is_committed) {
            fs::remove_dir(folder).ok();
        }
    }
}

fn still_running(folder: &Path) -> Error {
    let error = Diagnostic::new(format!(
        "another ci-run is still running in {}",
        folder.display()
    ));
    error
        .help("wait for it, or give each run a folder of its own")
        .into()
}

/// The folder of a live command that has `path` as one of its stages or parts.
fn live_owner_above(path: &Path) -> Option<&Path> {
    let parent = path.parent()?;
    let is_stage =
        has_signature(&RunFolder(parent).pipeline()) && has_signature(&RunFolder(path).plan());
    if !is_stage && part_number(path).is_none() {
        return None;
    }
    let lock = File::open(parent.join(WORK_FOLDER).join(LOCK)).ok()?;
    matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)).then_some(parent)
}

/// `None` if another process has the lock. It is on a file, since NFS locks no folders.
fn lock(work: &Path) -> io::Result<Option<File>> {
    let mut tries_left = 3;
    loop {
        let opened = fs::create_dir_all(work).and_then(|()| File::create(work.join(LOCK)));
        let file = match opened {
            // Its last holder is just removing the folder.
            Err(cause) if cause.kind() == ErrorKind::NotFound && tries_left > 0 => {
                tries_left -= 1;
                continue;
            }
            opened => opened?,
        };
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            // Its last holder has removed the file since we opened it.
            Ok(()) if file.metadata()?.nlink() == 0 => {}
            // A file system that has no locks at all must still take results.
            Ok(()) | Err(TryLockError::Error(_)) => return Ok(Some(file)),
        }
    }
}
