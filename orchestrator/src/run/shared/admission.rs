//! Checks that a job with a `--run-id` belongs in the run, and finds what it is to join.

use super::run_id::{attempt, job_name};
use super::stage::temporary_folder;
use crate::error::{Diagnostic, Result};
use crate::host::store::Store;
use crate::results::folder::files::plan::read_plan;
use crate::results::run_folder::RunFolder;
use crate::results::shared::emitted::EmittedPipeline;
use crate::results::shared::fresh_start::store_to_join;
use crate::results::shared::roster::{Code, register_stage, take_seat};
use crate::results::shared::rules::stages::StageEntry;
use crate::run::session::stage_session::Session;
use crate::run::stage_tests::PlanSource;

/// Returns the objects of the job's stage. If `pipeline --emit` began the run, `plan` becomes the
/// one that it proposes.
pub fn admit(run: &Store, session: &Session, part: usize, plan: &mut PlanSource) -> Result<Store> {
    let stage = &session.stage.name;
    Code::of(session.watch_checkout().at_start.as_ref()).register(run)?;
    if let Some(emitted) = EmittedPipeline::read(run)? {
        check_fits_pipeline(&emitted, stage, plan)?;
        let download = temporary_folder()?;
        emitted.download_stage(run, stage, download.path())?;
        *plan = PlanSource::Given(Box::new(read_plan(&RunFolder(download.path()).plan())?));
    }
    register_stage(run, &StageEntry::of(&session.stage))?;
    if let Some(job_name) = job_name() {
        take_seat(run, stage, part, attempt(), &job_name)?;
    }
    store_to_join(run, stage, part)
}

fn check_fits_pipeline(emitted: &EmittedPipeline, stage: &String, plan: &PlanSource) -> Result<()> {
    if !emitted.pipeline.stages.contains(stage) {
        let error = Diagnostic::new(format!("the run's pipeline has no stage `{stage}`"));
        let help = "give --stage as the job matrix names it, or use another --run-id";
        return Err(error.help(help).into());
    }
    if matches!(plan, PlanSource::New { narrowing, .. } if narrowing.is_active()) {
        let error = Diagnostic::new("the run's pipeline has chosen this stage's tests already");
        return Err(error.help("narrow them with `pipeline --test`").into());
    }
    Ok(())
}
