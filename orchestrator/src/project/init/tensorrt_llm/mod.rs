//! TensorRT-LLM's layout: its lists, its two roots, and the stages of its Jenkins pipeline.

mod blocks;
mod names;
mod table;

use super::text::{self, Proposal, free_name};
use super::{Draft, Seen};
use crate::project::config::stage::{Stage, StageConfig};
use crate::project::lists::condition::Absent;
use crate::project::lists::facts::Facts;
use crate::project::lists::test_db::{Context, Lists, select};

pub const TEST_DB: &str = "tests/integration/test_lists/test-db";
pub const WAIVES: &str = "tests/integration/test_lists/waives.txt";
pub const PIPELINE: &str = "jenkins/L0_Test.groovy";
pub const INTEGRATION_ROOT: &str = "tests/integration/defs";
pub const UNIT_ROOT: &str = "tests";
pub const UNIT_SETTINGS: &str = "unittest/pytest.ini";

/// The starts of the names of the facts that upstream probes a machine for.
const PROBED: [&str; 10] = [
    "gpu_memory",
    "compute_capability",
    "supports_",
    "linux_",
    "host",
    "is_",
    "sysname",
    "cuda_",
    "cublas_",
    "cudnn_",
];

pub struct Checkout {
    pub lists: Lists,
    /// The text of [`PIPELINE`], or nothing.
    pub pipeline: String,
    pub has_waives: bool,
    pub has_unit_settings: bool,
}

pub fn draft(checkout: &Checkout, seen: &Seen) -> Draft {
    let (proposals, remarks) = stages(checkout);
    let waives = if checkout.has_waives {
        format!("waives: {WAIVES}\n")
    } else {
        String::new()
    };
    let settings: &[&str] = if checkout.has_unit_settings {
        &["-c", UNIT_SETTINGS]
    } else {
        &[]
    };
    let unit_args = text::list(
        &[
            settings,
            &["-o", "testpaths=unittest", "-m", "not cpu_only"],
        ]
        .concat(),
    );
    let (python, needs, stages) = (
        text::python(seen),
        text::needs(seen, "::*"),
        text::stages(&proposals),
    );
    let text = format!(
        "test_db: {TEST_DB}
{waives}durations: {INTEGRATION_ROOT}/.test_durations

suites:
  integration:
    root: {INTEGRATION_ROOT}
    exact: true # an entry or waiver is one whole test id
    args: [--ignore=test_unittests.py] # the wrapper around unittest/ entries, which the next suite replaces
{python}  unittest:
    root: {UNIT_ROOT}
    match: [unittest/] # folders, files, -k and -m; each test is planned and reported by itself
    args: {unit_args}
    pythonpath: [unittest]
{python}{needs}
# A null fact is one that Jenkins probes the machine for. Conditions on it pass until it has a value.
{remarks}stages:
{stages}"
    );
    let mut next = vec!["ci-run check --static".to_owned()];
    if let Some(flag) = proposals.first().map(text::stage_flag) {
        next.extend([
            format!("ci-run list {flag} --explain"),
            format!("ci-run {flag}"),
        ]);
    }
    Draft {
        kind: "TensorRT-LLM's layout",
        text,
        next,
    }
}

/// With comments on where they came from, and on the rows that were left out.
fn stages(
    Checkout {
        lists, pipeline, ..
    }: &Checkout,
) -> (Vec<Proposal>, String) {
    let (code, mut proposals) = (table::code(pipeline), Vec::new());
    let rows = table::rows(&code);
    if rows.is_empty() {
        lists
            .contexts
            .iter()
            .for_each(|(name, context)| blocks::add_stages(name, context, &mut proposals));
        return (
            proposals,
            format!("# With no table in {PIPELINE}, these were made to reach every block.\n"),
        );
    }
    let mut remarks = format!("# From the tables of {PIPELINE}.\n");
    for row in &rows {
        match lists
            .contexts
            .get(&row.context)
            .and_then(|context| of_row(row, context, &proposals))
        {
            Some(proposal) => proposals.push(proposal),
            None => {
                remarks += &format!(
                    "# Left out: {}, which selects nothing from {}.\n",
                    row.name, row.context
                )
            }
        }
    }
    let in_tables = proposals.len();
    for (name, context) in &lists.contexts {
        let is_named = code.split(['"', '\'']).any(|quoted| quoted == name);
        if is_named && !rows.iter().any(|row| row.context == *name) {
            blocks::add_stages(name, context, &mut proposals);
        }
    }
    for proposal in &mut proposals[in_tables..] {
        proposal.config.on_demand = true;
        proposal.note = Some("Jenkins runs this list outside its tables".into());
    }
    (proposals, remarks)
}

/// `None` if it would select no entry.
fn of_row(row: &table::Row, context: &Context, taken: &[Proposal]) -> Option<Proposal> {
    let mut config = StageConfig {
        splits: row.splits,
        ..names::stage(&row.name, &row.context, row.gpus)
    };
    declare_probed(&mut config, &row.name, context);
    let note = names::count(&row.name, "_Nodes")
        .map(|nodes| format!("spans {nodes} nodes, so ci-run refuses to run it"));
    config.on_demand |= note.is_some();
    let selects = !select(&context.blocks, &facts(&config), Absent::Passes, None).is_empty();
    selects.then(|| Proposal {
        name: free_name(&row.name, taken),
        config,
        note,
    })
}

/// Declares what the context asks about the machine, so that `check` can still tell a misspelt fact.
fn declare_probed(config: &mut StageConfig, name: &str, context: &Context) {
    let rules = || {
        context
            .blocks
            .iter()
            .flat_map(|block| &block.condition.rules)
    };
    for rule in rules() {
        if rule.fact == "cpu" {
            let cpu = names::cpu(name, config.context.as_deref().unwrap_or_default());
            config.facts.insert("cpu".into(), Some(cpu.into()));
        } else if PROBED.iter().any(|start| rule.fact.starts_with(start)) {
            config.facts.entry(rule.fact.clone()).or_default();
        }
    }
    // A list may know the board by its chip, as `*gb202*`, where the stage says RTX5090.
    let (declared, mut on_gpu) = (
        facts(config),
        rules().filter(|rule| rule.fact == "gpu").peekable(),
    );
    if on_gpu.peek().is_some() && !on_gpu.any(|rule| rule.passes(&declared, Absent::Passes)) {
        config.facts.insert("gpu".into(), None);
    }
}

fn facts(config: &StageConfig) -> Facts {
    Stage {
        name: String::new(),
        base: String::new(),
        split: None,
        config: config.clone(),
    }
    .facts()
}
