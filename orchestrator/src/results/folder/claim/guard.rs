//! The claim on a folder, which works like a transaction: it is committed or rolled back.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::contents::{Action, Contents, has_signature};
use super::lock::{lock_file, locked_parent, try_lock, work_folder};
use crate::error::{Diagnostic, Error, OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::random;
use crate::results::run_folder::RunFolder;

/// A command's exclusive hold on a folder of results.
///
/// Dropping the claim before [`Claim::commit`] restores the folder to its earlier state.
pub struct Claim {
    /// The folder, as the user gave it.
    pub path: PathBuf,
    /// The lock lasts as long as this file is open.
    _lock: File,
    /// The folders that did not exist before, innermost first.
    new_folders: Vec<PathBuf>,
    new_files: Vec<PathBuf>,
    /// The canonical paths of the command's inputs, which are never set aside.
    inputs: Vec<PathBuf>,
    /// The folders whose earlier results were set aside, each with what the command writes there.
    cleared_folders: Vec<(PathBuf, Contents)>,
    set_aside: Vec<SetAside>,
    is_committed: AtomicBool,
}

/// An earlier result that has been moved out of the way.
struct SetAside {
    original_path: PathBuf,
    current_path: PathBuf,
}

/// The files and folders that have names which a command needs.
#[derive(Default)]
struct Conflicts {
    /// The results that ci-run wrote.
    results: Vec<PathBuf>,
    /// The files that someone else wrote.
    foreign: Vec<PathBuf>,
}

impl Claim {
    /// Locks the folder, and creates it if needed. Fails if another running command holds it.
    pub fn take(path: &Path) -> Result<Self> {
        if path.exists() && !path.is_dir() {
            return Err(Error::input(format!(
                "--out {} is a file, and must be a folder",
                path.display()
            )));
        }
        if let Some(parent) = locked_parent(path) {
            return Err(still_running_error(parent));
        }
        let new_folders = path
            .ancestors()
            .take_while(|folder| !folder.as_os_str().is_empty() && !folder.exists())
            .map(Path::to_owned)
            .collect();
        let lock = try_lock(path).or_machine_fault(|| format!("write in {}", path.display()))?;
        let Some(lock) = lock else {
            return Err(still_running_error(path));
        };
        tracing::debug!(folder = %path.display(), "claimed the folder for results");
        Ok(Self {
            path: path.to_owned(),
            _lock: lock,
            new_folders,
            new_files: Vec::new(),
            inputs: Vec::new(),
            cleared_folders: Vec::new(),
            set_aside: Vec::new(),
            is_committed: AtomicBool::new(false),
        })
    }

    /// Writes a file in the folder. A rollback removes the file again.
    pub fn add_file(&mut self, name: &str, text: &str) -> Result<()> {
        let file = self.path.join(name);
        fs::write(&file, text).or_machine_fault(|| format!("write {}", file.display()))?;
        self.new_files.push(file);
        Ok(())
    }

    /// Makes git ignore the folder, unless the folder already existed.
    ///
    /// A pipeline's results would otherwise make the checkout dirty, which prevents all reuse.
    pub fn hide_from_git_if_new(&mut self) -> Result<()> {
        if self.new_folders.is_empty() {
            return Ok(());
        }
        self.add_file(".gitignore", "*\n")
    }

    /// Keeps a file that the command reads from being set aside as an earlier result.
    pub fn keep_input(&mut self, input: &Path) {
        if let Ok(canonical) = input.canonicalize() {
            self.inputs.push(canonical);
        }
    }

    /// Sets aside the earlier results in `folder`, which is the claimed folder or one inside it.
    pub fn set_aside_results(&mut self, folder: &Path, contents: Contents) -> Result<()> {
        if !folder.exists() {
            self.new_folders.insert(0, folder.to_owned());
        }
        let conflicts = self
            .find_conflicts(folder, contents)
            .or_machine_fault(|| format!("read {}", folder.display()))?;
        if let Some(foreign) = conflicts.foreign.first() {
            let error = Diagnostic::new(format!(
                "{} is in the way, and ci-run did not write it",
                foreign.display()
            ));
            return Err(error.help("move it, or choose another --out").into());
        }
        for earlier in &conflicts.results {
            self.move_aside(earlier)
                .or_machine_fault(|| format!("remove the earlier {}", earlier.display()))?;
        }
        self.cleared_folders.push((folder.to_owned(), contents));
        Ok(())
    }

    /// Deletes the earlier results. Call this once the command's input is known to be valid.
    pub fn commit(&self) {
        let was_committed = self.is_committed.swap(true, Ordering::Relaxed);
        if was_committed {
            return;
        }
        // Anything that cannot be deleted stays in the hidden folder, where no command reads it.
        fs::remove_dir_all(self.set_aside_folder()).or_log("delete the earlier results");
        for (folder, _) in &self.cleared_folders {
            if *folder != self.path {
                fs::remove_dir(folder).or_log("remove a stage's folder, if it is now empty");
            }
        }
    }

    /// Commits unless `result` is an error about wrong input, and returns `result`.
    ///
    /// After any other failure, the earlier results could be mistaken for this command's.
    pub fn commit_unless_refused<T>(&self, result: Result<T>) -> Result<T> {
        if !matches!(result, Err(Error::Input(_))) {
            self.commit();
        }
        result
    }

    /// The folder for the earlier results. It is too deep for `merge` to find the parts in it.
    fn set_aside_folder(&self) -> PathBuf {
        work_folder(&self.path).join("earlier")
    }

    fn move_aside(&mut self, earlier: &Path) -> io::Result<()> {
        let folder = self.set_aside_folder();
        let current_path = folder.join(random::token());
        fs::create_dir_all(&folder)?;
        fs::rename(earlier, &current_path)?;
        self.set_aside.push(SetAside {
            original_path: earlier.to_owned(),
            current_path,
        });
        Ok(())
    }

    fn find_conflicts(&self, folder: &Path, contents: Contents) -> io::Result<Conflicts> {
        let mut conflicts = Conflicts::default();
        let entries = match folder.read_dir() {
            Ok(entries) => entries,
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(conflicts),
            Err(cause) => return Err(cause),
        };
        let has_our_plan = has_signature(&RunFolder(folder).plan());
        for entry in entries {
            let path = entry?.path();
            match contents.action_for(&path, has_our_plan) {
                Action::Keep => {}
                Action::Replace | Action::Refuse if self.is_input(&path) => {}
                Action::Replace => conflicts.results.push(path),
                Action::Refuse => conflicts.foreign.push(path),
            }
        }
        Ok(conflicts)
    }

    fn is_input(&self, path: &Path) -> bool {
        path.canonicalize()
            .is_ok_and(|canonical| self.inputs.contains(&canonical))
    }

    /// Removes what this command has written, and restores the earlier results.
    fn roll_back(&self) {
        tracing::debug!(folder = %self.path.display(), "restoring the folder's earlier state");
        for (folder, contents) in &self.cleared_folders {
            // The earlier results are set aside, so any results here are this command's.
            let conflicts = self.find_conflicts(folder, *contents).unwrap_or_default();
            for path in &conflicts.results {
                fs::remove_dir_all(path)
                    .or_else(|_| fs::remove_file(path))
                    .or_log("remove a result of the refused command");
            }
        }
        for earlier in &self.set_aside {
            fs::rename(&earlier.current_path, &earlier.original_path)
                .or_log("restore an earlier result");
        }
        for file in &self.new_files {
            fs::remove_file(file).or_log("remove a file of the refused command");
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let is_committed = self.is_committed.load(Ordering::Relaxed);
        if !is_committed {
            self.roll_back();
        }
        fs::remove_dir(self.set_aside_folder()).or_log("remove the folder for earlier results");
        fs::remove_file(lock_file(&self.path)).or_log("remove the lock file");
        fs::remove_dir(work_folder(&self.path)).or_log("remove the claim's work folder");
        if !is_committed {
            for folder in &self.new_folders {
                fs::remove_dir(folder).or_log("remove a folder of the refused command");
            }
        }
    }
}

fn still_running_error(folder: &Path) -> Error {
    let message = format!("another ci-run is still running in {}", folder.display());
    Diagnostic::new(message)
        .help("wait for it, or give each run a folder of its own")
        .into()
}
