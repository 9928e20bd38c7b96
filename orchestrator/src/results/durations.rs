//! `--store-durations`, which `run` and `merge` share.

use super::journal::{Journal, plan_as_run};
use super::report::text::counted;
use super::verdict::{self, Report};
use crate::error::Result;
use crate::host::files::shown;
use crate::host::streams::say;
use crate::plan::format::Plan;
use crate::project::Project;

pub fn store(project: &Project, plan: &Plan, journals: &[Journal], report: &Report) -> Result<()> {
    let stage = project.stage(Some(&plan.stage))?;
    let file = shown(&project.durations_file(&stage), &project.root);
    if report.degraded && stage.config.gpu.is_some() && project.config.durations.contains("{gpu}") {
        say(&format!(
            "stored no durations: {file} is for a GPU that this run did not have"
        ));
        return Ok(());
    }
    let gone = if report.degraded || report.partial {
        &[]
    } else {
        plan.gone.as_slice()
    };
    let journals = verdict::counted(plan, journals);
    let count = project.store_durations(&stage, gone, |known| {
        verdict::measure(
            &plan_as_run(plan, journals.iter().copied()),
            &journals,
            known,
        )
    })?;
    say(&format!(
        "stored the durations of {} in {file}",
        counted(count, "test")
    ));
    if journals.len() < plan.layout.parts.len() || !plan.elsewhere.is_empty() {
        say(
            "note: this changes how the stage is divided, so its other parts and splits need their earlier --plan",
        );
    }
    Ok(())
}
