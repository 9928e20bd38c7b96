//! `ci-run run`, which is also what `ci-run` does with no verb.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use super::planning::{Planning, SETTLED_BY_A_PLAN};
use crate::error::{Error, Result, exit};
use crate::host::gpu::Simulated;
use crate::host::streams::{self, print, print_json, say};
use crate::project::Project;
use crate::project::config::profiler::ProfilerFlag;
use crate::project::config::stage::Stage;
use crate::results::folder::plan_file::read_plan;
use crate::results::journal::record::{Settings, Stop};
use crate::results::report;
use crate::run::options::{Options, Purpose, Terminal};
use crate::run::part_choice::PartChoice;
use crate::run::stage_tests::{PlanSource, StageTests};
use crate::run::{Finished, Request, run_stage};

const EXAMPLES: &str = "Examples:
  ci-run --parts 4                                  the pytest or Cargo project here, with no project file
  ci-run --stage B200-PyTorch-1 --parts 4           a stage, in four parts side by side
  ci-run --stage B200-PyTorch-1 --parts 4 --part 2  one of those parts alone
  ci-run --stage B200-PyTorch -k sampler --pdb      a few tests, with the stage's servers and GPUs
  ci-run --failed latest                            what was red last time

Exit codes: 0 green, 1 red, 2 wrong input, 3 the machine is at fault, 128+N stopped by signal N.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    planning: Planning,
    /// Run this plan, from `ci-run plan --json`, in place of planning a stage
    #[arg(long, value_name = "FILE", conflicts_with_all = SETTLED_BY_A_PLAN)]
    plan: Option<PathBuf>,
    /// Run one part alone, as planned: 2, part2, or auto for that of the CI system's parallel job
    #[arg(long, value_name = "K")]
    part: Option<PartChoice>,
    /// How many parts run at once [default: all, as far as GPUs allow]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Further attempts at a red test, each in a fresh process [default: the project's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=100))]
    retries: Option<u32>,
    /// Run each test this many times; it is red if any of them is
    #[arg(long, value_name = "N", conflicts_with = "retries")]
    repeat: Option<NonZeroU32>,
    /// Stop at the first test that stays red
    #[arg(long)]
    fail_fast: bool,
    /// Keep every test in the part that it is planned for
    #[arg(long)]
    no_steal: bool,
    /// Update the durations file with what these tests and their set-up took
    #[arg(long, conflicts_with = "profiler")]
    store_durations: bool,
    #[command(flatten)]
    profiling: Profiling,
    /// Pretend that the machine has these GPUs, such as B200:4
    #[arg(long, value_name = "NAME:COUNT")]
    simulate_gpus: Option<Simulated>,
    /// This is a pipeline's job: set-up is done, and the results are the pipeline's
    #[arg(long, hide = true, requires = "plan")]
    job: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Profiling {
    /// Profile the servers around each test. WHAT is a list such as decode,steps=20,stack,shapes
    #[arg(long, value_name = "WHAT", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    pub profiler: Option<ProfilerFlag>,
}

/// Where results and output go.
#[derive(clap::Args)]
#[group(skip)]
pub struct Output {
    /// The folder for reports and logs [default: a new one under .ci-run/runs]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print report.json, and the summary on standard error
    #[arg(long)]
    json: bool,
    /// Give tests the terminal: one part at a time, and no timeouts
    #[arg(short = 's', long)]
    no_capture: bool,
    /// As -s, and open pdb where a test fails
    #[arg(long)]
    pdb: bool,
}

/// More jobs than this would fill the memory before the first test ran.
const MAX_REPEATS: u32 = 10_000;

pub fn run(args: Args) -> Result<u8> {
    if args.repeat.is_some_and(|count| count.get() > MAX_REPEATS) {
        return Err(Error::input(format!(
            "--repeat may be {MAX_REPEATS} at most"
        )));
    }
    let project = Project::find()?;
    let (stage, plan) = args.stage_and_plan(&project)?;
    let request = args.request(stage)?;
    let finished = run_stage(
        &project,
        request,
        &mut StageTests {
            plan,
            part: args.part,
        },
    )?;

    let exit_code = args.output.print(&finished);
    // A job's pipeline tells the CI system, once for all jobs.
    if !args.job {
        publish(&project, &finished);
    }
    exit_code
}

impl Args {
    fn stage_and_plan(&self, project: &Project) -> Result<(Stage, PlanSource)> {
        let parallel_jobs = self.part.map(PartChoice::total).transpose()?.flatten();
        if let Some(file) = &self.plan {
            let plan = read_plan(file)?;
            let stage = project.stage(Some(&plan.stage))?;
            return Ok((stage, PlanSource::Given(Box::new(plan))));
        }
        let (stage, narrowing) = self.planning.stage_choice().resolve(project)?;
        let parts = self.planning.parts(&stage, parallel_jobs)?;
        Ok((stage, PlanSource::New { narrowing, parts }))
    }

    fn request(&self, stage: Stage) -> Result<Request> {
        let settings = Settings {
            retries: self.retries,
            profiler: self.profiling.profiler.clone(),
            repeat: self.repeat.map(NonZeroU32::get),
            simulate_gpus: self.simulate_gpus.as_ref().map(Simulated::to_string),
            ..self.planning.settings()?
        };
        let options = Options {
            jobs: self.jobs.map(NonZeroUsize::get),
            steal: !self.no_steal,
            fail_fast: self.fail_fast,
            purpose: if self.job { Purpose::Job } else { Purpose::Run },
            ..self.output.options()
        };
        Ok(Request {
            stage,
            settings,
            options,
            out: self.output.out.clone(),
            store_durations: self.store_durations,
        })
    }
}

impl Output {
    pub fn options(&self) -> Options {
        let terminal = if self.pdb {
            Some(Terminal::Debugger)
        } else if self.no_capture {
            Some(Terminal::Output)
        } else {
            None
        };
        Options {
            terminal,
            json: self.json,
            ..Options::default()
        }
    }

    /// Prints the summary, and returns the run's exit code.
    pub fn print(&self, finished: &Finished) -> Result<u8> {
        let report = &finished.report;
        if report.stopped == Some(Stop::GlobalTimeout) {
            streams::stop_waiting_for_readers();
        }
        let summary = report::summary(report, &finished.folder.path);
        let printed = if self.json {
            print_json(report).map(|()| say(summary.trim_end()))
        } else {
            print(&summary)
        };
        match printed {
            Err(error) if report.exit_code() == exit::GREEN => Err(error),
            // After a hang-up there is no terminal to print to, and a red verdict still stands.
            _ => Ok(report.exit_code()),
        }
    }
}

/// Writes the annotations and the step summary, where this is a step of GitHub Actions.
pub fn publish(project: &Project, finished: &Finished) {
    let stages = [(&finished.report, finished.folder.path.clone())];
    report::github::publish(Some(project), "", &stages);
}
