//! Refuses a plan that would be green only because a stage or a flag selects nothing.

use super::planner::Planner;
use super::splits::SplitTests;
use crate::error::Diagnostic;
use crate::plan::format::Plan;
use crate::plan::select::narrow::pattern_selects;
use crate::project::syntax::nearest::suggest;

impl Planner<'_> {
    /// Fails if the stage selects no test, if a `--test` pattern matches none, or if the flags
    /// together leave nothing to run.
    pub(super) fn refuse_empty_plan(
        &self,
        plan: &Plan,
        splits: &SplitTests,
    ) -> Result<(), Vec<Diagnostic>> {
        let incomplete = &self.selection.incomplete_entries;
        let ids: Vec<_> = splits
            .this_split
            .iter()
            .map(|&test| self.id(test))
            .collect();
        let patterns_without_match = self.narrowing.unmatched_patterns(&ids, incomplete);

        let selects_nothing = self.selection.tests.is_empty() && incomplete.is_empty();
        if selects_nothing && patterns_without_match.is_empty() {
            return Err(vec![self.empty_stage_error()]);
        }
        if self.narrowing.may_match_nothing {
            return Ok(());
        }
        if !patterns_without_match.is_empty() {
            let errors = patterns_without_match
                .into_iter()
                .map(|pattern| self.unmatched_pattern_error(pattern, splits));
            return Err(errors.collect());
        }
        let has_nothing_to_report =
            plan.tests.is_empty() && plan.unimportable.is_empty() && plan.skipped.is_empty();
        if plan.partial && has_nothing_to_report && plan.reused.is_empty() {
            return Err(vec![self.nothing_left_error(plan)]);
        }
        Ok(())
    }

    fn empty_stage_error(&self) -> Diagnostic {
        let stage = &self.stage.name;
        let error = Diagnostic::new(format!("stage {stage} selects no test"));
        if self.stage.config.context.is_some() {
            error.help(format!(
                "see why with: ci-run list --stage {stage} --explain"
            ))
        } else {
            error.help("its suites collected nothing: look at their `root` and `args`")
        }
    }

    fn unmatched_pattern_error(&self, pattern: &str, splits: &SplitTests) -> Diagnostic {
        let stage = &self.stage.name;
        Diagnostic::new(format!(
            "--test `{pattern}` matches no test of stage {stage}"
        ))
        .help(self.help_for_unmatched_pattern(pattern, splits))
    }

    fn help_for_unmatched_pattern(&self, pattern: &str, splits: &SplitTests) -> String {
        let mut ids_of_other_splits = splits.other_splits.iter().map(|&test| self.id(test));
        if ids_of_other_splits.any(|id| pattern_selects(pattern, id)) {
            return format!("another split has it: use --stage {}", self.stage.base);
        }
        let mut ids = splits.this_split.iter().map(|&test| self.id(test));
        if !pattern.is_empty() && ids.any(|id| id.contains(pattern)) {
            return format!("a pattern covers a whole id: try '*{pattern}*'");
        }
        suggest(
            &self.catalog.similar_names(pattern),
            "a pattern covers a whole id, and only * is special",
        )
    }

    fn nothing_left_error(&self, plan: &Plan) -> Diagnostic {
        let stage = &self.stage.name;
        let error = Diagnostic::new(format!("these flags leave no test of stage {stage} to run"));
        if plan.waived.is_empty() {
            error
        } else {
            error.help("they are waived: add --run-waived")
        }
    }
}
