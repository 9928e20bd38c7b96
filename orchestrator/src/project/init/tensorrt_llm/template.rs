//! The text of the project file for TensorRT-LLM's layout.

use super::paths::{INTEGRATION_ROOT, TEST_DB, UNIT_ROOT, UNIT_SETTINGS, WAIVES};
use super::stages::{StagesSection, propose_stages};
use crate::project::init::draft::Draft;
use crate::project::init::inspection::{Inspection, TensorRtLlmCheckout};
use crate::project::init::yaml::{self, TestIds};

pub fn draft(checkout: &TensorRtLlmCheckout, inspection: &Inspection) -> Draft {
    let StagesSection { comments, stages } = propose_stages(checkout);
    let waives = if checkout.has_waives {
        format!("waives: {WAIVES}\n")
    } else {
        String::new()
    };
    let unit_args = yaml::flow_list(&unit_test_args(checkout));
    let python = yaml::python_line(&inspection.python);
    let needs = yaml::needs_section(&inspection.mask_setters, TestIds::PerFunction);
    let stage_lines = yaml::stage_lines(&stages);
    let text = format!(
        "test_db: {TEST_DB}
{waives}durations: {INTEGRATION_ROOT}/.test_durations

suites:
  integration:
    root: {INTEGRATION_ROOT}
    exact: true # an entry or waiver is one whole test id
    args: [--ignore=test_unittests.py] # the wrapper around unittest/ entries, \
      which the next suite replaces
{python}  unittest:
    root: {UNIT_ROOT}
    match: [unittest/] # folders, files, -k and -m; each test is planned and reported by itself
    args: {unit_args}
    pythonpath: [unittest]
{python}{needs}
# A null fact is one that Jenkins probes the machine for. \
  Conditions on it pass until it has a value.
{comments}stages:
{stage_lines}"
    );

    let mut next_commands = vec!["ci-run check --static".to_owned()];
    if let Some(stage) = stages.first() {
        let stage_flag = stage.stage_flag();
        next_commands.push(format!("ci-run list {stage_flag} --explain"));
        next_commands.push(format!("ci-run {stage_flag}"));
    }
    Draft {
        layout_name: "TensorRT-LLM's layout",
        text,
        next_commands,
    }
}

fn unit_test_args(checkout: &TensorRtLlmCheckout) -> Vec<&'static str> {
    let mut args = Vec::new();
    if checkout.has_unit_settings {
        args.extend(["-c", UNIT_SETTINGS]);
    }
    args.extend(["-o", "testpaths=unittest", "-m", "not cpu_only"]);
    args
}
