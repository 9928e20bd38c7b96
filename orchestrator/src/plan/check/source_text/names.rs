//! Checks that a name such as `file.py::Class::function` exists in a suite's files.

use super::suites::NamedSuite;
use crate::plan::check::finding::{CORRECT_OR_REMOVE, Code};
use crate::project::python::module::is_identifier_char;
use crate::project::python::outline::{Lookup, Outline};
use crate::project::python::sources::{PathContent, Sources};
use crate::project::syntax::glob::PathGlob;
use crate::project::syntax::nearest::{nearest, suggest};
use crate::runners::registry::runner_of;
use crate::runners::selector::path_of;

const MAX_SUGGESTIONS: usize = 3;

/// A finding that still lacks its location.
pub struct Mistake {
    pub code: Code,
    pub message: String,
    pub help: String,
}

impl Mistake {
    pub fn unknown_test(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            code: Code::UnknownTest,
            message: message.into(),
            help: help.into(),
        }
    }
}

/// Returns `None` if the name exists or may exist. The name lacks the suite's prefix.
pub fn mistake_in_name(suite: NamedSuite, name: &str, sources: &Sources) -> Option<Mistake> {
    let (path, name_in_file) = name.split_once("::").unwrap_or((name, ""));
    match sources.get(&suite.path(path))? {
        PathContent::Missing { similar_path } => Some(Mistake::unknown_test(
            format!("there is no `{path}` in suite {}", suite.name),
            suggest(similar_path.as_slice(), CORRECT_OR_REMOVE),
        )),
        PathContent::Folder if name_in_file.is_empty() => mistake_if_suite_is_exact(suite),
        PathContent::Python(file) if !file.conftest_makes_tests => {
            mistake_in_file(suite, path, name_in_file, &file.outline)
        }
        _ => None,
    }
}

/// Like [`mistake_in_name`], for a name whose path is a glob. One match that may have the name is
/// enough.
pub fn mistake_in_glob(
    suite: NamedSuite,
    name: &str,
    glob: &PathGlob,
    sources: &Sources,
) -> Option<Mistake> {
    let (path, inside_file) = name.split_at(path_of(name).len());
    let mut first_mistake = None;
    for (source, content) in sources {
        let is_match = match content {
            PathContent::Missing { .. } => false,
            _ if source.path == path => true,
            PathContent::Folder => glob.matches_folder(&source.path),
            _ => glob.matches_file(&source.path),
        };
        if is_match && source.suite == suite.name {
            let matched_name = format!("{}{inside_file}", source.path);
            let mistake = mistake_in_name(suite, &matched_name, sources)?;
            first_mistake.get_or_insert(mistake);
        }
    }
    let message = format!("`{path}` matches no file in suite {}", suite.name);
    Some(first_mistake.unwrap_or(Mistake::unknown_test(message, CORRECT_OR_REMOVE)))
}

/// The mistake for a name that covers none of the tests that the project file lists for a suite.
pub fn unknown_declared_test(suite: NamedSuite, text: &str, declared: Vec<&str>) -> Mistake {
    let similar_names = nearest(suite.config.without_prefix(text), declared, MAX_SUGGESTIONS);
    let prefix = &suite.config.prefix;
    let similar_ids: Vec<_> = similar_names
        .iter()
        .map(|name| format!("{prefix}{name}"))
        .collect();
    Mistake::unknown_test(
        format!("there is no `{text}` in suite {}", suite.name),
        suggest(&similar_ids, CORRECT_OR_REMOVE),
    )
}

/// `name_in_file` is the text after the file's `::`, and is empty if the name is the whole file.
fn mistake_in_file(
    suite: NamedSuite,
    path: &str,
    name_in_file: &str,
    outline: &Outline,
) -> Option<Mistake> {
    if name_in_file.is_empty() {
        return mistake_if_suite_is_exact(suite);
    }
    let without_parameters = name_in_file.split('[').next().unwrap_or(name_in_file);
    let names: Vec<_> = without_parameters.split("::").collect();

    // A doctest is named after its module, and a plugin may give its tests any name.
    let is_doctest = name_in_file == module_name(path);
    let are_identifiers = names
        .iter()
        .all(|name| name.chars().all(is_identifier_char));
    if is_doctest || !are_identifiers {
        return None;
    }

    match outline.find(&names) {
        Lookup::Missing {
            depth,
            defined_names,
        } => {
            let missing_name = names[depth];
            let parent = [&[path], &names[..depth]].concat().join("::");
            let similar_names = nearest(missing_name, defined_names, MAX_SUGGESTIONS);
            Some(Mistake::unknown_test(
                format!("`{parent}` defines no `{missing_name}`"),
                suggest(&similar_names, CORRECT_OR_REMOVE),
            ))
        }
        Lookup::Class => mistake_if_suite_is_exact(suite),
        Lookup::Function | Lookup::Unknown => None,
    }
}

/// Returns `b` for both `a/b.py` and `a/b/__init__.py`.
fn module_name(path: &str) -> &str {
    let module_path = path
        .trim_end_matches("/__init__.py")
        .trim_end_matches(".py");
    module_path.rsplit('/').next().unwrap_or(module_path)
}

/// An `exact` suite takes only the ids of single tests, and no folders, files or classes. The
/// exception is a suite in which each file is one test.
pub fn mistake_if_suite_is_exact(suite: NamedSuite) -> Option<Mistake> {
    if !suite.config.exact || runner_of(suite.config).runs_whole_files() {
        return None;
    }
    let message = format!(
        "suite {} is `exact`, and this is not one test's id",
        suite.name
    );
    Some(Mistake::unknown_test(message, "name each test"))
}
