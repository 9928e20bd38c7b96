//! `--store-durations`, which `run` and `merge` share.

use super::journal::{Journal, plan_with_amendments};
use super::verdict::{self, Report};
use crate::error::Result;
use crate::host::files::display_relative;
use crate::host::streams::eprint_line;
use crate::host::text::counted;
use crate::plan::format::Plan;
use crate::project::Project;

/// Updates the stage's durations file with the times in `journals`, and says so on stderr.
pub fn store(project: &Project, plan: &Plan, journals: &[Journal], report: &Report) -> Result<()> {
    if project.config.has_durations_in_store() {
        eprint_line("note: with `durations: store`, times are learnt without --store-durations");
        return Ok(());
    }
    let stage = project.stage(Some(&plan.stage))?;
    let file = display_relative(&project.durations_file(&stage), &project.root);
    let file_is_for_gpu = stage.config.gpu.is_some() && project.config.durations.contains("{gpu}");
    if report.degraded && file_is_for_gpu {
        eprint_line(&format!(
            "stored no durations: {file} is for a GPU that this run did not have"
        ));
        return Ok(());
    }

    // A degraded or partial run does not prove that a test no longer exists.
    let removed_tests = if report.degraded || report.partial {
        &[]
    } else {
        plan.stale_durations.as_slice()
    };
    let journals = verdict::accepted_journals(plan, journals);
    let stored_count = project.store_durations(&stage, removed_tests, |recorded| {
        let amended_plan = plan_with_amendments(plan, journals.iter().copied());
        verdict::measure_durations(&amended_plan, &journals, recorded)
    })?;
    eprint_line(&format!(
        "stored the durations of {} in {file}",
        counted(stored_count, "test")
    ));

    let has_other_parts = journals.len() < plan.partition.parts.len();
    let has_other_splits = !plan.in_other_splits.is_empty();
    if has_other_parts || has_other_splits {
        eprint_line(
            "note: this changes how the stage is divided, \
             so its other parts and splits need their earlier --plan",
        );
    }
    Ok(())
}
