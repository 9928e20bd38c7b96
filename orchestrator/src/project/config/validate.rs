//! The rules of the project file that its types cannot state.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use indexmap::IndexMap;

use super::opensearch::OpenSearch;
use super::stage::StageConfig;
use super::{Config, Need, RunnerKind, Server, Suite, url_variable};
use crate::error::Diagnostic;
use crate::project::syntax::nearest::choices;
use crate::project::syntax::source::Source;
use crate::project::syntax::template::{self, Placeholder};
use crate::project::syntax::values::Time;
use crate::project::syntax::yaml::Node;

const MAX_COUNT: u32 = 1024;
const MAX_PORTS: u32 = 256;
const MAX_NAME_BYTES: usize = 200;

/// The placeholders that have a value in each place. `servers` stands for those of every server.
const IN_WORKERS: &[&str] = &["part", "gpu", "servers"];
const IN_SERVERS: &[&str] = &["port", "part", "gpu", "servers"];
const ON_TIMEOUT: &[&str] = &["pid", "part", "gpu", "servers"];

pub fn check(config: &Config, root: &Node, source: &Source) -> Vec<Diagnostic> {
    let mut check = Check {
        config,
        root,
        source,
        errors: Vec::new(),
    };
    check.top_level();
    config
        .suites
        .iter()
        .for_each(|(name, suite)| check.suite(name, suite));
    config
        .servers
        .iter()
        .for_each(|(name, server)| check.server(name, server));
    config
        .needs
        .iter()
        .enumerate()
        .for_each(|(index, need)| check.need(&index.to_string(), need));
    config
        .stages
        .iter()
        .for_each(|(name, stage)| check.stage(name, stage));
    check.server_variables();
    check.errors
}

struct Check<'a> {
    config: &'a Config,
    root: &'a Node,
    source: &'a Source<'a>,
    errors: Vec<Diagnostic>,
}

