//! The text of the project file for SGLang's layout.

use super::stages::propose_stages;
use crate::project::init::draft::Draft;
use crate::project::init::inspection::{Inspection, SglangCheckout};
use crate::project::init::yaml::{self, TestIds};

/// The folder by which this layout is recognised.
pub const REGISTERED_FOLDER: &str = "test/registered";
pub const SUITE_ROOT: &str = "test";
/// Relative to [`SUITE_ROOT`].
pub const REGISTERED_GLOB: &str = "registered/**/*.py";

pub fn draft(checkout: &SglangCheckout, inspection: &Inspection) -> Draft {
    let stages = propose_stages(checkout);
    let python = yaml::python_line(&inspection.python);
    let needs = yaml::needs_section(&inspection.mask_setters, TestIds::PerFile);
    let stage_lines = yaml::stage_lines(&stages);
    let text = format!(
        "timeout: 20m # run_suite.py's limit for each file, which a stage's own replaces

suites:
  registered:
    runner: script # python FILE
    root: {SUITE_ROOT}
    registered: [\"{REGISTERED_GLOB}\"]
    args: [-f] # unittest stops at a file's first failure, as under run_suite.py
{python}    # Tests derive a fixed port from their first GPU. Where parts could meet on one, \
      give each its own network:
    # isolate: [network]
{needs}
# One for each suite and backend that a file registers for. \
  Nightly and weekly ones run only when named.
# A stage's timeout is the one that run_suite.py derives from its longest est_time, \
  or its workflow's if that is longer.
# Devices that are not NVIDIA's are found only through a mask, such as HIP_VISIBLE_DEVICES.
stages:
{stage_lines}"
    );

    let mut next_commands = vec!["ci-run check --static".to_owned()];
    if let Some(stage) = stages.first() {
        let stage_flag = stage.stage_flag();
        next_commands.push(format!("ci-run list {stage_flag}"));
        next_commands.push(format!("ci-run {stage_flag}"));
    }
    Draft {
        layout_name: "SGLang's layout",
        text,
        next_commands,
    }
}
