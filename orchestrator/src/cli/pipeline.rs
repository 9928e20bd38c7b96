//! `ci-run pipeline`

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, OrMachine, Result, exit};
use crate::host::binary;
use crate::host::gpu::Simulated;
use crate::host::hash::hash;
use crate::host::process::tree::Exit;
use crate::host::streams::{self, print, print_json, say};
use crate::pipeline::executor::drive::Driver;
use crate::pipeline::executor::folder::Folder;
use crate::pipeline::executor::passes::Reuse;
use crate::pipeline::executor::planning::{Outline, Planning};
use crate::pipeline::executor::{self, Console};
use crate::pipeline::rules::choose::{Choice, choose};
use crate::pipeline::rules::flags::{Flags, Names};
use crate::pipeline::rules::matrix::{self, Cell};
use crate::plan::format::rounded;
use crate::plan::select::narrow::Narrowing;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::disk::git;
use crate::results::durations;
use crate::results::folder::pipeline_files::read_pipeline;
use crate::results::folder::report_file::read_report;
use crate::results::history::record::remember;
use crate::results::journal::record::{Settings, Stop};
use crate::results::pipeline::{Kind, Pipeline, Setting, VERSION};
use crate::results::report::pipeline::{overview, summary};
use crate::results::report::{github, markdown, one_line};
use crate::results::run_folder::RunFolder;
use crate::run::session::state::{self, Session};
use crate::run::stage_choice::red_tests;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run pipeline --base origin/main --dry-run
  ci-run pipeline --stage-list 'B200-*, H100-PyTorch-1' --disable-fail-fast
  ci-run pipeline --add-multi-gpu-test --executor slurm --out results
  ci-run pipeline --resume results")]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
    /// Add the stages whose `paths` changed since the merge base with this commit
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Only the red tests of the pipeline in this folder, or of `latest`
    #[arg(long, value_name = "DIR")]
    failed: Option<PathBuf>,
    /// Where the stages run
    #[arg(long, value_name = "NAME", default_value = "local")]
    executor: Kind,
    /// How many jobs are under way at once [default: all on Slurm; here, as many as CPUs or GPUs, and 4 or more]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Pretend that each machine has these GPUs, such as B200:4
    #[arg(long, value_name = "NAME:COUNT")]
    simulate_gpus: Option<Simulated>,
    /// Say why each stage is in and what it will cost, and run no test
    #[arg(long)]
    dry_run: bool,
    /// Write the plans to --out, print the job matrix for this system, and run no test
    #[arg(long, value_name = "SYSTEM", conflicts_with_all = ["dry_run", "debug", "executor", "json"])]
    emit: Option<System>,
    /// Go on with the pipeline in this folder, or with `latest`, which was killed or stopped
    #[arg(long, value_name = "DIR", conflicts_with_all = SETTLED_AT_THE_START)]
    resume: Option<PathBuf>,
    /// Update the durations files with what the tests and their set-up took
    #[arg(long)]
    store_durations: bool,
    /// The folder for pipeline.json and each stage's run [default: a new one under .ci-run/runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print pipeline.json, and the summary on standard error
    #[arg(long)]
    json: bool,
    /// Cancel when standard input ends, if it ever gave a byte
    #[arg(long, hide = true)]
    lifeline: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum System {
    Github,
}

#[rustfmt::skip]
const SETTLED_AT_THE_START: [&str; 20] = [
    "stage_list", "extra_stage", "gpu_type", "test_backend", "add_multi_gpu_test", "only_multi_gpu_test",
    "disable_multi_gpu_test", "post_merge", "skip_test", "tests", "reuse_test", "disable_reuse_test", "debug", "base",
    "failed", "simulate_gpus", "dry_run", "emit", "out", "high_priority",
];

