//! Reads a folder of test lists.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::host::files::{read_text, shown, unreadable};
use crate::project::lists::test_db::Lists;
use crate::project::syntax::source::none;

/// Reads one list, or every YAML list under a folder. Messages name files relative to `root`.
///
/// Not every `.txt` is a list, so one is read only when it is named after a `wanted` context that no YAML list has,
/// or when the folder holds no YAML and nothing is wanted.
pub fn read_lists(path: &Path, root: &Path, wanted: &[&str]) -> Result<Lists> {
    let (mut lists, mut errors) = (Lists::default(), Vec::new());
    let mut add = |lists: &mut Lists, file: &Path| {
        match read_text(file).and_then(|text| Ok(lists.add(&shown(file, root), &text)?)) {
            Err(Error::Input(found)) => errors.extend(found),
            other => return other,
        }
        Ok(())
    };
    if path.is_dir() {
        let mut files = Vec::new();
        walk(path, &mut HashSet::new(), &mut files)?;
        let yaml: Vec<_> = files
            .iter()
            .filter(|file| has_extension(file, &["yml", "yaml"]))
            .collect();
        yaml.iter().try_for_each(|file| add(&mut lists, file))?;
        let missing: Vec<_> = wanted
            .iter()
            .filter(|name| !lists.contexts.contains_key(**name))
            .collect();
        let take_all = yaml.is_empty() && wanted.is_empty();
        let is_list = |file: &&PathBuf| {
            take_all
                || missing
                    .iter()
                    .any(|name| file.file_stem() == Some(name.as_ref()))
        };
        let mut texts = files
            .iter()
            .filter(|file| has_extension(file, &["txt"]))
            .filter(is_list);
        texts.try_for_each(|file| add(&mut lists, file))?;
    } else {
        add(&mut lists, path)?;
    }
    none(errors)?;
    Ok(lists)
}

fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    file.extension().is_some_and(|own| {
        extensions
            .iter()
            .any(|extension| own.eq_ignore_ascii_case(extension))
    })
}

/// Adds files in the order of their names. Hidden ones, which editors leave, do not count, nor does a link's target twice.
fn walk(folder: &Path, seen: &mut HashSet<PathBuf>, files: &mut Vec<PathBuf>) -> Result<()> {
    let listing = folder
        .read_dir()
        .and_then(|children| children.map(|child| Ok(child?.path())).collect());
    let mut children: Vec<PathBuf> = listing.map_err(|cause| unreadable(folder, &cause))?;
    children.sort();
    for child in children {
        let name = child.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with('.')
            || name == "ci-run.yml"
            || child.canonicalize().is_ok_and(|real| !seen.insert(real))
        {
            continue;
        }
        if child.is_dir() {
            walk(&child, seen, files)?
        } else {
            files.push(child)
        }
    }
    Ok(())
}
