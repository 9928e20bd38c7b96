//! `ci-run run`, which is also what `ci-run` does with no verb.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};

use super::args::PartChoice;
use super::planning::{Planning, SETTLED_BY_A_PLAN};
use super::{history, store};
use crate::error::{Error, Result};
use crate::host::gpu::Simulated;
use crate::host::secrets;
use crate::host::streams::{self, print, print_json, say};
use crate::plan::format::Plan;
use crate::plan::select::narrow::Narrowing;
use crate::plan::stage::Parts;
use crate::project::Project;
use crate::project::config::profiler::ProfilerFlag;
use crate::results::folder::{self, Claim, Contents};
use crate::results::journal::record::{Fault, Settings, Severity, Stop};
use crate::results::report;
use crate::results::verdict::{Report, Scope, judge};
use crate::run::execute::{Assignment, Options, Purpose, Terminal};
use crate::run::prepare::head_start::Intent;
use crate::run::session::state::Session;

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
    /// Its pipeline tells the CI system, once for all jobs.
    #[arg(skip)]
    is_job: bool,
}

/// More jobs than this would fill the memory before the first test ran.
const MAX_REPEATS: u32 = 10_000;

pub fn run(mut args: Args) -> Result<u8> {
    if args.repeat.is_some_and(|count| count.get() > MAX_REPEATS) {
        return Err(Error::input(format!(
            "--repeat may be {MAX_REPEATS} at most"
        )));
    }
    let project = Project::find()?;
    let given = args
        .plan
        .as_deref()
        .map(crate::results::folder::plan_file::read_plan)
        .transpose()?;
    let (stage, narrowing) = match &given {
        Some(plan) => (project.stage(Some(&plan.stage))?, Narrowing::default()),
        None => args.planning.stage_and_narrowing(&project)?,
    };
    let settings = Settings {
        retries: args.retries,
        profiler: args.profiling.profiler.clone(),
        repeat: args.repeat.map(NonZeroU32::get),
        simulate_gpus: args.simulate_gpus.as_ref().map(Simulated::to_string),
        ..args.planning.settings()?
    };
    let session = Session::new(&project, stage, settings)?;
    session.watch_checkout();
    let claim = args
        .output
        .claim(&project, args.part.map(PartChoice::number).transpose()?)?;
    let report = claim.commit_unless_refused(run_stage(&session, &args, given, &narrowing, &claim));
    let out = &claim.path;
    let ended_early = report.is_err();
    report
        .iter()
        .filter(|_| !args.job)
        .for_each(|report| history::remember(&project, report));
    args.output.is_job = args.job;
    let code = args.output.show(&session, report, out)?;
    if ended_early && !args.job {
        folder::make_latest(&project, out);
    }
    Ok(code)
}

