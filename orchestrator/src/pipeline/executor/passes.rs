//! What a pipeline's passes depend on, which earlier ones it may reuse, and which of its own it keeps.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use crate::error::{Error, Result};
use crate::host::hash::hash;
use crate::host::streams::say;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::disk::{git, outside_inputs};
use crate::results::journal::record::Settings;
use crate::results::passes::reuse::{self, Results};
use crate::results::pipeline::{Pipeline, Setting};
use crate::results::report::one_line;
use crate::run::conclusion::Split;
use crate::run::session::command::setup_commands_run;
use crate::run::session::state::Session;

pub enum Reuse {
    None,
    All,
    Of(String),
}

pub fn session<'p>(project: &'p Project, pipeline: &Pipeline, stage: Stage) -> Result<Session<'p>> {
    let Setting {
        simulate_gpus,
        seed,
        ..
    } = pipeline.setting.clone();
    Session::new(
        project,
        stage,
        Settings {
            seed,
            simulate_gpus,
            ..Settings::default()
        },
    )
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
    let Setting {
        simulate_gpus,
        seed,
        ..
    } = &pipeline.setting;
    // The project file counts by its content, since git may ignore it.
    let settings = project
        .file
        .as_ref()
        .and_then(|file| std::fs::read(file).ok());
    // Two projects of one repository may share a state folder, and have the same project file and ids.
    let place = git::top_level(&project.root).and_then(|top| project.root.strip_prefix(top).ok());
    let place = place.map(|place| place.to_string_lossy());
    // So do the baselines.
    let baselines: Vec<_> = project
        .baseline_files(stage)
        .map(|file| std::fs::read(file).ok())
        .collect();
    let outside = clean_commit(pipeline).map(|_| hash_of_outside_inputs(project));
    hash(&(
        env!("CARGO_PKG_VERSION"),
        &stage.name,
        settings,
        place,
        simulate_gpus,
        seed,
        baselines,
        outside,
        installed,
    ))
}

/// Stages share one answer until a `setup` command has run, which may have built something.
fn hash_of_outside_inputs(project: &Project) -> String {
    static ANSWERS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let mut answers = ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
    let root = &project.root;
    let answer = answers.entry(hash(&setup_commands_run()));
    answer
        .or_insert_with(|| {
            hash(&(
                outside_inputs::ignored_code(root),
                outside_inputs::variables(root),
            ))
        })
        .clone()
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
    let Some(commit) = clean_commit(pipeline) else {
        return BTreeMap::new();
    };
    let proofs = match reuse {
        Reuse::None => return BTreeMap::new(),
        Reuse::All => project.proofs(commit, stage),
        Reuse::Of(id) => project
            .proofs(commit, stage)
            .into_iter()
            .filter(|proof| proof.pipeline == *id)
            .collect(),
    };
    if proofs.is_empty() {
        return BTreeMap::new();
    }
    match project.failures(commit, stage) {
        Ok(failures) => reuse::reusable(proofs, &failures, configuration, degraded),
        Err(error) => {
            say(&format!(
                "no pass of {stage} is reused: {}",
                one_line(&error.message())
            ));
            BTreeMap::new()
        }
    }
}

/// Keeps the passes and the failures of one stage's splits. `is_whole` says that all were judged together.
pub fn store(
    project: &Project,
    pipeline: &Pipeline,
    splits: &[Split],
    is_whole: bool,
) -> Result<()> {
    let Some(commit) = &pipeline.commit else {
        return Ok(());
    };
    let reports: Vec<_> = splits.iter().map(|split| &split.report).collect();
    let journals: Vec<_> = splits.iter().flat_map(|split| &split.journals).collect();
    let allows_reuse = reuse::allows_reuse(&reports, &journals, is_whole);
    let mut all_results = Vec::new();
    for report in &reports {
        let mut results = Results::of(report);
        if !allows_reuse {
            results.withdraw_passes();
        }
        if let Some(log) = project.failure_log(
            commit,
            &report.stage,
            &format!("{}-{}", pipeline.id, report.stage),
        ) {
            log.replace(&results.failures(jiff::Timestamp::now()))?;
        }
        all_results.push(results);
    }
    if pipeline.dirty || reports.iter().any(|report| report.dirty) {
        return Ok(());
    }
    if let Some(path) = git::untracked(&project.root) {
        return Err(Error::Failed(format!(
            "git neither tracks nor ignores {path}, which is new since the start"
        )));
    }
    if has_other_packages(project, pipeline, &reports[0].stage)? {
        return Err(Error::Failed(format!(
            "the packages that {} uses changed while it ran",
            reports[0].stage
        )));
    }
    for (report, results) in reports.iter().zip(all_results) {
        let proof = results.proof(
            pipeline,
            &pipeline.details[&report.stage].configuration,
            report.degraded,
        );
        project.store_proof(commit, &report.stage, &proof)?;
    }
    Ok(())
}

/// Whether something has been installed or removed since the stage was planned.
pub fn has_other_packages(project: &Project, pipeline: &Pipeline, stage: &str) -> Result<bool> {
    let planned = &pipeline.details[stage].installed;
    Ok(
        session(project, pipeline, project.stage(Some(stage))?)?.installed_now(planned.keys())?
            != *planned,
    )
}
