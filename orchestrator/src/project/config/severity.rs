//! The choice between failing and warning, which several keys offer.

use schemars::JsonSchema;
use serde::Deserialize;

/// `fail` makes the run red. `warn` prints a warning, and leaves the run green.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Fail,
    Warn,
}
