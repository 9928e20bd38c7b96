//! Reads the lists, waivers and facts that a `list` command refers to.

use std::path::{Path, PathBuf};

use super::listing::{ListQuery, Listing};
use crate::error::{Diagnostic, Error, Result};
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::disk::lists::{read_lists, read_waivers};
use crate::project::lists::condition::MissingFact;
use crate::project::lists::facts::Facts;
use crate::project::lists::test_db::Lists;
use crate::project::lists::waivers::Waivers;
use crate::project::near_miss::near_misses;
use crate::project::syntax::source::fail_if_any;

/// What the flags of `list` ask for.
pub struct ListRequest {
    /// The stage that supplies the context and the facts.
    pub stage: Option<String>,
    /// A folder of lists, or one list. With it, the project file is not read.
    pub lists_path: Option<PathBuf>,
    /// A waivers file to read in place of the project's.
    pub waivers_path: Option<PathBuf>,
    pub context: Option<String>,
    /// The value of `--match`.
    pub facts: Option<Facts>,
    /// The value of `--match-exact`, which is another way to give the facts.
    pub exact_facts: Option<Facts>,
    /// The result of a condition on a fact that is not given.
    pub absent: MissingFact,
    /// Whether to show why each block did or did not match.
    pub explain: bool,
}

impl ListRequest {
    pub fn read(&self) -> Result<Listing> {
        let project = if self.lists_path.is_some() {
            None
        } else {
            Some(Project::find()?)
        };
        if self.exact_facts.is_some() && (self.facts.is_some() || self.stage.is_some()) {
            return Err(Error::input(
                "the facts are given twice: leave the JSON off --match-exact",
            ));
        }
        match (&self.stage, &project) {
            (Some(stage_name), Some(project)) => self.read_for_stage(stage_name, project),
            _ => self.read_for_facts(project.as_ref()),
        }
    }

    fn read_for_stage(&self, stage_name: &str, project: &Project) -> Result<Listing> {
        let stage = project.stage(Some(stage_name))?;
        if stage.config.context.is_none() {
            let message = format!(
                "the stage `{stage_name}` has no context, so it takes every test and no list"
            );
            let help = format!("to see its tests: ci-run plan --stage {stage_name}");
            return Err(Diagnostic::new(message).help(help).into());
        }
        let lists = self.lists(Some(project), stage.config.context.as_deref())?;
        // `--explain` is how users investigate a near miss, so it must work in spite of one.
        if !self.explain {
            fail_if_any(near_misses(&project.config, &stage, &lists))?;
        }
        Ok(Listing {
            lists,
            waivers: self.waivers(Some(project))?.for_stage(&stage),
            query: self.query_of_stage(&stage),
        })
    }

    fn query_of_stage(&self, stage: &Stage) -> ListQuery {
        ListQuery {
            context: stage.config.context.clone(),
            facts: stage.facts(),
            absent: self.absent,
            entry_scopes: Some(stage.scopes_of_all_splits()),
            explain: self.explain,
        }
    }

    fn read_for_facts(&self, project: Option<&Project>) -> Result<Listing> {
        let given_facts = self.facts.as_ref().or(self.exact_facts.as_ref());
        let facts = given_facts.cloned().unwrap_or_default();
        let lists = self.lists(project, self.context.as_deref())?;
        let waivers = self.waivers(project)?.for_scopes(&waiver_scopes(&facts));
        Ok(Listing {
            lists,
            waivers,
            query: ListQuery {
                context: self.context.clone(),
                facts,
                absent: self.absent,
                entry_scopes: None,
                explain: self.explain,
            },
        })
    }

    fn lists(&self, project: Option<&Project>, context: Option<&str>) -> Result<Lists> {
        let lists = match (&self.lists_path, project) {
            (Some(path), _) => read_lists(path, Path::new(""), context.as_slice())?,
            (None, Some(project)) => project.lists_with_context(context)?,
            (None, None) => Lists::default(),
        };
        if lists.contexts.is_empty() && context.is_none() {
            let help = "name the folder of lists with -d, or with `test_db` in the project file";
            return Err(Diagnostic::new("found no test list").help(help).into());
        }
        Ok(lists)
    }

    fn waivers(&self, project: Option<&Project>) -> Result<Waivers> {
        match (&self.waivers_path, project) {
            (Some(path), _) => read_waivers(path, Path::new("")),
            (None, Some(project)) => project.waivers(),
            (None, None) => Ok(Waivers::default()),
        }
    }
}

/// The scopes whose waivers apply when facts are given in place of a stage.
fn waiver_scopes(facts: &Facts) -> Vec<String> {
    let mut scopes = Vec::new();
    // On Slurm, TensorRT-LLM passes the first word of the stage's name as `gpu`. That word is also
    // the stage's scope.
    if let Some(gpu) = facts.get("gpu") {
        scopes.push(gpu.to_owned());
    }
    if let Some(sm_scope) = facts.sm_scope() {
        scopes.push(sm_scope);
    }
    scopes
}
