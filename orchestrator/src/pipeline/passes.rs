//! A pipeline's use of stored passes: what they depend on, which ones it reuses, and which of its
//! own it stores. The rules and the store itself are in `results::passes`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs;
use std::sync::Mutex;

use super::rules::choose::ChosenStage;
use super::rules::flags::Flags;
use crate::error::{Error, Result};
use crate::host::hash::hash;
use crate::host::mutex::lock;
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::disk::{git, outside_inputs};
use crate::results::journal::record::Settings;
use crate::results::passes::reuse::{self, Conditions, Origins, PassesAndFailures, StageExtent};
use crate::results::pipeline::Pipeline;
use crate::results::verdict::{Outcome, Report};
use crate::run::runner_sessions::SplitResults;
use crate::run::session::setup::setup_commands_run;
use crate::run::session::stage_session::Session;

/// Whose passes a pipeline may reuse.
pub enum ReusePolicy {
    Disabled,
    AnyPipeline,
    /// Only the passes of the pipeline with this id.
    OnlyPipeline(String),
}

impl ReusePolicy {
    pub fn from_flags(flags: &Flags) -> Self {
        if let Some(Some(id)) = &flags.reuse_test {
            Self::OnlyPipeline(id.clone())
        } else if flags.disable_reuse_test {
            Self::Disabled
        } else {
            Self::AnyPipeline
        }
    }

    /// Warns if `--reuse-test` names a pipeline that stored nothing for these stages and commit.
    pub fn warn_if_pipeline_is_unknown(
        &self,
        project: &Project,
        pipeline: &Pipeline,
        stages: &[ChosenStage],
    ) {
        let Self::OnlyPipeline(id) = self else {
            return;
        };
        let commit = pipeline.commit.as_deref().unwrap_or_default();
        let is_known = stages
            .iter()
            .flat_map(|chosen| project.stored_passes(commit, &chosen.stage.name))
            .any(|passes| passes.pipeline == *id);
        if !is_known {
            eprint_line(&format!(
                "nothing is reused: no pipeline {} ran these stages at this commit",
                one_line(id)
            ));
        }
    }

    /// The tests of the stage that need not run again, each with the pipeline in which it ran.
    pub fn reusable_tests(
        &self,
        project: &Project,
        pipeline: &Pipeline,
        stage: &str,
        conditions: Conditions,
    ) -> Origins {
        let Some(commit) = pipeline.clean_commit() else {
            return Origins::new();
        };
        let stored = match self {
            Self::Disabled => Vec::new(),
            Self::AnyPipeline => project.stored_passes(commit, stage),
            Self::OnlyPipeline(id) => {
                let mut stored = project.stored_passes(commit, stage);
                stored.retain(|passes| passes.pipeline == *id);
                stored
            }
        };
        if stored.is_empty() {
            return Origins::new();
        }
        match project.stored_failures(commit, stage) {
            Ok(failures) => reuse::reusable(stored, &failures, conditions),
            Err(error) => {
                eprint_line(&format!(
                    "no pass of {stage} is reused: {}",
                    one_line(&error.message())
                ));
                Origins::new()
            }
        }
    }
}

/// Where to find the pipeline in which a reused test really ran.
///
/// A pipeline stores the passes that it reused along with its own, so it needs their origins.
pub enum PassOrigins {
    /// This process planned the pipeline, and kept the origins, by stage name.
    FromPlanning(BTreeMap<String, Origins>),
    /// The pipeline was resumed, so the origins must be looked up in the stored passes again.
    InStore,
}

impl PassOrigins {
    fn of_stage(
        &self,
        project: &Project,
        pipeline: &Pipeline,
        commit: &str,
        report: &Report,
    ) -> Cow<'_, Origins> {
        if !report.totals.contains_key(&Outcome::Reused) {
            return Cow::default();
        }
        match self {
            Self::FromPlanning(by_stage) => by_stage
                .get(&report.stage)
                .map(Cow::Borrowed)
                .unwrap_or_default(),
            Self::InStore => {
                let stored = project.stored_passes(commit, &report.stage);
                let conditions = conditions_of(pipeline, report);
                Cow::Owned(reuse::origins_known_to(pipeline, stored, conditions))
            }
        }
    }
}

/// A session for one of the pipeline's stages, with the settings that its jobs will have.
pub fn open_session<'p>(
    project: &'p Project,
    pipeline: &Pipeline,
    stage: Stage,
) -> Result<Session<'p>> {
    let settings = Settings {
        seed: pipeline.settings.seed.clone(),
        simulate_gpus: pipeline.settings.simulate_gpus.clone(),
        ..Settings::default()
    };
    Session::new(project, stage, settings)
}

