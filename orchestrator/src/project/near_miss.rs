//! Finds misspellings in lists that would make a stage silently leave out tests.
//!
//! A block for `backend: pytorh` matches no stage, so the stage with `backend: pytorch` would pass
//! without running the block's tests. Such a near miss is an error, unless another stage uses the
//! spelling, which shows that it is deliberate.

use super::config::Config;
use super::config::stage::Stage;
use super::lists::condition::{MissingFact, Predicate, Rule};
use super::lists::entry::Entry;
use super::lists::test_db::{Block, Lists};
use super::syntax::spelling::{differs_only_in_case_or_separators, is_typo};
use super::syntax::values::parse_finite_number;
use crate::error::Diagnostic;

/// An error for each condition, scope and registration that nearly matches the stage, but does not.
pub fn near_misses(config: &Config, stage: &Stage, lists: &Lists) -> Vec<Diagnostic> {
    let Some(context_name) = &stage.config.context else {
        return Vec::new();
    };
    let mut search = Search {
        config,
        stage,
        errors: Vec::new(),
    };
    search.check_registrations(context_name, lists);
    if let Some(context) = lists.contexts.get(context_name) {
        search.check_blocks(&context.blocks);
    }
    search.errors
}

/// The search for one stage's near misses.
struct Search<'s> {
    config: &'s Config,
    stage: &'s Stage,
    errors: Vec<Diagnostic>,
}

