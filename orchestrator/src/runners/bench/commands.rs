//! Builds the command lines of one benchmark's server and client from the suite's templates.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::benchmark::Benchmark;
use crate::error::{Diagnostic, Result};
use crate::project::syntax::nearest::choices;
use crate::project::syntax::template;
use crate::runners::protocol::BenchSettings;

/// The arguments that make this binary the built-in client.
const BUILT_IN_CLIENT_ARGS: &str = "perf load {url} --concurrency {concurrency} \
    --prompts {prompts} --isl {isl} --osl {osl} --range-ratio {random_range_ratio} --seed {seed}";

/// Keys of a client config, each with the only value that the built-in client supports.
const BUILT_IN_CLIENT_SUPPORTS: [(&str, &str); 6] = [
    ("backend", "openai"),
    ("streaming", "true"),
    ("use_chat_template", "false"),
    ("dataset_file", ""),
    ("benchmark_client", ""),
    ("accuracy_config.enable_accuracy_test", "false"),
];

/// The value of each placeholder, by its name.
type Placeholders = BTreeMap<String, String>;

/// Everything that the command lines of one benchmark depend on.
pub struct Commands<'a> {
    pub settings: &'a BenchSettings,
    pub benchmark: &'a Benchmark,
    pub port: u16,
    /// The server's own config file.
    pub config_file: PathBuf,
    /// A path that starts this binary.
    pub ci_run_binary: PathBuf,
}

impl Commands<'_> {
    pub fn server(&self) -> Result<Vec<String>> {
        let placeholders = self.placeholders(&Placeholders::new());
        expand("server", &self.settings.commands.server, &placeholders)
    }

    /// Each run of the client needs a different `seed`. Otherwise, the server's prefix cache would
    /// answer all runs but the first.
    pub fn client(&self, seed: u32) -> Result<Vec<String>> {
        let mut placeholders = self.placeholders(&self.benchmark.client.keys);
        placeholders.insert("seed".into(), seed.to_string());
        let Some(template) = self.custom_client() else {
            return self.built_in_client(&placeholders);
        };
        let mut argv = expand("client", template, &placeholders)?;
        if is_vllm_with_default_latencies(&argv) {
            argv.push("--percentile-metrics".into());
            argv.push("ttft,tpot,itl,e2el".into());
        }
        Ok(argv)
    }

    /// How many requests must succeed. This is unknown if the client is not given `{prompts}`.
    pub fn expected_requests(&self) -> Option<f64> {
        if let Some(template) = self.custom_client() {
            let mut names = template
                .iter()
                .flat_map(|arg| template::names_in_braces(arg));
            if !names.any(|name| name == "prompts") {
                return None;
            }
        }
        self.benchmark.client.keys["prompts"].parse().ok()
    }

    /// Whether the client receives each answer as a stream of tokens.
    pub fn client_streams(&self) -> bool {
        self.custom_client().is_none() || self.benchmark.client.keys["streaming"] != "false"
    }

    /// Fails if the client config asks the built-in client for a load that it cannot generate.
    /// Otherwise, the figures of one load would be reported as those of another.
    pub fn check_client_supports_config(&self) -> Result<()> {
        if self.custom_client().is_some() {
            return Ok(());
        }
        for (key, supported) in BUILT_IN_CLIENT_SUPPORTS {
            let configured = self.benchmark.client.keys.get(key);
            if configured.is_some_and(|value| value != supported) {
                let message =
                    format!("the built-in client streams random tokens, and cannot obey `{key}`");
                let help = "give the suite a `bench.client` that can, or remove the key";
                return Err(Diagnostic::new(message).help(help).into());
            }
        }
        Ok(())
    }

    /// The suite's `bench.client`, if it has one.
    fn custom_client(&self) -> Option<&[String]> {
        self.settings.commands.client.as_deref()
    }

    fn built_in_client(&self, placeholders: &Placeholders) -> Result<Vec<String>> {
        let template: Vec<String> = BUILT_IN_CLIENT_ARGS.split(' ').map(str::to_owned).collect();
        let mut argv = vec![self.ci_run_binary.display().to_string()];
        argv.extend(expand("client", &template, placeholders)?);
        Ok(argv)
    }

    /// Where a name has several values, the one that is added last wins.
    fn placeholders(&self, client_keys: &Placeholders) -> Placeholders {
        let mut values = self.benchmark.server.keys.clone();
        values.extend(client_keys.clone());
        values.extend(self.settings.placeholders.clone());
        values.insert("port".into(), self.port.to_string());
        values.insert("url".into(), format!("http://127.0.0.1:{}", self.port));
        values.insert("config".into(), self.config_file.display().to_string());
        values
    }
}

/// Whether this is `vllm bench serve` with its default choice of latencies, which lacks E2EL.
fn is_vllm_with_default_latencies(argv: &[String]) -> bool {
    let is_vllm = argv
        .windows(3)
        .any(|args| Path::new(&args[0]).ends_with("vllm") && args[1..] == ["bench", "serve"]);
    let chooses_latencies = argv
        .iter()
        .any(|arg| arg.replace('_', "-").starts_with("--percentile-metrics"));
    is_vllm && !chooses_latencies
}

/// Fills in the placeholders of a command. `key` is the command's key under `bench`, for messages.
fn expand(key: &str, template: &[String], placeholders: &Placeholders) -> Result<Vec<String>> {
    let mut argv = Vec::new();
    for arg in template {
        // An argument with spaces may be a script, as in `python -c`, which has braces of its own.
        if !arg.contains(char::is_whitespace) {
            check_placeholders(key, arg, placeholders)?;
        }
        let value_of = |name: &str| placeholders.get(name).cloned();
        argv.push(template::expand_names(arg, value_of));
    }
    Ok(argv)
}

fn check_placeholders(key: &str, arg: &str, placeholders: &Placeholders) -> Result<()> {
    for name in template::names_in_braces(arg) {
        if !placeholders.contains_key(name) {
            let message = format!("bench.{key}: `{{{name}}}` has no value in this benchmark");
            let help = choices(name, placeholders.keys().map(String::as_str));
            return Err(Diagnostic::new(message).help(help).into());
        }
    }
    Ok(())
}
