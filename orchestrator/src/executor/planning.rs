//! Plans every stage of a pipeline before any of them runs, so that wrong input costs no GPU time.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::folder::Folder;
use crate::error::{Diagnostic, Error, Result};
use crate::input::source::none;
use crate::input::stage::Stage;
use crate::journal::record::Settings;
use crate::pipeline::choose::Chosen;
use crate::pipeline::format::{Pipeline, Setting, StageRow};
use crate::pipeline::{jobs, reuse};
use crate::plan::format::{Plan, hash, rounded};
use crate::plan::needs::Need;
use crate::plan::stage::Parts;
use crate::project::Project;
use crate::run::session::Session;
use crate::select::narrow::Narrowing;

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

pub enum Reuse {
    None,
    All,
    Of(String),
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
        let groups: Vec<_> = chosen.chunk_by(|a, b| a.stage.base == b.stage.base).collect();
        let next = AtomicUsize::new(0);
        let work = || {
            let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < groups.len());
            std::iter::from_fn(take).map(|index| (index, self.plan_splits(groups[index]))).collect::<Vec<_>>()
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_AT_ONCE);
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
        let unmatched = self.tests.iter().filter(|test| !outlines.iter().any(|one| one.matched.contains(test)));
        let refuse = |test| {
            Diagnostic::new(format!("--test `{test}` matches no test of the chosen stages"))
                .help("`ci-run which` finds a test's stages; name them with --stage-list")
        };
        none(unmatched.map(refuse).collect())?;
        if outlines.is_empty() && !chosen.is_empty() {
            return Err(Error::input("none of the chosen stages has those tests any more"));
        }
        Ok(outlines)
    }

    /// The splits of one stage share a collection, so they cannot disagree on the tests.
    fn plan_splits(&self, splits: &[Chosen]) -> Result<Vec<Outline>> {
        let Setting { simulate_gpus, seed, .. } = self.pipeline.setting.clone();
        let settings = Settings { seed, simulate_gpus, ..Settings::default() };
        let mut session = Session::new(self.project, splits[0].stage.clone(), settings)?;
        let degraded = session.foreseen_degradation(self.runs_here);
        let found = session.find_tests(&Narrowing::default())?;
        let mut outlines = Vec::new();
        for Chosen { stage, why } in splits {
            session.stage = stage.clone();
            let configuration = self.configuration(stage);
            let red = self.failed.get(&stage.name).cloned().unwrap_or_default();
            let narrowing = Narrowing { tests: self.tests.to_vec(), may_keep_none: true, ..red };
            let reusable = reuse::reusable(self.proofs(stage), &configuration, degraded.is_some());
            let mut prepared =
                session.plan(&found, &narrowing, &reusable, Parts::Exactly(stage.config.parts as usize))?;
            if self.stores_durations {
                prepared.plan.gone = session.gone(&found);
            }
            let plan = &prepared.plan;
            let settled = [&plan.reused, &plan.waived, &plan.unimportable, &plan.skipped].into_iter().flatten();
            let ids: Vec<_> = plan.tests.keys().chain(settled.map(|one| &one.id)).map(String::as_str).collect();
            if plan.partial && ids.is_empty() {
                continue;
            }
            let unmatched = if plan.unimportable.is_empty() { narrowing.unmatched(&ids, &[]) } else { Vec::new() };
            let matched = self.tests.iter().filter(|test| !unmatched.contains(&test.as_str())).cloned().collect();
            if let Some(folder) = self.folder {
                session.lay_out(&prepared, degraded.clone(), &folder.stage(&stage.name))?;
            }
            let (parts, row) = outline(self.project, stage, plan);
            let row = StageRow { why: why.clone(), configuration, ..row };
            outlines.push(Outline { stage: stage.name.clone(), row, parts, matched });
        }
        Ok(outlines)
    }

    fn proofs(&self, stage: &Stage) -> Vec<reuse::Proof> {
        let mut proofs = match (&self.pipeline.commit, &self.reuse) {
            (Some(commit), Reuse::All | Reuse::Of(_)) if !self.pipeline.dirty => {
                self.project.proofs(commit, &stage.name)
            }
            _ => Vec::new(),
        };
        proofs.retain(|proof| !matches!(&self.reuse, Reuse::Of(id) if *id != proof.pipeline));
        proofs
    }

    /// The project file counts by its content, since git may ignore it.
    fn configuration(&self, stage: &Stage) -> String {
        let Setting { simulate_gpus, seed, .. } = &self.pipeline.setting;
        let settings = self.project.file.as_ref().and_then(|file| std::fs::read_to_string(file).ok());
        let options = std::env::var("PYTEST_ADDOPTS").ok();
        hash(&(env!("CARGO_PKG_VERSION"), &stage.name, settings, simulate_gpus, seed, options))
    }
}

/// The most GPUs that the part holds at once, and its GPU minutes.
pub fn cost(project: &Project, stage: &Stage, plan: &Plan, part: usize) -> (u32, f64) {
    jobs::cost(plan, part, |id| Need::of(&project.config, stage, &plan.tests[id].suite, id).gpus)
}

fn outline(project: &Project, stage: &Stage, plan: &Plan) -> (Vec<(usize, u32)>, StageRow) {
    let busy = (0..plan.layout.parts.len()).filter(|&part| jobs::has_work(plan, Some(part)));
    let costs: Vec<_> = busy.map(|part| (part, cost(project, stage, plan, part))).collect();
    let row = StageRow {
        gpu: stage.config.gpu.clone(),
        tests: plan.tests.len(),
        reused: plan.reused.len(),
        estimate_s: plan.layout.parts.iter().map(|part| part.estimate_s).fold(0.0, f64::max),
        gpu_minutes: rounded(costs.iter().fold(0.0, |sum, (_, (_, minutes))| sum + minutes)),
        ..StageRow::default()
    };
    (costs.into_iter().map(|(part, (gpus, _))| (part, gpus)).collect(), row)
}
