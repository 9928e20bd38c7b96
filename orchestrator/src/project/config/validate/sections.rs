//! The rules for each section of the project file.

use std::collections::HashMap;

use super::placeholders::{
    IN_BASELINES_PATH, IN_DURATIONS_PATH, IN_ON_TIMEOUT, IN_SERVER, IN_WORKER,
};
use super::validator::{KeyPath, MAX_COUNT, Validator, child_path};
use crate::error::Diagnostic;
use crate::project::config::bench::Bench;
use crate::project::config::need::Need;
use crate::project::config::perf::Perf;
use crate::project::config::profiler::Profiler;
use crate::project::config::server::{Ready, Server, url_variable};
use crate::project::config::stage_config::StageConfig;
use crate::project::config::suite::{RunnerKind, Suite};
use crate::project::config::top_level::Config;
use crate::project::syntax::nearest::choices;
use crate::project::syntax::source::Source;
use crate::project::syntax::store_address::StoreAddress;
use crate::project::syntax::yaml::Node;

const MAX_PORTS: u32 = 256;
const MAX_SAMPLES: usize = 1000;

/// Returns an error for each rule that is broken. `root` is the tree from which `config` was read.
pub fn validate(config: &Config, root: &Node, source: &Source) -> Vec<Diagnostic> {
    let mut validator = Validator {
        config,
        root,
        source,
        errors: Vec::new(),
    };
    validator.check_top_level();
    for (name, suite) in &config.suites {
        validator.check_suite(name, suite);
    }
    for (name, server) in &config.servers {
        validator.check_server(name, server);
    }
    for (index, need) in config.needs.iter().enumerate() {
        validator.check_need(&index.to_string(), need);
    }
    for (name, stage) in &config.stages {
        validator.check_stage(name, stage);
    }
    validator.check_url_variables_differ();
    validator.check_ranks_and_nodes();
    validator.check_command_ids_are_distinct();
    validator.errors
}

