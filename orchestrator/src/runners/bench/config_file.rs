//! TensorRT-LLM's files of serving benchmarks: `server_configs`, each with its `client_configs`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::error::Diagnostic;
use crate::project::syntax::source::{Source, none};
use crate::project::syntax::yaml::{self, Node, Pair, Value};

/// The keys of a server config that are not for the server's own config file.
const HARNESS_KEYS: &str = "name model_name client_configs server_env_var backend extra_llm_api_config_path \
    gpus gpus_per_node mode match_mode concurrency disagg_run_type";
const SERVER_DEFAULTS: [(&str, &str); 1] = [("backend", "pytorch")];
const CLIENT_DEFAULTS: [(&str, &str); 3] = [
    ("random_range_ratio", "0"),
    ("backend", "openai"),
    ("streaming", "true"),
];
const CLIENT_COUNTS: [(&str, u32); 4] = [
    ("concurrency", 1),
    ("iterations", 1),
    ("isl", 1024),
    ("osl", 1024),
];
/// What follows the model in the name of a server that has none: a label, its key, and the key's default.
const NAME_PARTS: [(&str, &str, &str); 7] = [
    ("tp", "tensor_parallel_size", "1"),
    ("ep", "moe_expert_parallel_size", "1"),
    ("pp", "pipeline_parallel_size", "1"),
    ("cp", "context_parallel_size", "1"),
    ("bs", "max_batch_size", "512"),
    ("attn", "attn_backend", "TRTLLM"),
    ("moe", "moe_config.backend", ""),
];

/// One server config with one of its client configs.
pub struct Benchmark {
    /// `SERVER-CLIENT`.
    pub name: String,
    pub server: Side,
    pub client: Side,
    config: Vec<Pair>,
}

#[derive(Clone)]
pub struct Side {
    /// Every key that has a value, and the defaults. A nested one is `outer.inner`.
    pub keys: BTreeMap<String, String>,
    pub env: Vec<(String, String)>,
}

impl Benchmark {
    /// The server's own config file. `base` is the file that `extra_llm_api_config_path` names, whose keys give way.
    pub fn server_config(&self, base: Option<&Source>) -> Result<String, Vec<Diagnostic>> {
        let (mut pairs, mut errors) = (self.config.clone(), Vec::new());
        if let Some(source) = base {
            let root = yaml::parse(source, &mut errors)?;
            if root.map().is_none() && !root.is_null() {
                errors.push(source.error(
                    root.line,
                    format!("expected a map, found {}", root.describe()),
                ));
            }
            let is_new = |pair: &&Pair| self.config.iter().all(|own| own.key != pair.key);
            pairs.extend(
                root.map()
                    .unwrap_or_default()
                    .iter()
                    .filter(is_new)
                    .cloned(),
            );
        }
        none(errors).map(|()| {
            Node {
                line: 0,
                value: Value::Map(pairs.into()),
            }
            .flow()
                + "\n"
        })
    }
}

/// Whether a YAML file is meant to hold benchmarks, however broken it is.
pub fn is_meant(text: &str) -> bool {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?im)^[^#\n]*\b(server|client)_configs["']? *:"#).expect("a valid expression")
    });
    KEY.is_match(text)
}

pub fn parse(source: &Source) -> Result<Vec<Benchmark>, Vec<Diagnostic>> {
    let mut errors = Vec::new();
    let root = yaml::parse(source, &mut errors)?;
    let (mut reader, mut all) = (
        Reader {
            source,
            root: &root,
            errors,
        },
        Vec::<Benchmark>::new(),
    );
    for server_node in reader.configs(&root, "server_configs") {
        let server = reader.server(server_node);
        let is_servers = |pair: &&Pair| HARNESS_KEYS.split(' ').all(|key| key != &*pair.key);
        let config: Vec<_> = server_node
            .map()
            .unwrap_or_default()
            .iter()
            .filter(is_servers)
            .cloned()
            .collect();
        for client_node in reader.configs(server_node, "client_configs") {
            let client = reader.client(client_node);
            let name = format!("{}-{}", server.keys["name"], client.keys["name"]);
            if name.contains(char::is_control) || all.iter().any(|other| other.name == name) {
                let error = source.error(
                    client_node.line,
                    format!("{name:?} cannot name one more benchmark"),
                );
                reader.errors.push(
                    error.help(
                        "give each server, and each of its clients, its own `name` of one line",
                    ),
                );
            }
            all.push(Benchmark {
                name,
                server: server.clone(),
                client,
                config: config.clone(),
            });
        }
    }
    none(reader.errors).map(|()| all)
}

