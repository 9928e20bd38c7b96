//! Writes the pieces of YAML that all layouts share. A serialiser will not do, because it cannot
//! write comments.

use super::inspection::MaskSetter;
use super::proposed_stage::ProposedStage;
use crate::project::config::stage::{StageConfig, When};

/// The body of the `stages` section, with one line for each stage.
pub fn stage_lines(stages: &[ProposedStage]) -> String {
    let mut text = String::new();
    for stage in stages {
        text += &format!(
            "  {}: {}",
            scalar(&stage.name),
            stage_settings(&stage.config)
        );
        if let Some(comment) = &stage.comment {
            text += &format!(" # {comment}");
        }
        text.push('\n');
    }
    text
}

/// A flow map of the settings that differ from their defaults.
fn stage_settings(config: &StageConfig) -> String {
    let mut settings = FlowMap::default();
    if let Some(context) = &config.context {
        settings.add("context", &scalar(context));
    }
    if let Some(gpu) = &config.gpu {
        settings.add("gpu", &scalar(gpu));
    }
    if let Some(device) = &config.device {
        settings.add("device", &scalar(&device.to_string()));
    }
    let default_gpus = u32::from(config.gpu.is_some());
    if let Some(gpus) = config.gpus
        && gpus != default_gpus
    {
        settings.add("gpus", &gpus.to_string());
    }
    if config.when == When::PostMerge {
        settings.add("when", "post_merge");
    }
    if let Some(backend) = &config.backend {
        settings.add("backend", &scalar(backend));
    }
    if config.splits > 1 {
        settings.add("splits", &config.splits.to_string());
    }
    if config.on_demand {
        settings.add("on_demand", "true");
    }
    if !config.args.is_empty() {
        settings.add("args", &flow_list(&config.args));
    }
    if !config.suite_args.is_empty() {
        settings.add("suite_args", &suite_args_map(config));
    }
    if !config.facts.is_empty() {
        settings.add("facts", &facts_map(config));
    }
    settings.finish()
}

fn suite_args_map(config: &StageConfig) -> String {
    let mut map = FlowMap::default();
    for (suite, args) in &config.suite_args {
        map.add(suite, &flow_list(args));
    }
    map.finish()
}

fn facts_map(config: &StageConfig) -> String {
    let mut map = FlowMap::default();
    for (fact, value) in &config.facts {
        match value {
            Some(value) => map.add(fact, &scalar(value)),
            None => map.add(fact, "null"),
        }
    }
    map.finish()
}

/// The line with a suite's `python` key, or nothing if the command is the default.
pub fn python_line(command: &str) -> String {
    if command == "python3" {
        String::new()
    } else {
        format!("    python: {}\n", scalar(command))
    }
}

/// How a suite names the tests of a file.
#[derive(Clone, Copy)]
pub enum TestIds {
    /// `FILE::NAME`, as in a pytest suite.
    PerFunction,
    /// The file is one test, as in a script suite.
    PerFile,
}

/// A `needs` section that makes these tests run alone, or nothing if there are none.
pub fn needs_section(mask_setters: &[MaskSetter], test_ids: TestIds) -> String {
    if mask_setters.is_empty() {
        return String::new();
    }
    let mut text = String::from(
        "
needs:
  # These set a device mask of their own, so they could take a GPU that another part holds. \
    They run alone.
  - exclusive: true
    tests:
",
    );
    for setter in mask_setters {
        text += &format!("      - {}\n", scalar(&test_id_pattern(setter, test_ids)));
    }
    text
}

fn test_id_pattern(setter: &MaskSetter, test_ids: TestIds) -> String {
    match (setter, test_ids) {
        (MaskSetter::File(path), TestIds::PerFunction) => format!("{path}::*"),
        (MaskSetter::File(path), TestIds::PerFile) => path.clone(),
        (MaskSetter::Folder(path), _) => format!("{path}/*"),
        (MaskSetter::WholeSuite, _) => "*".to_owned(),
    }
}

/// Writes strings as `[a, b]`.
pub fn flow_list(items: &[impl AsRef<str>]) -> String {
    let items: Vec<_> = items.iter().map(|item| scalar(item.as_ref())).collect();
    format!("[{}]", items.join(", "))
}

/// Writes a map as `{a: 1, b: 2}`.
#[derive(Default)]
struct FlowMap {
    pairs: Vec<String>,
}

impl FlowMap {
    fn add(&mut self, key: &str, value_as_yaml: &str) {
        self.pairs.push(format!("{}: {value_as_yaml}", scalar(key)));
    }

    fn finish(self) -> String {
        format!("{{{}}}", self.pairs.join(", "))
    }
}

/// Writes a string, in quotes only if it needs them.
fn scalar(text: &str) -> String {
    let has_only_plain_characters = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./=+".contains(c));
    let has_special_meaning = ["", "-", "=", "null"].contains(&&*text.to_lowercase());
    if has_only_plain_characters && !has_special_meaning {
        text.to_owned()
    } else {
        // A JSON string is also a valid YAML string.
        serde_json::Value::from(text).to_string()
    }
}
