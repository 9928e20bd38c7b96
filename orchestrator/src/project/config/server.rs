//! A server that a part starts for its tests.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Pattern;
use super::profiler::Profiler;
use crate::project::syntax::values::{Regex, Time};

/// A server that each part starts for itself.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// A list of arguments, run in the project root. `{port}` is the port to listen on.
    pub command: Vec<String>,
    /// Patterns for the ids of the tests that need it. Default: all.
    pub tests: Vec<Pattern>,
    /// How to tell that it has started. Default: its port accepts a connection.
    pub ready: Ready,
    /// The wait between SIGTERM and SIGKILL. Default: 3s.
    pub grace: Time,
    /// It gets a block of this many ports, from `{port}` up.
    pub ports: u16,
    /// Variables for the server.
    pub env: IndexMap<String, String>,
    /// How `--profiler` starts and stops its profiler.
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
            env: IndexMap::new(),
            profiler: None,
        }
    }
}

impl Server {
    pub fn serves(&self, id: &str) -> bool {
        self.tests.iter().any(|pattern| pattern.matches(id))
    }
}

/// The variable in which tests find a server's address.
pub fn url_variable(server: &str) -> String {
    format!(
        "CI_RUN_SERVER_{}_URL",
        server.to_ascii_uppercase().replace(['-', '.'], "_")
    )
}

/// One of `http`, `tcp` and `log`. With none, `tcp`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ready {
    /// A path that answers with success once the server is ready.
    pub http: Option<String>,
    /// Ready once the port accepts a connection.
    pub tcp: Option<bool>,
    /// Ready once its output matches.
    pub log: Option<Regex>,
    /// How long it may take. Default: 10m.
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
