//! Gives a trace's uses of paths to their scopes, and leaves out those that say nothing about a test.

use super::attribution::{Excuse, TraceReader};
use super::paths::{self, Places, file_name};
use super::scopes::{PathUse, Role, ScopeIndex, Seen};
use crate::host::process::trace::REMOTE_LAUNCHERS;
use crate::host::process::trace::events::{Access, ProcessId};
use crate::runners::recorder::notes::{Note, ScopeKind};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

/// Of all that a build reads, only files with these extensions say how the tests run.
const SETTINGS_EXTENSIONS: [&str; 3] = ["toml", "yaml", "yml"];

impl TraceReader<'_> {
    pub(super) fn on_path(&mut self, id: ProcessId, access: Access, path: &str) {
        let path = Places::normalise(path);
        let process = self.process(id);
        let scope = process.current_scope();
        let excuse = if access == Access::Examined {
            None
        } else {
            process.excuse.take()
        };
        if access == Access::Executed {
            process.is_watched = false;
            process.early_listings.clear();
        }
        if self.follow_own_files(scope, access, &path) || self.places.is_ignored(&path) {
            return;
        }
        let is_building = self
            .live
            .values()
            .any(|process| process.current_kind() == Some(ScopeKind::Build));
        let is_setting = SETTINGS_EXTENSIONS
            .iter()
            .any(|known| path.extension() == Some(known.as_ref()));
        if is_building && !(is_setting && matches!(access, Access::Read | Access::Missing)) {
            return;
        }

        match (access, excuse) {
            (Access::Read, Some(Excuse::Load)) if paths::is_python(&path) => {
                let path = self.observations.path_index(path);
                self.loading.push((scope, path));
            }
            (Access::Read, Some(Excuse::Incidental)) if paths::is_python(&path) => {}
            (Access::Listed, Some(Excuse::Incidental)) => {}
            (Access::Read | Access::Missing, Some(Excuse::Kept)) => {
                let path_use = if access == Access::Read {
                    PathUse::Read
                } else {
                    PathUse::Missing
                };
                let path = self.observations.path_index(path);
                self.observations
                    .add(self.live[&id].scope, Seen::Path(path_use, path));
            }
            (Access::Executed, _) => self.add_program(id, path),
            _ => self.add_path(id, access, path),
        }
    }

    /// Notes who writes and who reads the files that the run makes. Returns whether this is one.
    pub(super) fn follow_own_files(
        &mut self,
        scope: ScopeIndex,
        access: Access,
        path: &Path,
    ) -> bool {
        let is_made =
            |path: &Path| self.writers.contains_key(path) || self.made_for_tests.contains(path);
        let made_path = path.ancestors().find(|ancestor| is_made(ancestor));
        match access {
            Access::Created | Access::Changed
                if access == Access::Created || made_path.is_some() =>
            {
                // What a child writes also depends on the test that gave it its arguments.
                let mut scopes = self.scopes_of_drivers();
                scopes.push(scope);
                let writers = self.writers.entry(path.to_owned()).or_default();
                if access == Access::Created {
                    writers.clear();
                }
                writers.extend(scopes);
                true
            }
            Access::Read | Access::Executed => {
                let writers = made_path.and_then(|made_path| self.writers.get(made_path));
                for &writer in writers.into_iter().flatten() {
                    self.observations.link(scope, writer);
                }
                made_path.is_some()
            }
            _ => made_path.is_some() || access == Access::Changed,
        }
    }

    pub(super) fn add_program(&mut self, id: ProcessId, path: PathBuf) {
        let name = file_name(&path);
        if REMOTE_LAUNCHERS.contains(&name) {
            self.on_note(
                id,
                Note::Unseen(&format!("ran {name}, whose work cannot be watched")),
            );
        }
        // The program of a worker itself counts among what is installed.
        if !self.scopes_of_drivers().is_empty() || !matches!(self.tree.trace.role, Role::Worker(_))
        {
            self.on_note(id, Note::Variable("PATH"));
        }
        // The kernel opens a script's interpreter without a system call.
        if let Some(interpreter) = interpreter_of(&path) {
            self.add_path(id, Access::Read, interpreter);
        }
        self.add_path(id, Access::Read, path);
    }

    pub(super) fn add_path(&mut self, id: ProcessId, access: Access, path: PathBuf) {
        let places = self.places;
        let process = &self.live[&id];
        let is_searching = process.current_kind() == Some(ScopeKind::Search);
        let path_use = match access {
            Access::Missing => PathUse::Missing,
            Access::Listed if is_searching => return,
            Access::Listed => PathUse::Listed,
            Access::Examined if places.repository.starts_with(&path) => return,
            Access::Examined if is_searching && !places.is_library(&path) => return,
            // Imports and tracebacks look at source files all the time.
            Access::Examined
                if process.is_watched && paths::is_python(&path) && places.is_of_project(&path) =>
            {
                PathUse::Present
            }
            Access::Examined => PathUse::Examined,
            _ => PathUse::Read,
        };
        let mut scope = process.current_scope();
        if places.is_library(&path) {
            scope = process.scope;
        } else if path_use == PathUse::Read && paths::is_native_library(&path) {
            self.observations.scopes[scope].loads_native_library = true;
        }
        let is_early_listing = path_use == PathUse::Listed && !process.is_watched;
        let path = self.observations.path_index(path);
        let count_before = self.observations.scopes[scope].seen.len();
        let seen = self.observations.add(scope, Seen::Path(path_use, path));
        if is_early_listing && self.observations.scopes[scope].seen.len() > count_before {
            self.process(id).early_listings.push(seen);
        }
    }
}

fn interpreter_of(program: &Path) -> Option<PathBuf> {
    let mut reader = BufReader::new(File::open(program).ok()?);
    let start = reader.fill_buf().ok()?.strip_prefix(b"#!")?;
    let interpreter = String::from_utf8_lossy(start)
        .split_whitespace()
        .next()?
        .to_owned();
    interpreter
        .starts_with('/')
        .then(|| Places::normalise(&interpreter))
}
