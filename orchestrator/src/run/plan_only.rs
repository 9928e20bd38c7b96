//! Plans a stage without running it, for `ci-run plan`.

use super::prepare::prepared::PreparedPlan;
use super::session::stage_session::Session;
use crate::error::Result;
use crate::plan::affected::decision::Mode;
use crate::plan::select::narrow::Narrowing;
use crate::plan::stage::Parts;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::disk::git;
use crate::results::journal::record::Settings;
use crate::run::session::stage_session::Affected;

/// Sets up, collects and plans. The plan names the checkout's commit, so that `merge` can tell
/// whether the parts ran that commit.
pub fn plan_stage(
    project: &Project,
    stage: Stage,
    settings: Settings,
    narrowing: &Narrowing,
    parts: Parts,
    affected: Option<Mode>,
) -> Result<PreparedPlan> {
    let mut session = Session::new(project, stage, settings)?;
    // A machine that has the stage's GPUs is taken to be like those that will run the plan.
    session.affected = affected.map(|mode| Affected {
        mode,
        runs_here: session.stage.gpus() > 0 && session.hardware().is_ok(),
    });
    if session.stage.is_one_of_several_splits() {
        session.agree_on_durations(narrowing)?;
    }
    let mut prepared = session.prepare(narrowing, parts)?;
    session.warn_of_new_plan(&prepared.plan, parts);
    prepared.plan.commit = git::checkout(&project.root).map(|checkout| checkout.commit);
    Ok(prepared)
}
