//! Reads the files that register themselves.

use std::path::Path;

use rayon::prelude::*;

use super::python_text::text_of;
use super::script_files::script_files;
use crate::error::{Diagnostic, Location, Result};
use crate::host::files::shown;
use crate::project::Project;
use crate::project::lists::test_db::Lists;
use crate::project::python::registration::{self, Registration};
use crate::project::syntax::source::none;

/// A file's registrations, or what is wrong with them.
type Registrations = Result<Vec<Registration>, Vec<Diagnostic>>;

/// Each file under `root` that `globs` match, by its path there.
/// Messages name files relative to `project_root`.
pub fn read_registrations(
    project_root: &Path,
    root: &Path,
    globs: &[String],
) -> Vec<(String, Registrations)> {
    let read = |path: &String| {
        let file: std::path::PathBuf = root.join(path).components().collect();
        let name = shown(&file, project_root);
        let unreadable = || vec![Diagnostic::new("cannot be read").at(whole_file(&name))];
        (
            path.clone(),
            text_of(&file)
                .ok_or_else(unreadable)
                .and_then(|text| registration::read(&name, &text)),
        )
    };
    script_files(root, ".", globs)
        .par_iter()
        .map(read)
        .collect()
}

impl Project {
    pub fn add_registered(&self, lists: &mut Lists) -> Result<()> {
        let mut errors = Vec::new();
        for (name, suite) in self
            .config
            .suites
            .iter()
            .filter(|(_, suite)| !suite.registered.is_empty())
        {
            let files =
                read_registrations(&self.root, &self.in_suite(name, "."), &suite.registered);
            if files.is_empty() {
                let error = Diagnostic::new(format!(
                    "`registered` of suite {name} matches no Python file"
                ));
                errors.push(
                    error
                        .at(self.location_of("suites", name))
                        .help("its globs start at the suite's `root`"),
                );
            }
            for (path, read) in files {
                let id = format!("{}{path}", suite.prefix);
                match read {
                    Ok(found) if found.is_empty() => {
                        lists.unregistered.insert(
                            id,
                            whole_file(&shown(&self.in_suite(name, &path), &self.root)),
                        );
                    }
                    Ok(found) => found.into_iter().for_each(|one| lists.register(&id, one)),
                    Err(found) => errors.extend(found),
                }
            }
        }
        Ok(none(errors)?)
    }
}

fn whole_file(name: &str) -> Location {
    Location {
        file: name.into(),
        line: 0,
        text: String::new(),
    }
}
