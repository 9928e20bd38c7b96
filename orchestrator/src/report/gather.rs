//! Finds parts that ran apart, and copies them into one run folder.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::{Diagnostic, Error, OrMachine, Result};
use crate::journal::Journal;
use crate::journal::file::{part_number, read_run};
use crate::journal::record::{Fault, Severity};

/// Marks a part's folder as a copy, which a later merge may replace.
const COPY_MARK: &str = "merged-copy";

/// The journals in these folders and one level down, and a warning for each folder that has none.
pub fn find(folders: &[PathBuf], out: &Path) -> Result<(Vec<Journal>, Vec<Fault>)> {
    let (mut journals, mut warnings) = (Vec::new(), Vec::new());
    for folder in folders {
        let found = if folder.exists() { find_in(folder, out)? } else { Vec::new() };
        if found.is_empty() {
            let message = format!("{} holds no part{}", folder.display(), why_empty(folder));
            warnings.push(Fault::new("no-results", Severity::Warning, message));
        }
        journals.extend(found);
    }
    // What an earlier merge copied to `out` gives way to the part itself.
    let (copies, mut journals): (Vec<_>, Vec<_>) =
        journals.into_iter().partition(|journal| is_copy(&journal.folder) && lies_in(journal, out));
    for copy in copies {
        if !journals.iter().any(|journal| journal.begin.part == copy.begin.part) {
            journals.push(copy);
        }
    }
    // Of a part given twice the first counts, and one that is in place must not be overwritten.
    journals.sort_by_cached_key(|journal| !lies_in(journal, out));
    Ok((journals, warnings))
}

fn find_in(folder: &Path, out: &Path) -> Result<Vec<Journal>> {
    let mut journals = read_run(folder)?;
    if journals.first().is_some_and(|journal| journal.folder == folder) {
        return Ok(journals);
    }
    for inner in folders_in(folder).or_machine(|| format!("read {}", folder.display()))? {
        if !same(&inner, out) && !journals.iter().any(|journal| journal.folder == inner) {
            journals.extend(read_run(&inner)?);
        }
    }
    Ok(journals)
}

/// A run that ended in set-up has no journals, but its report says why.
fn why_empty(folder: &Path) -> String {
    #[derive(Deserialize)]
    struct Ended {
        faults: Vec<Fault>,
    }
    if !folder.exists() {
        return ": there is no such folder".into();
    }
    let report = fs::read(folder.join("report.json")).ok().and_then(|json| serde_json::from_slice::<Ended>(&json).ok());
    let fault = report.and_then(|report| report.faults.into_iter().next());
    fault.map(|fault| format!("; its report says: {}", fault.message)).unwrap_or_default()
}

/// Makes the parts of `out` those of `counted`. It removes only copies: a run's own results stop it at once.
pub fn copy_into(out: &Path, counted: &[&Journal]) -> Result<()> {
    if let Some(inside) = counted.iter().find(|journal| encloses(&journal.folder, out)) {
        let (out, part) = (out.display(), inside.folder.display());
        return Err(Error::input(format!("--out {out} lies in the part {part}: choose a folder outside it")));
    }
    fs::create_dir_all(out).or_machine(|| format!("make {}", out.display()))?;
    let mut present = folders_in(out).or_machine(|| format!("read {}", out.display()))?;
    present.retain(|folder| part_number(folder).is_some());
    present.retain(|folder| !counted.iter().any(|journal| same(&journal.folder, folder)));
    let (copies, own): (Vec<_>, Vec<_>) = present.into_iter().partition(|folder| is_copy(folder));
    let incoming: Vec<_> = counted.iter().map(|journal| (&journal.folder, out.join(&journal.begin.part))).collect();
    if let Some(taken) = own.iter().find(|&folder| incoming.iter().any(|(_, target)| target == folder)) {
        let message = format!("{} holds other results, which the merge would overwrite", taken.display());
        return Err(Diagnostic::new(message).help("give --out a new folder").into());
    }
    for copy in copies {
        fs::remove_dir_all(&copy).or_machine(|| format!("remove {}", copy.display()))?;
    }
    for (source, target) in incoming.iter().filter(|(source, target)| !same(source, target)) {
        (fs::create_dir(target))
            .and_then(|()| fs::write(target.join(COPY_MARK), ""))
            .and_then(|()| copy_tree(source, target))
            .or_machine(|| format!("copy {} to {}", source.display(), target.display()))?;
    }
    Ok(())
}

/// Links stay links; sockets and pipes that a test left are no results.
fn copy_tree(source: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(target)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let (from, to, kind) = (entry.path(), target.join(entry.file_name()), entry.file_type()?);
        if kind.is_dir() {
            copy_tree(&from, &to)?;
        } else if kind.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(from)?, to)?;
        } else if kind.is_file() {
            fs::copy(from, to)?;
        }
    }
    Ok(())
}

fn folders_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut inner = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    inner.retain(|path| path.is_dir());
    inner.sort();
    Ok(inner)
}

fn is_copy(part_folder: &Path) -> bool {
    part_folder.join(COPY_MARK).exists()
}

fn lies_in(journal: &Journal, out: &Path) -> bool {
    same(&journal.folder, &out.join(&journal.begin.part))
}

/// Whether `inner`, which need not exist yet, is that folder or lies in it.
pub fn encloses(folder: &Path, inner: &Path) -> bool {
    std::path::absolute(inner).is_ok_and(|inner| {
        let existing = inner.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
        existing.is_some_and(|existing| existing.ancestors().any(|ancestor| same(ancestor, folder)))
    })
}

fn same(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}
