//! Notices that a test in the checkout of another commit has run the user's code, as happens with
//! an editable install. Its failure would otherwise excuse the very change that causes it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::host::files::is_python_environment;
use crate::host::process::trace::events::{Access, Event};
use crate::project::disk::git;
use crate::run::session::stage_session::Session;

const ADVICE: &str = "give the suite a `pythonpath`, or a `setup` that installs the checkout";
/// A change to files with only these endings leaves compiled code as it is.
const NOT_COMPILED: [&str; 4] = ["py", "md", "rst", "txt"];

/// The paths that the workers and servers of a trial used. Bytecode counts as its source file.
#[derive(Default)]
pub struct TracedPaths {
    pub read: BTreeSet<PathBuf>,
    executed: BTreeSet<PathBuf>,
    pub missing: BTreeSet<PathBuf>,
    /// No process has escaped the trace, as one does through Docker or ssh.
    pub is_complete: bool,
}

impl TracedPaths {
    /// Returns `None` if the session has traced nothing.
    pub fn of(session: &Session) -> Option<Self> {
        let traces = session.traces().filter(|traces| !traces.is_empty())?;
        let mut paths = Self {
            is_complete: true,
            ..Self::default()
        };
        for trace in traces {
            let lines = BufReader::new(File::open(&trace.file).ok()?).lines();
            for line in lines.map_while(Result::ok) {
                match serde_json::from_str(&line) {
                    Ok(Event::Path(_, access, path)) => paths.add(access, path.into()),
                    Ok(Event::Unseen(..)) | Err(_) => paths.is_complete = false,
                    Ok(_) => {}
                }
            }
        }
        paths.read = paths.read.into_iter().flat_map(with_real_path).collect();
        paths.executed = paths
            .executed
            .into_iter()
            .flat_map(with_real_path)
            .collect();
        Some(paths)
    }

    fn add(&mut self, access: Access, path: PathBuf) {
        match access {
            Access::Read => self.read.insert(source_of_bytecode(&path).unwrap_or(path)),
            Access::Executed => self.executed.insert(path.clone()) | self.read.insert(path),
            Access::Missing => self.missing.insert(without_parent_steps(&path)),
            _ => false,
        };
    }
}

/// A path may lead through links or `..`, and then a change to either end matters.
fn with_real_path(path: PathBuf) -> impl Iterator<Item = PathBuf> {
    let real = path.canonicalize().ok();
    let is_plain = !path.iter().any(|name| name == "..");
    real.into_iter().chain(is_plain.then_some(path))
}

/// A path that does not exist has no real path, so its `..` are resolved by name.
fn without_parent_steps(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for name in path {
        if name == ".." {
            plain.pop();
        } else {
            plain.push(name);
        }
    }
    plain
}

/// Turns `a/__pycache__/b.cpython-312.pyc` into `a/b.py`.
fn source_of_bytecode(path: &Path) -> Option<PathBuf> {
    let folder = path
        .parent()
        .filter(|folder| folder.ends_with("__pycache__"))?;
    let (module, _) = path.file_name()?.to_str()?.split_once('.')?;
    Some(folder.with_file_name(format!("{module}.py")))
}

/// The code that the user's checkout has, and another checkout should not.
pub struct NewCode {
    pub users_top: PathBuf,
    pub other_top: PathBuf,
    /// The files that differ between the two, from their tops.
    pub changed: BTreeSet<PathBuf>,
    pub checked_out: SystemTime,
}

impl NewCode {
    /// Says how the session's trial has reached new code, or without a trace how it could have.
    pub fn find(&self, session: &Session, traced: Option<&TracedPaths>) -> Option<String> {
        let Some(traced) = traced else {
            let path = session.import_paths_into(&self.users_top)?;
            return Some(format!(
                "its Python imports from {path}, which has the new code; {ADVICE}"
            ));
        };
        let outside = traced
            .read
            .iter()
            .filter(|path| !path.starts_with(&self.other_top));
        let mut paths = outside.filter(|path| {
            self.is_changed_file(path)
                || self.is_installed_copy(path)
                || self.is_built_from_new_code(path, traced.executed.contains(*path))
        });
        let path = paths.next()?.display();
        Some(format!(
            "it uses the new code in {path}, as with an editable install; {ADVICE}"
        ))
    }

    fn is_changed_file(&self, path: &Path) -> bool {
        let Ok(relative) = path.strip_prefix(&self.users_top) else {
            return false;
        };
        // An untracked file counts only if it is code. Others are mostly logs that tests write.
        let is_code_or_old = has_ending(path, "py") || self.other_top.join(relative).exists();
        is_code_or_old
            && relative
                .ancestors()
                .any(|changed| self.changed.contains(changed))
    }

    /// Whether this is a changed Python file as `pip install .` has copied it.
    fn is_installed_copy(&self, path: &Path) -> bool {
        let Some(in_packages) = below_site_packages(path).filter(|_| has_ending(path, "py")) else {
            return false;
        };
        let mut originals = self
            .changed
            .iter()
            .filter(|file| file.ends_with(in_packages));
        originals.any(|file| fs::read(self.users_top.join(file)).ok() == fs::read(path).ok())
    }

    /// Whether this is a library or program that was built before the other checkout existed,
    /// from sources that may have changed.
    fn is_built_from_new_code(&self, path: &Path, is_executed: bool) -> bool {
        let is_library = path
            .file_name()
            .is_some_and(|name| name.to_string_lossy().contains(".so"));
        if !is_library && !is_executed {
            return false;
        }
        let is_compiled =
            |file: &PathBuf| !NOT_COMPILED.iter().any(|ending| has_ending(file, ending));
        let modified = path.metadata().and_then(|metadata| metadata.modified());
        if !self.changed.iter().any(is_compiled)
            || modified.is_ok_and(|time| time > self.checked_out)
        {
            return false;
        }
        if let Some(package) = below_site_packages(path).and_then(|path| path.iter().next()) {
            let marker = format!(":(glob)**/{}/__init__.py", package.to_string_lossy());
            return !git::tracked_files(&self.users_top, &[&marker]).is_empty();
        }
        let Ok(relative) = path.strip_prefix(&self.users_top) else {
            return false;
        };
        !self.other_top.join(relative).exists() && !path.ancestors().any(is_python_environment)
    }
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension()
        .is_some_and(|extension| extension == ending)
}

fn below_site_packages(path: &Path) -> Option<&Path> {
    let mut folders = path.ancestors();
    let packages = folders
        .find(|folder| folder.ends_with("site-packages") || folder.ends_with("dist-packages"))?;
    path.strip_prefix(packages).ok()
}
