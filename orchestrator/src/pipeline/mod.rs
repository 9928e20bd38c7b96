//! A pipeline runs many stages and gives one verdict. This file tells its story:
//!
//! 1. Choose the stages from the flags and the changed files.
//! 2. Claim a folder for the results.
//! 3. Plan every stage, leaving out the tests whose earlier passes can be reused.
//! 4. Run the plans as jobs, on this machine or on Slurm. Each job is a `ci-run run --plan`.
//!    On Slurm, the jobs of a stage take over each other's tests: see `supervised_run.rs`.
//!    When the last job of a stage ends, judge the stage, report it and store its passes.
//! 5. Store history and durations, label the red tests if asked, and publish the verdict.
//!
//! A dry run and `--emit` stop after step 3. `--resume` starts at step 4, with what is on disk.
//! The decisions that need no clock, files or processes are in [`rules`].

mod console;
mod debug_shell;
mod executor;
mod failed_setup;
mod folder;
mod initial_state;
mod job_ends;
mod job_queue;
mod job_results;
mod job_setup;
mod lifeline;
pub mod merge;
mod pass_store;
mod passes;
mod planning;
mod progress;
pub mod request;
mod resume;
pub mod rules;
pub mod shared_run;
mod stage_choice;
mod stage_reports;
mod supervised_run;
mod supervisor;
mod triage;
mod withdrawal;

use crate::results::report;
use crate::results::shared::emitted::EmittedPipeline;
use std::path::Path;

use crate::error::Result;
use crate::host::process::tree::Exit;
use crate::host::streams::eprint_line;
use crate::project::Project;
use crate::results::folder::files::report::read_report;
use crate::results::pipeline::Pipeline;
use crate::results::report::pipeline::overview;
use crate::results::report::{github, markdown};
use crate::results::store::{ProjectStore, use_newest_snapshot, use_snapshot_of_commit};
use crate::results::{self, durations, history};
use folder::PipelineFolder;
use pass_store::PassStore;
use passes::{PassOrigins, ReusePolicy};
use planning::{PipelinePlanner, PlannedStages};
use request::{Mode, Request};
use rules::choose::PipelineChoice;
use rules::matrix;
use stage_choice::FailedTests;
use stage_reports::StageReporter;
use supervisor::Supervisor;

/// How far a request got, with what the caller needs for its output.
pub enum Finished {
    /// The stages have been planned, and nothing has been written.
    DryRun(Pipeline),
    /// The plans are in the folder, for GitHub Actions to run. This is the job matrix, as JSON.
    GithubMatrix(String),
    /// The pipeline has its verdict, and its reports have been written.
    Ran {
        pipeline: Pipeline,
        /// Keeps other commands out of the folder while the caller prints the summary.
        folder: Box<PipelineFolder>,
    },
    /// The shell of `--debug` has exited.
    DebugShell(Exit),
}

/// Starts a new pipeline, or resumes an earlier one. A red pipeline is a result, not an error.
pub fn run_pipeline(project: &Project, request: &Request) -> Result<Finished> {
    if request.cancel_when_stdin_closes {
        lifeline::watch_stdin();
    }
    match &request.resume {
        Some(path) => resume_earlier(project, request, path),
        None => start_new(project, request),
    }
}

fn start_new(project: &Project, request: &Request) -> Result<Finished> {
    let shared_run = request.run_id.as_ref();
    let shared_run = shared_run
        .map(|id| shared_run::begin(project, id))
        .transpose()?;
    if let Some(run) = &shared_run
        && let Some(earlier) = EmittedPipeline::read(run)?
    {
        eprint_line("this run has its plans already, so they are used again");
        return Ok(Finished::GithubMatrix(earlier.matrix));
    }
    let failed_tests = stage_choice::failed_tests(project, request)?;
    let choice = stage_choice::choose_for_request(project, request, &failed_tests)?;
    if request.flags.debug && request.mode != Mode::DryRun {
        let exit = debug_shell::open(project, request, &choice)?;
        return Ok(Finished::DebugShell(exit));
    }

    choose_snapshot(project, &choice)?;
    let mut pipeline = initial_state::new_pipeline(project, request, &choice);
    pipeline.settings.triage_base = triage::base_for(project, request)?;
    let folder = claim_folder(project, request, &choice)?;
    let planned = plan_stages(
        project,
        request,
        &pipeline,
        &choice,
        &failed_tests,
        folder.as_ref(),
    )?;
    planned.record_in(&mut pipeline);
    if request.mode != Mode::Run {
        github::append_step_summary(|_| {
            markdown::heading(&pipeline) + &markdown::code_block(&overview(&pipeline))
        });
    }
    let Some(folder) = folder else {
        return Ok(Finished::DryRun(pipeline));
    };

    eprint_line(overview(&pipeline).trim_end());
    folder.save(&pipeline)?;
    if request.mode == Mode::EmitGithubMatrix {
        eprint_line(&format!("plans: {}", folder.path().display()));
        let jobs = planned.matrix_jobs();
        let mut emitted = EmittedPipeline {
            pipeline,
            matrix: matrix::github(&jobs)?,
            stages_with_jobs: jobs.into_iter().map(|job| job.stage).collect(),
        };
        if let Some(run) = &shared_run {
            emitted = emitted.publish(run, folder.path())?;
        }
        return Ok(Finished::GithubMatrix(emitted.matrix));
    }
    let origins = planned.into_pass_origins();
    run_to_verdict(project, request, pipeline, folder, origins)
}

