//! The command lines of one benchmark.

use std::collections::BTreeMap;
use std::path::Path;

use super::config_file::Benchmark;
use crate::error::{Diagnostic, Result};
use crate::project::syntax::nearest::choices;
use crate::project::syntax::template;
use crate::runners::protocol::BenchSettings;

const BUILT_IN: &str = "perf load {url} --concurrency {concurrency} --prompts {prompts} --isl {isl} --osl {osl} \
    --range-ratio {random_range_ratio} --seed {seed}";
/// Keys that ask for a load which the built-in client does not make, unless they have this value.
const BEYOND_BUILT_IN: [(&str, &str); 6] = [
    ("backend", "openai"),
    ("streaming", "true"),
    ("use_chat_template", "false"),
    ("dataset_file", ""),
    ("benchmark_client", ""),
    ("accuracy_config.enable_accuracy_test", "false"),
];

type Values = BTreeMap<String, String>;

pub struct Commands<'c> {
    pub settings: &'c BenchSettings,
    pub benchmark: &'c Benchmark,
    pub port: u16,
    pub config: &'c Path,
    /// This binary.
    pub own: &'c Path,
}

impl Commands<'_> {
    pub fn server(&self) -> Result<Vec<String>> {
        fill(
            "server",
            &self.settings.commands.server,
            &self.values(&Values::new()),
        )
    }

    /// Each run has its own `seed`, or a prefix cache would answer all but the first.
    pub fn client(&self, seed: u32) -> Result<Vec<String>> {
        let mut values = self.values(&self.benchmark.client.keys);
        values.insert("seed".into(), seed.to_string());
        let Some(theirs) = &self.settings.commands.client else {
            let words = fill(
                "client",
                &Vec::from_iter(BUILT_IN.split(' ').map(str::to_owned)),
                &values,
            )?;
            return Ok([vec![self.own.display().to_string()], words].concat());
        };
        let mut words = fill("client", theirs, &values)?;
        if leaves_out_e2el(&words) {
            words.extend(["--percentile-metrics".into(), "ttft,tpot,itl,e2el".into()]);
        }
        Ok(words)
    }

    /// How many requests must succeed, if the client is told.
    pub fn prompts(&self) -> Option<f64> {
        let is_told = |words: &Vec<String>| {
            words
                .iter()
                .any(|word| template::names(word).any(|one| one == "prompts"))
        };
        self.settings
            .commands
            .client
            .as_ref()
            .is_none_or(is_told)
            .then(|| self.benchmark.client.keys["prompts"].parse().ok())?
    }

    /// The figures of the built-in client's load must not pass for those of a load that it cannot make.
    pub fn refuse_other_load(&self) -> Result<()> {
        let differs = |(key, usual): &(&str, &str)| {
            self.benchmark
                .client
                .keys
                .get(*key)
                .is_some_and(|set| set != usual)
        };
        let mut keys = BEYOND_BUILT_IN
            .into_iter()
            .filter(|_| self.settings.commands.client.is_none());
        let Some((key, _)) = keys.find(differs) else {
            return Ok(());
        };
        let error = Diagnostic::new(format!(
            "the built-in client streams random tokens, and cannot obey `{key}`"
        ));
        Err(error
            .help("give the suite a `bench.client` that can, or remove the key")
            .into())
    }

    fn values(&self, client_keys: &Values) -> Values {
        let layers = [
            &self.benchmark.server.keys,
            client_keys,
            &self.settings.placeholders,
        ];
        let mut values: Values = layers.into_iter().flat_map(Values::clone).collect();
        values.insert("port".into(), self.port.to_string());
        values.insert("url".into(), format!("http://127.0.0.1:{}", self.port));
        values.insert("config".into(), self.config.display().to_string());
        values
    }
}

/// Whether this is `vllm bench serve` with its default choice of latencies.
fn leaves_out_e2el(words: &[String]) -> bool {
    let is_vllm = |three: &[String]| {
        Path::new(&three[0]).ends_with("vllm") && three[1..] == ["bench", "serve"]
    };
    words.windows(3).any(is_vllm)
        && !words
            .iter()
            .any(|word| word.replace('_', "-").starts_with("--percentile-metrics"))
}

fn fill(key: &str, words: &[String], values: &Values) -> Result<Vec<String>> {
    // A script, as in `python -c`, has braces of its own.
    let mut names = words
        .iter()
        .filter(|word| !word.contains(char::is_whitespace))
        .flat_map(|word| template::names(word));
    if let Some(name) = names.find(|name| !values.contains_key(*name)) {
        let error = Diagnostic::new(format!(
            "bench.{key}: `{{{name}}}` has no value in this benchmark"
        ));
        return Err(error
            .help(choices(name, values.keys().map(String::as_str)))
            .into());
    }
    Ok(words
        .iter()
        .map(|word| template::expand_names(word, |name| values.get(name).cloned()))
        .collect())
}
