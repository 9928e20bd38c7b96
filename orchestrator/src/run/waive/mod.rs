//! Edits the waivers file for `ci-run waive`. `coverage.rs` finds the tests that a waiver covers,
//! and `proof.rs` decides whether some runs show that it is no longer needed.

mod coverage;
mod proof;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use self::coverage::Coverage;
use self::proof::Run;
use crate::error::{Diagnostic, Error, OrMachineFault, Result};
use crate::host::clock::today_in_utc;
use crate::host::debug_log::OrLog;
use crate::host::files::{display_relative, is_absent, read_text, rewrite_text};
use crate::project::Project;
use crate::project::disk::{git, git_history};
use crate::project::lists::waivers::edit::{NewWaiver, with_line, without_lines};
use crate::project::lists::waivers::{Waiver, Waivers};
use crate::project::syntax::nearest::{choices, suggest};
use crate::results::folder::files::report::read_reports;

/// What `waive` has added.
pub struct Added {
    pub file: String,
    pub line: String,
    pub test_count: usize,
    pub stages: Vec<String>,
}

/// A waiver whose tests were in the runs, and why it stays if it does.
pub struct Reviewed {
    pub waiver: Waiver,
    pub why_kept: Option<String>,
}

pub fn add(project: &Project, new: &NewWaiver) -> Result<Added> {
    let file = waivers_file(project)?;
    let (line, waiver) = new.to_line()?;
    check_scope_and_day(project, &waiver)?;
    refuse_duplicate(&read(project, &file)?.1, &waiver)?;
    let coverage = Coverage::of(project, std::slice::from_ref(&waiver))?;
    let covered = &coverage.by_waiver[0];
    if covered.is_empty() {
        let in_scope = waiver
            .scope
            .as_ref()
            .map(|scope| format!(" in the scope {scope}"));
        let message = format!(
            "`{}` names no test that a stage runs{}",
            waiver.name,
            in_scope.unwrap_or_default()
        );
        let help = suggest(
            &coverage.similar_names,
            "give an id, function, class or file as the report has it",
        );
        return Err(Diagnostic::new(message).help(help).into());
    }

    let _lock = lock_folder_of(&file)?;
    let (text, waivers) = read(project, &file)?;
    refuse_duplicate(&waivers, &waiver)?;
    rewrite_text(&file, &with_line(&text, &line))?;
    let tests: BTreeSet<_> = covered.values().flatten().collect();
    Ok(Added {
        file: display_relative(&file, &project.root),
        line,
        test_count: tests.len(),
        stages: covered.keys().cloned().collect(),
    })
}

/// Removes each waiver all of whose tests have passed in these runs or pipelines, in every stage
/// to which it applies.
pub fn remove_passing(project: &Project, folders: &[PathBuf]) -> Result<Vec<Reviewed>> {
    let file = waivers_file(project)?;
    let runs = read_runs(project, &file, folders)?;
    let (_, waivers) = read(project, &file)?;
    let coverage = Coverage::of(project, &waivers.all)?;
    let results = proof::Results::of(&project.config, &runs);
    let mut reviewed = Vec::new();
    for (waiver, covered) in waivers.all.into_iter().zip(&coverage.by_waiver) {
        if results.have_any_of(covered) {
            let why_kept = results.why_still_needed(&waiver, covered);
            reviewed.push(Reviewed { waiver, why_kept });
        }
    }

    // Collecting takes long, so the file may have been edited meanwhile.
    let _lock = lock_folder_of(&file)?;
    let (text, waivers) = read(project, &file)?;
    let is_needless = |waiver: &&Waiver| {
        let mut needless = reviewed.iter().filter(|review| review.why_kept.is_none());
        needless.any(|review| review.waiver.location.text == waiver.location.text)
    };
    let lines: BTreeSet<_> = waivers
        .all
        .iter()
        .filter(is_needless)
        .map(|waiver| waiver.location.line)
        .collect();
    if !lines.is_empty() {
        rewrite_text(&file, &without_lines(&text, &lines))?;
    }
    Ok(reviewed)
}

/// A run that is given twice counts once.
fn read_runs(project: &Project, file: &Path, folders: &[PathBuf]) -> Result<Vec<Run>> {
    let head = git::checkout(&project.root).map(|checkout| checkout.commit);
    let mut runs: Vec<Run> = Vec::new();
    for folder in folders {
        for report in read_reports(folder)? {
            let is_same =
                |run: &Run| run.report.stage == report.stage && run.report.parts == report.parts;
            if runs.iter().any(is_same) {
                continue;
            }
            let other_commit = report.commit.as_ref().filter(|_| report.commit != head);
            let waivers_then = other_commit.map(|commit| {
                let text = git_history::text_at(commit, file).unwrap_or_default();
                Waivers::parse(commit, &text).unwrap_or_default()
            });
            runs.push(Run {
                report,
                waivers_then,
            });
        }
    }
    Ok(runs)
}

fn waivers_file(project: &Project) -> Result<PathBuf> {
    if project.file.is_none() {
        let error = Diagnostic::new("waivers apply only in a project that has a project file");
        return Err(error.help("make one with `ci-run init`").into());
    }
    Ok(project.root.join(project.config.waives_path()))
}

/// The file's text, and its waivers. A file that does not exist yet is empty.
fn read(project: &Project, file: &Path) -> Result<(String, Waivers)> {
    let text = if is_absent(file) {
        String::new()
    } else {
        read_text(file)?
    };
    let waivers = Waivers::parse(&display_relative(file, &project.root), &text)?;
    Ok((text, waivers))
}

/// Of two commands that edit at once, one would lose its line. The file itself is replaced, so it
/// cannot carry the lock.
fn lock_folder_of(file: &Path) -> Result<File> {
    let folder = file.parent().unwrap_or(file);
    let doing = || format!("lock {}", folder.display());
    let lock = File::open(folder).or_machine_fault(doing)?;
    // NFS refuses to lock a folder. The edit itself is atomic all the same.
    lock.lock().or_log("lock the folder of the waivers file");
    Ok(lock)
}

fn check_scope_and_day(project: &Project, waiver: &Waiver) -> Result<()> {
    if let Some(day) = waiver.until
        && day < today_in_utc()
    {
        return Err(Error::input(format!(
            "the waiver would have expired on {day}"
        )));
    }
    let splits = project.config.all_splits();
    let scopes: BTreeSet<_> = splits.iter().flat_map(|split| split.scopes()).collect();
    match &waiver.scope {
        Some(scope) if !scopes.contains(scope) => {
            let help = choices(scope, scopes.iter().map(String::as_str));
            Err(Diagnostic::new(format!("no stage has the scope `{scope}`"))
                .help(help)
                .into())
        }
        _ => Ok(()),
    }
}

fn refuse_duplicate(waivers: &Waivers, new: &Waiver) -> Result<()> {
    let is_duplicate = |old: &&Waiver| old.name == new.name && old.scope == new.scope;
    match waivers.all.iter().find(is_duplicate) {
        Some(old) => {
            let error = Diagnostic::new("this is waived already").at(old.location.clone());
            Err(error.help("edit that line, or remove it first").into())
        }
        None => Ok(()),
    }
}
