//! The files that a runner would take, found without starting it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use walkdir::{DirEntry, WalkDir};

use super::sources::{mentions, text_of};
use crate::host::files::{is_environment, shown};
use crate::project::Project;
use crate::project::config::Runner;
use crate::runners::script_files;

/// The files that settle pytest's rootdir, and the section that each must hold for that.
pub const PYTEST_FILES: [(&str, &str); 7] = [
    ("pytest.toml", ""),
    (".pytest.toml", ""),
    ("pytest.ini", ""),
    (".pytest.ini", ""),
    ("pyproject.toml", "[tool.pytest"),
    ("tox.ini", "[pytest]"),
    ("setup.cfg", "[tool:pytest]"),
];
const CHOOSES_FILES: [&str; 5] = [
    "python_files",
    "norecursedirs",
    "--ignore",
    "collect_ignore",
    "pytest_ignore_collect",
];
/// pytest's default `norecursedirs`, apart from its patterns.
const PASSED_OVER: [&str; 8] = [
    "_darcs",
    "build",
    "CVS",
    "dist",
    "node_modules",
    "venv",
    "{arch}",
    "__pycache__",
];

impl Project {
    /// The files that the runner surely takes from a folder, or by default: none where pytest is told to choose otherwise.
    pub fn test_files(&self, suite: &str, folder: Option<&str>) -> Vec<String> {
        let (root, mut files) = (self.in_suite(suite, "."), Vec::new());
        if self.config.suites[suite].runner == Runner::Script {
            return script_files(
                &root,
                folder.unwrap_or("."),
                &self.config.suites[suite].registered,
            );
        }
        let stages = self
            .config
            .stages
            .values()
            .flat_map(|stage| stage.args_for(suite));
        let mut args = self.config.suites[suite].args.iter().chain(stages);
        let chooses = |word: &String| {
            word == "-c"
                || CHOOSES_FILES.iter().any(|name| word.contains(name))
                || root.join(word).exists()
        };
        if args.any(chooses) {
            return files;
        }
        for start in folder.map_or_else(|| testpaths(&root), |folder| vec![folder.to_owned()]) {
            let start = self.in_suite(suite, &start);
            if !start
                .ancestors()
                .take_while(|above| above.starts_with(&self.root))
                .any(chooses_files)
            {
                files.extend(tests(&start, chooses_files).map(|file| shown(&file, &root)));
            }
        }
        files
    }
}

fn settings() -> impl Iterator<Item = &'static str> {
    PYTEST_FILES.into_iter().map(|(name, _)| name)
}

fn chooses_files(folder: &Path) -> bool {
    settings()
        .chain(["conftest.py"])
        .any(|name| mentions(&folder.join(name), &CHOOSES_FILES))
}

fn testpaths(root: &Path) -> Vec<String> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^testpaths[ \t]*[=:][ \t]*(\[[^\]]*\]|.*(?:\n[ \t]+.*)*)")
            .expect("a valid expression")
    });
    let mut texts = settings().filter_map(|name| text_of(&root.join(name)));
    let value = texts
        .find_map(|text| Some(SETTING.captures(&text)?[1].to_owned()))
        .unwrap_or(".".into());
    let words = value.split(|c: char| c.is_whitespace() || "[],\"'".contains(c));
    words
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

/// The files that pytest takes by default, outside the folders to `avoid`.
pub fn tests(folder: &Path, avoid: fn(&Path) -> bool) -> impl Iterator<Item = PathBuf> + use<> {
    python_files(folder, avoid)
        .into_iter()
        .filter(|file| is_test_file(file))
}

/// In the order of their paths.
pub fn python_files(folder: &Path, avoid: fn(&Path) -> bool) -> Vec<PathBuf> {
    let is_open = |one: &DirEntry| {
        !one.file_type().is_dir() || !is_passed_over(one.path()) && !avoid(one.path())
    };
    let all = WalkDir::new(folder)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_open)
        .flatten();
    let files = all
        .filter(|one| !one.file_type().is_dir())
        .map(DirEntry::into_path);
    files
        .filter(|file| file.extension().is_some_and(|extension| extension == "py"))
        .collect()
}

/// Whether pytest, by default, stays out of this folder.
fn is_passed_over(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.')
        || name.ends_with(".egg")
        || PASSED_OVER.contains(&&*name)
        || is_environment(folder)
}

fn is_test_file(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("test_") && name.ends_with(".py") || name.ends_with("_test.py")
}
