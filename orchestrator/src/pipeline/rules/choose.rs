//! Chooses a pipeline's stages from the flags and the changed files.
//!
//! The choice starts with the needed stages. The flags then apply in the same order as in
//! TensorRT-LLM's CI, so a later one overrides an earlier one. Each split counts as a stage here.

use indexmap::IndexSet;

use super::flags::{Flags, NameList, all_names};
use super::required::{Demand, Evidence, demand_for, is_required};
use crate::error::Diagnostic;
use crate::project::config::Config;
use crate::project::config::stage::Stage;
use crate::project::syntax::nearest::choices;
use crate::project::syntax::pattern::Pattern;

/// The stages that a pipeline runs, and the required ones that it does not.
#[derive(Debug)]
pub struct PipelineChoice {
    /// The chosen stages, in the project file's order.
    pub stages: Vec<ChosenStage>,
    /// The names of the required stages that were not chosen.
    pub left_out: Vec<String>,
    /// The names of the stages with `only_if_changed` that neither the change nor a flag calls for.
    pub not_needed: Vec<String>,
    /// One warning for each GPU type or backend that matches no stage. That is no error as long as
    /// another one matches, because the same command may serve branches with different stages.
    pub warnings: Vec<String>,
}

/// A stage that a pipeline runs.
#[derive(Debug)]
pub struct ChosenStage {
    pub stage: Stage,
    /// The reason for which the stage was chosen, in words for the user.
    pub why: String,
}

/// Chooses the stages. Choosing none is an error, unless the flags say so or none is needed.
pub fn choose(
    config: &Config,
    flags: &Flags,
    evidence: Evidence,
) -> Result<PipelineChoice, Diagnostic> {
    let mut candidates = Candidates::with_needed_chosen(config, evidence);
    candidates.apply_flags(flags)?;

    let mut choice = PipelineChoice {
        stages: Vec::new(),
        left_out: Vec::new(),
        not_needed: Vec::new(),
        warnings: candidates.warnings_for_unmatched_names(flags),
    };
    for candidate in candidates.0 {
        let stage = candidate.stage;
        if let Some(why) = candidate.reason {
            choice.stages.push(ChosenStage { stage, why });
        } else if is_required(&stage, &candidate.demand) {
            choice.left_out.push(stage.name);
        } else if matches!(candidate.demand, Demand::NotNeeded) {
            choice.not_needed.push(stage.name);
        }
    }
    if choice.stages.is_empty() && !flags.skip_test && !could_choose_a_stage(config, flags)? {
        let error = Diagnostic::new("no stage is selected, so nothing would be tested");
        return Err(error.help("name stages with --stage-list, or say --skip-test"));
    }
    Ok(choice)
}

/// Whether the flags would choose a stage if every stage with `only_if_changed` were needed.
fn could_choose_a_stage(config: &Config, flags: &Flags) -> Result<bool, Diagnostic> {
    let mut candidates = Candidates::with_needed_chosen(config, Evidence::NoBase);
    candidates.apply_flags(flags)?;
    Ok(candidates.0.iter().any(|stage| stage.reason.is_some()))
}

fn is_pre_merge_multi_gpu(stage: &Stage) -> bool {
    stage.is_multi_gpu() && !stage.is_post_merge()
}

/// Every stage of the project, while the flags are being applied.
struct Candidates(Vec<Candidate>);

struct Candidate {
    stage: Stage,
    demand: Demand,
    /// Why the stage is chosen so far, or `None` if it is not.
    reason: Option<String>,
}

impl Candidates {
    fn with_needed_chosen(config: &Config, evidence: Evidence) -> Self {
        let mut candidates = Vec::new();
        for stage in config.all_splits() {
            let demand = demand_for(config, &stage, evidence);
            let reason = match &demand {
                Demand::Needed(reason) => Some(reason.clone()),
                Demand::NotNeeded | Demand::Optional => None,
            };
            candidates.push(Candidate {
                stage,
                demand,
                reason,
            });
        }
        Self(candidates)
    }

    fn apply_flags(&mut self, flags: &Flags) -> Result<(), Diagnostic> {
        if flags.post_merge {
            self.add("--post-merge", |_| true);
        }
        if flags.skip_test {
            self.remove_all();
        }
        if flags.add_multi_gpu_test {
            self.add("--add-multi-gpu-test", is_pre_merge_multi_gpu);
        }
        if flags.only_multi_gpu_test {
            self.remove_all();
            self.add("--only-multi-gpu-test", |stage| {
                stage.is_multi_gpu() && stage.is_post_merge() == flags.post_merge
            });
        }
        if flags.disable_multi_gpu_test {
            self.keep_only(|stage| !is_pre_merge_multi_gpu(stage));
        }
        self.keep_only_gpu_types(&all_names(&flags.gpu_type))?;
        self.keep_only_backends(&all_names(&flags.test_backend))?;
        if !flags.stage_list.is_empty() {
            self.remove_all();
        }
        self.add_by_name("--stage-list", &flags.stage_list)?;
        self.add_by_name("--extra-stage", &flags.extra_stage)
    }

    fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.0.iter().map(|candidate| &candidate.stage)
    }

    /// The backend of each stage that has one.
    fn backends(&self) -> Vec<&str> {
        self.stages()
            .filter_map(|stage| stage.config.backend.as_deref())
            .collect()
    }

    /// Chooses the wanted stages, except those that run only on demand. A stage that is already
    /// chosen keeps its reason.
    fn add(&mut self, reason: &str, is_wanted: impl Fn(&Stage) -> bool) {
        for candidate in &mut self.0 {
            if !candidate.stage.config.on_demand && is_wanted(&candidate.stage) {
                candidate.reason.get_or_insert_with(|| reason.to_owned());
            }
        }
    }

    /// Chooses the stages that a flag names, including those that run only on demand. A name
    /// without a split's number means all splits of that stage.
    fn add_by_name(&mut self, flag: &str, lists: &[NameList]) -> Result<(), Diagnostic> {
        for name in all_names(lists) {
            let pattern = Pattern::new(name);
            let is_named = |stage: &Stage| pattern.matches(&stage.name) || stage.base == name;
            if !self.stages().any(is_named) {
                let stage_names = self.stages().map(|stage| stage.name.as_str());
                return Err(no_such_stage(flag, name, stage_names));
            }
            for candidate in &mut self.0 {
                if is_named(&candidate.stage) && candidate.reason.is_none() {
                    candidate.reason = Some(format!("{flag} names it"));
                }
            }
        }
        Ok(())
    }

    fn keep_only(&mut self, is_wanted: impl Fn(&Stage) -> bool) {
        for candidate in &mut self.0 {
            if !is_wanted(&candidate.stage) {
                candidate.reason = None;
            }
        }
    }

    fn remove_all(&mut self) {
        self.keep_only(|_| false);
    }

    /// Applies `--gpu-type`, which compares each type with the first word of the stages' names.
    ///
    /// A type that starts no stage's name is compared with the fact `gpu` instead, for projects
    /// that do not name their stages after GPUs.
    fn keep_only_gpu_types(&mut self, gpu_types: &[&str]) -> Result<(), Diagnostic> {
        let Some(first_type) = gpu_types.first() else {
            return Ok(());
        };
        let first_words: Vec<&str> = self.stages().map(Stage::first_word).collect();
        let (types_by_name, types_by_fact): (Vec<&str>, Vec<&str>) = gpu_types
            .iter()
            .partition(|gpu_type| contains_ignoring_case(&first_words, gpu_type));
        let has_wanted_type = |stage: &Stage| {
            let gpu = stage.config.gpu.as_deref();
            contains_ignoring_case(&types_by_name, stage.first_word())
                || gpu.is_some_and(|gpu| contains_ignoring_case(&types_by_fact, gpu))
        };
        if !self.stages().any(has_wanted_type) {
            return Err(no_such_stage("--gpu-type", first_type, first_words));
        }
        self.keep_only(has_wanted_type);
        Ok(())
    }

    /// Applies `--test-backend`, which also keeps the stages that have no backend.
    fn keep_only_backends(&mut self, backends: &[&str]) -> Result<(), Diagnostic> {
        let Some(first_backend) = backends.first() else {
            return Ok(());
        };
        let is_wanted = |backend: &str| contains_ignoring_case(backends, backend);
        let known_backends = self.backends();
        if !known_backends.iter().copied().any(is_wanted) {
            return Err(no_such_stage(
                "--test-backend",
                first_backend,
                known_backends,
            ));
        }
        self.keep_only(|stage| stage.config.backend.as_deref().is_none_or(is_wanted));
        Ok(())
    }

    fn warnings_for_unmatched_names(&self, flags: &Flags) -> Vec<String> {
        let first_words = self.stages().map(Stage::first_word);
        let gpus = self
            .stages()
            .filter_map(|stage| stage.config.gpu.as_deref());
        let gpu_types: Vec<&str> = first_words.chain(gpus).collect();

        let mut warnings = unmatched_names("--gpu-type", &flags.gpu_type, &gpu_types);
        warnings.extend(unmatched_names(
            "--test-backend",
            &flags.test_backend,
            &self.backends(),
        ));
        warnings
    }
}

fn contains_ignoring_case(names: &[&str], wanted: &str) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(wanted))
}

/// A message for each name given to the flag that is not among the known ones.
fn unmatched_names(flag: &str, lists: &[NameList], known: &[&str]) -> Vec<String> {
    all_names(lists)
        .into_iter()
        .filter(|name| !contains_ignoring_case(known, name))
        .map(|name| matches_no_stage(flag, name))
        .collect()
}

/// The error for a name that matches no stage, with suggestions from the known names.
fn no_such_stage<'k>(
    flag: &str,
    name: &str,
    known: impl IntoIterator<Item = &'k str>,
) -> Diagnostic {
    let distinct: IndexSet<&str> = known.into_iter().collect();
    Diagnostic::new(matches_no_stage(flag, name)).help(choices(name, distinct))
}

fn matches_no_stage(flag: &str, name: &str) -> String {
    format!("{flag}: `{name}` matches no stage")
}
