//! Inspects a checkout to learn what `ci-run init` needs for drafting a project file.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::implied::{cargo_root, pytest_rootdir, python_command};
use super::lists::read_lists;
use super::pytest_files::{self, python_files};
use super::python_text::read_source_text;
use super::registered::read_registrations;
use crate::error::{Diagnostic, Result};
use crate::host::files::{display_relative, read_text};
use crate::project::init::{
    Inspection, Layout, MaskSetter, SglangCheckout, TensorRtLlmCheckout, sglang, tensorrt_llm,
};
use crate::project::python::device_masks::{
    MaskedTests, mentions_any_name, sets_device_mask, tests_masked_by_conftest,
};

/// Returns the root of the project that `start` lies in, and what the project holds.
pub fn inspect_checkout(start: &Path) -> Result<(PathBuf, Inspection)> {
    if let Some(root) = nearest_with_folder(start, tensorrt_llm::TEST_DB) {
        return Ok((root.to_owned(), inspect_tensorrt_llm(root)?));
    }
    if let Some(root) = nearest_with_folder(start, sglang::REGISTERED_FOLDER)
        && let Some(inspection) = inspect_sglang(root)
    {
        return Ok((root.to_owned(), inspection));
    }
    if let Some(root) = cargo_root(start) {
        return Ok((root.to_owned(), inspection_of(Layout::Cargo, Vec::new())));
    }
    let root = pytest_rootdir(start);
    Ok((root.to_owned(), inspect_pytest(root)?))
}

fn nearest_with_folder<'p>(start: &'p Path, folder: &str) -> Option<&'p Path> {
    start.ancestors().find(|root| root.join(folder).is_dir())
}

fn inspection_of(layout: Layout, mask_setters: Vec<MaskSetter>) -> Inspection {
    Inspection {
        layout,
        python: python_command(),
        mask_setters,
    }
}

fn inspect_tensorrt_llm(root: &Path) -> Result<Inspection> {
    let integration_root = root.join(tensorrt_llm::INTEGRATION_ROOT);
    let unit_root = root.join(tensorrt_llm::UNIT_ROOT);

    let lists = read_lists(&root.join(tensorrt_llm::TEST_DB), root, &[])?;
    let script_file = root.join(tensorrt_llm::JENKINS_SCRIPT);
    let jenkins_script = if script_file.exists() {
        read_text(&script_file)?
    } else {
        String::new()
    };
    let checkout = TensorRtLlmCheckout {
        lists,
        jenkins_script,
        has_waives: root.join(tensorrt_llm::WAIVES).is_file(),
        has_unit_settings: unit_root.join(tensorrt_llm::UNIT_SETTINGS).is_file(),
    };

    let mut mask_setters = find_mask_setters(test_files(&integration_root), &integration_root);
    let unit_tests = test_files(&unit_root.join("unittest"));
    mask_setters.extend(find_mask_setters(unit_tests, &unit_root));
    Ok(inspection_of(Layout::TensorRtLlm(checkout), mask_setters))
}

/// Returns `None` if no file registers itself. A file with an invalid registration is skipped here,
/// since `ci-run check` reports it.
fn inspect_sglang(root: &Path) -> Option<Inspection> {
    let suite_root = root.join(sglang::SUITE_ROOT);
    let files = read_registrations(root, &suite_root, &[sglang::REGISTERED_GLOB.into()]);
    let paths = files.iter().map(|file| suite_root.join(&file.path));
    let mask_setters = find_mask_setters(paths, &suite_root);

    let registrations: Vec<_> = files
        .into_iter()
        .flat_map(|file| file.registrations.unwrap_or_default())
        .collect();
    if registrations.is_empty() {
        return None;
    }
    let checkout = SglangCheckout {
        registrations,
        workflows: texts_in_folder(&root.join(sglang::WORKFLOWS_FOLDER)),
        runner_configs: read_source_text(&root.join(sglang::RUNNER_CONFIGS)).unwrap_or_default(),
    };
    Some(inspection_of(Layout::Sglang(checkout), mask_setters))
}

/// The text of each file in the folder, in the order of their names.
fn texts_in_folder(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let files: BTreeSet<PathBuf> = entries.map(|entry| entry.path()).collect();
    files
        .iter()
        .filter_map(|file| read_source_text(file))
        .collect()
}

fn inspect_pytest(root: &Path) -> Result<Inspection> {
    if python_files(root, |_| false).is_empty() {
        let message = format!("{} holds no Python file and no Cargo.toml", root.display());
        let help = "run `ci-run init` in the project that is to be tested";
        return Err(Diagnostic::new(message).help(help).into());
    }
    let mask_setters = find_mask_setters(test_files(root), root);
    Ok(inspection_of(Layout::Pytest, mask_setters))
}

fn test_files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    pytest_files::default_test_files(folder, |_| false)
}

/// Finds the tests that set a device mask. `files` must be sorted, so that a folder is listed once.
fn find_mask_setters(files: impl Iterator<Item = PathBuf>, suite_root: &Path) -> Vec<MaskSetter> {
    let mut reach_by_folder = HashMap::new();
    let mut mask_setters: Vec<_> = files
        .filter_map(|file| mask_setter_of(&file, suite_root, &mut reach_by_folder))
        .collect();
    mask_setters.dedup();
    mask_setters
}

/// Returns the outermost folder whose conftest sets a mask for all its tests. If there is none,
/// returns the file itself if it sets a mask or uses a fixture that does.
///
/// `reach_by_folder` caches what is known about each folder's conftest.
fn mask_setter_of(
    file: &Path,
    suite_root: &Path,
    reach_by_folder: &mut HashMap<PathBuf, MaskedTests>,
) -> Option<MaskSetter> {
    let text = read_source_text(file).unwrap_or_default();
    let mut file_sets_mask = sets_device_mask(&text);
    let mut outermost_folder = None;

    let parents = file.ancestors().skip(1);
    for folder in parents.take_while(|folder| folder.starts_with(suite_root)) {
        let reach = reach_by_folder
            .entry(folder.to_owned())
            .or_insert_with(|| read_conftest(folder));
        match reach {
            MaskedTests::All => outermost_folder = Some(folder),
            MaskedTests::Users(fixtures) => {
                file_sets_mask = file_sets_mask || mentions_any_name(&text, fixtures)
            }
        }
    }

    match outermost_folder {
        Some(folder) if folder == suite_root => Some(MaskSetter::WholeSuite),
        Some(folder) => Some(MaskSetter::Folder(display_relative(folder, suite_root))),
        None if file_sets_mask => Some(MaskSetter::File(display_relative(file, suite_root))),
        None => None,
    }
}

fn read_conftest(folder: &Path) -> MaskedTests {
    let text = read_source_text(&folder.join("conftest.py")).unwrap_or_default();
    tests_masked_by_conftest(&text)
}
