//! Writes the pieces of YAML that all layouts share. A serialiser will not do, because it cannot
//! write comments.

use super::inspection::MaskSetter;
use super::proposed_stage::ProposedStage;
use crate::project::config::Ranks;
use crate::project::config::stage::{StageConfig, When};

/// The YAML anchor of a wrapper that holds a script. A draft has at most one such wrapper.
const SCRIPT_ANCHOR: &str = "launch";

/// The body of the `stages` section. Each stage has one line, except for the first whose wrapper
/// holds a script. That one spells the script out, and later stages refer to it.
pub fn stage_lines(stages: &[ProposedStage]) -> String {
    let mut text = String::new();
    let mut is_script_written = false;
    for stage in stages {
        let name = scalar(&stage.name);
        let comment = match &stage.comment {
            Some(comment) => format!(" # {comment}"),
            None => String::new(),
        };
        let mut settings = stage_settings(&stage.config);
        match &stage.config.wrapper {
            Some(wrapper) if !has_script(wrapper) => settings.add("wrapper", &flow_list(wrapper)),
            Some(_) if is_script_written => settings.add("wrapper", &format!("*{SCRIPT_ANCHOR}")),
            Some(wrapper) => {
                text += &format!("  {name}:{comment}\n");
                text += &settings_with_script(settings, wrapper);
                is_script_written = true;
                continue;
            }
            None => {}
        }
        text += &format!("  {name}: {}{comment}\n", settings.finish());
    }
    text
}

fn has_script(command: &[String]) -> bool {
    command.iter().any(|argument| argument.contains('\n'))
}

/// Writes each setting on a line of its own, since a flow map cannot hold a block of text.
fn settings_with_script(settings: FlowMap, wrapper: &[String]) -> String {
    let mut text = String::new();
    for pair in settings.pairs {
        text += &format!("    {pair}\n");
    }
    text += &format!("    wrapper: &{SCRIPT_ANCHOR}\n");
    for argument in wrapper {
        if argument.contains('\n') {
            text += "      - |\n";
            for line in argument.lines() {
                text += &format!("        {line}\n");
            }
        } else {
            text += &format!("      - {}\n", scalar(argument));
        }
    }
    text
}

/// The settings that differ from their defaults, apart from `wrapper`.
fn stage_settings(config: &StageConfig) -> FlowMap {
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
    if let Some(nodes) = config.nodes {
        settings.add("nodes", &nodes.to_string());
    }
    if let Some(Ranks::Exactly(ranks)) = config.ranks {
        settings.add("ranks", &ranks.to_string());
    }
    if let Some(timeout) = config.timeout {
        settings.add("timeout", &format!("{}m", timeout.0.as_secs() / 60));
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
    if !config.env.is_empty() {
        settings.add("env", &env_map(config));
    }
    if !config.facts.is_empty() {
        settings.add("facts", &facts_map(config));
    }
    settings
}

fn env_map(config: &StageConfig) -> String {
    let mut map = FlowMap::default();
    for (name, value) in &config.env {
        map.add(name, &scalar(value));
    }
    map.finish()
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
