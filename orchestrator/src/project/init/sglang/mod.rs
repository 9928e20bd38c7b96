//! Drafts the project file for SGLang's layout, where scripts register themselves with
//! `register_*_ci` calls. What SGLang calls a suite is a context here.
//!
//! A registration names no hardware. `workflows.rs` finds the runner on which SGLang runs each
//! suite, and `hardware.rs` reads the GPUs from the names of the suite and of that runner.

mod hardware;
mod stages;
mod template;
mod workflows;

pub use template::{REGISTERED_FOLDER, REGISTERED_GLOB, SUITE_ROOT, draft};
pub use workflows::{RUNNER_CONFIGS, WORKFLOWS_FOLDER};
