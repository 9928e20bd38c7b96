//! Looks at a checkout for `init`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::implied;
use super::lists::read_lists;
use super::pytest_files::{self, python_files};
use super::python_text::text_of;
use super::registered::read_registrations;
use crate::error::{Diagnostic, Result};
use crate::host::files::{read_text, shown};
use crate::project::config::RunnerKind;
use crate::project::init::tensorrt_llm::Checkout;
use crate::project::init::{Layout, Seen, sglang, tensorrt_llm as trt};
use crate::project::python::masks::{Reach, reach_of_conftest, sets_a_mask, uses};

/// The root of the project that `start` lies in, and what it holds.
pub fn look(start: &Path) -> Result<(PathBuf, Seen)> {
    let holding = |folder: &str| {
        start
            .ancestors()
            .find(|root| root.join(folder).is_dir())
            .map(Path::to_owned)
    };
    let (root, (layout, own_mask)) = if let Some(root) = holding(trt::TEST_DB) {
        (root.clone(), tensorrt_llm(&root)?)
    } else if let Some((root, found)) =
        holding(&format!("{}/{}", sglang::ROOT, sglang::FOLDER)).and_then(registering)
    {
        (root, found)
    } else {
        let (root, config) = implied::project(start);
        let is_cargo = config
            .suites
            .values()
            .any(|suite| suite.runner == RunnerKind::Nextest);
        (
            root.clone(),
            if is_cargo {
                (Layout::Cargo, Vec::new())
            } else {
                pytest(&root)?
            },
        )
    };
    Ok((
        root,
        Seen {
            layout,
            python: implied::python(),
            own_mask,
        },
    ))
}

fn tensorrt_llm(root: &Path) -> Result<(Layout, Vec<String>)> {
    let (pipeline, integration, unit) = (
        root.join(trt::PIPELINE),
        root.join(trt::INTEGRATION_ROOT),
        root.join(trt::UNIT_ROOT),
    );
    let checkout = Checkout {
        lists: read_lists(&root.join(trt::TEST_DB), root, &[])?,
        pipeline: if pipeline.exists() {
            read_text(&pipeline)?
        } else {
            String::new()
        },
        has_waives: root.join(trt::WAIVES).is_file(),
        has_unit_settings: unit.join(trt::UNIT_SETTINGS).is_file(),
    };
    let own_mask = [
        masking(tests(&integration), &integration),
        masking(tests(&unit.join("unittest")), &unit),
    ];
    Ok((Layout::TensorRtLlm(checkout), own_mask.concat()))
}

/// `None` if no file there registers itself. One with a wrong registration is left for `check` to report.
fn registering(root: PathBuf) -> Option<(PathBuf, (Layout, Vec<String>))> {
    let folder = root.join(sglang::ROOT);
    let files = read_registrations(&root, &folder, &[sglang::FILES.into()]);
    let own_mask = masking(files.iter().map(|(path, _)| folder.join(path)), &folder);
    let registrations: Vec<_> = files
        .into_iter()
        .flat_map(|(_, read)| read.unwrap_or_default())
        .collect();
    (!registrations.is_empty()).then_some((root, (Layout::Sglang(registrations), own_mask)))
}

fn pytest(root: &Path) -> Result<(Layout, Vec<String>)> {
    if python_files(root, |_| false).is_empty() {
        let error = Diagnostic::new(format!(
            "{} holds no Python file and no Cargo.toml",
            root.display()
        ));
        return Err(error
            .help("run `ci-run init` in the project that is to be tested")
            .into());
    }
    Ok((Layout::Pytest, masking(tests(root), root)))
}

fn tests(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    pytest_files::tests(folder, |_| false)
}

/// The files that set a mask or use a fixture that does, and as `folder/` the folders whose conftest sets one for all.
fn masking(files: impl Iterator<Item = PathBuf>, root: &Path) -> Vec<String> {
    let (mut conftests, mut found) = (HashMap::new(), Vec::new());
    let read = |folder: &PathBuf| {
        reach_of_conftest(&text_of(&folder.join("conftest.py")).unwrap_or_default())
    };
    for file in files {
        let text = text_of(&file).unwrap_or_default();
        let mut own = sets_a_mask(&text).then(|| shown(&file, root));
        for folder in file
            .ancestors()
            .skip(1)
            .take_while(|folder| folder.starts_with(root))
        {
            match conftests.entry(folder.to_owned()).or_insert_with_key(read) {
                Reach::All if folder == root => own = Some(String::new()),
                Reach::All => own = Some(format!("{}/", shown(folder, root))),
                Reach::Users(names) if own.is_none() && uses(&text, names) => {
                    own = Some(shown(&file, root))
                }
                Reach::Users(_) => {}
            }
        }
        found.extend(own);
    }
    found.dedup();
    found
}
