//! Makes one report of a stage's parts that ran apart, and checks that the whole plan ran.
//!
//! A merge needs no project. If the working directory has one, it is used to judge the runners'
//! sessions, and it keeps the results in its history. `pipeline::merge` merges many stages.

use super::affected;
use crate::results::journal::fault::Fault;
use crate::results::verdict::Report;
use crate::run::merge::verdict::SharedRunAddress;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::runner_sessions::{SplitResults, judge_stage_sessions};
use super::{Finished, failures, feed_store};
use crate::error::Result;
use crate::plan::format::Plan;
use crate::project::Project;
use crate::project::disk::git;
use crate::results::durations;
use crate::results::folder::files::plan::read_plan;
use crate::results::folder::merge_parts::{self, MissingResults};
use crate::results::folder::{Claim, Contents};
use crate::results::history::record::add_to_history;
use crate::results::journal::Journal;
use crate::results::journal::fault::{FaultCode, Severity};
use crate::results::report::{self, html};
use crate::results::run_folder::RunFolder;
use crate::results::verdict::{self, Scope, unplanned_commit_fault};

/// The arguments of a merge, of one stage or of a pipeline.
pub struct MergeRequest {
    /// The plan that the parts ran, or the pipeline's file.
    pub plan_file: PathBuf,
    /// The folders to search for the parts' results.
    pub folders: Vec<PathBuf>,
    pub out: PathBuf,
    /// Update the durations file with what the tests took.
    pub store_durations: bool,
    /// Where the parts were downloaded from, if they are those of a shared run.
    pub shared_run: Option<SharedOrigin>,
}

/// What a shared run adds to the reports of its stages.
pub struct SharedOrigin {
    pub address: SharedRunAddress,
    /// The faults that no single job could see, by stage.
    pub faults: Vec<(String, Fault)>,
}

impl SharedOrigin {
    fn add_to(&self, report: &mut Report) {
        report.shared_run = Some(self.address.clone());
        for (stage, fault) in &self.faults {
            if *stage == report.stage {
                report.add_faults([fault.clone()]);
            }
        }
    }
}

impl MergeRequest {
    /// Durations can be stored only in a project, so this fails early if there is none.
    pub fn check(&self) -> Result<()> {
        if self.store_durations {
            Project::find()?;
        }
        Ok(())
    }
}

/// Everything that was found for one plan, before it is judged.
pub struct GatheredParts {
    pub plan: Plan,
    pub journals: Vec<Journal>,
    /// The folders that should have held a part, and do not.
    pub gaps: Vec<MissingResults>,
}

pub fn merge_stage(request: &MergeRequest) -> Result<Finished> {
    request.check()?;
    let parts = gather_parts(request)?;
    let project = Project::find().ok();
    let project = project.as_ref();
    let mut claim = Claim::take(&request.out)?;
    claim.set_aside_results(&request.out, Contents::Merge)?;
    claim.commit();

    let has_all_splits = parts.plan.in_other_splits.is_empty();
    let mut split = parts.copy_and_judge(&request.out)?;
    check_commit(&mut split, project);
    let splits = std::slice::from_mut(&mut split);
    judge_stage_sessions(project, splits, has_all_splits, Severity::Warning);
    store_results(request, project, &mut split)?;
    Ok(Finished {
        report: split.report,
        folder: claim,
    })
}

/// Reads all input, so that nothing is replaced before the command is known to be valid.
fn gather_parts(request: &MergeRequest) -> Result<GatheredParts> {
    let plan = read_plan(&request.plan_file)?;
    let (journals, mut gaps) = merge_parts::find_journals(&request.folders, &request.out)?;
    gaps.retain(|gap| gap.stage.as_ref().is_none_or(|stage| *stage == plan.stage));
    let parts = GatheredParts {
        plan,
        journals,
        gaps,
    };
    parts.check_destination(&request.out)?;
    Ok(parts)
}

