//! `ci-run pipeline`: runs the stages that a change needs, and prints their verdict.

use crate::project::syntax::values::Time;
use crate::results::report::pipeline_summary;
use crate::run::shared::run_id::RunId;
use crate::run::triage::DEFAULT_BUDGET;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use super::result::print_result;
use crate::error::{Result, exit};
use crate::host::gpu::Simulated;
use crate::host::process::tree::Exit;
use crate::host::streams::{self, print, print_json};
use crate::pipeline::request::{Mode, Request};
use crate::pipeline::rules::flags::Flags;
use crate::pipeline::{Finished, run_pipeline};
use crate::project::Project;
use crate::results::journal::record::Stop;
use crate::results::pipeline::{ExecutorKind, Pipeline};
use crate::results::report::pipeline::overview;
use crate::results::store::use_named_snapshot;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run pipeline --base origin/main --dry-run
  ci-run pipeline --stage-list 'B200-*, H100-PyTorch-1' --disable-fail-fast
  ci-run pipeline --add-multi-gpu-test --executor slurm --out results
  ci-run pipeline --resume results")]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
    /// Choose stages by their `paths` and the changes since the merge base with this commit
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Stop --triage after this time
    #[arg(long, value_name = "TIME", default_value = DEFAULT_BUDGET)]
    triage_budget: Time,
    /// The commit with which --triage compares, in place of the merge base with --base
    #[arg(long, hide = true, requires = "triage")]
    triage_base: Option<String>,
    /// Only the red tests of the pipeline in this folder, or of `latest`
    #[arg(long, value_name = "DIR")]
    failed: Option<PathBuf>,
    /// Where the stages run [default: local]
    #[arg(long, value_name = "NAME")]
    executor: Option<ExecutorKind>,
    /// How many jobs run at once [default: all on Slurm; locally, the number of CPUs or GPUs, and
    /// at least 4]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Keep every test in its planned part. By default, an idle part takes over tests from a busy
    /// one, and on Slurm from one whose job is still queued
    #[arg(long, conflicts_with_all = ["resume", "emit"])]
    no_steal: bool,
    /// Pretend that each machine has these GPUs, such as B200:4
    #[arg(long, value_name = "NAME:COUNT")]
    simulate_gpus: Option<Simulated>,
    /// Show why each stage is chosen and what it will cost, and run no test
    #[arg(long)]
    dry_run: bool,
    /// Write the plans to --out, print the job matrix for this CI system, and run no test
    #[arg(long, value_name = "SYSTEM")]
    #[arg(conflicts_with_all = ["dry_run", "debug", "executor", "json", "triage"])]
    emit: Option<CiSystem>,
    /// With --emit, put the plans into the store, for the jobs and the merge of this shared run
    #[arg(long, value_name = "ID", requires = "emit")]
    run_id: Option<RunId>,
    /// Continue the killed or stopped pipeline in this folder, or `latest`
    #[arg(long, value_name = "DIR", conflicts_with_all = FLAGS_FIXED_AT_START)]
    resume: Option<PathBuf>,
    /// Update the durations files with what the tests and their set-up took
    #[arg(long)]
    store_durations: bool,
    /// With `durations: store`, plan with the times of this snapshot, which an earlier plan names
    #[arg(long, value_name = "NAME", conflicts_with = "resume")]
    durations_snapshot: Option<String>,
    /// The folder for pipeline.json and each stage's run [default: a new one under .ci-run/runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print pipeline.json to stdout, and the summary to stderr
    #[arg(long)]
    json: bool,
    /// Show the output of tests and servers as it comes, with its job and part before each line
    #[arg(long, conflicts_with_all = ["dry_run", "emit", "debug"])]
    stream: bool,
    /// Print no line about progress, or about a stage that passes
    #[arg(short, long)]
    quiet: bool,
    /// Cancel the pipeline when stdin closes, provided that at least one byte was read from it
    #[arg(long, hide = true)]
    lifeline: bool,
    /// The splits with `only_if_changed` that the change does not concern, in place of --base
    #[arg(long, hide = true, value_delimiter = ',', conflicts_with = "resume")]
    not_needed: Vec<String>,
    /// The splits that must pass although they have `allow_failure`
    #[arg(long, hide = true, value_delimiter = ',', conflicts_with = "resume")]
    must_pass: Vec<String>,
}

/// The CI systems for which `--emit` can print a job matrix.
#[derive(Clone, Copy, clap::ValueEnum)]
enum CiSystem {
    Github,
}

/// The ids of the flags that shape a new pipeline, and so cannot be combined with `--resume`.
const FLAGS_FIXED_AT_START: [&str; 23] = [
    "run_waived",
    "triage",
    "affected",
    "stage_list",
    "extra_stage",
    "gpu_type",
    "test_backend",
    "add_multi_gpu_test",
    "only_multi_gpu_test",
    "disable_multi_gpu_test",
    "post_merge",
    "skip_test",
    "tests",
    "reuse_test",
    "disable_reuse_test",
    "debug",
    "base",
    "failed",
    "simulate_gpus",
    "dry_run",
    "emit",
    "out",
    "high_priority",
];

impl Args {
    fn into_request(self) -> Request {
        let mode = match self.emit {
            Some(CiSystem::Github) => Mode::EmitGithubMatrix,
            None if self.dry_run => Mode::DryRun,
            None => Mode::Run,
        };
        Request {
            mode,
            resume: self.resume,
            run_id: self.run_id,
            flags: self.flags,
            base: self.base,
            triage_base: self.triage_base,
            triage_budget: self.triage_budget.0,
            not_needed: self.not_needed,
            must_pass: self.must_pass,
            failed: self.failed,
            executor: self.executor.unwrap_or_default(),
            names_executor: self.executor.is_some(),
            max_jobs: self.jobs,
            no_steal: self.no_steal,
            simulate_gpus: self.simulate_gpus.as_ref().map(Simulated::to_string),
            store_durations: self.store_durations,
            out: self.out,
            cancel_when_stdin_closes: self.lifeline,
            stream: self.stream,
            quiet: self.quiet,
        }
    }
}

pub fn run(args: Args) -> Result<u8> {
    let project = Project::find()?;
    if let Some(name) = &args.durations_snapshot {
        use_named_snapshot(&project, name)?;
    }
    let json = args.json;
    match run_pipeline(&project, &args.into_request())? {
        Finished::DryRun(pipeline) => {
            if json {
                print_json(&pipeline)?;
            } else {
                print(&overview(&pipeline))?;
            }
            Ok(exit::GREEN)
        }
        Finished::GithubMatrix(matrix) => {
            print(&format!("{matrix}\n"))?;
            Ok(exit::GREEN)
        }
        Finished::Ran { pipeline, folder } => print_pipeline_result(&pipeline, folder.path(), json),
        Finished::DebugShell(Exit::Code(code)) => Ok(code as u8),
        Finished::DebugShell(Exit::Signal(signal)) => Ok(exit::signal(signal)),
        Finished::DebugShell(_) => Ok(exit::RED),
    }
}

/// Prints the result of a pipeline that has ended, and returns its exit code.
pub fn print_pipeline_result(pipeline: &Pipeline, folder: &Path, json: bool) -> Result<u8> {
    let has_timed_out = pipeline
        .details
        .values()
        .any(|stage| stage.stopped == Some(Stop::GlobalTimeout));
    if has_timed_out {
        // A reader of our output that has stalled must not hold the command past its time limit.
        streams::stop_waiting_for_readers();
    }

    let summary_text = pipeline_summary(pipeline, folder);
    print_result(pipeline, &summary_text, json, pipeline.exit_code())
}