impl Search<'_> {
    /// A file that registers for a misspelt suite creates a context of its own, which no stage
    /// runs.
    fn check_registrations(&mut self, stage_context: &str, lists: &Lists) {
        for (name, context) in &lists.contexts {
            if !is_misspelling(name, stage_context) || self.any_stage_has_context(name) {
                continue;
            }
            let enabled_registrations = context
                .blocks
                .iter()
                .filter(|block| block.is_registered())
                .flat_map(|block| &block.entries)
                .filter(|entry| entry.waiver.is_none());
            for entry in enabled_registrations {
                let message = format!(
                    "the suite `{name}` nearly matches `{stage_context}`, and no stage runs it"
                );
                let help = format!(
                    "register for `{stage_context}`; if another suite is meant, add a stage for it"
                );
                let error = Diagnostic::new(message).at(entry.location.clone());
                self.errors.push(error.help(help));
            }
        }
    }

    /// Checks the rules that the stage fails, and the scopes in the blocks that the stage matches.
    fn check_blocks(&mut self, blocks: &[Block]) {
        let facts = self.stage.facts();
        for block in blocks {
            for rule in &block.condition.rules {
                if !rule.passes(&facts, MissingFact::Passes)
                    && let Some(value) = facts.get(&rule.fact)
                    && let Some(error) = self.explain_failed_rule(rule, value)
                {
                    let location = rule.location.as_ref().unwrap_or(&block.location);
                    self.errors.push(error.at(location.clone()));
                }
            }
            if block.condition.matches(&facts, MissingFact::Passes) {
                for entry in &block.entries {
                    self.check_scope(entry);
                }
            }
        }
    }

    /// Returns an error if it looks like a mistake that the stage's `value` has failed the rule.
    fn explain_failed_rule(&self, rule: &Rule, value: &str) -> Option<Diagnostic> {
        let fact = &rule.fact;
        let written = match &rule.predicate {
            // An empty list accepts no value at all, so it cannot be meant for another stage.
            Predicate::Term(terms) if terms.is_empty() => "[]",
            Predicate::Term(terms) => terms
                .iter()
                .find(|term| self.is_term_meant_for(fact, term, value))?,
            Predicate::Wildcard(globs) => globs
                .iter()
                .map(glob::Pattern::as_str)
                .find(|glob| glob_nearly_matches(glob, value) && !self.any_stage_passes(rule))?,
            Predicate::Range(_) => return self.explain_failed_range(fact, value),
        };
        let stage = &self.stage.base;
        let message = format!(
            "`{fact}: {written}` nearly matches `{value}` of stage {stage}, which drops this block"
        );
        let help = format!(
            "write `{value}`, or correct the stage; \
             if another value is meant, add a stage that has it"
        );
        Some(Diagnostic::new(message).help(help))
    }

    /// A term that differs from the value only in case or separators is always a mistake. A term
    /// that is less close is a mistake only if no stage declares it.
    fn is_term_meant_for(&self, fact: &str, term: &str, value: &str) -> bool {
        if differs_only_in_case_or_separators(term, value) {
            return true;
        }
        let is_close = is_typo(term, value) || is_list_or_glob_with(term, value);
        is_close && !self.any_stage_declares(fact, term)
    }

    /// A value such as `80GB` looks like a number but is not one, so it fails every range.
    fn explain_failed_range(&self, fact: &str, value: &str) -> Option<Diagnostic> {
        let starts_with_digit = value.starts_with(|first: char| first.is_ascii_digit());
        if !starts_with_digit || parse_finite_number(value).is_some() {
            return None;
        }
        let stage = &self.stage.base;
        let message = format!(
            "`{fact}: {value}` of stage {stage} is not a number, so this range drops its block"
        );
        Some(Diagnostic::new(message).help("give the stage's fact as a plain number"))
    }

    fn check_scope(&mut self, entry: &Entry) {
        let Some(scope) = &entry.scope else {
            return;
        };
        let stage_scopes = self.stage.scopes_of_all_splits();
        let Some(intended) = stage_scopes
            .iter()
            .find(|stage_scope| is_misspelling(scope, stage_scope))
        else {
            return;
        };
        if self.any_stage_has_scope(scope) {
            return;
        }
        let message = format!(
            "`full:{scope}/` nearly matches the scope `{intended}`, which drops this entry"
        );
        let help = format!("write `full:{intended}/`");
        let error = Diagnostic::new(message).at(entry.location.clone());
        self.errors.push(error.help(help));
    }

    fn any_stage_has_context(&self, context: &str) -> bool {
        self.config
            .stages
            .values()
            .any(|stage| stage.context.as_deref() == Some(context))
    }

    /// Whether some stage declares the rule's fact, with a value that passes.
    fn any_stage_passes(&self, rule: &Rule) -> bool {
        self.all_stages()
            .any(|stage| rule.passes(&stage.facts(), MissingFact::Fails))
    }

    fn any_stage_declares(&self, fact: &str, value: &str) -> bool {
        self.all_stages()
            .any(|stage| stage.facts().get(fact) == Some(value))
    }

    fn any_stage_has_scope(&self, scope: &str) -> bool {
        self.all_stages()
            .flat_map(|stage| stage.scopes_of_all_splits())
            .any(|stage_scope| stage_scope == scope)
    }

    fn all_stages(&self) -> impl Iterator<Item = Stage> {
        self.config
            .stages
            .keys()
            .filter_map(|name| self.config.stage(name).ok())
    }
}

fn is_misspelling(written: &str, declared: &str) -> bool {
    differs_only_in_case_or_separators(written, declared) || is_typo(written, declared)
}

/// A term is compared as one exact value. This finds a term that was instead written as a list,
/// like `a, b`, or as a glob, and that was meant to include the value.
fn is_list_or_glob_with(term: &str, value: &str) -> bool {
    let mut items = term.split([',', '|', ';']).map(str::trim);
    if items.any(|item| item == value || is_misspelling(item, value)) {
        return true;
    }
    term.contains(['*', '?']) && glob_nearly_matches(term, value)
}

/// Whether the glob would match if it had other separators, or if one typo were corrected.
fn glob_nearly_matches(glob: &str, value: &str) -> bool {
    let matches_with_other_separators = glob::Pattern::new(&normalize_separators(glob))
        .is_ok_and(|pattern| pattern.matches(&normalize_separators(value)));
    matches_with_other_separators || is_typo(glob.trim_matches('*'), value)
}

fn normalize_separators(text: &str) -> String {
    text.to_lowercase().replace(['-', ' ', '.'], "_")
}
