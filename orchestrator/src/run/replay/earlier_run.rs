//! Opens the folder of an earlier run, and restores the project's settings as that run saw them.

use std::path::{Path, PathBuf};

use crate::error::{Diagnostic, Error, Result};
use crate::host::gpu::Simulated;
use crate::host::streams::eprint_line;
use crate::host::text::{one_line, shell_quote};
use crate::plan::format::Plan;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::disk::git::{self, Checkout};
use crate::results::folder;
use crate::results::folder::files::plan::read_plan;
use crate::results::folder::files::report::read_report;
use crate::results::journal::fault::FaultCode;
use crate::results::journal::file::read_run;
use crate::results::journal::record::{Begin, Record, Settings};
use crate::results::journal::{Journal, plan_with_amendments};
use crate::results::run_folder::RunFolder;

/// The results of a run or a merge, read from its folder.
pub struct EarlierRun {
    /// The folder that holds `plan.json`.
    pub folder: PathBuf,
    /// The plan, with the amendments that its parts made.
    pub plan: Plan,
    /// The parts whose journals were found. There is at least one.
    pub parts: Vec<EarlierPart>,
}

pub struct EarlierPart {
    /// The part's index in the plan.
    pub index: usize,
    pub journal: Journal,
}

impl EarlierRun {
    /// `given` is `latest`, a run's folder, or one part's folder within that.
    pub fn open(project: &Project, given: &Path) -> Result<Self> {
        let mut folder = folder::resolve_run(project, given)?;
        let journals = read_run(&folder)?;
        let Some(first_journal) = journals.first() else {
            return Err(no_journals_error(&folder));
        };
        let is_folder_of_part = first_journal.folder == folder;
        if is_folder_of_part {
            folder.push("..");
        }
        let plan = read_plan(&RunFolder(&folder).plan())?;

        let mut parts = Vec::new();
        for journal in journals {
            if let Some(index) = part_index(&plan, &journal.begin) {
                parts.push(EarlierPart { index, journal });
            }
        }
        if parts.is_empty() {
            return Err(Error::input(format!(
                "the journals in {} are damaged, or of another plan than its plan.json",
                folder.display()
            )));
        }
        let plan = plan_with_amendments(&plan, parts.iter().map(|part| &part.journal)).into_owned();
        Ok(Self {
            folder,
            plan,
            parts,
        })
    }
}

/// Returns `None` if the journal is not that of one of this plan's parts.
fn part_index(plan: &Plan, begin: &Begin) -> Option<usize> {
    if begin.plan_id != plan.partition.id {
        return None;
    }
    let parts = &plan.partition.parts;
    parts.iter().position(|part| part.name == begin.part)
}

/// If the run ended before its parts began, its report has the cause.
fn no_journals_error(folder: &Path) -> Error {
    let path = folder.display();
    if let Ok(report) = read_report(folder)
        && let Some(listed) = report.faults.first()
    {
        let cause = one_line(&listed.fault.message);
        let stage = shell_quote(&report.stage);
        return Diagnostic::new(format!("no part ran in {path}: {cause}"))
            .help(format!("run the stage again: ci-run --stage {stage}"))
            .into();
    }
    Diagnostic::new(format!("{path} holds no part's journal"))
        .help("name the folder of a run or a merge, with its plan.json and its part folders")
        .into()
}

impl EarlierPart {
    /// Gives the project the `env` that the part ran with, and returns the part's stage and
    /// settings. Warns of anything that is no longer as it was then.
    ///
    /// `simulate_gpus` overrides the part's own setting.
    pub fn restore(
        &self,
        project: &mut Project,
        simulate_gpus: Option<&Simulated>,
    ) -> Result<(Stage, Settings)> {
        let begin = &self.journal.begin;
        let mut stage = project.stage(Some(&begin.stage))?;
        warn_of_other_code(begin, git::checkout(&project.root).as_ref());
        if let Some(recorded_env) = &begin.settings.env {
            let changed = project.restore_env(&mut stage, recorded_env);
            if !changed.is_empty() {
                warn(&format!(
                    "`env` in the project file differs now; that run's is used: {}",
                    changed.join(", ")
                ));
            }
        }
        for record in self.journal.records() {
            if let Record::Fault(fault) = record
                && fault.code == FaultCode::DamagedJournal
            {
                warn(&fault.message);
            }
        }

        let mut settings = begin.settings.clone();
        if let Some(gpus) = simulate_gpus {
            settings.simulate_gpus = Some(gpus.to_string());
        }
        Ok((stage, settings))
    }
}

fn warn_of_other_code(begin: &Begin, checkout: Option<&Checkout>) {
    let current_commit = checkout.map(|checkout| &checkout.commit);
    match (&begin.commit, current_commit) {
        (Some(earlier), Some(current)) if earlier != current => warn(&format!(
            "that run was at commit {earlier}, but this checkout is at {current}"
        )),
        (Some(earlier), None) => warn(&format!(
            "that run was at commit {earlier}, but git knows no commit here"
        )),
        (None, Some(_)) => {
            warn("that run recorded no commit, so its code may differ from this checkout's");
        }
        _ => {}
    }
    if begin.dirty {
        warn("that run's checkout had uncommitted changes");
    }
    if checkout.is_some_and(|checkout| checkout.dirty) {
        warn("this checkout has uncommitted changes");
    }
}

fn warn(message: &str) {
    eprint_line(&format!("warning: {}", one_line(message)));
}
