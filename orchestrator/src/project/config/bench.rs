//! How a `bench` suite starts its servers and clients.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::profiler::Profiler;

/// The commands of a `bench` suite. Both run in the project root.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bench {
    /// A list of arguments, with `{port}`, `{config}` and `{KEY}` for any key of the server config.
    pub server: Vec<String>,
    /// A path that answers with success once the server is ready. Default: /health.
    pub ready: String,
    /// A command that prints the labels of `benchmark_serving`. Default: `ci-run perf load`.
    pub client: Option<Vec<String>>,
    /// Runs of the client that do not count. Default: 1.
    pub warmup: u32,
    /// Runs of the client that give a sample each. Default: 5.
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
