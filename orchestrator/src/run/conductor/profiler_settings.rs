//! Which servers a run under `--profiler` profiles, and with which settings.

use std::collections::BTreeSet;

use crate::error::{Diagnostic, Result};
use crate::plan::format::Plan;
use crate::plan::requirement::{ServerIndex, servers_of};
use crate::project::config::profiler::Profiler;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::run::schedule::workload::Workload;
use crate::run::session::stage_session::Session;
use crate::runners::profiler::request;

impl Session<'_> {
    /// The settings of the server's profiler, if this run profiles the server.
    pub fn server_profiler(&self, server: ServerIndex) -> Option<Profiler> {
        let flag = self.settings.profiler.as_ref()?;
        let server = &self.project.config.servers[server.index()];
        Some(flag.apply(server.profiler.as_ref()?))
    }

    /// The settings of the profiler for the servers that a bench suite starts itself, if this run
    /// profiles them.
    pub fn bench_profiler(&self, suite: &str) -> Option<Profiler> {
        let flag = self.settings.profiler.as_ref()?;
        let bench = self.project.config.suites.get(suite)?.bench.as_ref()?;
        Some(flag.apply(bench.profiler.as_ref()?))
    }

    /// Whether this run profiles one of the test's servers.
    pub fn is_profiled(&self, test: &str) -> bool {
        if self.settings.profiler.is_none() {
            return false;
        }
        servers_of(&self.project.config, test)
            .into_iter()
            .any(|server| self.server_profiler(server).is_some())
    }

    /// Refuses a `--profiler` that would record nothing.
    pub fn check_profiler(&self, plan: &Plan) -> Result<()> {
        if self.settings.profiler.is_none() {
            return Ok(());
        }
        for (id, test) in &plan.tests {
            if self.is_profiled(id) || self.bench_profiler(&test.suite).is_some() {
                return Ok(());
            }
        }
        let message = "--profiler: none of the chosen tests has a server with a profiler";
        let help = "give their server, or their suite's `bench`, `profiler: {api: sglang}` or \
            `{api: vllm}`";
        Err(Diagnostic::new(message).help(help).into())
    }

    /// The warnings about the settings of the profilers that the workload's tests will use.
    pub fn profiler_warnings(&self, workload: &Workload) -> Vec<Fault> {
        let used_servers: BTreeSet<&ServerIndex> = workload
            .tests
            .iter()
            .flat_map(|test| &test.servers)
            .collect();
        let used_suites: BTreeSet<&String> = workload
            .files
            .iter()
            .map(|file| &workload.suites[file.suite].name)
            .collect();

        let mut warnings = Vec::new();
        let mut check = |owner: String, profiler: Option<Profiler>| {
            if let Some(text) = profiler.as_ref().and_then(request::warning) {
                let message = format!("{owner}: {text}");
                warnings.push(Fault::new(FaultCode::Profiler, Severity::Warning, message));
            }
        };
        for &server in used_servers {
            let name = &workload.servers[server].name;
            check(format!("server {name}"), self.server_profiler(server));
        }
        for name in used_suites {
            check(format!("suite {name}"), self.bench_profiler(name));
        }
        warnings
    }
}