struct Reader<'a> {
    source: &'a Source<'a>,
    root: &'a Node,
    errors: Vec<Diagnostic>,
}

impl Reader<'_> {
    fn configs<'n>(&mut self, holder: &'n Node, key: &str) -> &'n [Node] {
        let is_sound =
            |items: &&[Node]| !items.is_empty() && items.iter().all(|item| item.map().is_some());
        holder
            .get(key)
            .and_then(Node::list)
            .filter(is_sound)
            .unwrap_or_else(|| {
                let line = if holder.get(key).is_some() {
                    holder.line_of(&[key])
                } else {
                    holder.line
                };
                let error = self.source.error(
                    line,
                    format!("expected `{key}`, a list of one or more maps"),
                );
                self.errors
                    .push(error.help("start each config with `- name: NAME`"));
                &[]
            })
    }

    fn server(&mut self, node: &Node) -> Side {
        let mut side = self.side(node, &SERVER_DEFAULTS, "server_env_var");
        for (section, key) in [("metadata", "model_name"), ("hardware", "gpus_per_node")] {
            if let Some(value) = self
                .root
                .get(section)
                .and_then(|section| section.get(key)?.text())
            {
                side.keys.entry(key.into()).or_insert_with(|| value.into());
            }
        }
        let value = |key: &str, default| side.keys.get(key).map_or(default, String::as_str);
        let parts =
            NAME_PARTS.map(|(label, key, default)| format!("_{label}{}", value(key, default)));
        let transceiver = side
            .keys
            .get("cache_transceiver_config.backend")
            .map(|backend| format!("_spec{backend}"));
        let name = format!(
            "{}{}{}",
            value("model_name", "model"),
            parts.concat(),
            transceiver.unwrap_or_default()
        );
        side.keys.entry("name".into()).or_insert(name);
        side
    }

    fn client(&mut self, node: &Node) -> Side {
        let mut side = self.side(node, &CLIENT_DEFAULTS, "client_env_var");
        let [concurrency, iterations, isl, osl] = CLIENT_COUNTS.map(|(key, default)| {
            let text = side
                .keys
                .entry(key.into())
                .or_insert_with(|| default.to_string());
            text.parse()
                .ok()
                .filter(|&count| count > 0)
                .unwrap_or_else(|| {
                    let message =
                        format!("{key}: expected a whole number, 1 or more, found `{text}`");
                    self.errors
                        .push(self.source.error(node.line_of(&[key]), message));
                    default
                })
        });
        side.keys.insert(
            "prompts".into(),
            (u64::from(concurrency) * u64::from(iterations)).to_string(),
        );
        side.keys.entry("name".into()).or_insert(format!(
            "con{concurrency}_iter{iterations}_isl{isl}_osl{osl}"
        ));
        side
    }

    fn side(&mut self, node: &Node, defaults: &[(&str, &str)], variables: &str) -> Side {
        let mut keys = defaults
            .iter()
            .map(|&(key, value)| (key.into(), value.into()))
            .collect();
        flatten("", node, &mut keys);
        let mut env = Vec::new();
        let holders = self.root.get("environment").into_iter().chain([node]);
        for list in holders
            .filter_map(|holder| holder.get(variables))
            .filter(|list| !list.is_null())
        {
            let setting = |word: &str| {
                word.split_once('=')
                    .map(|(name, value)| (name.to_owned(), value.to_owned()))
            };
            match list.text().and_then(|text| {
                text.split_whitespace()
                    .map(setting)
                    .collect::<Option<Vec<_>>>()
            }) {
                Some(settings) => env.extend(settings),
                None => {
                    let message = format!(
                        "{variables}: expected text such as \"A=1 B=2\", found {}",
                        list.describe()
                    );
                    self.errors.push(self.source.error(list.line, message));
                }
            }
        }
        Side { keys, env }
    }
}

fn flatten(prefix: &str, node: &Node, keys: &mut BTreeMap<String, String>) {
    let has_value = |pair: &&Pair| !pair.node.is_null() && pair.node.text() != Some("");
    for Pair { key, node, .. } in node.map().unwrap_or_default().iter().filter(has_value) {
        let text = match &node.value {
            Value::Scalar { text, plain } if !plain || yaml::boolean(text).is_none() => {
                text.to_string()
            }
            _ => node.flow(),
        };
        keys.insert(format!("{prefix}{key}"), text);
        flatten(&format!("{prefix}{key}."), node, keys);
    }
}
