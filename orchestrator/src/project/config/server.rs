//! The keys of one server, as they are written in the `servers` section.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::profiler::Profiler;
use crate::project::syntax::pattern::Pattern;
use crate::project::syntax::values::{Regex, Time};

/// A server that tests need. Each part starts its own copy.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// The command that starts the server in the project root, as a list of arguments. `{port}` is
    /// the port to listen on.
    pub command: Vec<String>,
    /// Patterns for the ids of the tests that need the server. Default: all tests.
    pub tests: Vec<Pattern>,
    /// How to check that the server is ready. Default: its port accepts a connection.
    pub ready: Ready,
    /// How long to wait between SIGTERM and SIGKILL when stopping the server. Default: 3s.
    pub grace: Time,
    /// How many consecutive ports the server gets, from `{port}` up. Default: 1.
    pub ports: u16,
    /// In a stage of several nodes, the node on which the server runs, counted from 0. The server
    /// must then listen on `{host}`. Default: the first node, on loopback.
    pub node: Option<u32>,
    /// Environment variables for the server.
    pub env: IndexMap<String, String>,
    /// How `--profiler` starts and stops the server's profiler.
    pub profiler: Option<Profiler>,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            tests: vec![Pattern::new("*")],
            ready: Ready::default(),
            grace: Time::seconds(3),
            ports: 1,
            node: None,
            env: IndexMap::new(),
            profiler: None,
        }
    }
}

impl Server {
    /// Whether the test with this id needs the server.
    pub fn serves(&self, id: &str) -> bool {
        self.tests.iter().any(|pattern| pattern.matches(id))
    }
}

/// The name of the environment variable in which tests find a server's URL.
pub fn url_variable(server: &str) -> String {
    let name = server.to_ascii_uppercase().replace(['-', '.'], "_");
    format!("CI_RUN_SERVER_{name}_URL")
}

/// A readiness check. Set one of `http`, `tcp` and `log`. Default: `tcp: true`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ready {
    /// The server is ready once an HTTP request for this path, such as /health, succeeds.
    pub http: Option<String>,
    /// If true, the server is ready once its port accepts a connection.
    pub tcp: Option<bool>,
    /// The server is ready once its output matches this regular expression.
    pub log: Option<Regex>,
    /// How long the server may take to become ready. Default: 10m.
    pub timeout: Time,
}

impl Default for Ready {
    fn default() -> Self {
        Self {
            http: None,
            tcp: None,
            log: None,
            timeout: Time::seconds(600),
        }
    }
}
