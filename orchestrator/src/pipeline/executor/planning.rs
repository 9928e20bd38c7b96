//! Plans every stage of a pipeline before any of them runs, so that wrong input costs no GPU time.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::folder::Folder;
use super::passes::{self, Reuse};
use crate::error::{Diagnostic, Error, Result};
use crate::host::streams::say;
use crate::pipeline::rules::choose::Chosen;
use crate::pipeline::rules::jobs;
use crate::plan::format::{Plan, rounded};
use crate::plan::select::narrow::Narrowing;
use crate::plan::stage::Parts;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::disk::git::Checkout;
use crate::project::syntax::source::none;
use crate::results::pipeline::{Pipeline, StageRow};
use crate::results::report::one_line;
use crate::run::prepare::stage::Found;
use crate::run::session::state::Session;

/// A collection imports a whole framework, so each costs much memory.
const MOST_AT_ONCE: usize = 8;

pub struct Planning<'p> {
    pub project: &'p Project,
    pub pipeline: &'p Pipeline,
    pub reuse: Reuse,
    pub tests: &'p [String],
    /// Where only the red tests of an earlier pipeline are wanted: those of each stage.
    pub failed: &'p BTreeMap<String, Narrowing>,
    pub stores_durations: bool,
    /// Its jobs will run on this machine, so what this one lacks counts.
    pub runs_here: bool,
    /// None in a dry run.
    pub folder: Option<&'p Folder>,
}

/// What is kept of a stage's plan once that is on disk.
pub struct Outline {
    pub stage: String,
    pub row: StageRow,
    /// The parts that have tests, each with its GPUs.
    pub parts: Vec<(usize, u32)>,
    matched: Vec<String>,
}

impl Planning<'_> {
    /// A stage that the narrowing leaves empty is dropped.
    pub fn plan(&self, chosen: &[Chosen]) -> Result<Vec<Outline>> {
        let groups: Vec<_> = chosen
            .chunk_by(|a, b| a.stage.base == b.stage.base)
            .collect();
        let next = AtomicUsize::new(0);
        let work = || {
            let take =
                || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < groups.len());
            std::iter::from_fn(take)
                .map(|index| (index, self.plan_splits(groups[index])))
                .collect::<Vec<_>>()
        };
        let threads = std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MOST_AT_ONCE);
        let planned: BTreeMap<_, _> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            let join = |thread: std::thread::ScopedJoinHandle<_>| thread.join();
            threads
                .into_iter()
                .flat_map(|one| join(one).unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        let (mut outlines, mut errors) = (Vec::new(), Vec::new());
        for result in planned.into_values() {
            match result {
                Err(Error::Input(found)) => errors.extend(found),
                other => outlines.extend(other?),
            }
        }
        none(errors)?;
        let unmatched = self
            .tests
            .iter()
            .filter(|test| !outlines.iter().any(|one| one.matched.contains(test)));
        let refuse = |test| {
            Diagnostic::new(format!(
                "--test `{test}` matches no test of the chosen stages"
            ))
            .help("`ci-run which` finds a test's stages; name them with --stage-list")
        };
        none(unmatched.map(refuse).collect())?;
        if outlines.is_empty() && !chosen.is_empty() {
            return Err(Error::input(
                "none of the chosen stages has those tests any more",
            ));
        }
        Ok(outlines)
    }

    /// The splits of one stage share a collection, so they cannot disagree on the tests.
    fn plan_splits(&self, splits: &[Chosen]) -> Result<Vec<Outline>> {
        let mut session = passes::session(self.project, self.pipeline, splits[0].stage.clone())?;
        let degraded = session.foreseen_degradation(self.runs_here);
        let found = session.find_tests(&Narrowing::default())?;
        let installed = self.installed(&session, &found);
        let mut outlines = Vec::new();
        for Chosen { stage, why } in splits {
            session.stage = stage.clone();
            let configuration =
                passes::configuration(self.project, self.pipeline, stage, &installed);
            let red = self.failed.get(&stage.name).cloned().unwrap_or_default();
            let narrowing = Narrowing {
                tests: self.tests.to_vec(),
                may_keep_none: true,
                ..red
            };
            let reusable = passes::reusable(
                self.project,
                self.pipeline,
                &self.reuse,
                &stage.name,
                &configuration,
                degraded.is_some(),
            );
            let mut prepared = session.plan(
                &found,
                &narrowing,
                &reusable,
                Parts::Exactly(stage.config.parts as usize),
            )?;
            if self.stores_durations {
                prepared.plan.gone = session.gone(&found);
            }
            let plan = &prepared.plan;
            let settled = [
                &plan.reused,
                &plan.waived,
                &plan.unimportable,
                &plan.skipped,
            ]
            .into_iter()
            .flatten();
            let ids: Vec<_> = plan
                .tests
                .keys()
                .chain(settled.map(|one| &one.id))
                .map(|id| plan.test_id(id))
                .collect();
            if plan.partial && ids.is_empty() {
                continue;
            }
            let unmatched = if plan.unimportable.is_empty() {
                narrowing.unmatched(&ids.iter().collect::<Vec<_>>(), &[])
            } else {
                Vec::new()
            };
            let matched = self
                .tests
                .iter()
                .filter(|test| !unmatched.contains(&test.as_str()))
                .cloned()
                .collect();
            if let Some(folder) = self.folder {
                let checkout = self.pipeline.commit.clone().map(|commit| Checkout {
                    commit,
                    dirty: self.pipeline.dirty,
                    edits: None,
                });
                session.lay_out(
                    &prepared,
                    degraded.clone(),
                    checkout,
                    &folder.stage(&stage.name),
                )?;
            }
            let (parts, row) = outline(stage, plan);
            let row = StageRow {
                why: why.clone(),
                configuration,
                installed: installed.clone(),
                ..row
            };
            outlines.push(Outline {
                stage: stage.name.clone(),
                row,
                parts,
                matched,
            });
        }
        Ok(outlines)
    }

    /// What is installed for the stage's suites. If that cannot be told, it is something that no other pipeline has.
    fn installed(&self, session: &Session, found: &Found) -> BTreeMap<String, String> {
        if passes::clean_commit(self.pipeline).is_none() {
            return BTreeMap::new();
        }
        session.installed(found.suites()).unwrap_or_else(|error| {
            say(&format!(
                "no pass is reused: {}",
                one_line(&error.message())
            ));
            found
                .suites()
                .map(|suite| (suite.clone(), format!("unknown in {}", self.pipeline.id)))
                .collect()
        })
    }
}

fn outline(stage: &Stage, plan: &Plan) -> (Vec<(usize, u32)>, StageRow) {
    let busy = (0..plan.layout.parts.len()).filter(|&part| jobs::has_work(plan, Some(part)));
    let costs: Vec<_> = busy.map(|part| (part, jobs::cost(plan, part))).collect();
    let row = StageRow {
        gpu: stage.config.gpu.clone(),
        tests: plan.tests.len(),
        reused: plan.reused.len(),
        estimate_s: plan
            .layout
            .parts
            .iter()
            .map(|part| part.estimate_s)
            .fold(0.0, f64::max),
        gpu_minutes: rounded(
            costs
                .iter()
                .fold(0.0, |sum, (_, (_, minutes))| sum + minutes),
        ),
        ..StageRow::default()
    };
    (
        costs
            .into_iter()
            .map(|(part, (gpus, _))| (part, gpus))
            .collect(),
        row,
    )
}
