//! Translates a profiler's settings into the flags, variables and requests of SGLang and vLLM.

use std::path::Path;

use serde_json::json;

use crate::project::config::profiler::{Content, Profiler, ProfilerApi};

/// SGLang cannot profile by stage without a number of steps, so this one is sent if none is set.
const DEFAULT_STEPS_BY_STAGE: u32 = 5;

/// The arguments and environment variables that profiling adds to a server's command.
#[derive(Debug, Default, PartialEq)]
pub struct LaunchAdditions {
    pub args: Vec<String>,
    pub env: Vec<(&'static str, String)>,
}

fn asks_for_stages(profiler: &Profiler) -> bool {
    profiler.by_stage || !profiler.stages.is_empty()
}

fn asks_for(profiler: &Profiler, content: Content) -> bool {
    profiler.contents.contains(&content)
}

/// Whether the server will write separate traces for prefill and decode. Only SGLang can.
pub fn is_by_stage(profiler: &Profiler) -> bool {
    profiler.api == ProfilerApi::Sglang && asks_for_stages(profiler)
}

/// A warning for the user, if the settings ask for something that this server cannot record.
pub fn warning(profiler: &Profiler) -> Option<&'static str> {
    match profiler.api {
        ProfilerApi::Sglang if asks_for(profiler, Content::Memory) => {
            Some("SGLang's traces cannot hold `memory`, so it is left out")
        }
        ProfilerApi::Vllm if asks_for_stages(profiler) => {
            Some("vLLM cannot profile by stage, so its traces hold both prefill and decode")
        }
        _ => None,
    }
}

/// The additions that prepare a server to write profiles into `output_folder`.
pub fn launch_additions(profiler: &Profiler, output_folder: &Path) -> LaunchAdditions {
    let output_folder = output_folder.to_string_lossy();
    let mut additions = LaunchAdditions::default();
    if profiler.api == ProfilerApi::Sglang {
        // With version 2 of SGLang's profiler, /stop_profile raises an exception in the scheduler.
        additions.env.push(("SGLANG_PROFILE_V2", "0".into()));
    } else if profiler.config_flag == Some(false) {
        additions.env = vllm_variables(profiler, &output_folder);
    } else {
        // A vLLM that has this flag must not get the variables too. It warns about them, and with
        // `--fail-on-environ-validation` it does not start.
        let config = vllm_config(profiler, &output_folder);
        additions.args = vec!["--profiler-config".into(), config];
    }
    additions
}

/// The JSON value of vLLM's `--profiler-config`.
fn vllm_config(profiler: &Profiler, output_folder: &str) -> String {
    let mut config = json!({
        "profiler": "torch",
        "torch_profiler_dir": output_folder,
        "torch_profiler_with_stack": asks_for(profiler, Content::Stack),
        "torch_profiler_record_shapes": asks_for(profiler, Content::Shapes),
        "torch_profiler_with_memory": asks_for(profiler, Content::Memory),
    });
    if let Some(steps) = profiler.steps {
        config["max_iterations"] = json!(steps);
        // vLLM's front end counts no steps, so it would record the whole test.
        config["ignore_frontend"] = json!(true);
    }
    config.to_string()
}

/// The environment variables for a vLLM that is too old to have `--profiler-config`.
fn vllm_variables(profiler: &Profiler, output_folder: &str) -> Vec<(&'static str, String)> {
    let one_or_zero = |content| u8::from(asks_for(profiler, content)).to_string();
    let mut variables = vec![
        ("VLLM_TORCH_PROFILER_DIR", output_folder.to_owned()),
        (
            "VLLM_TORCH_PROFILER_WITH_STACK",
            one_or_zero(Content::Stack),
        ),
        (
            "VLLM_TORCH_PROFILER_RECORD_SHAPES",
            one_or_zero(Content::Shapes),
        ),
        (
            "VLLM_TORCH_PROFILER_WITH_PROFILE_MEMORY",
            one_or_zero(Content::Memory),
        ),
    ];
    if let Some(steps) = profiler.steps {
        variables.push(("VLLM_PROFILER_MAX_ITERS", steps.to_string()));
    }
    variables
}

/// The body of the request to `/start_profile`. It is empty for vLLM, which takes none.
pub fn start_body(profiler: &Profiler, output_folder: &Path) -> String {
    if profiler.api == ProfilerApi::Vllm {
        return String::new();
    }
    // SGLang records stacks and shapes unless it is explicitly sent false for them.
    let mut body = json!({
        "output_dir": output_folder.to_string_lossy(),
        "profile_id": "profile",
        "with_stack": asks_for(profiler, Content::Stack),
        "record_shapes": asks_for(profiler, Content::Shapes),
        "profile_by_stage": is_by_stage(profiler),
    });
    if let Some(steps) = profiler.steps {
        body["num_steps"] = json!(steps);
    } else if is_by_stage(profiler) {
        body["num_steps"] = json!(DEFAULT_STEPS_BY_STAGE);
    }
    if !profiler.stages.is_empty() {
        body["profile_stages"] = json!(profiler.stages);
    }
    body.to_string()
}
