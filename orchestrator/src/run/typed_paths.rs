//! Turns typed paths into test ids. A shell completes paths from the working directory, but ids
//! start at their suite's root.

use std::path::{Component, Path, PathBuf};

use crate::plan::select::narrow::Narrowing;
use crate::project::Project;
use crate::project::config::Suite;
use crate::runners::registry::runner_of;
use crate::runners::selector::path_of;

/// These hold no tests, but a shell's `tests/*` lists them among the files that do.
const SUPPORT_FILES: [&str; 3] = ["conftest.py", "__init__.py", "__pycache__"];

/// Adds a value of `--test`, which is an id if it can be one, and otherwise a path.
pub fn add_test(project: &Project, typed: &str, narrowing: &mut Narrowing) {
    let file = path_of(typed);
    let mut suites = project.config.suites.values();
    let is_explicit_path = file.starts_with(['.', '/']);
    if !is_explicit_path && suites.any(|suite| starts_an_id(project, suite, file)) {
        narrowing.tests.push(typed.to_owned());
    } else {
        add_path(project, typed, narrowing);
    }
}

/// Adds positional arguments. As for pytest, each is a path if it can be one, and otherwise an id.
pub fn add_paths(project: &Project, arguments: &[String], narrowing: &mut Narrowing) {
    let has_only_support_files = arguments.iter().all(|typed| is_support_file(typed));
    for typed in arguments {
        if has_only_support_files || !is_support_file(typed) {
            add_path(project, typed, narrowing);
        }
    }
}

fn is_support_file(typed: &str) -> bool {
    let path = Path::new(typed);
    SUPPORT_FILES.iter().any(|name| path.ends_with(name)) && path.exists()
}

fn add_path(project: &Project, typed: &str, narrowing: &mut Narrowing) {
    let (file, inside_file) = typed.split_at(path_of(typed).len());
    let mut id = None;
    let mut suites_inside = Vec::new();
    for path in absolute_spellings(file) {
        id = id_of_path(project, &path);
        if inside_file.is_empty() {
            suites_inside = suites_under(project, &path);
        }
        if id.is_some() || !suites_inside.is_empty() {
            break;
        }
    }
    match id {
        Some(id) => narrowing.tests.push(id + inside_file),
        None if suites_inside.is_empty() => narrowing.tests.push(typed.to_owned()),
        None => {}
    }
    narrowing.whole_suites.extend(suites_inside);
}

/// The path as typed comes first, because a link within a suite gives its own name to its tests.
/// A path that does not exist has no spelling.
fn absolute_spellings(file: &str) -> Vec<PathBuf> {
    let Ok(resolved) = Path::new(file).canonicalize() else {
        return Vec::new();
    };
    match std::path::absolute(file) {
        Ok(path) if !path.components().any(|part| part == Component::ParentDir) => {
            vec![path.components().collect(), resolved]
        }
        _ => vec![resolved],
    }
}

/// The path's name in the suite whose root is closest above it. A root itself has no name.
fn id_of_path(project: &Project, path: &Path) -> Option<String> {
    let mut candidates = Vec::new();
    for suite in project.config.suites.values() {
        if runner_of(suite).names_are_paths()
            && let Some(root) = root_of(project, suite)
            && let Ok(from_root) = path.strip_prefix(root)
            && let Some(from_root) = from_root.to_str()
        {
            candidates.push((suite, from_root));
        }
    }
    let (suite, from_root) = candidates
        .into_iter()
        .min_by_key(|(_, from_root)| from_root.len())?;
    (!from_root.is_empty()).then(|| format!("{}{from_root}", suite.prefix))
}

/// The names of the suites whose root is this folder, or lies inside it.
fn suites_under(project: &Project, folder: &Path) -> Vec<String> {
    let suites = project.config.suites.iter();
    suites
        .filter(|(_, suite)| root_of(project, suite).is_some_and(|root| root.starts_with(folder)))
        .map(|(name, _)| name.clone())
        .collect()
}

fn root_of(project: &Project, suite: &Suite) -> Option<PathBuf> {
    project.root.join(&suite.root).canonicalize().ok()
}

fn starts_an_id(project: &Project, suite: &Suite, file: &str) -> bool {
    if runner_of(suite).declared_tests(suite).is_some() {
        return runner_of(suite).selects_declared_test(suite, file);
    }
    if !runner_of(suite).names_are_paths() {
        // A Rust package is often named as its folder is, and then the package is meant.
        return !file.contains(['/', '.']);
    }
    let from_root = file.strip_prefix(&suite.prefix);
    from_root.is_some_and(|path| project.root.join(&suite.root).join(path).exists())
}
