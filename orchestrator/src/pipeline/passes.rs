//! A pipeline's use of stored passes: what they depend on, which ones it reuses, and which of its
//! own it stores. The rules and the store itself are in `results::passes`.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::pass_store::PassStore;
use super::rules::choose::ChosenStage;
use super::rules::flags::Flags;
use crate::error::{Error, Result};
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::plan::affected::decision::Mode;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::disk::git;
use crate::results::journal::record::Settings;
use crate::results::passes::reuse::{self, Conditions, Origins, PassesAndFailures, StageExtent};
use crate::results::pipeline::Pipeline;
use crate::results::store::ProjectStore;
use crate::results::verdict::{Outcome, Report};
use crate::run::runner_sessions::SplitResults;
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
        } else if flags.disable_reuse_test
            || flags.run_waived
            || flags.affected == Some(Mode::Audit)
        {
            Self::Disabled
        } else {
            Self::AnyPipeline
        }
    }

    /// Warns if `--reuse-test` names a pipeline that stored nothing for these stages and commit.
    pub fn warn_if_pipeline_is_unknown(
        &self,
        project: &Project,
        store: Option<&ProjectStore>,
        pipeline: &Pipeline,
        stages: &[ChosenStage],
    ) -> Result<()> {
        let Self::OnlyPipeline(id) = self else {
            return Ok(());
        };
        let commit = pipeline.commit.as_deref().unwrap_or_default();
        for chosen in stages {
            let kept = PassStore::new(project, store, commit, &chosen.stage.name);
            if !kept.records(None, Some(id))?.is_empty() {
                return Ok(());
            }
        }
        eprint_line(&format!(
            "nothing is reused: no pipeline {} ran these stages at this commit",
            one_line(id)
        ));
        Ok(())
    }

    /// The tests of the stage that need not run again, each with the pipeline in which it ran.
    pub fn reusable_tests(
        &self,
        project: &Project,
        store: Option<&ProjectStore>,
        pipeline: &Pipeline,
        stage: &str,
        conditions: Conditions,
    ) -> Result<Reusable> {
        let Some(commit) = pipeline.clean_commit() else {
            return Ok(Reusable::default());
        };
        let kept = PassStore::new(project, store, commit, stage);
        // The failures are listed before the passes are read. In the other order, a failure between
        // the two would neither cancel the old pass nor this pipeline's copy of it.
        let mut reusable = Reusable {
            earlier_failures: kept.failures_so_far()?,
            origins: Origins::new(),
        };
        let stored = match self {
            Self::Disabled => Vec::new(),
            Self::AnyPipeline => kept.candidates(conditions.configuration, None)?,
            Self::OnlyPipeline(id) => kept.candidates(conditions.configuration, Some(id))?,
        };
        if stored.is_empty() {
            return Ok(reusable);
        }
        match project.stored_failures(commit, stage) {
            Ok(failures) => reusable.origins = reuse::reusable(stored, &failures, conditions),
            Err(error) => eprint_line(&format!(
                "no pass of {stage} is reused: {}",
                one_line(&error.message())
            )),
        }
        Ok(reusable)
    }
}

/// What the stored passes and failures mean for one split.
#[derive(Default)]
pub struct Reusable {
    pub origins: Origins,
    /// The store's failures so far, which do not cancel the passes of this pipeline.
    pub earlier_failures: BTreeSet<String>,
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
        kept: &PassStore,
        pipeline: &Pipeline,
        report: &Report,
    ) -> Result<Cow<'_, Origins>> {
        if !report.totals.contains_key(&Outcome::Reused) {
            return Ok(Cow::default());
        }
        match self {
            Self::FromPlanning(by_stage) => {
                let origins = by_stage.get(&report.stage);
                Ok(origins.map(Cow::Borrowed).unwrap_or_default())
            }
            Self::InStore => {
                let conditions = conditions_of(pipeline, report);
                let stored = kept.records(Some(conditions.configuration), None)?;
                Ok(Cow::Owned(reuse::origins_known_to(
                    pipeline, stored, conditions,
                )))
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
    store: Option<&ProjectStore>,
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
        let failures = results.failures(jiff::Timestamp::now());
        PassStore::new(project, store, commit, &report.stage)
            .replace_failures(pipeline, &failures)?;
        results_by_split.push(results);
    }

    if pipeline.dirty || reports.iter().any(|report| report.dirty) {
        return Ok(());
    }
    require_unchanged_inputs(project, pipeline, &reports[0].stage)?;
    for (report, results) in reports.iter().zip(results_by_split) {
        let kept = PassStore::new(project, store, commit, &report.stage);
        let stage_origins = origins.of_stage(&kept, pipeline, report)?;
        let passes = results.passes(pipeline, conditions_of(pipeline, report), &stage_origins);
        kept.add_passes(pipeline, passes)?;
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