/// A hash of everything that a pass of the stage depends on, apart from the commit.
///
/// `installed` has a hash of each suite's toolchain and packages.
pub fn configuration_hash(
    project: &Project,
    pipeline: &Pipeline,
    stage: &Stage,
    installed: &BTreeMap<String, String>,
) -> String {
    // The project file and the baselines count by their contents, since git may ignore them.
    let project_file = project.file.as_ref().and_then(|file| fs::read(file).ok());
    let baselines: Vec<_> = project
        .baseline_files(stage)
        .map(|file| fs::read(file).ok())
        .collect();
    // Two projects in one repository may share a state folder, a project file and test ids.
    let path_in_repository = git::top_level(&project.root)
        .and_then(|repository| project.root.strip_prefix(repository).ok())
        .map(|path| path.to_string_lossy());
    let inputs_outside_git = pipeline
        .clean_commit()
        .is_some()
        .then(|| hash_of_inputs_outside_git(project));

    hash(&(
        env!("CARGO_PKG_VERSION"),
        &stage.name,
        project_file,
        path_in_repository,
        &pipeline.settings.simulate_gpus,
        &pipeline.settings.seed,
        baselines,
        inputs_outside_git,
        installed,
    ))
}

/// A hash of the code that git ignores, and of the environment variables that tests may read.
///
/// The hash is cached until another `setup` command has run, which may have built something.
fn hash_of_inputs_outside_git(project: &Project) -> String {
    static CACHE: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let mut cache = lock(&CACHE);
    let key = hash(&setup_commands_run());
    let cached = cache.entry(key).or_insert_with(|| {
        let ignored_code = outside_inputs::hashes_of_ignored_code(&project.root);
        let variables = outside_inputs::relevant_variables(&project.root);
        let programs = project.hashes_of_commands_programs();
        let shell_variables = project.variables_of_commands();
        hash(&(ignored_code, variables, programs, shell_variables))
    });
    cached.clone()
}

/// Stands in for the hash of a suite's packages where those could not be listed. It holds the
/// pipeline's id, so it equals nothing that another pipeline has stored.
pub fn unknown_installation(pipeline: &Pipeline) -> String {
    format!("unknown in {}", pipeline.id)
}

/// Whether a package has been installed or removed since the stage was planned.
pub fn packages_have_changed(project: &Project, pipeline: &Pipeline, stage: &str) -> Result<bool> {
    let when_planned = &pipeline.details[stage].installed;
    let session = open_session(project, pipeline, project.stage(Some(stage))?)?;
    let now = session.fresh_installation_hashes(when_planned.keys())?;
    Ok(now != *when_planned)
}

/// Stores the failures and passes of one or more splits of a stage.
///
/// Failures are always stored, since they cancel earlier passes. Passes are stored only if they
/// describe the commit: the checkout has stayed clean, and the packages have not changed.
pub fn store_results(
    project: &Project,
    pipeline: &Pipeline,
    splits: &[SplitResults],
    extent: StageExtent,
    origins: &PassOrigins,
) -> Result<()> {
    let Some(commit) = &pipeline.commit else {
        return Ok(());
    };
    let reports: Vec<_> = splits.iter().map(|split| &split.report).collect();
    let journals: Vec<_> = splits.iter().flat_map(|split| &split.journals).collect();
    let allows_reuse = reuse::allows_reuse(&reports, &journals, extent);

    let mut results_by_split = Vec::new();
    for report in &reports {
        let mut results = PassesAndFailures::of(report);
        if !allows_reuse {
            results.count_passes_as_failures();
        }
        let log_name = format!("{}-{}", pipeline.id, report.stage);
        if let Some(log) = project.failure_log(commit, &report.stage, &log_name) {
            log.replace(&results.failures(jiff::Timestamp::now()))?;
        }
        results_by_split.push(results);
    }

    if pipeline.dirty || reports.iter().any(|report| report.dirty) {
        return Ok(());
    }
    require_unchanged_inputs(project, pipeline, &reports[0].stage)?;
    for (report, results) in reports.iter().zip(results_by_split) {
        let stage_origins = origins.of_stage(project, pipeline, commit, report);
        let passes = results.passes(pipeline, conditions_of(pipeline, report), &stage_origins);
        project.store_passes(commit, &report.stage, &passes)?;
    }
    Ok(())
}

/// The conditions under which the report's stage ran.
fn conditions_of<'p>(pipeline: &'p Pipeline, report: &Report) -> Conditions<'p> {
    Conditions {
        configuration: &pipeline.details[&report.stage].configuration,
        degraded: report.degraded,
    }
}

/// Fails if the tests may have seen files or packages that the configuration hash does not cover.
fn require_unchanged_inputs(project: &Project, pipeline: &Pipeline, stage: &str) -> Result<()> {
    if let Some(path) = git::first_untracked_path(&project.root) {
        return Err(Error::Failed(format!(
            "git neither tracks nor ignores {path}, which is new since the start"
        )));
    }
    if packages_have_changed(project, pipeline, stage)? {
        return Err(Error::Failed(format!(
            "the packages that {stage} uses changed while it ran"
        )));
    }
    Ok(())
}
