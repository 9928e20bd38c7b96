//! Finds the test files that pytest would collect, without starting it.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::host::files::display_relative;
use crate::project::Project;
use crate::project::disk::pytest_files::{PYTEST_CONFIG_FILES, default_test_files};
use crate::project::disk::python_text::{file_contains_any, read_source_text};

/// The settings, options and hooks with which a project changes which files pytest collects.
const DISCOVERY_SETTINGS: [&str; 5] = [
    "python_files",
    "norecursedirs",
    "--ignore",
    "collect_ignore",
    "pytest_ignore_collect",
];

/// The files that pytest is sure to collect from `folder`, or without a path argument if that is
/// `None`.
///
/// Wherever the project changes how pytest discovers files, no file is sure, and none is returned.
pub fn test_files(project: &Project, suite: &str, folder: Option<&str>) -> Vec<String> {
    let root = project.path_in_suite(suite, ".");
    if args_change_discovery(project, suite, &root) {
        return Vec::new();
    }
    let start_paths = match folder {
        Some(folder) => vec![folder.to_owned()],
        None => testpaths(&root),
    };
    let mut files = Vec::new();
    for start_path in start_paths {
        let start = project.path_in_suite(suite, &start_path);
        let mut enclosing_folders = start
            .ancestors()
            .take_while(|ancestor| ancestor.starts_with(&project.root));
        if enclosing_folders.any(folder_changes_discovery) {
            continue;
        }
        for file in default_test_files(&start, folder_changes_discovery) {
            files.push(display_relative(&file, &root));
        }
    }
    files
}

/// Whether the suite's `args`, or those of any stage for it, affect which files are collected.
fn args_change_discovery(project: &Project, suite: &str, root: &Path) -> bool {
    let config = &project.config;
    let suite_args = &config.suites[suite].args;
    let stage_args = config
        .stages
        .values()
        .flat_map(|stage| stage.args_for(suite));
    suite_args.iter().chain(stage_args).any(|arg| {
        let names_config_file = arg == "-c";
        let names_setting = DISCOVERY_SETTINGS.iter().any(|name| arg.contains(name));
        names_config_file || names_setting || root.join(arg).exists()
    })
}

/// Whether a config file or the conftest in this folder affects which files are collected.
fn folder_changes_discovery(folder: &Path) -> bool {
    config_file_names()
        .chain(["conftest.py"])
        .any(|name| file_contains_any(&folder.join(name), &DISCOVERY_SETTINGS))
}

fn config_file_names() -> impl Iterator<Item = &'static str> {
    PYTEST_CONFIG_FILES.into_iter().map(|file| file.name)
}

/// The paths in pytest's `testpaths` setting, or the root itself if there is no such setting.
fn testpaths(root: &Path) -> Vec<String> {
    let value = config_file_names()
        .find_map(|name| testpaths_value(&root.join(name)))
        .unwrap_or(".".into());
    let is_separator = |c: char| c.is_whitespace() || "[],\"'".contains(c);
    value
        .split(is_separator)
        .filter(|path| !path.is_empty())
        .map(str::to_owned)
        .collect()
}

/// The raw value of `testpaths` in a config file: a TOML list, or an INI value with its indented
/// continuation lines.
fn testpaths_value(config_file: &Path) -> Option<String> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^testpaths[ \t]*[=:][ \t]*(\[[^\]]*\]|.*(?:\n[ \t]+.*)*)")
            .expect("a valid expression")
    });
    let text = read_source_text(config_file)?;
    let captures = SETTING.captures(&text)?;
    Some(captures[1].to_owned())
}
