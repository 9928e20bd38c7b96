//! `ci-run run`, which is also what `ci-run` does with no verb.

use crate::error::Diagnostic;
use crate::results::store::ProjectStore;
use crate::run::shared::job::{SharedTests, Venue};
use crate::run::shared::run_id::{RunId, require_store};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use super::planning::{DECIDED_BY_PLAN_FILE, PlanningFlags};
use super::pytest_flags::parse_maxfail;
use super::result::print_result;
use crate::error::{Error, Result};
use crate::host::gpu::Simulated;
use crate::host::store::open_folder;
use crate::host::streams;
use crate::project::Project;
use crate::project::config::profiler::ProfilerFlag;
use crate::project::config::stage::Stage;
use crate::results::folder::files::plan::read_plan;
use crate::results::journal::record::{Settings, Stop};
use crate::results::report;
use crate::run::options::{Options, Purpose, Terminal};
use crate::run::part_choice::PartChoice;
use crate::run::stage_tests::{PlanSource, StageTests};
use crate::run::{Finished, Request, run_stage};

const AFTER_HELP: &str = "\
Examples:
  ci-run --parts 4                                  the pytest or Cargo project in this folder
  ci-run tests/test_a.py::test_x --stream           one test, with its output as it comes
  ci-run --stage B200-PyTorch-1 --parts 4           a stage, in four parts side by side
  ci-run --stage B200-PyTorch-1 --parts 4 --part 2  only one of those parts
  ci-run --stage B200-PyTorch -k sampler --pdb      a few tests, with the stage's servers and GPUs
  ci-run --failed latest                            the tests that were red in the last run

A stage is a named selection of tests, declared in ci-run.yml. A plain pytest or Cargo project needs
no such file. A part is a share of the stage's tests, with its own ports, servers and GPUs.

Exit codes: 0 green, 1 red, 2 wrong input, 3 the machine is at fault, 128+N stopped by signal N.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    planning: PlanningFlags,
    /// Run a plan that `ci-run plan --json` wrote, instead of making a new one
    #[arg(long, value_name = "FILE", conflicts_with_all = DECIDED_BY_PLAN_FILE)]
    plan: Option<PathBuf>,
    /// Run only this part, such as 2 or part2; the first is 0. `auto` takes the index of the CI
    /// system's parallel job
    #[arg(long, value_name = "K")]
    part: Option<PartChoice>,
    /// Share the run, through the store, with all jobs that give this id. Each starts on its own
    /// --part, and then helps the others. `auto` takes the id of the CI system's pipeline
    #[arg(long, value_name = "ID", conflicts_with_all = ["repeat", "store_durations", "no_capture", "pdb"])]
    run_id: Option<RunId>,
    /// Run at most this many parts at once [default: all, as far as the GPUs allow]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Retry a red test up to this many times, each time in a new process [default: the stage's
    /// `retries`, or the project's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=100))]
    retries: Option<u32>,
    /// Run each test this many times, with no retries. A test is red if any repetition is
    #[arg(long, value_name = "N", conflicts_with_all = ["retries", "affected"])]
    repeat: Option<NonZeroU32>,
    /// Stop the run at the first test that is still red after its retries
    #[arg(long, short = 'x', alias = "exitfirst", overrides_with = "fail_fast")]
    fail_fast: bool,
    /// pytest's other spelling of --fail-fast
    #[arg(long, hide = true, value_name = "N", value_parser = parse_maxfail)]
    maxfail: Option<bool>,
    /// Keep every test in its planned part. By default, an idle part takes over tests from a busy
    /// one
    #[arg(long)]
    no_steal: bool,
    /// Save how long the tests and their set-up took in the durations file, to balance later plans
    #[arg(long, conflicts_with = "profiler")]
    store_durations: bool,
    #[command(flatten)]
    profiling: ProfilerFlags,
    /// Pretend that the machine has these GPUs, such as B200:4. The run is marked degraded
    #[arg(long, value_name = "NAME:COUNT")]
    simulate_gpus: Option<Simulated>,
    /// Run as a pipeline's job: skip set-up, and leave the history and the CI system to the
    /// pipeline
    #[arg(long, hide = true, requires = "plan")]
    job: bool,
    /// Share the stage with the pipeline's other jobs, through the store in this folder
    #[arg(long, hide = true, requires = "job", conflicts_with = "run_id")]
    job_store: Option<PathBuf>,
    /// Take over only tests that need at most this many GPUs
    #[arg(long, hide = true, requires = "job_store")]
    job_gpus: Option<u32>,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct ProfilerFlags {
    /// Profile the servers during each test. WHAT is an optional list of settings, such as
    /// decode,steps=20,stack,shapes
    #[arg(
        long,
        value_name = "WHAT",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = ""
    )]
    pub profiler: Option<ProfilerFlag>,
}

