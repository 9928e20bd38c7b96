//! Builds the options with which `sbatch` and `srun` ask for a node that suits a stage.

use crate::project::config;
use crate::project::config::stage::Stage;

/// The start of a command line that runs a program on a node with the stage's GPUs, attached to
/// the caller's terminal.
pub fn srun_command(config: &config::Slurm, stage: &Stage, high_priority: bool) -> Vec<String> {
    let mut argv = vec!["srun".to_owned(), "--pty".to_owned()];
    argv.extend(resource_args(config, stage, stage.gpus(), high_priority));
    argv.extend_from_slice(&config.wrapper);
    argv
}

/// The options that ask for one node with `gpus` GPUs, including those from the project file.
pub fn resource_args(
    config: &config::Slurm,
    stage: &Stage,
    gpus: u32,
    high_priority: bool,
) -> Vec<String> {
    let mut args = vec!["--nodes=1".to_owned(), "--ntasks=1".to_owned()];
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
        args.push(gres_arg(&user_args, &gpu_resource(config, stage, gpus)));
    }
    args
}

/// The GPUs as a generic resource: `gpu:TYPE:COUNT`, or `gpu:COUNT` if any type will do.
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
