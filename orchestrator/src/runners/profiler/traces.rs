//! Sorts the files that a profiler wrote, by their names.

use std::sync::LazyLock;

use regex::Regex;

use super::request::is_by_stage;
use crate::project::config::profiler::{ModelStage, Profiler};

/// It leaves room for a count within a file name's 255 bytes.
const LONGEST_NAME: usize = 150;

/// SGLang writes `-DP-1`, and vLLM `dp1_`.
static REPLICA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)(?:^|[-_])dp-?([0-9]+)").expect("a valid pattern"));

#[derive(Debug, PartialEq)]
pub struct Sorted<'n> {
    /// Each file to keep, after the folder of its replica.
    pub kept: Vec<(String, &'n str)>,
    /// What was asked for and is not there, such as "decode trace".
    pub missing: Option<String>,
}

/// SGLang records both stages whichever were asked for, so the others are dropped here.
pub fn sort<'n>(profiler: &Profiler, names: &'n [String]) -> Sorted<'n> {
    let wanted = if is_by_stage(profiler) {
        &profiler.stages[..]
    } else {
        &[]
    };
    // A stage that the stop cuts short has no name. Prefill's trace is written as decode begins.
    let stage = |name: &str| {
        let is_prefill = |other: &String| {
            replica(other) == replica(name) && named(other) == Some(ModelStage::Prefill)
        };
        named(name).unwrap_or(if names.iter().any(is_prefill) {
            ModelStage::Decode
        } else {
            ModelStage::Prefill
        })
    };
    let keeps =
        |name: &&String| wanted.is_empty() || !is_trace(name) || wanted.contains(&stage(name));
    let kept: Vec<_> = names
        .iter()
        .filter(keeps)
        .map(|name| (replica(name), name.as_str()))
        .collect();
    let traces = || {
        kept.iter()
            .map(|&(_, name)| name)
            .filter(|name| is_trace(name))
    };
    let missing = match wanted
        .iter()
        .find(|&&one| !traces().any(|name| stage(name) == one))
    {
        Some(stage) => Some(format!("{} trace", stage.name())),
        None => traces().next().is_none().then(|| "trace".to_owned()),
    };
    Sorted { kept, missing }
}

/// vLLM also writes a table, and a trace of its front end, which shows nothing of the model.
fn is_trace(name: &str) -> bool {
    name.contains(".trace.json") && !name.contains(".async_llm.")
}

fn replica(name: &str) -> String {
    format!(
        "replica{}",
        REPLICA
            .captures(name)
            .as_ref()
            .map_or("0", |found| &found[1])
    )
}

fn named(name: &str) -> Option<ModelStage> {
    name.to_lowercase()
        .split(['-', '.'])
        .find_map(|word| match word {
            "prefill" | "extend" => Some(ModelStage::Prefill),
            "decode" => Some(ModelStage::Decode),
            _ => None,
        })
}

/// A test's id as the name of a folder that is not hidden, and that a shell and an artifact store take as it is.
pub fn folder_name(test: &str) -> String {
    let words =
        test.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_.".contains(letter));
    let name = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    let name = name[name.len().saturating_sub(LONGEST_NAME)..].trim_start_matches(['.', '-']);
    if name.is_empty() {
        "test".to_owned()
    } else {
        name.to_owned()
    }
}
