//! Decides, by their names, which of a profiler's files to keep and where to put them.
//!
//! A stage in this file is the model's prefill or decode phase, not a stage of CI.

use std::sync::LazyLock;

use regex::Regex;

use super::request::is_by_stage;
use crate::project::config::profiler::{ModelStage, Profiler};

/// The longest name of a test's folder. It leaves room for a suffix such as `+2` within the 255
/// bytes that a file name may have.
const MAX_FOLDER_NAME_LENGTH: usize = 150;

/// Finds the number of the data-parallel replica in a file name. SGLang writes it as `-DP-1`, and
/// vLLM as `dp1_`.
static REPLICA_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)(?:^|[-_])dp-?([0-9]+)").expect("a valid pattern"));

/// The result of [`select`].
#[derive(Debug, PartialEq)]
pub struct Selection<'n> {
    pub kept: Vec<KeptFile<'n>>,
    /// A trace that was asked for but not written, such as "decode trace".
    pub missing: Option<String>,
}

/// A file that belongs in the profile.
#[derive(Debug, PartialEq)]
pub struct KeptFile<'n> {
    /// The name of the folder for the replica that wrote the file, such as `replica0`.
    pub replica: String,
    pub name: &'n str,
}

/// Chooses the files to keep. SGLang records both stages whichever were asked for, so the traces of
/// the other stage are dropped here.
pub fn select<'n>(profiler: &Profiler, names: &'n [String]) -> Selection<'n> {
    // An empty list means that all traces are wanted.
    let wanted_stages: &[ModelStage] = if is_by_stage(profiler) {
        &profiler.stages
    } else {
        &[]
    };

    let mut kept = Vec::new();
    let mut kept_stages = Vec::new();
    for name in names {
        if is_model_trace(name) {
            let stage = stage_of_trace(name, names);
            if !wanted_stages.is_empty() && !wanted_stages.contains(&stage) {
                continue;
            }
            kept_stages.push(stage);
        }
        kept.push(KeptFile {
            replica: replica_folder(name),
            name,
        });
    }
    Selection {
        kept,
        missing: missing_trace(wanted_stages, &kept_stages),
    }
}

/// Names the first trace that is missing. `kept_stages` has the stage of each trace that is kept.
fn missing_trace(wanted_stages: &[ModelStage], kept_stages: &[ModelStage]) -> Option<String> {
    for stage in wanted_stages {
        if !kept_stages.contains(stage) {
            return Some(format!("{} trace", stage.name()));
        }
    }
    if kept_stages.is_empty() {
        return Some("trace".to_owned());
    }
    None
}

/// vLLM also writes a table, and a trace of its front end, which shows nothing of the model.
fn is_model_trace(name: &str) -> bool {
    name.contains(".trace.json") && !name.contains(".async_llm.")
}

fn stage_of_trace(name: &str, all_names: &[String]) -> ModelStage {
    if let Some(stage) = stage_in_name(name) {
        return stage;
    }
    // The name has no stage if stopping the profiler cut that stage short. The prefill trace is
    // written when decode begins, so if this replica has one, the unnamed trace is of decode.
    let replica = replica_folder(name);
    let replica_has_prefill_trace = all_names.iter().any(|other| {
        stage_in_name(other) == Some(ModelStage::Prefill) && replica_folder(other) == replica
    });
    if replica_has_prefill_trace {
        ModelStage::Decode
    } else {
        ModelStage::Prefill
    }
}

fn stage_in_name(name: &str) -> Option<ModelStage> {
    name.to_lowercase()
        .split(['-', '.'])
        .find_map(|word| match word {
            "prefill" | "extend" => Some(ModelStage::Prefill),
            "decode" => Some(ModelStage::Decode),
            _ => None,
        })
}

fn replica_folder(file_name: &str) -> String {
    match REPLICA_NUMBER.captures(file_name) {
        Some(captures) => format!("replica{}", &captures[1]),
        None => "replica0".to_owned(),
    }
}

/// Turns a test's id into the name of a folder that is not hidden, and that shells and artifact
/// stores accept without escaping. A long name keeps its end.
pub fn folder_name(test: &str) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.';
    let segments: Vec<&str> = test
        .split(|c| !is_allowed(c))
        .filter(|segment| !segment.is_empty())
        .collect();
    let full_name = segments.join("-");

    let excess_length = full_name.len().saturating_sub(MAX_FOLDER_NAME_LENGTH);
    let name = full_name[excess_length..].trim_start_matches(['.', '-']);
    if name.is_empty() {
        "test".to_owned()
    } else {
        name.to_owned()
    }
}