fn run_stage(
    session: &Session,
    args: &Args,
    given: Option<Plan>,
    narrowing: &Narrowing,
    claim: &Claim,
) -> Result<Report> {
    let jobs = args.part.map(PartChoice::total).transpose()?.flatten();
    let parts = args.planning.parts(&session.stage, jobs)?;
    // A wrong part is refused before set-up and collection, wherever the count is known by then.
    let known = match (&given, &parts) {
        (Some(plan), _) => Some(plan.layout.parts.len()),
        (None, Parts::Exactly(count)) => Some(*count),
        (None, Parts::Within(_)) => None,
    };
    let alone = args
        .part
        .zip(known)
        .map(|(part, count)| part.among(count))
        .transpose()?;
    let mut hardware = if args.job && alone.is_some() {
        session.hardware_for_part()
    } else {
        session.hardware()
    }?;
    let options = Options {
        jobs: args.jobs.map(NonZeroUsize::get),
        steal: !args.no_steal,
        fail_fast: args.fail_fast,
        purpose: if args.job { Purpose::Job } else { Purpose::Run },
        ..args.output.options()
    };
    let chosen = |alone: Option<usize>, count: usize| {
        alone.map_or_else(|| Vec::from_iter(0..count), |part| vec![part])
    };
    // With the terminal, one worker at a time may run, and what it prints as it starts is wanted there.
    let intent = known
        .filter(|_| options.terminal.is_none())
        .map(|part_count| {
            let mut parts = chosen(alone, part_count);
            let duties = session.duties(
                &parts,
                alone.map_or(Scope::Whole, Scope::Part),
                given.as_ref(),
                &options,
            );
            parts.truncate(options.jobs.unwrap_or(usize::MAX));
            parts.retain(|&part| given.as_ref().is_none_or(|plan| plan.has_work(part)));
            Intent {
                parts,
                part_count,
                duties,
                pool: &hardware.pool,
                out: &claim.path,
            }
        });
    let (prepared, head_start) = match given {
        Some(plan) => {
            let parts = chosen(alone, plan.layout.parts.len());
            session.check_plan(plan, &parts, !args.job, intent.as_ref())?
        }
        None => session.prepare_to_run(narrowing, parts, intent.as_ref())?,
    };
    let plan = &prepared.plan;
    session.check_profiler(plan)?;
    let count = plan.layout.parts.len();
    let alone = args.part.map(|part| part.among(count)).transpose()?;
    let assignments: Vec<_> = chosen(alone, count)
        .into_iter()
        .map(|part| Assignment::as_planned(plan, part))
        .collect();
    let journals = session.execute(
        &prepared,
        &assignments,
        &mut hardware,
        &options,
        claim,
        head_start,
    )?;
    let mut report = judge(plan, &journals, alone.map_or(Scope::Whole, Scope::Part));
    if args.store_durations
        && let Err(error) = store::durations(session.project, plan, &journals, &report)
    {
        report.add_faults([Fault::new("durations", Severity::Error, error.message())]);
    }
    Ok(report)
}

impl Output {
    /// Takes the folder for a run of that part alone, or of all.
    pub fn claim(&self, project: &Project, part: Option<usize>) -> Result<Claim> {
        let mut claim = folder::claim(project, self.out.as_deref())?;
        claim.clear(&claim.path.clone(), Contents::Run(part))?;
        Ok(claim)
    }

    pub fn options(&self) -> Options {
        let terminal = self
            .pdb
            .then_some(Terminal::Debugger)
            .or(self.no_capture.then_some(Terminal::Output));
        Options {
            terminal,
            json: self.json,
            ..Options::default()
        }
    }

    /// Writes the reports and prints the summary. A run that ended before its first test has a report too,
    /// unless its input was wrong.
    pub fn show(&self, session: &Session, report: Result<Report>, out: &Path) -> Result<u8> {
        let mut report = report.or_else(|error| {
            let (code, severity, stopped) = match error {
                Error::Input(_) => return Err(error),
                Error::Failed(_) => ("setup", Severity::Error, None),
                Error::Machine(_) => ("machine", Severity::Machine, None),
                Error::OutOfTime => ("global-timeout", Severity::Error, Some(Stop::GlobalTimeout)),
                Error::Signal(number) => ("cancelled", Severity::Error, Some(Stop::Signal(number))),
            };
            Ok(Report::without_plan(
                &session.stage.name,
                Fault::new(code, severity, secrets::mask(&error.message())),
                stopped,
            ))
        })?;
        if let Err(error) = report::write(out, &report) {
            report.add_faults([Fault::new("machine", Severity::Machine, error.message())]);
        }
        if report.stopped == Some(Stop::GlobalTimeout) {
            streams::stop_waiting_for_readers();
        }
        let summary = report::summary(&report, out);
        let printed = if self.json {
            print_json(&report).map(|()| say(summary.trim_end()))
        } else {
            print(&summary)
        };
        if !self.is_job {
            report::github::publish(Some(session.project), "", &[(&report, out.to_owned())]);
        }
        // After a hang-up there is no terminal to print to, and the verdict still stands.
        printed.or_else(|error| {
            if report.exit_code() == 0 {
                Err(error)
            } else {
                Ok(())
            }
        })?;
        Ok(report.exit_code())
    }
}
