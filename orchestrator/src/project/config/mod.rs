//! The project file, `ci-run.yml`: its keys and defaults, and the rules that they must follow.
//!
//! Start with [`Config`], the top level of the file. Most sections have a module of their own.
//!
//! The doc comments on the types that derive `JsonSchema`, and on their fields, are written for
//! users: they become the descriptions in the JSON Schema, which editors show.

mod bench;
mod bot;
mod command;
mod need;
pub mod opensearch;
mod parse;
mod parts;
mod perf;
pub mod profiler;
mod ranks;
mod retries;
pub mod schema;
mod server;
mod severity;
mod slurm;
pub mod stage;
mod stage_config;
mod suite;
#[cfg(test)]
mod tests;
mod top_level;
mod validate;

pub use bench::Bench;
pub use bot::{Bot, Gate, Role};
pub use command::{Command, without_parameters};
pub use parts::StageParts;
pub use perf::{GateSettings, Perf};
pub use ranks::Ranks;
pub use server::url_variable;
pub use severity::Severity;
pub use slurm::Slurm;
pub use suite::{KeepTogether, Namespace, RunnerKind, Suite, WorkerPer};
pub use top_level::{Config, MissingGpus};