impl Validator<'_> {
    fn check_top_level(&mut self) {
        let config = self.config;
        if config.version != 1 {
            let help = "write `version: 1`, or upgrade ci-run";
            self.report(&["version"], "this ci-run reads only version 1", help);
        }
        if let Some(Err(cause)) = config.store.as_deref().map(StoreAddress::parse) {
            self.report(&["store"], cause, StoreAddress::HELP);
        }
        if config.suites.is_empty() {
            let help = "add one: `suites: {unit: {runner: pytest}}`";
            self.report(&["suites"], "the project has no suite", help);
        }
        self.check_not_blank(&["durations"], &config.durations);
        self.check_template(&["durations"], &config.durations, IN_DURATIONS_PATH);
        self.check_path_globs(&["shared_paths"], &config.shared_paths);
        self.check_perf(&config.perf);
        self.check_not_zero(&["timeout"], config.timeout);
        self.check_not_zero(&["slow"], config.slow);
        if let Some(global_timeout) = config.global_timeout {
            self.check_not_zero(&["global_timeout"], global_timeout);
        }
        self.check_retry_count(&["retries"], config.retries.count);
    }

    fn check_perf(&mut self, perf: &Perf) {
        let at = |key| ["perf", key];
        self.check_template(&at("baselines"), &perf.baselines, IN_BASELINES_PATH);
        if !perf.baselines.contains("{gpu}") {
            let message = "each kind of hardware needs its own baselines";
            self.report(&at("baselines"), message, "put {gpu} in the path");
        }
        if let Some(opensearch) = &perf.opensearch {
            self.check_opensearch(opensearch);
        }
        for (key, count) in [("samples", perf.samples), ("max_samples", perf.max_samples)] {
            if !(1..=MAX_SAMPLES).contains(&count) {
                let help = format!("give 1 to {MAX_SAMPLES}");
                self.report(&at(key), &format!("`{key}` is out of range"), &help);
            }
        }
    }

    fn check_suite(&mut self, name: &str, suite: &Suite) {
        let at = |key| ["suites", name, key];
        self.check_name(&["suites", name], name, "-_.+");
        self.check_not_blank(&at("python"), &suite.python);
        self.check_not_blank(&at("root"), &suite.root.to_string_lossy());
        for (index, command) in suite.setup.iter().enumerate() {
            self.check_has_program(&["suites", name, "setup", &index.to_string()], command);
        }
        self.check_command_list(&at("prepare"), &suite.prepare);
        self.check_needs_no_shell(&at("prepare"));
        self.check_commands(name, suite);
        self.check_arguments(&at("args"), &suite.args, IN_WORKER);
        self.check_arguments(&at("wrapper"), &suite.wrapper, IN_WORKER);
        self.check_arguments(&at("on_timeout"), &suite.on_timeout, IN_ON_TIMEOUT);
        self.check_env(&at("env"), &suite.env, IN_WORKER);
        for folder in &suite.pythonpath {
            if folder.contains([':', '\0']) {
                let message = format!("{folder:?} is not one folder");
                self.report(&at("pythonpath"), &message, "list each folder separately");
            }
        }
        self.check_globs(&at("registered"), &suite.registered);
        match (&suite.bench, suite.runner) {
            (Some(bench), RunnerKind::Bench) => self.check_bench(&at("bench"), bench),
            (Some(_), _) => self.report(&at("bench"), "is for bench suites", "add `runner: bench`"),
            (None, RunnerKind::Bench) => {
                let message = "a bench suite needs a server's command";
                let help = "add `bench: {server: [program, --port, \"{port}\"]}`";
                self.report(&at("runner"), message, help);
            }
            (None, _) => {}
        }
    }

    /// The placeholders in the commands are not checked here. They depend on the benchmark's own
    /// file, so they are checked when the benchmark runs.
    fn check_bench(&mut self, path: &KeyPath, bench: &Bench) {
        let at = |key| child_path(path, key);
        if let Some(profiler) = &bench.profiler {
            self.check_profiler(&at("profiler"), profiler);
        }
        self.check_has_program(&at("server"), &bench.server);
        if let Some(client) = &bench.client {
            self.check_has_program(&at("client"), client);
        }
        self.check_url_path(&at("ready"), &bench.ready);
        self.check_in_range(&at("warmup"), bench.warmup, 0..=MAX_COUNT);
        self.check_in_range(&at("runs"), bench.runs, 1..=MAX_COUNT);
    }

    fn check_profiler(&mut self, path: &KeyPath, profiler: &Profiler) {
        self.check_not_zero(&child_path(path, "timeout"), profiler.timeout);
    }

    fn check_server(&mut self, name: &str, server: &Server) {
        let at = |key| ["servers", name, key];
        self.check_name(&["servers", name], name, "-_.");
        self.check_has_program(&at("command"), &server.command);
        self.check_arguments(&at("command"), &server.command, IN_SERVER);
        self.check_env(&at("env"), &server.env, IN_SERVER);
        self.check_in_range(&at("ports"), server.ports.into(), 1..=MAX_PORTS);
        if server.tests.is_empty() {
            let help = "add patterns, or leave the key out for all";
            self.report(&at("tests"), "no test would start this server", help);
        }
        if let Some(profiler) = &server.profiler {
            self.check_profiler(&at("profiler"), profiler);
        }
        self.check_ready(&at("ready"), &server.ready);
    }

    fn check_ready(&mut self, path: &KeyPath, ready: &Ready) {
        self.check_not_zero(&child_path(path, "timeout"), ready.timeout);
        let check_count = usize::from(ready.http.is_some())
            + usize::from(ready.tcp == Some(true))
            + usize::from(ready.log.is_some());
        // If no check is chosen, `tcp` is the default, unless the user has turned it off.
        let has_no_check = check_count == 0 && ready.tcp == Some(false);
        if check_count > 1 || has_no_check {
            let help = "keep one of `http`, `tcp: true` and `log`";
            self.report(path, "needs exactly one readiness check", help);
        }
        if let Some(url_path) = &ready.http {
            self.check_url_path(&child_path(path, "http"), url_path);
        }
    }

    /// Different server names, such as `a-b` and `A_B`, can give the same environment variable.
    fn check_url_variables_differ(&mut self) {
        let mut server_of_variable = HashMap::new();
        for name in self.config.servers.keys() {
            let variable = url_variable(name);
            if let Some(other) = server_of_variable.insert(variable.clone(), name) {
                let message = format!("shares the variable {variable} with the server `{other}`");
                self.report(&["servers", name], &message, "rename one of them");
            }
        }
    }

    fn check_need(&mut self, index: &str, need: &Need) {
        let at = |key| ["needs", index, key];
        if need.tests.is_empty() {
            let help = "add patterns, such as [\"*tp2*\"]";
            self.report(&at("tests"), "matches no test", help);
        }
        if let Some(gpus) = need.gpus {
            self.check_in_range(&at("gpus"), gpus, 0..=MAX_COUNT);
        }
        if need.gpu_memory.is_some() && (need.exclusive || need.gpus == Some(0)) {
            let message = "asks for a share of a GPU, which contradicts `exclusive` and `gpus: 0`";
            self.report(&at("gpu_memory"), message, "keep one of them");
        }
        for lock in &need.locks {
            self.check_name(&at("locks"), lock, "-_.+");
        }
    }

    fn check_stage(&mut self, name: &str, stage: &StageConfig) {
        let at = |key| ["stages", name, key];
        self.check_name(&["stages", name], name, "-_.+[]");
        self.check_in_range(&at("splits"), stage.splits, 1..=MAX_COUNT);
        self.check_stage_settings(name, stage);
        if let Some(gpus) = stage.gpus {
            self.check_in_range(&at("gpus"), gpus, 0..=MAX_COUNT);
        }
        self.check_arguments(&at("args"), &stage.args, IN_WORKER);
        for (suite_name, args) in &stage.suite_args {
            let path = ["stages", name, "suite_args", suite_name];
            self.check_arguments(&path, args, IN_WORKER);
            self.check_is_pytest_suite(&path, suite_name);
        }
        self.check_env(&at("env"), &stage.env, IN_WORKER);
        self.check_stage_paths(name, stage);
        if let Some(gpu) = &stage.gpu {
            self.check_not_blank(&at("gpu"), gpu);
        }
        if let Some((other, split)) = self.config.parse_split_name(name) {
            let message = format!("is also the name of split {split} of the stage `{other}`");
            self.report(&["stages", name], &message, "rename one of them");
        }
    }

    fn check_is_pytest_suite(&mut self, path: &KeyPath, suite_name: &str) {
        let pytest_suites: Vec<_> = self
            .config
            .suites
            .iter()
            .filter(|(_, suite)| suite.runner == RunnerKind::Pytest)
            .map(|(name, _)| name.as_str())
            .collect();
        if !pytest_suites.contains(&suite_name) {
            let help = choices(suite_name, pytest_suites);
            self.report(path, "names no pytest suite", &help);
        }
    }
}
