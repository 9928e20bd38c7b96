//! Builds the options with which `sbatch` and `srun` ask for the nodes that suit a stage.

use crate::host::nodes::allocation::is_srun;
use crate::project::config;
use crate::project::config::Config;
use crate::project::config::stage::Stage;

/// The options that make `srun` start one task, on the first node, and leave room for more steps.
const ONE_TASK: [&str; 5] = [
    "--nodes=1",
    "--ntasks=1",
    "--ntasks-per-node=1",
    "--relative=0",
    "--overlap",
];

/// The start of a command line that runs a program on the first of the stage's nodes, attached to
/// the caller's terminal.
pub fn srun_command(project: &Config, stage: &Stage, high_priority: bool) -> Vec<String> {
    let resources = resource_args(project, stage, stage.gpus(), high_priority);
    let mut argv = Vec::new();
    if has_several_tasks(project, stage, stage.gpus()) {
        argv.push("salloc".to_owned());
        argv.extend(resources);
        argv.extend(["srun", "--pty"].map(String::from));
        argv.extend(ONE_TASK.map(String::from));
    } else {
        argv.extend(["srun", "--pty"].map(String::from));
        argv.extend(resources);
    }
    argv.extend(job_wrapper(project, stage, stage.gpus()));
    argv
}

/// The command in front of a job's ci-run. An `srun` there must not start a ci-run for each task.
pub fn job_wrapper(project: &Config, stage: &Stage, gpus: u32) -> Vec<String> {
    let mut wrapper = project.slurm.wrapper.clone();
    if is_srun(&wrapper) && has_several_tasks(project, stage, gpus) {
        wrapper.splice(1..1, ONE_TASK.map(String::from));
    }
    wrapper
}

fn has_several_tasks(project: &Config, stage: &Stage, gpus: u32) -> bool {
    stage.nodes() > 1 || tasks_per_node(project, stage, gpus) > 1
}

/// How many tasks a suite's `srun` may start on each node. Slurm refuses a step with more.
fn tasks_per_node(project: &Config, stage: &Stage, gpus: u32) -> u32 {
    let mut tasks = 1;
    for suite in project.suites.values() {
        if let Some(ranks) = stage.ranks_of(suite) {
            tasks = tasks.max(ranks.count(gpus, stage.nodes()));
        }
        // A launcher may have a task for each GPU, of which only some run the tests.
        let wrapper = stage.wrapper_of(suite);
        if is_srun(wrapper) || (stage.nodes() > 1 && !wrapper.is_empty()) {
            tasks = tasks.max(gpus);
        }
    }
    tasks.div_ceil(stage.nodes())
}

/// The options that ask for the stage's nodes with `gpus` GPUs in all, including those from the
/// project file.
pub fn resource_args(
    project: &Config,
    stage: &Stage,
    gpus: u32,
    high_priority: bool,
) -> Vec<String> {
    let config = &project.slurm;
    let nodes = stage.nodes();
    let tasks_per_node = tasks_per_node(project, stage, gpus);
    let mut args = vec![
        format!("--nodes={nodes}"),
        format!("--ntasks={}", nodes * tasks_per_node),
    ];
    if nodes > 1 {
        args.push(format!("--ntasks-per-node={tasks_per_node}"));
    }
    if let Some(partition) = &config.partition {
        args.push(format!("--partition={partition}"));
    }
    if let Some(account) = &config.account {
        args.push(format!("--account={account}"));
    }
    if let Some(time) = config.time {
        let minutes = time.0.as_secs().div_ceil(60);
        args.push(format!("--time={minutes}"));
    }

    let mut user_args = config.args.clone();
    if high_priority {
        user_args.extend_from_slice(&config.high_priority_args);
    }
    args.extend_from_slice(&user_args);
    if gpus > 0 && !user_asks_for_gpus(&user_args) {
        args.push(gres_arg(
            &user_args,
            &gpu_resource(config, stage, gpus.div_ceil(nodes)),
        ));
    }
    args
}

/// The GPUs of one node as a generic resource: `gpu:TYPE:COUNT`, or `gpu:COUNT` if any type will do.
fn gpu_resource(config: &config::Slurm, stage: &Stage, gpus: u32) -> String {
    let gpu_type = match &stage.config.gpu {
        Some(gpu) => match config.gpu_types.get(gpu) {
            Some(slurm_name) => slurm_name.clone(),
            None => gpu.to_lowercase(),
        },
        None => String::new(),
    };
    if gpu_type.is_empty() {
        format!("gpu:{gpus}")
    } else {
        format!("gpu:{gpu_type}:{gpus}")
    }
}

/// Slurm keeps only the last `--gres`, so ours repeats the other resources that the user asks for,
/// such as local disk.
fn gres_arg(user_args: &[String], gpu_resource: &str) -> String {
    let mut resources: Vec<&str> = last_gres_value(user_args)
        .split(',')
        .filter(|resource| !matches!(*resource, "" | "none"))
        .collect();
    resources.push(gpu_resource);
    format!("--gres={}", resources.join(","))
}

/// The value of the last `--gres VALUE` or `--gres=VALUE`, which is empty if there is none.
fn last_gres_value(args: &[String]) -> &str {
    for (index, arg) in args.iter().enumerate().rev() {
        if let Some(value) = arg.strip_prefix("--gres=") {
            return value;
        }
        if arg == "--gres"
            && let Some(value) = args.get(index + 1)
        {
            return value;
        }
    }
    ""
}

/// Whether the user's options or environment variables already ask for GPUs.
///
/// Slurm refuses `--gres` beside its other ways to ask for GPUs, or adds the two requests up, so
/// the user's request replaces ours.
fn user_asks_for_gpus(user_args: &[String]) -> bool {
    let in_gres = last_gres_value(user_args)
        .split(',')
        .any(|resource| resource.split(':').next() == Some("gpu"));
    let in_other_option = user_args
        .iter()
        .any(|arg| arg.starts_with("--gpus") || arg.starts_with("-G") || arg.contains("gres/gpu"));
    let in_environment =
        std::env::vars_os().any(|(name, _)| name.to_string_lossy().starts_with("SBATCH_GPUS"));
    in_gres || in_other_option || in_environment
}