fn resume_earlier(project: &Project, request: &Request, path: &Path) -> Result<Finished> {
    let path = results::folder::resolve_pipeline(project, path)?;
    let folder = PipelineFolder::open(&path)?;
    let mut pipeline = folder.load()?;
    resume::require_same_executor(request, &pipeline)?;
    resume::require_same_code(project, &mut pipeline)?;
    if request.flags.disable_fail_fast {
        pipeline.fail_fast = false;
    }
    run_to_verdict(project, request, pipeline, folder, PassOrigins::InStore)
}

/// With `durations: store`, chooses the times for all stages.
///
/// Several pipelines at one commit may each run some splits of a stage, and reuse each other's
/// passes. So those must all divide the stage in the same way.
fn choose_snapshot(project: &Project, choice: &PipelineChoice) -> Result<()> {
    let mut stages = choice.stages.iter();
    if stages.any(|chosen| chosen.stage.is_one_of_several_splits()) {
        use_snapshot_of_commit(project)
    } else {
        use_newest_snapshot(project)
    }
}

/// Step 2 of the story. A dry run writes nothing, and so has no folder.
fn claim_folder(
    project: &Project,
    request: &Request,
    choice: &PipelineChoice,
) -> Result<Option<PipelineFolder>> {
    if request.mode == Mode::DryRun {
        return Ok(None);
    }
    let claim = results::folder::claim_output(project, request.out.as_deref())?;
    let stages = choice.stages.iter().map(|chosen| chosen.stage.name.clone());
    PipelineFolder::create(claim, stages).map(Some)
}

/// Step 3 of the story. If the input turns out to be wrong, the folder keeps its earlier results.
fn plan_stages(
    project: &Project,
    request: &Request,
    pipeline: &Pipeline,
    choice: &PipelineChoice,
    failed_tests: &FailedTests,
    folder: Option<&PipelineFolder>,
) -> Result<PlannedStages> {
    let reuse = ReusePolicy::from_flags(&request.flags);
    let store = ProjectStore::open(Some(project))?;
    let store = store.as_ref();
    reuse.warn_if_pipeline_is_unknown(project, store, pipeline, &choice.stages)?;
    let planner = PipelinePlanner {
        project,
        request,
        pipeline,
        reuse,
        store,
        failed_tests,
        folder,
    };
    let planned = planner.plan(&choice.stages);
    match folder {
        Some(folder) => folder.claim.commit_unless_refused(planned),
        None => planned,
    }
}

/// Steps 4 and 5 of the story.
fn run_to_verdict(
    project: &Project,
    request: &Request,
    mut pipeline: Pipeline,
    folder: PipelineFolder,
    origins: PassOrigins,
) -> Result<Finished> {
    let store = ProjectStore::open(Some(project))?;
    if let Some(store) = &store {
        announce_tests(project, store, &pipeline, &folder)?;
    }
    let reporter = StageReporter::new(project, store, &folder, origins, request.quiet);
    let supervisor = Supervisor::new(project, request, &folder, &mut pipeline, reporter);
    results::folder::make_latest_pipeline(project, folder.path());
    let sections = supervisor.run()?;

    for stage in &pipeline.stages {
        let report = read_report(&folder.stage_folder(stage))?;
        history::record::add_to_history(project, &report);
        if request.store_durations {
            let plan = folder.read_plan(stage)?;
            let journals = folder.read_journals(stage, None)?;
            durations::store(project, &plan, &journals, &report)?;
        }
    }
    pipeline.triage = triage::label_red_tests(project, request, &pipeline, &folder);
    if pipeline.triage.is_some() {
        report::write_pipeline_page(folder.path(), &pipeline, &sections)?;
        folder.save(&pipeline)?;
    }
    github::publish_pipeline(Some(project), &pipeline, folder.path());
    Ok(Finished::Ran {
        pipeline,
        folder: Box::new(folder),
    })
}

/// Tells the store which tests may run, so that a failure which is never stored still cancels their
/// earlier passes.
fn announce_tests(
    project: &Project,
    store: &ProjectStore,
    pipeline: &Pipeline,
    folder: &PipelineFolder,
) -> Result<()> {
    let Some(commit) = &pipeline.commit else {
        return Ok(());
    };
    for stage in &pipeline.stages {
        let tests = folder.read_plan(stage)?.tests.into_keys().collect();
        PassStore::new(project, Some(store), commit, stage).announce(pipeline, tests)?;
    }
    Ok(())
}
