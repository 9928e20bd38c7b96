//! What `repro` and `bisect` share: an earlier run's folder, and the project as that run saw it.

use std::path::{Path, PathBuf};

use super::history::Worker;
use crate::error::{Diagnostic, Error, Result};
use crate::host::gpu::Simulated;
use crate::host::streams::say;
use crate::plan::format::Plan;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::disk::git;
use crate::results::folder;
use crate::results::journal::file::read_run;
use crate::results::journal::record::{Begin, Record, Settings};
use crate::results::journal::{Journal, plan_as_run};
use crate::results::report::one_line;
use crate::results::report::text::shell_word;
use crate::results::run_folder::RunFolder;
use crate::run::FaultCode;
use crate::run::assignment::{Assignment, Step};

pub struct Earlier {
    /// The one that holds the plan.
    pub folder: PathBuf,
    pub plan: Plan,
    /// Each with its part's index. There is at least one.
    pub parts: Vec<(usize, Journal)>,
}

impl Earlier {
    pub fn open(project: &Project, given: &Path) -> Result<Self> {
        let mut folder = folder::earlier(project, given)?;
        let journals = read_run(&folder)?;
        if journals
            .first()
            .is_some_and(|journal| journal.folder == folder)
        {
            folder.push("..");
        }
        if journals.is_empty() {
            return Err(no_parts(&folder));
        }
        let plan = crate::results::folder::plan_file::read_plan(&RunFolder(&folder).plan())?;
        let numbered = |journal: Journal| {
            let index = plan
                .layout
                .parts
                .iter()
                .position(|part| part.name == journal.begin.part)?;
            (journal.begin.plan_id == plan.layout.id).then_some((index, journal))
        };
        let parts: Vec<_> = journals.into_iter().filter_map(numbered).collect();
        if parts.is_empty() {
            let message = format!(
                "the journals in {} are damaged, or of another plan than its plan.json",
                folder.display()
            );
            return Err(Error::input(message));
        }
        let plan = plan_as_run(&plan, parts.iter().map(|(_, journal)| journal)).into_owned();
        Ok(Self {
            folder,
            plan,
            parts,
        })
    }
}

/// Gives the project the variables of that time, and says what else is no longer as it was.
pub fn restore(
    project: &mut Project,
    journal: &Journal,
    simulate_gpus: Option<&Simulated>,
) -> Result<(Stage, Settings)> {
    let begin = &journal.begin;
    let mut stage = project.stage(Some(&begin.stage))?;
    let mut warnings = compare_checkouts(begin, git::checkout(&project.root));
    let changed = begin
        .settings
        .env
        .as_ref()
        .map(|then| project.restore_env(&mut stage, then))
        .unwrap_or_default();
    if !changed.is_empty() {
        warnings.push(format!(
            "`env` in the project file differs now; that run's is used: {}",
            changed.join(", ")
        ));
    }
    warnings.extend(journal.lines.iter().filter_map(|line| match &line.record {
        Record::Fault(fault) if fault.code == FaultCode::DamagedJournal => {
            Some(fault.message.clone())
        }
        _ => None,
    }));
    warnings
        .iter()
        .for_each(|warning| say(&format!("warning: {}", one_line(warning))));
    let mut settings = begin.settings.clone();
    settings.simulate_gpus = simulate_gpus
        .map(Simulated::to_string)
        .or(settings.simulate_gpus);
    Ok((stage, settings))
}

fn no_parts(folder: &Path) -> Error {
    let shown = folder.display();
    match crate::results::folder::report_file::read_report(folder)
        .ok()
        .and_then(|report| Some((report.faults.into_iter().next()?, report.stage)))
    {
        Some((listed, stage)) => Diagnostic::new(format!(
            "no part ran in {shown}: {}",
            one_line(&listed.fault.message)
        ))
        .help(format!(
            "run the stage again: ci-run --stage {}",
            shell_word(&stage)
        )),
        None => Diagnostic::new(format!("{shown} holds no part's journal"))
            .help("name the folder of a run or a merge, with its plan.json and its part folders"),
    }
    .into()
}

fn compare_checkouts(begin: &Begin, here: Option<git::Checkout>) -> Vec<String> {
    let commits = match (&begin.commit, here.as_ref().map(|here| &here.commit)) {
        (Some(then), Some(now)) if then != now => Some(format!(
            "that run was at commit {then}, but this checkout is at {now}"
        )),
        (Some(then), None) => Some(format!(
            "that run was at commit {then}, but git knows no commit here"
        )),
        (None, Some(_)) => Some(
            "that run recorded no commit, so its code may differ from this checkout's".to_owned(),
        ),
        _ => None,
    };
    let dirty = [
        (begin.dirty, "that run's checkout had"),
        (here.is_some_and(|here| here.dirty), "this checkout has"),
    ];
    let dirty = dirty
        .into_iter()
        .filter(|(is, _)| *is)
        .map(|(_, who)| format!("{who} uncommitted changes"));
    commits.into_iter().chain(dirty).collect()
}

/// The steps that make these workers again.
pub fn assignment(part: usize, workers: &[Worker]) -> Assignment {
    let mut steps = Vec::new();
    for worker in workers {
        let first = steps.len();
        steps.extend(worker.started.iter().map(|test| Step {
            joined: true,
            ..Step::new(test)
        }));
        steps.extend(worker.unstarted.iter().map(|test| Step::new(test)));
        if let Some(step) = steps.get_mut(first) {
            step.new_worker = Some(worker.imports.clone());
            step.fresh_servers = worker.fresh_servers.clone();
        }
    }
    Assignment { part, steps }
}