impl GatheredParts {
    /// Fails if copying the parts to `out` would overwrite a part that a run wrote there.
    pub fn check_destination(&self, out: &Path) -> Result<()> {
        merge_parts::copies_to_replace(
            out,
            &verdict::accepted_journals(&self.plan, &self.journals),
        )?;
        Ok(())
    }

    /// Copies the plan and the parts that count to `out`, and judges them.
    pub fn copy_and_judge(self, out: &Path) -> Result<SplitResults> {
        let counted = verdict::accepted_journals(&self.plan, &self.journals);
        merge_parts::copy_into(out, &counted)?;
        report::write_json(out, RunFolder::PLAN, &self.plan)?;
        let counted_folders: Vec<_> = counted
            .iter()
            .map(|journal| journal.folder.clone())
            .collect();

        let mut report = verdict::judge(&self.plan, &self.journals, Scope::Merged);
        report.add_faults(self.gaps.into_iter().map(|gap| gap.fault));
        Ok(SplitResults {
            plan: self.plan,
            journals: journals_in(&counted_folders, self.journals),
            report,
            out: out.to_owned(),
        })
    }
}

/// Keeps the journals of these folders, in the order of the folders.
fn journals_in(folders: &[PathBuf], journals: Vec<Journal>) -> Vec<Journal> {
    let mut by_folder: BTreeMap<_, _> = journals
        .into_iter()
        .map(|journal| (journal.folder.clone(), journal))
        .collect();
    folders
        .iter()
        .filter_map(|folder| by_folder.remove(folder))
        .collect()
}

/// Adds a fault if the parts ran another commit than the plan's, as when old results still lie in a
/// folder. A plan may be used for later commits, so the commit of the checkout here is accepted
/// too.
fn check_commit(split: &mut SplitResults, project: Option<&Project>) {
    let Some(planned) = &split.plan.commit else {
        return;
    };
    let Some(tested) = &split.report.commit else {
        return;
    };
    // Parts that disagree among themselves have a fault already.
    let mut faults = split.report.faults.iter();
    if faults.any(|listed| listed.fault.code == FaultCode::MixedCommits) {
        return;
    }
    let checkout = project.and_then(|project| git::checkout(&project.root));
    if checkout.is_some_and(|checkout| checkout.commit == *tested) {
        return;
    }
    let fault = unplanned_commit_fault(planned, &split.journals);
    split.report.add_faults(fault);
}

/// Stores a split's durations, reports and history. Returns its section for a pipeline's HTML page.
///
/// If the store does not take the results, the split's report gets a machine fault.
pub fn store_results(
    request: &MergeRequest,
    project: Option<&Project>,
    split: &mut SplitResults,
) -> Result<html::StageData> {
    if let Some(origin) = &request.shared_run {
        origin.add_to(&mut split.report);
    }
    let plan = &split.plan;
    // The working directory may belong to another project, which does not have this stage.
    let project = project.filter(|project| project.stage(Some(&plan.stage)).is_ok());
    if let Some(project) = project {
        affected::store_failures(project, &mut split.report);
    }
    feed_store::with_merge(project, plan, &split.journals, &mut split.report);
    if request.store_durations {
        durations::store(&Project::find()?, plan, &split.journals, &split.report)?;
    }
    let journals: Vec<_> = split.journals.iter().collect();
    let sources = html::Sources {
        plan,
        journals: &journals,
        is_in_pipeline: split.out != request.out,
    };
    let section = report::write_with_sources(&split.out, &split.report, &sources)?;
    if let Some(project) = project {
        add_to_history(project, &split.report);
        record_failures(project, split);
    }
    Ok(section)
}

fn record_failures(project: &Project, split: &SplitResults) {
    let report = &split.report;
    let Some(commit) = &report.commit else {
        return;
    };
    let log_name = failures::name_of_merge(report);
    if let Some(log) = project.failure_log(commit, &split.plan.stage, &log_name) {
        failures::record(&log, report);
    }
}
