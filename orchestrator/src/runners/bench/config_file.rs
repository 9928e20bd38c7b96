//! Parses TensorRT-LLM's benchmark files: `server_configs`, each with its `client_configs`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::benchmark::{Benchmark, ProcessConfig};
use crate::error::Diagnostic;
use crate::project::syntax::source::{Source, fail_if_any};
use crate::project::syntax::yaml::{self, Node, Pair, Value};

type Keys = BTreeMap<String, String>;

/// The keys of a server config that are meant for the test harness, and so stay out of the server's
/// own config file.
const HARNESS_KEYS: [&str; 12] = [
    "name",
    "model_name",
    "client_configs",
    "server_env_var",
    "backend",
    "extra_llm_api_config_path",
    "gpus",
    "gpus_per_node",
    "mode",
    "match_mode",
    "concurrency",
    "disagg_run_type",
];

const SERVER_DEFAULTS: [(&str, &str); 1] = [("backend", "pytorch")];

const CLIENT_DEFAULTS: [(&str, &str); 3] = [
    ("random_range_ratio", "0"),
    ("backend", "openai"),
    ("streaming", "true"),
];

/// The top-level sections from which a server config inherits a key, each with that key.
const INHERITED_KEYS: [(&str, &str); 2] =
    [("metadata", "model_name"), ("hardware", "gpus_per_node")];

/// Whether a YAML file is meant to hold benchmarks. This works on a file that does not parse, too.
pub fn looks_like_benchmarks(text: &str) -> bool {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?im)^[^#\n]*\b(server|client)_configs["']? *:"#).expect("a valid expression")
    });
    KEY.is_match(text)
}

/// Returns the file's benchmarks in order, or all of its errors.
pub fn parse(source: &Source) -> Result<Vec<Benchmark>, Vec<Diagnostic>> {
    let mut errors = Vec::new();
    let root = yaml::parse(source, &mut errors)?;
    let mut parser = Parser {
        source,
        root: &root,
        errors,
    };
    let benchmarks = parser.benchmarks();
    fail_if_any(parser.errors)?;
    Ok(benchmarks)
}

/// Reads one file. It goes on after an error, so that all errors are reported together.
struct Parser<'a> {
    source: &'a Source<'a>,
    root: &'a Node,
    errors: Vec<Diagnostic>,
}

impl Parser<'_> {
    fn benchmarks(&mut self) -> Vec<Benchmark> {
        let mut benchmarks = Vec::new();
        for server_node in self.config_list(self.root, "server_configs") {
            let server = self.server_config(server_node);
            let server_options = server_options(server_node);
            for client_node in self.config_list(server_node, "client_configs") {
                let client = self.client_config(client_node);
                let name = format!("{}-{}", server.keys["name"], client.keys["name"]);
                self.check_name(&name, client_node.line, &benchmarks);
                benchmarks.push(Benchmark {
                    name,
                    server: server.clone(),
                    client,
                    server_options: server_options.clone(),
                });
            }
        }
        benchmarks
    }

    /// A benchmark's name becomes part of a test's id, so it must be unique and printable.
    fn check_name(&mut self, name: &str, line: u32, earlier: &[Benchmark]) {
        let is_taken = earlier.iter().any(|benchmark| benchmark.name == name);
        if is_taken || name.contains(char::is_control) {
            let message = format!("{name:?} cannot name one more benchmark");
            let help = "give each server, and each of its clients, its own `name` of one line";
            self.errors
                .push(self.source.error(line, message).help(help));
        }
    }

    /// The configs that `parent` lists under `key`. If that is no valid list, there are none.
    fn config_list<'n>(&mut self, parent: &'n Node, key: &str) -> &'n [Node] {
        let value = parent.get(key);
        if let Some(configs) = value.and_then(Node::list)
            && !configs.is_empty()
            && configs.iter().all(|config| config.map().is_some())
        {
            return configs;
        }
        let line = match value {
            Some(_) => parent.line_of(&[key]),
            None => parent.line,
        };
        let message = format!("expected `{key}`, a list of one or more maps");
        let help = "start each config with `- name: NAME`";
        self.errors
            .push(self.source.error(line, message).help(help));
        &[]
    }

    fn server_config(&mut self, node: &Node) -> ProcessConfig {
        let mut keys = keys_with_defaults(node, &SERVER_DEFAULTS);
        let env = self.environment(node, "server_env_var");
        for (section, key) in INHERITED_KEYS {
            let inherited = self.root.get(section).and_then(|section| section.get(key));
            if let Some(value) = inherited.and_then(Node::text) {
                keys.entry(key.into()).or_insert_with(|| value.into());
            }
        }
        let default_name = default_server_name(&keys);
        keys.entry("name".into()).or_insert(default_name);
        ProcessConfig { keys, env }
    }

    fn client_config(&mut self, node: &Node) -> ProcessConfig {
        let mut keys = keys_with_defaults(node, &CLIENT_DEFAULTS);
        let env = self.environment(node, "client_env_var");
        let concurrency = self.count(node, &mut keys, "concurrency", 1);
        let iterations = self.count(node, &mut keys, "iterations", 1);
        // These two are the input and output sequence lengths, in tokens.
        let isl = self.count(node, &mut keys, "isl", 1024);
        let osl = self.count(node, &mut keys, "osl", 1024);

        let prompts = u64::from(concurrency) * u64::from(iterations);
        keys.insert("prompts".into(), prompts.to_string());
        let default_name = format!("con{concurrency}_iter{iterations}_isl{isl}_osl{osl}");
        keys.entry("name".into()).or_insert(default_name);
        ProcessConfig { keys, env }
    }

    /// Reads a key that must be a positive whole number. If it is absent, adds it with its default.
    fn count(&mut self, node: &Node, keys: &mut Keys, key: &str, default: u32) -> u32 {
        let text = keys
            .entry(key.into())
            .or_insert_with(|| default.to_string());
        match text.parse() {
            Ok(count) if count > 0 => count,
            _ => {
                let message = format!("{key}: expected a whole number, 1 or more, found `{text}`");
                let line = node.line_of(&[key]);
                self.errors.push(self.source.error(line, message));
                default
            }
        }
    }

    /// The environment variables under `key`: those of the file's `environment` section, and then
    /// those of the config itself.
    fn environment(&mut self, config: &Node, key: &str) -> Vec<(String, String)> {
        let section = self.root.get("environment");
        let file_setting = section.and_then(|section| section.get(key));
        let mut env = Vec::new();
        for setting in [file_setting, config.get(key)].into_iter().flatten() {
            if setting.is_null() {
                continue;
            }
            match setting.text().and_then(parse_assignments) {
                Some(variables) => env.extend(variables),
                None => {
                    let found = setting.describe();
                    let message =
                        format!("{key}: expected text such as \"A=1 B=2\", found {found}");
                    self.errors.push(self.source.error(setting.line, message));
                }
            }
        }
        env
    }
}

