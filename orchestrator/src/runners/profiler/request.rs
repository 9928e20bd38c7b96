//! A profiler's settings in SGLang's and vLLM's own terms.

use std::num::NonZeroU32;
use std::path::Path;

use serde_json::json;

use crate::project::config::profiler::{Content, Profiler, ProfilerApi};

/// SGLang cannot profile by stage without a count.
const STEPS_BY_STAGE: u32 = 5;

/// What a server's command gains.
#[derive(Debug, Default, PartialEq)]
pub struct Launch {
    pub args: Vec<String>,
    pub env: Vec<(&'static str, String)>,
}

fn asks_for_stages(profiler: &Profiler) -> bool {
    profiler.by_stage || !profiler.stages.is_empty()
}

pub fn is_by_stage(profiler: &Profiler) -> bool {
    profiler.api == ProfilerApi::Sglang && asks_for_stages(profiler)
}

/// What the settings ask for and this server cannot give.
pub fn warning(profiler: &Profiler) -> Option<&'static str> {
    match profiler.api {
        ProfilerApi::Sglang if profiler.contents.contains(&Content::Memory) => {
            Some("SGLang's traces cannot hold `memory`, so it is left out")
        }
        ProfilerApi::Vllm if asks_for_stages(profiler) => {
            Some("vLLM cannot profile by stage, so its traces hold both prefill and decode")
        }
        _ => None,
    }
}

/// The server is to write into `inbox`.
pub fn launch(profiler: &Profiler, inbox: &Path) -> Launch {
    if profiler.api == ProfilerApi::Sglang {
        // Its second profiler answers /stop_profile with an exception in the scheduler.
        return Launch {
            env: vec![("SGLANG_PROFILE_V2", "0".into())],
            ..Launch::default()
        };
    }
    let (has, inbox) = (
        |content| profiler.contents.contains(&content),
        inbox.to_string_lossy(),
    );
    let switch = |content| u8::from(has(content)).to_string();
    let mut env = vec![
        ("VLLM_TORCH_PROFILER_DIR", inbox.to_string()),
        ("VLLM_TORCH_PROFILER_WITH_STACK", switch(Content::Stack)),
        ("VLLM_TORCH_PROFILER_RECORD_SHAPES", switch(Content::Shapes)),
        (
            "VLLM_TORCH_PROFILER_WITH_PROFILE_MEMORY",
            switch(Content::Memory),
        ),
    ];
    let mut config = json!({
        "profiler": "torch",
        "torch_profiler_dir": inbox,
        "torch_profiler_with_stack": has(Content::Stack),
        "torch_profiler_record_shapes": has(Content::Shapes),
        "torch_profiler_with_memory": has(Content::Memory),
    });
    if let Some(steps) = profiler.steps {
        // The front end counts no steps, and would record the whole test.
        (config["max_iterations"], config["ignore_frontend"]) = (json!(steps), json!(true));
        env.push(("VLLM_PROFILER_MAX_ITERS", steps.to_string()));
    }
    // A vLLM that has the flag warns of the variables, and under `--fail-on-environ-validation` does not start.
    if profiler.config_flag == Some(false) {
        return Launch {
            env,
            ..Launch::default()
        };
    }
    Launch {
        args: vec!["--profiler-config".into(), config.to_string()],
        ..Launch::default()
    }
}

/// The body of `/start_profile`. vLLM takes none.
pub fn start_body(profiler: &Profiler, inbox: &Path) -> String {
    if profiler.api == ProfilerApi::Vllm {
        return String::new();
    }
    // Stack and shapes are on unless they are sent as false.
    let mut body = json!({
        "output_dir": inbox.to_string_lossy(),
        "profile_id": "profile",
        "with_stack": profiler.contents.contains(&Content::Stack),
        "record_shapes": profiler.contents.contains(&Content::Shapes),
        "profile_by_stage": is_by_stage(profiler),
    });
    if let Some(steps) = profiler
        .steps
        .map(NonZeroU32::get)
        .or(is_by_stage(profiler).then_some(STEPS_BY_STAGE))
    {
        body["num_steps"] = json!(steps);
    }
    if !profiler.stages.is_empty() {
        body["profile_stages"] = json!(profiler.stages);
    }
    body.to_string()
}
