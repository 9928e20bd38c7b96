//! Finds parts that ran apart, and copies them into one run folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Deserialize;

use crate::error::{Diagnostic, Error, OrMachine, Result};
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::file::{part_number, read_run};
use crate::results::run_folder::RunFolder;

/// Marks a part's folder as a copy, which a later merge may replace.
const COPY_MARK: &str = "merged-copy";

/// A folder that should have held a part, and does not.
pub struct Gap {
    /// Where a run's report says which stage it was for.
    pub stage: Option<String>,
    pub fault: Fault,
}

/// The journals in these folders and one level down, and the folders that lack theirs.
pub fn find(folders: &[PathBuf], out: &Path) -> Result<(Vec<Journal>, Vec<Gap>)> {
    let mut journals = Vec::new();
    let mut gaps = Vec::new();
    for folder in folders {
        let found = if folder.exists() {
            find_in(folder, out)?
        } else {
            Vec::new()
        };
        let inner = folders_in(folder).unwrap_or_default();
        let ended_early: Vec<_> = [folder]
            .into_iter()
            .chain(&inner)
            .filter_map(|run| ended_early(run))
            .collect();
        if found.is_empty() && ended_early.is_empty() {
            let why = if folder.exists() {
                ""
            } else {
                ": there is no such folder"
            };
            let message = format!("{} holds no part{why}", folder.display());
            gaps.push(Gap {
                stage: None,
                fault: Fault::new(FaultCode::NoResults, Severity::Warning, message),
            });
        }
        gaps.extend(ended_early);
        journals.extend(found);
    }
    // What an earlier merge copied to `out` gives way to the part itself.
    let (copies, mut journals): (Vec<_>, Vec<_>) = journals
        .into_iter()
        .partition(|journal| is_copy(&journal.folder) && lies_in(journal, out));
    for copy in copies {
        if !journals
            .iter()
            .any(|journal| journal.begin.part == copy.begin.part)
        {
            journals.push(copy);
        }
    }
    // Of a part given twice the first counts, and one that is in place must not be overwritten.
    journals.sort_by_cached_key(|journal| !lies_in(journal, out));
    Ok((journals, gaps))
}

fn find_in(folder: &Path, out: &Path) -> Result<Vec<Journal>> {
    let mut journals = read_run(folder)?;
    if journals
        .first()
        .is_some_and(|journal| journal.folder == folder)
    {
        return Ok(journals);
    }
    for inner in folders_in(folder).or_machine(|| format!("read {}", folder.display()))? {
        if !same(&inner, out) && !journals.iter().any(|journal| journal.folder == inner) {
            journals.extend(read_run(&inner)?);
        }
    }
    Ok(journals)
}

/// A run that ended in set-up has no journal, and no other run of its part may stand in for it.
fn ended_early(folder: &Path) -> Option<Gap> {
    #[derive(Deserialize)]
    struct Ended {
        plan_id: String,
        stage: String,
        faults: Vec<Fault>,
    }
    let file = RunFolder(folder).report();
    // Such a report lists no tests, and reading every large one would double the time of a merge.
    file.metadata().ok().filter(|about| about.len() < 1 << 20)?;
    let report = serde_json::from_slice::<Ended>(&fs::read(file).ok()?)
        .ok()
        .filter(|one| one.plan_id.is_empty())?;
    let message = format!(
        "{} holds no part; its report says: {}",
        folder.display(),
        report.faults.first()?.message
    );
    Some(Gap {
        stage: Some(report.stage),
        fault: Fault::new(FaultCode::NoResults, Severity::Error, message),
    })
}

/// The copies of an earlier merge in `out`, which `counted` replace. A run's own results there are an error.
pub fn copies_to_replace(out: &Path, counted: &[&Journal]) -> Result<Vec<PathBuf>> {
    if let Some(inside) = counted
        .iter()
        .find(|journal| encloses(&journal.folder, out))
    {
        let (out, part) = (out.display(), inside.folder.display());
        return Err(Error::input(format!(
            "--out {out} lies in the part {part}: choose a folder outside it"
        )));
    }
    if !out.exists() {
        return Ok(Vec::new());
    }
    let mut present = folders_in(out).or_machine(|| format!("read {}", out.display()))?;
    present.retain(|folder| part_number(folder).is_some());
    present.retain(|folder| !counted.iter().any(|journal| same(&journal.folder, folder)));
    let (copies, own): (Vec<_>, Vec<_>) = present.into_iter().partition(|folder| is_copy(folder));
    if let Some(taken) = own.iter().find(|&folder| {
        counted
            .iter()
            .any(|one| out.join(&one.begin.part) == *folder)
    }) {
        let message = format!(
            "{} holds other results, which the merge would overwrite",
            taken.display()
        );
        return Err(Diagnostic::new(message)
            .help("give --out a new folder")
            .into());
    }
    Ok(copies)
}

/// Makes the parts of `out` those of `counted`.
pub fn copy_into(out: &Path, counted: &[&Journal]) -> Result<()> {
    for copy in copies_to_replace(out, counted)? {
        fs::remove_dir_all(&copy).or_machine(|| format!("remove {}", copy.display()))?;
    }
    fs::create_dir_all(out).or_machine(|| format!("make {}", out.display()))?;
    for journal in counted.iter().filter(|journal| !lies_in(journal, out)) {
        let source = &journal.folder;
        let target = out.join(&journal.begin.part);
        (fs::create_dir(&target))
            .and_then(|()| fs::write(target.join(COPY_MARK), ""))
            .and_then(|()| copy_tree(source, &target))
            .or_machine(|| format!("copy {} to {}", source.display(), target.display()))?;
    }
    Ok(())
}

/// Links stay links; sockets and pipes that a test left are no results.
fn copy_tree(source: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(target)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let (from, to, kind) = (
            entry.path(),
            target.join(entry.file_name()),
            entry.file_type()?,
        );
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
    let mut inner = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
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
        let existing = inner
            .ancestors()
            .find_map(|ancestor| ancestor.canonicalize().ok());
        existing.is_some_and(|existing| existing.ancestors().any(|ancestor| same(ancestor, folder)))
    })
}

fn same(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}
