//! What a pipeline's passes depend on, which earlier ones it may reuse, and which of its own it keeps.

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::input::stage::Stage;
use crate::journal::record::Settings;
use crate::pipeline::format::{Pipeline, Setting};
use crate::pipeline::reuse::{self, Results};
use crate::plan::format::hash;
use crate::project::{Project, git};
use crate::report::one_line;
use crate::run::conclusion::Split;
use crate::run::session::Session;
use crate::streams::say;

/// The caller's variables that change what a runner, an interpreter or a compiler does.
const RUNNER_VARIABLES: [&str; 9] = [
    "PYTEST_ADDOPTS",
    "PYTEST_PLUGINS",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD",
    "PYTHONOPTIMIZE",
    "PYTHONWARNINGS",
    "PYTHONDEVMODE",
    "NEXTEST_PROFILE",
    "RUSTFLAGS",
    "LD_PRELOAD",
];

pub enum Reuse {
    None,
    All,
    Of(String),
}

pub fn session<'p>(project: &'p Project, pipeline: &Pipeline, stage: Stage) -> Result<Session<'p>> {
    let Setting { simulate_gpus, seed, .. } = pipeline.setting.clone();
    Session::new(project, stage, Settings { seed, simulate_gpus, ..Settings::default() })
}

/// The commit that the pipeline's results belong to, if there is one.
pub fn clean_commit(pipeline: &Pipeline) -> Option<&str> {
    pipeline.commit.as_deref().filter(|_| !pipeline.dirty)
}

/// A hash of all besides the commit that a pass depends on. `installed` is as in a stage's row.
pub fn configuration(
    project: &Project,
    pipeline: &Pipeline,
    stage: &Stage,
    installed: &BTreeMap<String, String>,
) -> String {
    let Setting { simulate_gpus, seed, .. } = &pipeline.setting;
    // The project file counts by its content, since git may ignore it.
    let settings = project.file.as_ref().and_then(|file| std::fs::read(file).ok());
    // Two projects of one repository may share a state folder, and have the same project file and ids.
    let place = git::top_level(&project.root).and_then(|top| project.root.strip_prefix(top).ok());
    let place = place.map(|place| place.to_string_lossy());
    let variables = RUNNER_VARIABLES.map(std::env::var_os);
    hash(&(env!("CARGO_PKG_VERSION"), &stage.name, settings, place, simulate_gpus, seed, variables, installed))
}

/// The reason to give for each test of the stage that need not run again.
pub fn reusable(
    project: &Project,
    pipeline: &Pipeline,
    reuse: &Reuse,
    stage: &str,
    configuration: &str,
    degraded: bool,
) -> BTreeMap<String, String> {
    let Some(commit) = clean_commit(pipeline) else { return BTreeMap::new() };
    let proofs = match reuse {
        Reuse::None => return BTreeMap::new(),
        Reuse::All => project.proofs(commit, stage),
        Reuse::Of(id) => project.proofs(commit, stage).into_iter().filter(|proof| proof.pipeline == *id).collect(),
    };
    if proofs.is_empty() {
        return BTreeMap::new();
    }
    match project.failures(commit, stage) {
        Ok(failures) => reuse::reusable(proofs, &failures, configuration, degraded),
        Err(error) => {
            say(&format!("no pass of {stage} is reused: {}", one_line(&error.message())));
            BTreeMap::new()
        }
    }
}

/// Keeps the passes and the failures of one stage's splits. `is_whole` says that all were judged together.
pub fn store(project: &Project, pipeline: &Pipeline, splits: &[Split], is_whole: bool) -> Result<()> {
    let Some(commit) = &pipeline.commit else { return Ok(()) };
    let reports: Vec<_> = splits.iter().map(|split| &split.report).collect();
    let journals: Vec<_> = splits.iter().flat_map(|split| &split.journals).collect();
    let allows_reuse = reuse::allows_reuse(&reports, &journals, is_whole);
    let mut all_results = Vec::new();
    for report in &reports {
        let mut results = Results::of(report);
        if !allows_reuse {
            results.withdraw_passes();
        }
        if let Some(log) = project.failure_log(commit, &report.stage, &format!("{}-{}", pipeline.id, report.stage)) {
            log.replace(&results.failures(jiff::Timestamp::now()))?;
        }
        all_results.push(results);
    }
    if pipeline.dirty || reports.iter().any(|report| report.dirty) {
        return Ok(());
    }
    check_installed(project, pipeline, &reports[0].stage)?;
    for (report, results) in reports.iter().zip(all_results) {
        let proof = results.proof(pipeline, &pipeline.details[&report.stage].configuration, report.degraded);
        project.store_proof(commit, &report.stage, &proof)?;
    }
    Ok(())
}

/// Packages may have been installed since the stage was planned, as before a `--resume`.
fn check_installed(project: &Project, pipeline: &Pipeline, stage: &str) -> Result<()> {
    let planned = &pipeline.details[stage].installed;
    if session(project, pipeline, project.stage(Some(stage))?)?.installed_now(planned.keys())? != *planned {
        return Err(Error::Failed(format!("the packages that {stage} uses changed while the pipeline ran")));
    }
    Ok(())
}