impl Check<'_> {
    fn top_level(&mut self) {
        let config = self.config;
        if config.version != 1 {
            self.report(
                &["version"],
                "this ci-run reads only version 1",
                "write `version: 1`, or upgrade ci-run",
            );
        }
        if config.suites.is_empty() {
            self.report(
                &["suites"],
                "the project has no suite",
                "add one: `suites: {unit: {runner: pytest}}`",
            );
        }
        self.filled(&["durations"], &config.durations);
        self.placeholders(&["durations"], &config.durations, &["gpu"]);
        self.placeholders(
            &["perf", "baselines"],
            &config.perf.baselines,
            &["gpu", "stage"],
        );
        if !config.perf.baselines.contains("{gpu}") {
            self.report(
                &["perf", "baselines"],
                "each kind of hardware needs its own baselines",
                "put {gpu} in the path",
            );
        }
        for (key, message, help) in config.perf.opensearch.iter().flat_map(OpenSearch::mistakes) {
            self.report(&["perf", "opensearch", key], message, help);
        }
        for (key, count) in [
            ("samples", config.perf.samples),
            ("max_samples", config.perf.max_samples),
        ] {
            if !(1..=1000).contains(&count) {
                self.report(
                    &["perf", key],
                    &format!("`{key}` is out of range"),
                    "give 1 to 1000",
                );
            }
        }
        self.positive(&["timeout"], config.timeout);
        self.positive(&["slow"], config.slow);
        config
            .global_timeout
            .into_iter()
            .for_each(|time| self.positive(&["global_timeout"], time));
        self.within(&["retries"], config.retries.count, 0..=MAX_COUNT);
    }

    fn suite(&mut self, name: &str, suite: &Suite) {
        let at = |key| ["suites", name, key];
        self.name(&["suites", name], name, "-_.+");
        self.filled(&at("python"), &suite.python);
        self.filled(&at("root"), &suite.root.to_string_lossy());
        for (index, command) in suite.setup.iter().enumerate() {
            self.command(&["suites", name, "setup", &index.to_string()], command);
        }
        self.arguments(&at("args"), &suite.args, IN_WORKERS);
        self.arguments(&at("wrapper"), &suite.wrapper, IN_WORKERS);
        self.arguments(&at("on_timeout"), &suite.on_timeout, ON_TIMEOUT);
        self.variables(&at("env"), &suite.env, IN_WORKERS);
        for folder in suite
            .pythonpath
            .iter()
            .filter(|folder| folder.contains([':', '\0']))
        {
            self.report(
                &at("pythonpath"),
                &format!("{folder:?} is not one folder"),
                "list each by itself",
            );
        }
        self.globs(&at("registered"), &suite.registered);
        self.bench(name, suite);
    }

    /// Its placeholders depend on the benchmark's file, so they are checked when that runs.
    fn bench(&mut self, name: &str, suite: &Suite) {
        let at = |key| ["suites", name, "bench", key];
        match (&suite.bench, suite.runner) {
            (Some(bench), RunnerKind::Bench) => {
                if let Some(profiler) = &bench.profiler {
                    self.positive(
                        &["suites", name, "bench", "profiler", "timeout"],
                        profiler.timeout,
                    );
                }
                self.command(&at("server"), &bench.server);
                bench
                    .client
                    .iter()
                    .for_each(|client| self.command(&at("client"), client));
                self.url_path(&at("ready"), &bench.ready);
                self.within(&at("warmup"), bench.warmup, 0..=MAX_COUNT);
                self.within(&at("runs"), bench.runs, 1..=MAX_COUNT);
            }
            (Some(_), _) => self.report(
                &["suites", name, "bench"],
                "is for bench suites",
                "add `runner: bench`",
            ),
            (None, RunnerKind::Bench) => {
                let help = "add `bench: {server: [program, --port, \"{port}\"]}`";
                self.report(
                    &["suites", name, "runner"],
                    "a bench suite needs a server's command",
                    help,
                );
            }
            (None, _) => {}
        }
    }

    fn server(&mut self, name: &str, server: &Server) {
        let at = |key| ["servers", name, key];
        self.name(&["servers", name], name, "-_.");
        self.command(&at("command"), &server.command);
        self.arguments(&at("command"), &server.command, IN_SERVERS);
        self.variables(&at("env"), &server.env, IN_SERVERS);
        self.within(&at("ports"), server.ports.into(), 1..=MAX_PORTS);
        if server.tests.is_empty() {
            self.report(
                &at("tests"),
                "no test would start this server",
                "add patterns, or leave the key out for all",
            );
        }
        if let Some(profiler) = &server.profiler {
            self.positive(&["servers", name, "profiler", "timeout"], profiler.timeout);
        }
        let ready = &server.ready;
        self.positive(&["servers", name, "ready", "timeout"], ready.timeout);
        let ways = [
            ready.http.is_some(),
            ready.tcp == Some(true),
            ready.log.is_some(),
        ]
        .iter()
        .filter(|on| **on)
        .count();
        if ways > 1 || (ways == 0 && ready.tcp == Some(false)) {
            self.report(
                &at("ready"),
                "needs exactly one way to tell",
                "keep one of `http`, `tcp: true` and `log`",
            );
        }
        ready
            .http
            .iter()
            .for_each(|path| self.url_path(&["servers", name, "ready", "http"], path));
    }

    fn url_path(&mut self, path: &[&str], text: &str) {
        if !text.starts_with('/') || text.contains(char::is_whitespace) {
            self.report(path, "not a path", "write the path alone, such as /health");
        }
    }

    fn server_variables(&mut self) {
        let mut owners = HashMap::new();
        for name in self.config.servers.keys() {
            if let Some(other) = owners.insert(url_variable(name), name) {
                let message = format!(
                    "shares the variable {} with the server `{other}`",
                    url_variable(name)
                );
                self.report(&["servers", name], &message, "rename one of them");
            }
        }
    }

    fn need(&mut self, index: &str, need: &Need) {
        let at = |key| ["needs", index, key];
        if need.tests.is_empty() {
            self.report(
                &at("tests"),
                "matches no test",
                "add patterns, such as [\"*tp2*\"]",
            );
        }
        self.within(&at("gpus"), need.gpus.unwrap_or(0), 0..=MAX_COUNT);
        if need.gpu_memory.is_some() && (need.exclusive || need.gpus == Some(0)) {
            let message = "asks for a share of a GPU, which contradicts `exclusive` and `gpus: 0`";
            self.report(&at("gpu_memory"), message, "keep one of them");
        }
        need.locks
            .iter()
            .for_each(|lock| self.name(&at("locks"), lock, "-_.+"));
    }

    fn stage(&mut self, name: &str, stage: &StageConfig) {
        let at = |key| ["stages", name, key];
        self.name(&["stages", name], name, "-_.+[]");
        self.within(&at("splits"), stage.splits, 1..=MAX_COUNT);
        self.within(&at("parts"), stage.parts, 1..=MAX_COUNT);
        self.within(&at("gpus"), stage.gpus.unwrap_or(0), 0..=MAX_COUNT);
        self.arguments(&at("args"), &stage.args, IN_WORKERS);
        for (suite, args) in &stage.suite_args {
            let path = ["stages", name, "suite_args", suite];
            self.arguments(&path, args, IN_WORKERS);
            let of_pytest = self
                .config
                .suites
                .iter()
                .filter(|(_, suite)| suite.runner == RunnerKind::Pytest);
            let known: Vec<_> = of_pytest.map(|(name, _)| name.as_str()).collect();
            if !known.contains(&suite.as_str()) {
                self.report(&path, "names no pytest suite", &choices(suite, known));
            }
        }
        self.variables(&at("env"), &stage.env, IN_WORKERS);
        self.globs(&at("paths"), &stage.paths);
        stage
            .gpu
            .iter()
            .for_each(|gpu| self.filled(&at("gpu"), gpu));
        if let Some((other, split)) = self.config.split_named(name) {
            let message = format!("is also the name of split {split} of the stage `{other}`");
            self.report(&["stages", name], &message, "rename one of them");
        }
    }

    /// Names become folders, files and variables.
    fn name(&mut self, path: &[&str], name: &str, punctuation: &str) {
        let allowed = name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c));
        if !allowed
            || name.is_empty()
            || name.starts_with(['.', '-'])
            || name.len() > MAX_NAME_BYTES
        {
            let help = format!(
                "use up to {MAX_NAME_BYTES} letters, digits and `{punctuation}`, with no `.` or `-` first"
            );
            self.report(path, &format!("`{name}` cannot be a name"), &help);
        }
    }

    fn command(&mut self, path: &[&str], command: &[String]) {
        if command
            .first()
            .is_none_or(|program| program.trim().is_empty())
        {
            self.report(
                path,
                "the command is empty",
                "write a list of arguments: [program, --flag, value]",
            );
        }
    }

    fn arguments(&mut self, path: &[&str], arguments: &[String], allowed: &[&str]) {
        for (index, argument) in arguments.iter().enumerate() {
            self.placeholders(&[path, &[&index.to_string()]].concat(), argument, allowed);
        }
    }

    fn variables(&mut self, path: &[&str], variables: &IndexMap<String, String>, allowed: &[&str]) {
        for (name, value) in variables {
            let path = [path, &[name]].concat();
            if name.is_empty() || name.contains(['=', '\0']) {
                self.report(
                    &path,
                    "cannot be the name of a variable",
                    "write NAME: value",
                );
            }
            self.placeholders(&path, value, allowed);
        }
    }

    fn placeholders(&mut self, path: &[&str], text: &str, allowed: &[&str]) {
        if text.contains('\0') {
            self.report(
                path,
                "holds a NUL, which no program can be given",
                "remove the `\\0`",
            );
        }
        for name in template::names(text) {
            let known = self.placeholder_names(allowed);
            let problem = match Placeholder::parse(name) {
                _ if known.iter().any(|one| one == name) => continue,
                Some(Placeholder::ServerUrl(_) | Placeholder::ServerPort(_))
                    if allowed.contains(&"servers") =>
                {
                    "names no server"
                }
                Some(_) => "has no value here",
                // A script, as in `python -c`, has braces of its own: there only a near miss is a mistake.
                None if text.contains(char::is_whitespace) && !is_near_miss(name, &known) => {
                    continue;
                }
                None => "is not a placeholder",
            };
            let choices = choices(name, known.iter().map(String::as_str));
            let help = format!("{choices}\nfor the text itself, write {{{{{name}}}}}");
            self.report(path, &format!("`{{{name}}}` {problem}"), &help);
        }
    }

    fn placeholder_names(&self, allowed: &[&str]) -> Vec<String> {
        let of_server = |name| {
            [
                format!("servers.{name}.url"),
                format!("servers.{name}.port"),
            ]
        };
        let names = |word: &&str| match *word {
            "servers" => self.config.servers.keys().flat_map(of_server).collect(),
            word => vec![word.to_owned()],
        };
        allowed.iter().flat_map(names).collect()
    }

    fn globs(&mut self, path: &[&str], globs: &[String]) {
        for text in globs {
            if let Err(cause) = glob::Pattern::new(text) {
                self.report(
                    path,
                    &format!("`{text}` is not a glob: {}", cause.msg),
                    "for example: src/**/*.py",
                );
            }
        }
    }

    fn filled(&mut self, path: &[&str], text: &str) {
        if text.trim().is_empty() {
            self.report(path, "is empty", "give a value, or leave the key out");
        }
    }

    fn positive(&mut self, path: &[&str], time: Time) {
        if time.0.is_zero() {
            self.report(path, "is zero", "give a longer time, or leave the key out");
        }
    }

    fn within(&mut self, path: &[&str], count: u32, range: RangeInclusive<u32>) {
        if !range.contains(&count) {
            let help = format!("give a number from {} to {}", range.start(), range.end());
            self.report(path, &format!("cannot be {count}"), &help);
        }
    }

    fn report(&mut self, path: &[&str], message: &str, help: &str) {
        let message = format!("{}: {message}", path.join("."));
        self.errors.push(
            self.source
                .error(self.root.line_of(path), message)
                .help(help),
        );
    }
}

fn is_near_miss(name: &str, known: &[String]) -> bool {
    name.starts_with("servers.")
        || known
            .iter()
            .any(|one| strsim::osa_distance(&name.to_lowercase(), one) <= 1)
}
