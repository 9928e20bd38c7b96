//! The checkout of another commit in a temporary folder, with its own `setup` and its own plans.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use super::cargo_builds::keep_builds_apart;
use super::case::{Case, UsedFiles};
use super::new_code::NewCode;
use super::red_stage::RedStage;
use super::rules::failure::{Failure, Observation};
use super::traced_paths::TracedPaths;
use crate::error::{Error, OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::files::{is_absent, is_python_environment};
use crate::host::scratch::Scratch;
use crate::host::streams::eprint_line;
use crate::plan::format::{KnownResult, Plan};
use crate::plan::select::narrow::Narrowing;
use crate::plan::stage::Parts;
use crate::project::Project;
use crate::project::disk::{git, git_history};
use crate::results::triage::short_commit;
use crate::run::session::stage_session::Session;
use crate::runners::registry::runner_of;
use crate::runners::test_id::name_covers;

/// A shorter name would be found in any message by chance.
const MIN_NAME_CHARS: usize = 2;

pub struct OtherCheckout {
    pub commit: String,
    pub project: Project,
    /// The top of this checkout, and that of the user's.
    pub top: PathBuf,
    pub users_top: PathBuf,
    /// What git ignores in the user's checkout, from its top.
    ignored: Vec<PathBuf>,
    new_code: NewCode,
    /// By the stage's name. An error is kept, so that a `setup` which fails runs only once.
    stages: BTreeMap<String, Result<CollectedStage, String>>,
    /// The ids of the tests that have had a trial here.
    pub tried: BTreeSet<String>,
    _folder: Scratch,
}

struct CollectedStage {
    /// It has the waived tests too, with no waivers.
    plan: Plan,
    waived: BTreeSet<String>,
}

impl OtherCheckout {
    pub fn make(users_project: &Project, commit: &str) -> Result<Self> {
        eprint_line(&format!("[triage] checking out {}", short_commit(commit)));
        let making = || "make a folder for another checkout";
        let users_root = users_project.root.canonicalize().or_machine_fault(making)?;
        let users_top = git::top_level(&users_root)
            .unwrap_or(&users_root)
            .to_owned();
        let temporary = std::env::temp_dir()
            .canonicalize()
            .or_machine_fault(making)?;
        // Inside the user's checkout, pytest and Cargo would find the user's settings above them.
        let outside = if temporary.starts_with(&users_top) {
            "/tmp".into()
        } else {
            temporary
        };
        let folder = Scratch::new(&outside).or_machine_fault(making)?;
        // Some builds and tests depend on the folder's name.
        let top = folder
            .path()
            .join(users_top.file_name().unwrap_or("checkout".as_ref()));
        git_history::check_out_elsewhere(&users_top, commit, &top)?;

        let below_top = users_root.strip_prefix(&users_top).unwrap_or(&users_root);
        let root = top.join(below_top).components().collect();
        let mut project = users_project.in_other_checkout(root)?;
        keep_builds_apart(&mut project, &top);
        Ok(Self {
            commit: commit.to_owned(),
            project,
            tried: BTreeSet::new(),
            ignored: git::ignored_paths(&users_top),
            new_code: NewCode::between(&users_top, &top, commit),
            top,
            users_top,
            stages: BTreeMap::new(),
            _folder: folder,
        })
    }

    /// Runs the stage's `setup` unless it is the last to have run, and collects the stage once.
    pub fn prepare_stage(&mut self, session: &Session) -> Result<()> {
        let name = &session.stage.base;
        match self.stages.get(name) {
            Some(Ok(_)) => session.set_up_stage(),
            Some(Err(message)) => Err(Error::Failed(message.clone())),
            None => {
                let collected = self.collect(session);
                let stage = match collected {
                    Err(error @ (Error::Signal(_) | Error::OutOfTime)) => return Err(error),
                    other => other.map_err(|error| error.message()),
                };
                let result = stage
                    .as_ref()
                    .map(|_| ())
                    .map_err(|message| Error::Failed(message.clone()));
                self.stages.insert(name.clone(), stage);
                result
            }
        }
    }

    fn collect(&self, session: &Session) -> Result<CollectedStage> {
        let set_up = session.set_up_stage();
        match (set_up, self.lend_python_environments()) {
            // `setup` may itself need the environment.
            (Err(Error::Failed(_)), true) => session.set_up_stage()?,
            (result, _) => result?,
        }
        let all = Narrowing::default();
        let one_part = Parts::Exactly(1);
        session.prepare_suites_for_import(&all, one_part, None)?;
        let inputs = session.collect_inputs(&all)?;
        let mut plan = session
            .plan(&inputs, &all, &BTreeMap::new(), one_part)?
            .plan;
        let only_waived = Narrowing {
            run_waived: true,
            may_match_nothing: true,
            ..all
        };
        let waived = session
            .plan(&inputs, &only_waived, &BTreeMap::new(), one_part)?
            .plan;
        let waived_ids = waived.tests.keys().cloned().collect();
        plan.tests.extend(waived.tests);
        plan.suites.extend(waived.suites);
        Ok(CollectedStage {
            plan,
            waived: waived_ids,
        })
    }

    /// Links to the user's virtual environments, where `setup` has made none, and returns whether
    /// there were any. A `setup` that makes one could otherwise delete the user's.
    fn lend_python_environments(&self) -> bool {
        let mut has_lent = false;
        for path in &self.ignored {
            let own: PathBuf = self.top.join(path).components().collect();
            let users = self.users_top.join(path);
            if is_python_environment(&users) && is_absent(&own) {
                symlink(users, own).or_log("link to a Python environment");
                has_lent = true;
            }
        }
        has_lent
    }

    fn stage_of(&self, case: &Case) -> Option<&CollectedStage> {
        self.stages.get(&case.stage.stage.base)?.as_ref().ok()
    }

    /// Call [`Self::prepare_stage`] first.
    pub fn plan_of(&self, case: &Case) -> &Plan {
        &self
            .stage_of(case)
            .expect("the stage has been collected")
            .plan
    }

    pub fn is_known_to_run(&self, case: &Case) -> bool {
        self.stage_of(case).is_some() && self.why_not_run(case).is_none()
    }

    /// The result of a test that this commit does not get as far as running.
    pub fn why_not_run(&self, case: &Case) -> Option<Observation> {
        let CollectedStage { plan, waived } = self.stage_of(case)?;
        let id = &case.test.id;
        if waived.contains(id.as_str()) && !is_waived_here(case) {
            return Some(Observation::Absent("waives it".into()));
        }
        if plan.tests.contains_key(id.as_str()) {
            return None;
        }
        let is_about_test = |known: &&KnownResult| {
            let reason = known.reason.as_deref().unwrap_or_default();
            name_covers(&known.id, id)
                || reason.starts_with(&format!("cannot import {}:", id.file()))
        };
        if let Some(entry) = plan.unimportable.iter().find(is_about_test) {
            return Some(Observation::Failed(Failure::of_import(
                id,
                entry.reason.clone(),
            )));
        }
        Some(Observation::Absent(
            match plan.skipped_files.iter().find(is_about_test) {
                Some(file) => format!(
                    "skips its file: {}",
                    file.reason.as_deref().unwrap_or_default()
                ),
                None => "does not have it in this stage".to_owned(),
            },
        ))
    }

    /// Looks at what the session's trial used, and returns those of the checkout's files. A failure
    /// is made unusable if it may be due to the user's code or packages, or to the lack of a file
    /// that git ignores.
    pub fn examine(
        &self,
        session: &Session,
        case: &Case,
        is_base: bool,
        observation: &mut Observation,
    ) -> Option<UsedFiles> {
        let traced = TracedPaths::of(session);
        let traced = traced.as_ref();
        let problem = match observation {
            Observation::Failed(failure) => self
                .new_code
                .find(session, traced)
                .or_else(|| self.new_code.find_outside_trace(traced))
                .or_else(|| self.missing_file_named_in(&failure.reason, traced))
                .or_else(|| self.new_code.find_new_packages(traced).filter(|_| is_base)),
            Observation::Absent(how) if how.starts_with("skips") => {
                self.missing_file_named_in(how, traced)
            }
            // A case may exist only where a module has been built.
            Observation::Absent(_) => {
                self.missing_file_named_in(&case.test.id[case.test.id.function().len()..], traced)
            }
            _ => None,
        };
        if let Some(problem) = problem {
            *observation = Observation::Unusable(problem);
        }
        traced.map(|traced| self.used_files(session, traced))
    }

    fn used_files(&self, session: &Session, traced: &TracedPaths) -> UsedFiles {
        let config = &self.project.config;
        let own_inputs =
            [config.test_db_path(), config.waives_path()].map(|path| self.project.root.join(path));
        let paths = traced
            .read
            .iter()
            .chain(&traced.missing)
            .chain(&own_inputs)
            .chain(&self.project.file);
        let files = paths.filter_map(|path| path.strip_prefix(&self.top).ok());
        let has_build = !session.stage.config.setup.is_empty()
            || config.suites.values().any(|suite| {
                !suite.setup.is_empty()
                    || !suite.prepare.is_empty()
                    || !runner_of(suite).has_sessions()
            });
        UsedFiles {
            files: files.map(PathBuf::from).collect(),
            // A list is one of many files in a folder, which ci-run reads outside any trace.
            are_all: traced.is_complete && !has_build && session.stage.config.context.is_none(),
        }
    }

    fn missing_file_named_in(&self, message: &str, traced: Option<&TracedPaths>) -> Option<String> {
        let words: BTreeSet<_> = message
            .split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')
            .collect();
        let is_named = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let stem = name
                .trim_start_matches('.')
                .split('.')
                .next()
                .unwrap_or_default();
            let own = self.top.join(path);
            // Python looks for a module in its listing of a folder, and so names no missing path.
            let is_module = name.ends_with(".py") || name.ends_with(".so");
            let was_wanted = traced.is_none_or(|traced| {
                traced
                    .missing
                    .iter()
                    .any(|missing| missing.starts_with(&own))
                    || is_module
            });
            stem.len() >= MIN_NAME_CHARS && words.contains(stem) && was_wanted && is_absent(&own)
        };
        let path = self.ignored.iter().find(|path| is_named(path))?;
        Some(format!(
            "it lacks {}, which git ignores and no `setup` makes ({message})",
            path.display()
        ))
    }
}

/// Whether the user's checkout waives the test too, as after a run with `--run-waived`.
fn is_waived_here(case: &Case) -> bool {
    let RedStage { project, stage, .. } = case.stage;
    let in_file = project.waivers().is_ok_and(|waivers| {
        waivers
            .for_stage(stage)
            .for_first_of(case.test.id.covering_names())
            .is_some()
    });
    let entries = project.entries(stage).ok().flatten().unwrap_or_default();
    in_file
        || entries
            .iter()
            .any(|entry| entry.waiver.is_some() && case.test.id.is_covered_by(&entry.text))
}
