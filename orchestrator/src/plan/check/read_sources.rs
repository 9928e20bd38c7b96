//! Reads test files for the checks that import nothing.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::host::files::shown;
use crate::project::Project;
use crate::project::disk::python_text::{mentions, text_of};
use crate::project::python::Module;
use crate::project::python::entry_point::EntryPoint;
use crate::project::python::outline::Outline;
use crate::project::python::sources::{Seen, Sources};
use crate::project::syntax::nearest::nearest;
use crate::runners::registry::runner_of;

const MAKES_TESTS: [&str; 4] = [
    "pytest_pycollect_make",
    "pytest_collect_file",
    "pytest_make_collect_report",
    "_nodeid",
];

impl Project {
    /// Reads each `(suite, path)`, on all cores.
    pub fn sources(&self, paths: BTreeSet<(String, String)>) -> Sources {
        let read = |hooks: &mut HashMap<PathBuf, bool>, (suite, path): (String, String)| {
            let seen = self.look_at(&suite, &path, hooks);
            ((suite, path), seen)
        };
        paths.into_par_iter().map_init(HashMap::new, read).collect()
    }

    fn look_at(&self, suite: &str, path: &str, hooks: &mut HashMap<PathBuf, bool>) -> Seen {
        let file = self.in_suite(suite, path);
        if file.is_dir() {
            return Seen::Folder;
        } else if !file.is_file() {
            let near = nearest_sibling(&file)
                .map(|name| Path::new(path).with_file_name(name).display().to_string());
            return Seen::Missing(near);
        } else if !path.ends_with(".py") {
            return Seen::Foreign;
        }
        let Some(text) = text_of(&file) else {
            return Seen::Foreign;
        };
        let module = Module::parse(&shown(&file, &self.root), &text);
        if let Some(error) = module.syntax_error() {
            return Seen::Unparsable(error);
        }
        let mut folders = file
            .ancestors()
            .skip(1)
            .take_while(|folder| folder.starts_with(&self.root));
        let makes_tests = |folder: &PathBuf| mentions(&folder.join("conftest.py"), &MAKES_TESTS);
        let hooked = folders.any(|folder| {
            *hooks
                .entry(folder.to_owned())
                .or_insert_with_key(makes_tests)
        });
        let mut outline = Outline::of(&module);
        outline.entry_point = runner_of(&self.config.suites[suite])
            .runs_whole_files()
            .then(|| EntryPoint::of(&module));
        Seen::Python { outline, hooked }
    }
}

fn nearest_sibling(file: &Path) -> Option<String> {
    let children = file.parent()?.read_dir().ok()?.flatten();
    let names: Vec<_> = children
        .filter_map(|child| child.file_name().into_string().ok())
        .collect();
    Some(
        nearest(
            file.file_name()?.to_str()?,
            names.iter().map(String::as_str),
            1,
        )
        .first()?
        .to_string(),
    )
}
