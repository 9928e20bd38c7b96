//! `ci-run which`

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::check::staged;
use crate::error::{Error, Result, exit};
use crate::host::streams::{print, print_json, say};
use crate::plan::check::subject::{Staged, collecting_alike};
use crate::plan::check::which::{Hit, could_hold, fit, nearest_ids, search};
use crate::plan::select::catalog::Catalog;
use crate::project::Project;
use crate::project::lists::waivers::Waivers;
use crate::results::report::one_line;
use crate::results::report::text::because;
use crate::run::prepare::survey::collect;
use crate::runners::test_id::TestId;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run which test_generate.py::test_fills_the_context
  ci-run which 'logprobs*unicode'")]
pub struct Args {
    /// A test id, a part of one, or a pattern in which * is the one wildcard
    text: String,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

struct Inquiry<'i> {
    project: &'i Project,
    waivers: Waivers,
    text: &'i str,
    hits: Vec<Hit>,
    /// Every id that was collected on the way.
    seen: BTreeSet<TestId>,
    /// What is wrong with each stage.
    troubles: BTreeMap<String, Vec<String>>,
}

pub fn run(Args { text, json }: Args) -> Result<u8> {
    let text = text.trim().trim_start_matches("./");
    if text.is_empty() {
        return Err(Error::input("name a test, or a part of its id"));
    }
    let project = &Project::find()?;
    let (config, lists) = (&project.config, project.lists()?);
    let stages = config
        .stages
        .keys()
        .map(|name| project.stage(Some(name)))
        .collect::<Result<_>>()?;
    let stages = staged(project, stages, &lists);
    let (hits, seen, troubles) = Default::default();
    let mut inquiry = Inquiry {
        project,
        waivers: project.waivers()?,
        text,
        hits,
        seen,
        troubles,
    };
    for one in &stages {
        if let Some(Err(error)) = one
            .stage
            .config
            .context
            .as_ref()
            .map(|name| lists.context(name))
        {
            inquiry.note(one, error.message);
        }
    }
    let is_file = |suite: &str, path: &str| project.in_suite(suite, path).is_file();
    let (likely, others): (Vec<_>, Vec<_>) = stages
        .iter()
        .partition(|one| could_hold(config, one, text, is_file));
    // Where no stage can hold it, the others still supply the nearest ids.
    for group in collecting_alike(config, if likely.is_empty() { others } else { likely }) {
        let (listed, whole): (Vec<_>, Vec<_>) =
            group.into_iter().partition(|one| one.entries.is_some());
        [listed, whole]
            .iter()
            .filter(|stages| !stages.is_empty())
            .try_for_each(|stages| inquiry.ask(stages))?;
    }
    inquiry.answer(json)
}

impl Inquiry<'_> {
    fn note(&mut self, one: &Staged, trouble: String) {
        self.troubles
            .entry(one.stage.name.clone())
            .or_default()
            .push(trouble);
    }

    fn ask(&mut self, stages: &[&Staged]) -> Result<()> {
        let collections = match (collect(self.project, stages), stages) {
            (Ok(collections), _) => collections,
            (Err(error @ (Error::Input(_) | Error::Failed(_))), [one]) => {
                self.note(one, error.message());
                return Ok(());
            }
            // The suite at fault may serve only some of them.
            (Err(Error::Input(_) | Error::Failed(_)), _) => {
                return stages.chunks(1).try_for_each(|one| self.ask(one));
            }
            (Err(error), _) => return Err(error),
        };
        let catalog = Catalog::new(&self.project.config, &collections);
        self.seen
            .extend(catalog.tests.iter().map(|test| test.id.clone()));
        for one in stages {
            let mut troubles = Vec::new();
            match self
                .project
                .durations(&one.stage)
                .map(|recorded| recorded.or_estimates(one.entries.as_deref()))
            {
                Ok(durations) => self.hits.extend(search(
                    &catalog,
                    one,
                    (&self.waivers, &durations),
                    self.text,
                    &mut troubles,
                )),
                Err(error) => self.note(one, error.message()),
            }
            troubles
                .into_iter()
                .for_each(|trouble| self.note(one, trouble.to_string()));
        }
        Ok(())
    }

    fn answer(mut self, json: bool) -> Result<u8> {
        let text = self.text;
        let best = self.seen.iter().filter_map(|id| fit(text, id)).min();
        self.hits
            .retain(|hit| best.is_none() || fit(text, &hit.id) <= best);
        self.hits.sort_by(|a, b| a.id.cmp(&b.id));
        let runs = |name: &String| {
            self.hits
                .iter()
                .any(|hit| !hit.waived && hit.stage == *name)
        };
        let stages: Vec<_> = self
            .project
            .config
            .split_stages()
            .into_iter()
            .map(|stage| stage.name)
            .filter(runs)
            .collect();
        let comment = (!stages.is_empty())
            .then(|| format!("/bot run --stage-list \"{}\"", stages.join(", ")));
        for (stage, troubles) in &self.troubles {
            let first = troubles[0].lines().next().unwrap_or_default();
            say(&one_line(&format!(
                "warning: stage {stage}: {first} (`ci-run check` says more)"
            )));
        }
        let near = if self.hits.is_empty() {
            self.explain_absence()
        } else {
            Vec::new()
        };
        if json {
            print_json(
                &json!({"version": 1, "stages": stages, "comment": comment, "tests": self.hits,
                               "nearest": near, "troubles": self.troubles}),
            )?;
        } else if !self.hits.is_empty() {
            print(&format!(
                "{}\n{}\n",
                table(&self.hits),
                comment.as_deref().unwrap_or("waived in every stage")
            ))?;
        }
        Ok(if self.hits.is_empty() {
            exit::RED
        } else {
            exit::GREEN
        })
    }

    fn explain_absence(&self) -> Vec<&str> {
        let ids: Vec<_> = self.seen.iter().collect();
        let unlisted: Vec<_> = self
            .seen
            .iter()
            .filter(|id| fit(self.text, id).is_some())
            .map(TestId::as_str)
            .take(5)
            .collect();
        let (label, near) = if unlisted.is_empty() {
            ("nearest", nearest_ids(self.text, &ids))
        } else {
            ("in no stage", unlisted)
        };
        say(&one_line(&format!(
            "no stage runs a test that matches `{}`",
            self.text
        )));
        near.iter()
            .for_each(|id| say(&format!("  {label}: {}", one_line(id))));
        near
    }
}

fn table(hits: &[Hit]) -> String {
    let stage = |hit: &Hit| match hit.waived {
        true => format!(
            "  {} (waived{})\n",
            hit.stage,
            because(hit.reason.as_deref())
        ),
        false => format!("  {}\n", hit.stage),
    };
    let test = |hits: &[Hit]| {
        format!(
            "test {}\n{}",
            one_line(&hits[0].id),
            String::from_iter(hits.iter().map(stage))
        )
    };
    hits.chunk_by(|a, b| a.id == b.id).map(test).collect()
}