pub fn run(mut args: Args) -> Result<u8> {
    let project = Project::find()?;
    if args.lifeline {
        std::thread::spawn(|| {
            if std::io::copy(&mut std::io::stdin(), &mut std::io::sink())
                .is_ok_and(|count| count > 0)
            {
                signal_hook::low_level::raise(libc::SIGTERM).ok();
            }
        });
    }
    if let Some(path) = &args.resume {
        let path = &crate::results::folder::earlier_pipeline(&project, path)?;
        let (folder, mut pipeline) = (
            Folder::open(path)?,
            read_pipeline(&RunFolder(path).pipeline())?,
        );
        executor::resume::require_same_code(&project, &mut pipeline)?;
        pipeline.fail_fast &= !args.flags.disable_fail_fast;
        return drive(&project, &args, &folder, pipeline);
    }
    let failed = args
        .failed
        .as_deref()
        .map(|given| red_stages(&crate::results::folder::earlier_pipeline(&project, given)?));
    let failed = failed.transpose()?.unwrap_or_default();
    if !failed.is_empty() && args.flags.stage_list.is_empty() {
        args.flags.stage_list = vec![Names(failed.keys().cloned().collect())];
    }
    let changed = args
        .base
        .as_deref()
        .map(|base| git::changed(&project.root, base))
        .transpose()?;
    let mut choice = choose(&project.config, &args.flags, &changed.unwrap_or_default())?;
    choice
        .warnings
        .iter()
        .for_each(|warning| say(&format!("warning: {}", one_line(warning))));
    choice
        .stages
        .retain(|chosen| failed.is_empty() || failed.contains_key(&chosen.stage.name));
    if args.flags.debug && !args.dry_run {
        return debug(&project, &args, &choice);
    }
    let mut pipeline = begin(&project, &args, &choice);
    let claim = (!args.dry_run)
        .then(|| crate::results::folder::claim(&project, args.out.as_deref()))
        .transpose()?;
    let stages = choice.stages.iter().map(|chosen| chosen.stage.name.clone());
    let folder = claim
        .map(|claim| Folder::create(claim, stages))
        .transpose()?;
    let (reuse, tests) = (
        reuse(&project, &args.flags, &pipeline, &choice),
        &args.flags.tests,
    );
    let planning = Planning {
        project: &project,
        pipeline: &pipeline,
        reuse,
        tests,
        failed: &failed,
        stores_durations: args.store_durations,
        runs_here: args.executor == Kind::Local && args.emit.is_none(),
        folder: folder.as_ref(),
    };
    let outlines = match &folder {
        Some(folder) => folder
            .claim
            .commit_unless_refused(planning.plan(&choice.stages))?,
        None => planning.plan(&choice.stages)?,
    };
    pipeline.stages = outlines.iter().map(|one| one.stage.clone()).collect();
    pipeline.details = outlines
        .iter()
        .map(|one| (one.stage.clone(), one.row.clone()))
        .collect();
    pipeline.gpu_minutes = rounded(
        outlines
            .iter()
            .fold(0.0, |sum, one| sum + one.row.gpu_minutes),
    );
    if args.dry_run || args.emit.is_some() {
        github::summarise(|_| {
            markdown::heading(&pipeline) + &markdown::block(&overview(&pipeline))
        });
    }
    let Some(folder) = folder else {
        if args.json {
            print_json(&pipeline)
        } else {
            print(&overview(&pipeline))
        }?;
        return Ok(exit::GREEN);
    };
    say(overview(&pipeline).trim_end());
    folder.save(&pipeline)?;
    match args.emit {
        Some(System::Github) => {
            say(&format!("plans: {}", folder.path().display()));
            print(&(matrix::github(&cells(&outlines))? + "\n")).map(|()| exit::GREEN)
        }
        None => drive(&project, &args, &folder, pipeline),
    }
}

fn begin(project: &Project, args: &Args, choice: &Choice) -> Pipeline {
    let (now, checkout) = (jiff::Timestamp::now(), git::checkout(&project.root));
    let unique = hash(&(
        now.as_nanosecond().to_string(),
        std::process::id(),
        &project.root,
    ));
    let untracked = git::untracked(&project.root);
    let untracked =
        untracked.map(|path| format!("git neither tracks nor ignores {}", one_line(&path)));
    let is_dirty = checkout.as_ref().is_some_and(|checkout| checkout.dirty);
    let why_unclean =
        untracked.or_else(|| is_dirty.then(|| "files differ from the commit".to_owned()));
    if let Some(why) = why_unclean
        .as_ref()
        .filter(|_| !args.flags.disable_reuse_test)
    {
        say(&format!("no pass is reused or kept for reuse: {why}"));
    }
    Pipeline {
        version: VERSION,
        id: format!("{}-{}", now.strftime("%Y%m%d-%H%M%S"), &unique[..6]),
        started: now.to_string(),
        changes: checkout
            .is_some()
            .then(|| git::hash_of_changes(&project.root)),
        commit: checkout.map(|checkout| checkout.commit),
        dirty: why_unclean.is_some(),
        partial: !choice.left_out.is_empty()
            || !args.flags.tests.is_empty()
            || args.failed.is_some()
            || args.flags.skip_test,
        degraded: args.simulate_gpus.is_some() && !choice.stages.is_empty(),
        fail_fast: !args.flags.disable_fail_fast,
        left_out: choice.left_out.clone(),
        setting: Setting {
            executor: args.executor,
            simulate_gpus: args.simulate_gpus.as_ref().map(Simulated::to_string),
            seed: state::seed(),
            high_priority: args.flags.high_priority,
        },
        ..Pipeline::default()
    }
}

fn reuse(project: &Project, flags: &Flags, pipeline: &Pipeline, choice: &Choice) -> Reuse {
    let Some(id) = flags.reuse_test.clone().flatten() else {
        return if flags.disable_reuse_test {
            Reuse::None
        } else {
            Reuse::All
        };
    };
    let commit = pipeline.commit.as_deref().unwrap_or_default();
    let mut proofs = choice
        .stages
        .iter()
        .flat_map(|chosen| project.proofs(commit, &chosen.stage.name));
    if !proofs.any(|proof| proof.pipeline == id) {
        say(&format!(
            "nothing is reused: no pipeline {} ran these stages at this commit",
            one_line(&id)
        ));
    }
    Reuse::Of(id)
}

