//! Judges each split of a pipeline when its jobs have ended, stores its passes and reports it.

use std::collections::BTreeMap;

use super::console::StagePrinter;
use super::folder::PipelineFolder;
use super::passes::{self, PassOrigins};
use crate::error::{Error, Result};
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::results::journal::fault::Severity;
use crate::results::passes::reuse::StageExtent;
use crate::results::pipeline::Pipeline;
use crate::results::report::{self, html};
use crate::results::store::{ProjectStore, store_fault};
use crate::results::verdict::{Scope, Verdict, judge};
use crate::run::affected;
use crate::run::runner_sessions::{SplitResults, judge_stage_sessions};

/// Writes the reports of a pipeline's splits, and at the end the pipeline's own page.
pub struct StageReporter<'r> {
    project: &'r Project,
    store: Option<ProjectStore>,
    folder: &'r PipelineFolder,
    origins: PassOrigins,
    printer: StagePrinter,
    /// The splits reported so far, by name, each with its section of the pipeline's page.
    reported: BTreeMap<String, html::StageData>,
}

impl<'r> StageReporter<'r> {
    pub fn new(
        project: &'r Project,
        store: Option<ProjectStore>,
        folder: &'r PipelineFolder,
        origins: PassOrigins,
        quiet: bool,
    ) -> Self {
        Self {
            project,
            store,
            folder,
            origins,
            printer: StagePrinter::new(quiet),
            reported: BTreeMap::new(),
        }
    }

    /// Reports a split whose jobs have all ended, and returns its verdict.
    ///
    /// A split does not wait for the other splits of its stage. Checks that need the results of all
    /// of them, such as a coverage floor, are applied when the last one is reported.
    pub fn report_split(&mut self, pipeline: &mut Pipeline, name: &str) -> Result<Verdict> {
        let mut split = self.judge_split(name)?;
        let stage = self.project.stage(Some(name))?;
        let siblings = self.sibling_splits(pipeline, name, &stage);
        let is_last_split = siblings
            .iter()
            .all(|sibling| self.reported.contains_key(sibling));
        if is_last_split {
            let split = self.conclude_with_siblings(pipeline, &stage, split, &siblings)?;
            return self.publish(pipeline, split);
        }

        if split.is_judged_alone() {
            self.store_passes(
                pipeline,
                std::slice::from_mut(&mut split),
                StageExtent::SomeSplits,
            );
        }
        self.publish(pipeline, split)
    }

    /// Writes the page that shows all reported splits, in the pipeline's order.
    pub fn write_pipeline_page(&mut self, pipeline: &Pipeline) -> Result<Vec<html::StageData>> {
        let sections: Vec<_> = pipeline
            .stages
            .iter()
            .filter_map(|name| self.reported.remove(name))
            .collect();
        report::write_pipeline_page(self.folder.path(), pipeline, &sections)?;
        Ok(sections)
    }

    /// The names of the pipeline's other splits of the same stage.
    fn sibling_splits(&self, pipeline: &Pipeline, name: &str, stage: &Stage) -> Vec<String> {
        let mut siblings = Vec::new();
        for other_name in &pipeline.stages {
            if other_name != name
                && let Ok(other) = self.project.stage(Some(other_name))
                && other.base == stage.base
            {
                siblings.push(other_name.clone());
            }
        }
        siblings
    }

    /// Judges the stage's sessions over all its splits, and stores the passes of all of them.
    /// Returns `last_split`, whose report has received any faults that this found.
    fn conclude_with_siblings(
        &self,
        pipeline: &Pipeline,
        stage: &Stage,
        last_split: SplitResults,
        siblings: &[String],
    ) -> Result<SplitResults> {
        let mut splits = Vec::new();
        for sibling in siblings {
            splits.push(self.judge_split(sibling)?);
        }
        splits.push(last_split);
        let has_all_splits = stage.split.is_none() || splits.len() == stage.config.splits as usize;

        // After a signal there is no time to judge sessions, so only the jobs can have done that.
        let sessions_are_judged = if pipeline.was_stopped_by_signal() {
            splits.iter().all(SplitResults::is_judged_alone)
        } else {
            judge_stage_sessions(
                Some(self.project),
                &mut splits,
                has_all_splits,
                Severity::Error,
            );
            true
        };
        let extent = if has_all_splits && sessions_are_judged {
            StageExtent::WholeStage
        } else {
            StageExtent::SomeSplits
        };
        self.store_passes(pipeline, &mut splits, extent);
        Ok(splits.pop().expect("the last split was added above"))
    }

    fn judge_split(&self, name: &str) -> Result<SplitResults> {
        let plan = self.folder.read_plan(name)?;
        let journals = self.folder.read_journals(name, None)?;
        let report = judge(&plan, &journals, Scope::Whole);
        Ok(SplitResults {
            plan,
            journals,
            report,
            out: self.folder.stage_folder(name),
        })
    }

    /// Passes that cannot be kept only cost reuse, and do not change the verdict. But a store that
    /// cannot be reached is a machine fault of the last split, which is the one being reported.
    fn store_passes(&self, pipeline: &Pipeline, splits: &mut [SplitResults], extent: StageExtent) {
        for split in splits.iter_mut() {
            affected::store_failures(self.project, &mut split.report);
        }
        let store = self.store.as_ref();
        let stored =
            passes::store_results(self.project, store, pipeline, splits, extent, &self.origins);
        let Err(error) = stored else {
            return;
        };
        if store.is_some()
            && matches!(error, Error::Machine(_))
            && let Some(last) = splits.last_mut()
        {
            last.report.add_faults([store_fault(&error)]);
        } else {
            eprint_line(&format!(
                "these passes cannot be reused: {}",
                one_line(&error.message())
            ));
        }
    }

    /// Stores and writes the split's reports, records its result in the pipeline, and prints it.
    fn publish(&mut self, pipeline: &mut Pipeline, mut split: SplitResults) -> Result<Verdict> {
        if let Some(store) = &self.store
            && let Err(error) = store.add_stage(&split.plan, &split.journals, &split.report)
        {
            split.report.add_faults([store_fault(&error)]);
        }
        let journals: Vec<_> = split.journals.iter().collect();
        let sources = html::Sources {
            plan: &split.plan,
            journals: &journals,
            is_in_pipeline: true,
        };
        let section = report::write_with_sources(&split.out, &split.report, &sources)?
            .shrink_for_pipeline(pipeline);
        self.reported.insert(split.plan.stage.clone(), section);
        pipeline.record_stage_result(&split.report);
        self.printer.print(&split.report, &split.out);
        Ok(split.report.verdict)
    }
}
