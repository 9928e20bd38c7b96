//! The test files that pytest would collect, found without starting it.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::host::files::shown;
use crate::project::Project;
use crate::project::disk::pytest_files::{PYTEST_FILES, tests};
use crate::project::disk::python_text::{mentions, text_of};

const CHOOSES_FILES: [&str; 5] = [
    "python_files",
    "norecursedirs",
    "--ignore",
    "collect_ignore",
    "pytest_ignore_collect",
];

/// The files that pytest surely takes from a folder, or by default. None where its settings choose files otherwise.
pub fn test_files(project: &Project, suite: &str, folder: Option<&str>) -> Vec<String> {
    let root = project.in_suite(suite, ".");
    let stage_args = project
        .config
        .stages
        .values()
        .flat_map(|stage| stage.args_for(suite));
    let mut args = project.config.suites[suite].args.iter().chain(stage_args);
    let arg_chooses_files = |arg: &String| {
        arg == "-c"
            || CHOOSES_FILES.iter().any(|name| arg.contains(name))
            || root.join(arg).exists()
    };
    if args.any(arg_chooses_files) {
        return Vec::new();
    }
    let starts = match folder {
        Some(folder) => vec![folder.to_owned()],
        None => testpaths(&root),
    };
    let mut files = Vec::new();
    for start in starts {
        let start = project.in_suite(suite, &start);
        let mut folders_above = start
            .ancestors()
            .take_while(|above| above.starts_with(&project.root));
        if !folders_above.any(chooses_files) {
            files.extend(tests(&start, chooses_files).map(|file| shown(&file, &root)));
        }
    }
    files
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