/// Reads text such as `A=1 B=2`.
fn parse_assignments(text: &str) -> Option<Vec<(String, String)>> {
    let mut variables = Vec::new();
    for assignment in text.split_whitespace() {
        let (name, value) = assignment.split_once('=')?;
        variables.push((name.to_owned(), value.to_owned()));
    }
    Some(variables)
}

/// The keys of a server config that belong in the server's own config file.
fn server_options(config: &Node) -> Vec<Pair> {
    let pairs = config.map().unwrap_or_default();
    pairs
        .iter()
        .filter(|pair| !HARNESS_KEYS.contains(&&*pair.key))
        .cloned()
        .collect()
}

/// The name of a server config that has no `name` key.
fn default_server_name(keys: &Keys) -> String {
    let value = |key: &str, default| keys.get(key).map_or(default, String::as_str);
    let model = value("model_name", "model");
    let tp = value("tensor_parallel_size", "1");
    let ep = value("moe_expert_parallel_size", "1");
    let pp = value("pipeline_parallel_size", "1");
    let cp = value("context_parallel_size", "1");
    let bs = value("max_batch_size", "512");
    let attn = value("attn_backend", "TRTLLM");
    let moe = value("moe_config.backend", "");
    let name = format!("{model}_tp{tp}_ep{ep}_pp{pp}_cp{cp}_bs{bs}_attn{attn}_moe{moe}");
    match keys.get("cache_transceiver_config.backend") {
        Some(backend) => format!("{name}_spec{backend}"),
        None => name,
    }
}

fn keys_with_defaults(config: &Node, defaults: &[(&str, &str)]) -> Keys {
    let mut keys = Keys::new();
    for &(key, value) in defaults {
        keys.insert(key.into(), value.into());
    }
    add_keys("", config, &mut keys);
    keys
}

/// Adds each key of a map that has a value, and the keys of nested maps as `outer.inner`.
fn add_keys(prefix: &str, map: &Node, keys: &mut Keys) {
    for pair in map.map().unwrap_or_default() {
        if pair.node.is_null() || pair.node.text() == Some("") {
            continue;
        }
        let key = format!("{prefix}{}", pair.key);
        keys.insert(key.clone(), value_text(&pair.node));
        add_keys(&format!("{key}."), &pair.node, keys);
    }
}

/// A scalar stays as it was written, but a boolean gets its standard spelling. Lists and maps are
/// written in YAML's flow style.
fn value_text(node: &Node) -> String {
    if let Value::Scalar { text, plain } = &node.value {
        let is_boolean = *plain && yaml::parse_boolean(text).is_some();
        if !is_boolean {
            return text.to_string();
        }
    }
    node.to_flow_style()
}
