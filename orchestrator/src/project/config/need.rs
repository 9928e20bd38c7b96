//! The `needs` section: GPUs and locks for particular tests.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::project::syntax::pattern::Pattern;
use crate::project::syntax::values::Size;

/// A rule that says which GPUs and locks some tests need.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Need {
    /// Patterns for the tests to which this rule applies. Each must match a whole test id.
    #[serde(default)]
    pub tests: Vec<Pattern>,
    /// The number of GPUs that each test gets. Default: the stage's `gpus`.
    pub gpus: Option<u32>,
    /// The most GPU memory that each test uses. Tests that give this may share a device.
    pub gpu_memory: Option<Size>,
    /// Each test runs alone on the machine, and sees all the GPUs that ci-run itself can see.
    #[serde(default)]
    pub exclusive: bool,
    /// Names of locks. On one machine, only one test that holds a given lock runs at a time.
    #[serde(default)]
    pub locks: Vec<String>,
}

impl Need {
    pub fn applies_to(&self, test_id: &str) -> bool {
        self.tests.iter().any(|pattern| pattern.matches(test_id))
    }
}