/// The flags that say where results and output go, which `run` and `repro` share.
#[derive(clap::Args)]
#[group(skip)]
pub struct OutputFlags {
    /// Write the reports and logs to this folder [default: a new folder under .ci-run/runs]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print report.json to stdout, and the summary to stderr
    #[arg(long)]
    json: bool,
    /// Show the output of tests and servers as it comes, with its part before each line
    #[arg(long, conflicts_with_all = ["no_capture", "pdb"])]
    stream: bool,
    /// Print a line for each test, even on a terminal
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
    /// Print no line for a test that passes, or undo one -v
    #[arg(short, long, action = clap::ArgAction::Count)]
    quiet: u8,
    /// Connect the tests to the terminal. Parts then run one at a time, with no timeouts
    #[arg(short = 's', long)]
    no_capture: bool,
    /// Like -s, and also open pdb where a test fails
    #[arg(long)]
    pdb: bool,
}

/// Every repetition is queued at the start, so more than this could exhaust the memory.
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
    let mut tests = StageTests {
        plan,
        part: args.part,
        may_run_any_part: false,
    };
    let finished = match args.venue(&project)? {
        Some(venue) => run_stage(&project, request, &mut SharedTests::new(tests, venue)?)?,
        None => run_stage(&project, request, &mut tests)?,
    };

    let exit_code = args.output.print(&finished);
    // A pipeline reports to the CI system itself, once for all its jobs.
    if !args.job {
        publish_to_github(&project, &finished);
    }
    exit_code
}

impl Args {
    /// Returns `None` unless this is a job of a shared run.
    fn venue(&self, project: &Project) -> Result<Option<Venue>> {
        if let Some(folder) = &self.job_store {
            let store = open_folder(folder)?;
            let gpus = self.job_gpus.unwrap_or(0);
            return Ok(Some(Venue::Pipeline { store, gpus }));
        }
        let Some(run_id) = self.run_id.clone() else {
            return Ok(None);
        };
        let store = require_store(ProjectStore::open(Some(project))?)?;
        Ok(Some(Venue::RunId { store, run_id }))
    }

    fn stage_and_plan(&self, project: &Project) -> Result<(Stage, PlanSource)> {
        let parallel_jobs = match self.part {
            Some(choice) => choice.parallel_job_count()?,
            None => None,
        };
        if self.part.is_some() {
            self.planning.refuse_parts_by_cpus()?;
        }
        if self.part.is_some() && self.planning.affected.is_some() && self.run_id.is_none() {
            let error = Diagnostic::new(
                "with --affected, parts that plan at different times would not agree on the tests",
            );
            return Err(error.help("give all of them one --run-id, or the --plan that `ci-run plan --affected` wrote").into());
        }
        if let Some(file) = &self.plan {
            let plan = read_plan(file)?;
            let stage = project.stage(Some(&plan.stage))?;
            self.planning.check_runner_args(project, &stage)?;
            return Ok((stage, PlanSource::Given(Box::new(plan))));
        }
        let (stage, narrowing) = self.planning.resolve(project)?;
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
            affected: self.planning.affected,
            fail_fast: self.fail_fast || self.maxfail == Some(true),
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

impl OutputFlags {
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
            stream: self.stream,
            verbose: self.verbose > self.quiet,
            hides_passes: self.quiet > self.verbose,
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
        print_result(report, &summary, self.json, report.exit_code())
    }
}

/// Writes the annotations and the step summary, if this is a step of GitHub Actions.
pub fn publish_to_github(project: &Project, finished: &Finished) {
    let stages = [(&finished.report, finished.folder.path.clone())];
    report::github::publish(Some(project), "", &stages);
}
