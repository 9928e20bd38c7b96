//! Reads test lists and waivers from a given path, which need not belong to a project.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Diagnostic, Error, Result};
use crate::host::files::{display_relative, read_text, unreadable};
use crate::project::lists::test_db::Lists;
use crate::project::lists::waivers::Waivers;
use crate::project::syntax::source::fail_if_any;

/// Reads a file of waivers. Messages name the file relative to `root`.
pub fn read_waivers(file: &Path, root: &Path) -> Result<Waivers> {
    Ok(Waivers::parse(
        &display_relative(file, root),
        &read_text(file)?,
    )?)
}

/// Reads one list, or every YAML list under a folder. Messages name files relative to `root`.
///
/// Not every `.txt` file in a folder is a list. Such a file is read only if it is named after a
/// wanted context that no YAML list defines, or if there is no YAML and no context is wanted.
pub fn read_lists(path: &Path, root: &Path, wanted_contexts: &[&str]) -> Result<Lists> {
    let mut reader = ListReader {
        root,
        lists: Lists::default(),
        errors: Vec::new(),
    };
    if path.is_dir() {
        reader.add_folder(path, wanted_contexts)?;
    } else {
        reader.add_file(path)?;
    }
    fail_if_any(reader.errors)?;
    Ok(reader.lists)
}

/// Carries on after an invalid file, so that the mistakes in all files are reported together.
struct ListReader<'r> {
    root: &'r Path,
    lists: Lists,
    errors: Vec<Diagnostic>,
}

impl ListReader<'_> {
    fn add_folder(&mut self, folder: &Path, wanted_contexts: &[&str]) -> Result<()> {
        let mut files = Vec::new();
        find_files(folder, &mut HashSet::new(), &mut files)?;

        let is_yaml = |file: &Path| has_extension(file, "yml") || has_extension(file, "yaml");
        let yaml_files: Vec<_> = files.iter().filter(|file| is_yaml(file)).collect();
        for file in &yaml_files {
            self.add_file(file)?;
        }

        let all_txt_files_are_lists = yaml_files.is_empty() && wanted_contexts.is_empty();
        let missing_contexts: Vec<_> = wanted_contexts
            .iter()
            .filter(|name| !self.lists.contexts.contains_key(**name))
            .collect();
        for file in files.iter().filter(|file| has_extension(file, "txt")) {
            let is_wanted = missing_contexts
                .iter()
                .any(|name| file.file_stem() == Some(name.as_ref()));
            if all_txt_files_are_lists || is_wanted {
                self.add_file(file)?;
            }
        }
        Ok(())
    }

    fn add_file(&mut self, file: &Path) -> Result<()> {
        match read_text(file) {
            Ok(text) => {
                if let Err(errors) = self.lists.add(&display_relative(file, self.root), &text) {
                    self.errors.extend(errors);
                }
            }
            Err(Error::Input(errors)) => self.errors.extend(errors),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

fn has_extension(file: &Path, wanted: &str) -> bool {
    file.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// Adds the files under `folder` to `files`, depth first and sorted by name. Skips the project file
/// and hidden files, such as those that editors leave behind.
///
/// Symlinks are followed, but each real path counts once; `visited` holds those seen so far. This
/// does not use `walkdir`, which fails on a broken or looping link before a filter can skip it.
fn find_files(
    folder: &Path,
    visited: &mut HashSet<PathBuf>,
    files: &mut Vec<PathBuf>,
) -> Result<()> {
    let children = sorted_children(folder).map_err(|cause| unreadable(folder, &cause))?;
    for child in children {
        let name = child.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with('.') || name == "ci-run.yml" {
            continue;
        }
        if let Ok(real_path) = child.canonicalize() {
            let is_first_visit = visited.insert(real_path);
            if !is_first_visit {
                continue;
            }
        }
        if child.is_dir() {
            find_files(&child, visited, files)?;
        } else {
            files.push(child);
        }
    }
    Ok(())
}

fn sorted_children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut children = Vec::new();
    for entry in folder.read_dir()? {
        children.push(entry?.path());
    }
    children.sort();
    Ok(children)
}