/// The stages of an earlier pipeline that have red tests, each narrowed to those.
fn red_stages(folder: &Path) -> Result<BTreeMap<String, Narrowing>> {
    let earlier = read_pipeline(&RunFolder(folder).pipeline())?;
    let red = earlier
        .details
        .iter()
        .filter(|(_, row)| row.totals.keys().any(|outcome| outcome.is_red()));
    let narrowed =
        red.map(|(stage, _)| Ok((stage.clone(), red_tests(&read_report(&folder.join(stage))?))));
    let stages: BTreeMap<_, _> = narrowed.collect::<Result<_>>()?;
    if stages.is_empty() {
        return Err(Error::input(format!(
            "--failed: the pipeline in {} has no red test",
            folder.display()
        )));
    }
    Ok(stages)
}

fn cells(outlines: &[Outline]) -> Vec<Cell> {
    let cell = |one: &Outline, &(part, gpus)| Cell {
        stage: one.stage.clone(),
        part,
        gpu: one.row.gpu.clone(),
        gpus,
    };
    outlines
        .iter()
        .flat_map(|one| one.parts.iter().map(move |part| cell(one, part)))
        .collect()
}

fn drive(project: &Project, args: &Args, folder: &Folder, mut pipeline: Pipeline) -> Result<u8> {
    let most_at_once =
        args.jobs
            .map(NonZeroUsize::get)
            .unwrap_or(match pipeline.setting.executor {
                Kind::Local => local_jobs(&pipeline),
                Kind::Slurm => usize::MAX,
            });
    crate::results::folder::make_latest_pipeline(project, folder.path());
    Driver::new(
        project,
        folder,
        &mut pipeline,
        Console::new(args.flags.detailed_log),
    )
    .drive(most_at_once)?;
    for stage in &pipeline.stages {
        let report = read_report(&folder.stage(stage))?;
        remember(project, &report);
        if args.store_durations {
            durations::store(
                project,
                &folder.plan(stage)?,
                &folder.journals(stage, None)?,
                &report,
            )?;
        }
    }
    github::publish_pipeline(Some(project), &pipeline, folder.path());
    show(&pipeline, folder.path(), args.json)
}

/// Leases hold GPU stages back. This only keeps a long pipeline from starting all its stages at once.
fn local_jobs(pipeline: &Pipeline) -> usize {
    let simulated = pipeline
        .setting
        .simulate_gpus
        .as_deref()
        .and_then(|gpus| gpus.parse::<Simulated>().ok());
    let gpus = crate::host::gpu::Inventory::probe(simulated.as_ref())
        .map_or(0, |found| found.devices().len());
    std::thread::available_parallelism()
        .map_or(1, usize::from)
        .max(gpus)
        .max(4)
}

pub fn show(pipeline: &Pipeline, folder: &Path, json: bool) -> Result<u8> {
    if pipeline
        .details
        .values()
        .any(|row| row.stopped == Some(Stop::GlobalTimeout))
    {
        streams::stop_waiting_for_readers();
    }
    let text = summary(pipeline, folder);
    let printed = if json {
        print_json(pipeline).map(|()| say(text.trim_end()))
    } else {
        print(&text)
    };
    // After a hang-up there is no terminal to print to, and the verdict still stands.
    printed.or_else(|error| {
        if pipeline.exit_code() == exit::GREEN {
            Err(error)
        } else {
            Ok(())
        }
    })?;
    Ok(pipeline.exit_code())
}

fn debug(project: &Project, args: &Args, choice: &Choice) -> Result<u8> {
    let stage: &Stage = match &choice.stages[..] {
        [first, others @ ..]
            if others
                .iter()
                .all(|other| other.stage.base == first.stage.base) =>
        {
            &first.stage
        }
        _ => {
            return Err(Error::input(
                "--debug needs exactly one stage in --stage-list",
            ));
        }
    };
    let simulate_gpus = args.simulate_gpus.as_ref().map(Simulated::to_string);
    if args.executor == Kind::Slurm {
        let srun = executor::interactive(&project.config.slurm, stage, args.flags.high_priority);
        let mut command = std::process::Command::new(&srun[0]);
        command
            .args(&srun[1..])
            .arg(binary::for_others(&project.state_dir()?)?);
        command.args(["pipeline", "--debug", "--stage-list", &stage.name]);
        command.args(simulate_gpus.map(|gpus| format!("--simulate-gpus={gpus}")));
        streams::drain();
        return Err(command.exec()).or_machine(|| "run srun");
    }
    let stage = if choice.stages.len() > 1 {
        project.stage(Some(&stage.base))?
    } else {
        stage.clone()
    };
    let session = Session::new(
        project,
        stage,
        Settings {
            seed: state::seed(),
            simulate_gpus,
            ..Settings::default()
        },
    )?;
    let claim = crate::results::folder::claim(project, args.out.as_deref())?;
    Ok(
        match claim.commit_unless_refused(session.shell(&claim.path))? {
            Exit::Code(code) => code as u8,
            Exit::Signal(number) => exit::signal(number),
            _ => exit::RED,
        },
    )
}
