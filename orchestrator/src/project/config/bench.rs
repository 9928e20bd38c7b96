//! The `bench` key of a suite: how a serving benchmark starts its server and its client.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::profiler::Profiler;

/// The server and the client of a `bench` suite. Both commands run in the project root.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bench {
    /// The command that starts the server, as a list of arguments. The command may use `{port}`,
    /// `{config}`, and `{KEY}` for any key of the benchmark's server config.
    pub server: Vec<String>,
    /// The server is ready once an HTTP request for this path succeeds. Default: /health.
    pub ready: String,
    /// The command that sends the requests. The command must print its results with the same labels
    /// as `benchmark_serving`. Default: `ci-run perf load`.
    pub client: Option<Vec<String>>,
    /// How many times the client runs before measuring starts. Default: 1.
    pub warmup: u32,
    /// How many times the client runs after the warm-up. Each run gives one sample. Default: 5.
    pub runs: u32,
    /// How `--profiler` starts and stops the server's profiler.
    pub profiler: Option<Profiler>,
}

impl Default for Bench {
    fn default() -> Self {
        Self {
            server: Vec::new(),
            ready: "/health".into(),
            client: None,
            warmup: 1,
            runs: 5,
            profiler: None,
        }
    }
}
