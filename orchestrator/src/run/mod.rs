//! One run of one stage. This file tells its story, which `run`, `repro`, `bisect` and pipeline
//! jobs all share:
//!
//! 1. Make a `Session`, which holds what all steps share (it is not pytest's session), and claim a
//!    folder for the results.
//! 2. Prepare: check the hardware, run set-up, collect and plan. A [`TestSource`] does this.
//! 3. Execute the parts, which write their journals.
//! 4. Judge the journals against the plan.
//! 5. Store durations and history, and write the reports.
//!
//! `plan_only.rs` stops after step 2. `merge.rs` does steps 4 and 5 for parts that ran elsewhere.

pub mod affected;
mod assignment;
mod ci_job;
pub mod conductor;
pub mod execute;
mod failures;
mod feed_store;
pub mod inspect;
pub mod merge;
mod nothing_to_run;
pub mod options;
pub mod part_choice;
pub mod plan_only;
pub mod prepare;
pub mod ranks;
pub mod replay;
pub mod runner_sessions;
pub mod schedule;
pub mod session;
pub mod shared;
mod source;
pub mod stage_choice;
pub mod stage_tests;
mod store_agent;
mod store_link;
pub mod triage;
mod typed_paths;
pub mod waive;
mod worker;

use crate::results::verdict::Scope;
use crate::run::session::stage_session::Affected;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::host::live_output::flush_live_output;
use crate::host::secrets;
use crate::plan::format::Plan;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::results::folder::{self, Claim, Contents};
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::{Settings, Stop};
use crate::results::verdict::{Report, judge};
use crate::results::{durations, history, report};
use options::{Options, Purpose};
use session::stage_session::Session;
use source::TestSource;

/// Everything that the caller asks of a run, apart from its tests.
pub struct Request {
    pub stage: Stage,
    pub settings: Settings,
    pub options: Options,
    /// The folder for the results. With `None`, a new one is made in the project's state folder.
    pub out: Option<PathBuf>,
    /// Update the durations file with what the tests took.
    pub store_durations: bool,
}

/// A run whose reports have been written.
pub struct Finished {
    pub report: Report,
    /// Keeps other commands out of the folder while the caller reads its logs for the summary.
    pub folder: Claim,
}

/// Parts that have run, and the verdict on them.
pub struct Judged {
    pub plan: Plan,
    pub journals: Vec<Journal>,
    pub report: Report,
}

/// Fails only for wrong input, or if the run cannot begin. Any later failure becomes a fault in the
/// report.
pub fn run_stage(
    project: &Project,
    request: Request,
    source: &mut dyn TestSource,
) -> Result<Finished> {
    let mut session = Session::new(project, request.stage, request.settings)?;
    session.streams_output = request.options.stream;
    session.affected = request.options.affected.map(|mode| Affected {
        mode,
        runs_here: true,
    });
    source.check(&session)?;
    session.watch_checkout();
    let claim = claim_folder(project, request.out.as_deref(), source.only_part()?)?;

    let judged = run_and_judge(&session, source, &request.options, &claim);
    flush_live_output();
    let is_users_own_run = request.options.purpose == Purpose::Run;
    let mut report = match claim.commit_unless_refused(judged) {
        Ok(mut judged) => {
            if request.store_durations {
                store_durations(project, &mut judged);
            }
            if is_users_own_run && !source.is_judged_elsewhere() {
                history::record::add_to_history(project, &judged.report);
                feed_store::with_run(project, &judged.plan, &judged.journals, &mut judged.report);
            }
            judged.report
        }
        Err(error) => {
            let report = report_of_early_end(&session.stage, error)?;
            if is_users_own_run {
                folder::make_latest(project, &claim.path);
            }
            report
        }
    };

    if let Err(error) = report::write(&claim.path, &report) {
        report.add_faults([Fault::new(
            FaultCode::Machine,
            Severity::Machine,
            error.message(),
        )]);
    }
    Ok(Finished {
        report,
        folder: claim,
    })
}

/// Steps 2 to 4 of the story. Each trial of `bisect` is just this, since it keeps no history.
pub fn run_and_judge<'s>(
    session: &'s Session<'s>,
    source: &mut dyn TestSource,
    options: &Options,
    claim: &Claim,
) -> Result<Judged> {
    if let Some(idle) = source.check_for_work(session, options, &claim.path)? {
        claim.commit();
        let journals = session.write_idle_run(&idle, &claim.path)?;
        return Ok(judge_run(
            idle.plan,
            journals,
            Scope::Part(idle.part),
            source,
        ));
    }
    let mut ready = source.prepare(session, options, &claim.path)?;
    session.prepare_suites_for_assignments(&ready.prepared.plan, &ready.assignments)?;
    let journals = session.execute(
        &ready.prepared,
        &ready.assignments,
        &mut ready.hardware,
        options,
        claim,
        ready.head_start,
    )?;
    let plan = ready.prepared.into_own_plan();
    let mut judged = judge_run(plan, journals, ready.scope, source);
    if options.purpose != Purpose::Replay {
        let Judged {
            plan,
            journals,
            report,
        } = &mut judged;
        session.store_uses(plan, journals, &ready.hardware, &claim.path, report);
        affected::store_failures(session.project, report);
    }
    Ok(judged)
}

fn judge_run(
    plan: Plan,
    journals: Vec<Journal>,
    scope: Scope,
    source: &mut dyn TestSource,
) -> Judged {
    let mut report = judge(&plan, &journals, scope);
    source.add_faults(&mut report);
    Judged {
        plan,
        journals,
        report,
    }
}

/// Takes the folder for a run of one part or of all, and sets aside the earlier results that the
/// run replaces.
fn claim_folder(project: &Project, out: Option<&Path>, only_part: Option<usize>) -> Result<Claim> {
    let mut claim = folder::claim_output(project, out)?;
    let path = claim.path.clone();
    claim.set_aside_results(&path, Contents::Run(only_part))?;
    Ok(claim)
}

fn store_durations(project: &Project, judged: &mut Judged) {
    if let Err(error) = durations::store(project, &judged.plan, &judged.journals, &judged.report) {
        let fault = Fault::new(FaultCode::Durations, Severity::Error, error.message());
        judged.report.add_faults([fault]);
    }
}

/// A run that ended before its first test has a report too, unless its input was wrong.
fn report_of_early_end(stage: &Stage, error: Error) -> Result<Report> {
    let (code, stopped) = match error {
        Error::Input(_) => return Err(error),
        Error::Failed(_) => (FaultCode::Setup, None),
        Error::Machine(_) => (FaultCode::Machine, None),
        Error::OutOfTime => (FaultCode::GlobalTimeout, Some(Stop::GlobalTimeout)),
        Error::Signal(number) => (FaultCode::Cancelled, Some(Stop::Signal(number))),
    };
    let severity = if code == FaultCode::Machine {
        Severity::Machine
    } else {
        Severity::Error
    };
    let fault = Fault::new(code, severity, secrets::mask(&error.message()));
    Ok(Report::without_plan(&stage.name, fault, stopped))
}
