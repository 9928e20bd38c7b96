//! Reads and parses test files. This is the only file in `check/` that touches the disk.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::host::files::display_relative;
use crate::project::Project;
use crate::project::disk::python_text::{file_contains_any, read_source_text};
use crate::project::python::entry_point::EntryPoint;
use crate::project::python::module::Module;
use crate::project::python::outline::Outline;
use crate::project::python::sources::{PathContent, PythonFile, Sources, SuitePath};
use crate::project::syntax::nearest::nearest;
use crate::runners::registry::runner_of;

/// A `conftest.py` that mentions one of these hooks or attributes may make or rename tests.
const NAMES_THAT_MAKE_TESTS: [&str; 4] = [
    "pytest_pycollect_make",
    "pytest_collect_file",
    "pytest_make_collect_report",
    "_nodeid",
];

/// Reads the paths in parallel.
pub fn read_sources(project: &Project, paths: BTreeSet<SuitePath>) -> Sources {
    paths
        .into_par_iter()
        .map_init(
            || SourceReader::new(project),
            |reader, path| {
                let content = reader.read(&path);
                (path, content)
            },
        )
        .collect()
}

struct SourceReader<'p> {
    project: &'p Project,
    /// Caches for each folder whether its `conftest.py` makes tests.
    conftest_cache: HashMap<PathBuf, bool>,
}

impl<'p> SourceReader<'p> {
    fn new(project: &'p Project) -> Self {
        Self {
            project,
            conftest_cache: HashMap::new(),
        }
    }

    fn read(&mut self, SuitePath { suite, path }: &SuitePath) -> PathContent {
        let file = self.project.path_in_suite(suite, path);
        if file.is_dir() {
            return PathContent::Folder;
        }
        if !file.is_file() {
            let similar_path = similar_name_in_folder(&file)
                .map(|name| Path::new(path).with_file_name(name).display().to_string());
            return PathContent::Missing { similar_path };
        }
        if !path.ends_with(".py") {
            return PathContent::NotPython;
        }
        let Some(text) = read_source_text(&file) else {
            return PathContent::NotPython;
        };

        let module = Module::parse(&display_relative(&file, &self.project.root), &text);
        if let Some(error) = module.syntax_error() {
            return PathContent::Unparsable(error);
        }
        let is_script = runner_of(&self.project.config.suites[suite]).runs_whole_files();
        PathContent::Python(PythonFile {
            outline: Outline::of(&module),
            entry_point: is_script.then(|| EntryPoint::of(&module)),
            conftest_makes_tests: self.is_under_conftest_that_makes_tests(&file),
        })
    }

    fn is_under_conftest_that_makes_tests(&mut self, file: &Path) -> bool {
        for folder in file.ancestors().skip(1) {
            if !folder.starts_with(&self.project.root) {
                break;
            }
            let makes_tests = self
                .conftest_cache
                .entry(folder.to_owned())
                .or_insert_with(|| {
                    file_contains_any(&folder.join("conftest.py"), &NAMES_THAT_MAKE_TESTS)
                });
            if *makes_tests {
                return true;
            }
        }
        false
    }
}

/// Returns the name in a missing file's folder that is most similar to the file's name.
fn similar_name_in_folder(file: &Path) -> Option<String> {
    let siblings = file.parent()?.read_dir().ok()?;
    let sibling_names: Vec<_> = siblings
        .flatten()
        .filter_map(|sibling| sibling.file_name().into_string().ok())
        .collect();
    let missing_name = file.file_name()?.to_str()?;
    let similar_names = nearest(missing_name, sibling_names.iter().map(String::as_str), 1);
    similar_names.first().map(|name| name.to_string())
}
