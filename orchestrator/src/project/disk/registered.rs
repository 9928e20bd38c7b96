//! Reads the test files that register themselves, with SGLang's `register_*_ci(...)` calls.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::project::Project;
use super::python_text::read_source_text;
use super::script_files::script_files;
use crate::error::{Diagnostic, Location, Result};
use crate::host::files::display_relative;
use crate::project::lists::test_db::Lists;
use crate::project::python::registration::{self, Registration};
use crate::project::syntax::source::fail_if_any;

/// A file that a suite's `registered` globs match, and that should therefore register itself.
pub struct MatchedFile {
    /// Relative to the suite's root.
    pub path: String,
    pub registrations: Result<Vec<Registration>, Vec<Diagnostic>>,
}

/// Reads each file under `suite_root` that `globs` match. Messages name files relative to
/// `project_root`.
pub fn read_registrations(
    project_root: &Path,
    suite_root: &Path,
    globs: &[String],
) -> Vec<MatchedFile> {
    script_files(suite_root, ".", globs)
        .into_par_iter()
        .map(|path| read_file(project_root, suite_root, path))
        .collect()
}

fn read_file(project_root: &Path, suite_root: &Path, path: String) -> MatchedFile {
    let file: PathBuf = suite_root.join(&path).components().collect();
    let name = display_relative(&file, project_root);
    let registrations = match read_source_text(&file) {
        Some(text) => registration::read(&name, &text),
        None => Err(vec![
            Diagnostic::new("cannot be read").at(Location::whole_file(&name)),
        ]),
    };
    MatchedFile {
        path,
        registrations,
    }
}

/// Adds the registrations of all suites to `lists`, and notes there the files that have none.
pub fn add_registered_files(project: &Project, lists: &mut Lists) -> Result<()> {
    let mut errors = Vec::new();
    for (suite_name, suite) in &project.config.suites {
        if suite.registered.is_empty() {
            continue;
        }
        let suite_root = project.path_in_suite(suite_name, ".");
        let files = read_registrations(&project.root, &suite_root, &suite.registered);
        if files.is_empty() {
            errors.push(no_file_matches(project, suite_name));
        }
        for file in files {
            let id = format!("{}{}", suite.prefix, file.path);
            match file.registrations {
                Ok(registrations) if registrations.is_empty() => {
                    let name = display_relative(
                        &project.path_in_suite(suite_name, &file.path),
                        &project.root,
                    );
                    lists.unregistered.insert(id, Location::whole_file(&name));
                }
                Ok(registrations) => {
                    for registration in registrations {
                        lists.register(&id, registration);
                    }
                }
                Err(file_errors) => errors.extend(file_errors),
            }
        }
    }
    Ok(fail_if_any(errors)?)
}

fn no_file_matches(project: &Project, suite: &str) -> Diagnostic {
    Diagnostic::new(format!(
        "`registered` of suite {suite} matches no Python file"
    ))
    .at(project.location_of_key("suites", suite))
    .help("its globs start at the suite's `root`")
}
