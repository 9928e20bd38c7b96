//! Words in a list that were surely meant for a stage, and miss it. The stage would pass without their tests.

use super::config::Config;
use super::config::stage::Stage;
use super::lists::condition::{Absent, Rule, Test};
use super::lists::facts::number;
use super::lists::test_db::{Block, Lists};
use super::syntax::spelling::{is_respelt, is_typo};
use crate::error::{Diagnostic, Location};

pub fn near_misses(config: &Config, stage: &Stage, lists: &Lists) -> Vec<Diagnostic> {
    let Some(context) = &stage.config.context else {
        return Vec::new();
    };
    let search = Search { config, stage };
    let facts = stage.facts();
    let mut errors = search.in_registrations(context, lists);
    for block in lists
        .contexts
        .get(context)
        .into_iter()
        .flat_map(|context| &context.blocks)
    {
        for rule in block
            .condition
            .rules
            .iter()
            .filter(|rule| !rule.passes(&facts, Absent::Passes))
        {
            let location = rule.location.as_ref().unwrap_or(&block.location);
            errors.extend(
                facts
                    .get(&rule.fact)
                    .and_then(|value| search.in_rule(rule, value, location)),
            );
        }
        if block.condition.matches(&facts, Absent::Passes) {
            errors.extend(search.in_scopes(block));
        }
    }
    errors
}

struct Search<'s> {
    config: &'s Config,
    stage: &'s Stage,
}

impl Search<'_> {
    /// `value` is the stage's fact, which has failed the rule.
    fn in_rule(&self, rule: &Rule, value: &str, location: &Location) -> Option<Diagnostic> {
        let fact = &rule.fact;
        let is_anothers = || {
            let passes = |other: Stage| rule.passes(&other.facts(), Absent::Fails);
            self.all_stages().any(passes)
        };
        let written = match &rule.test {
            Test::Term(terms) => {
                let is_near = |term: &&String| {
                    let is_declared = || {
                        self.all_stages()
                            .any(|other| other.facts().get(fact) == Some(term))
                    };
                    is_respelt(term, value)
                        || (is_typo(term, value) || is_meant_as_several(term, value))
                            && !is_declared()
                };
                if terms.is_empty() {
                    "[]"
                } else {
                    terms.iter().find(is_near)?.as_str()
                }
            }
            Test::Wildcard(globs) => {
                let is_near = |glob: &&str| nearly_matches(glob, value) && !is_anothers();
                globs.iter().map(glob::Pattern::as_str).find(is_near)?
            }
            Test::Range(_) => return self.unreadable_number(fact, value, location),
        };
        let stage = &self.stage.base;
        let message = format!(
            "`{fact}: {written}` nearly matches `{value}` of stage {stage}, which drops this block"
        );
        let help = format!(
            "write `{value}`, or correct the stage; if another value is meant, add a stage that has it"
        );
        Some(Diagnostic::new(message).at(location.clone()).help(help))
    }

    /// A value such as `80GB` is within no bounds at all.
    fn unreadable_number(
        &self,
        fact: &str,
        value: &str,
        location: &Location,
    ) -> Option<Diagnostic> {
        if number(value).is_some() || !value.starts_with(|first: char| first.is_ascii_digit()) {
            return None;
        }
        let stage = &self.stage.base;
        let message = format!(
            "`{fact}: {value}` of stage {stage} is no number, so this range drops its block"
        );
        Some(
            Diagnostic::new(message)
                .at(location.clone())
                .help("give the stage's fact as a plain number"),
        )
    }

    fn in_scopes(&self, block: &Block) -> Vec<Diagnostic> {
        let mut errors = Vec::new();
        for entry in &block.entries {
            let Some(scope) = &entry.scope else { continue };
            let own = self.stage.scopes_of_all_splits();
            let Some(meant) = own.iter().find(|own| is_near(scope, own)) else {
                continue;
            };
            if self
                .all_stages()
                .all(|other| !other.scopes_of_all_splits().contains(scope))
            {
                let message = format!(
                    "`full:{scope}/` nearly matches the scope `{meant}`, which drops this entry"
                );
                errors.push(
                    Diagnostic::new(message)
                        .at(entry.location.clone())
                        .help(format!("write `full:{meant}/`")),
                );
            }
        }
        errors
    }

    /// A file that registers for a misspelt suite makes a context of its own, which no stage runs.
    fn in_registrations(&self, own: &str, lists: &Lists) -> Vec<Diagnostic> {
        let is_used = |name: &String| {
            self.config
                .stages
                .values()
                .any(|stage| stage.context.as_ref() == Some(name))
        };
        let mut errors = Vec::new();
        for (name, context) in lists
            .contexts
            .iter()
            .filter(|(name, _)| is_near(name, own) && !is_used(name))
        {
            let entries = context
                .blocks
                .iter()
                .filter(|block| block.is_registered())
                .flat_map(|block| &block.entries);
            for entry in entries.filter(|entry| entry.waiver.is_none()) {
                let message =
                    format!("the suite `{name}` nearly matches `{own}`, and no stage runs it");
                let help =
                    format!("register for `{own}`; if another suite is meant, add a stage for it");
                errors.push(
                    Diagnostic::new(message)
                        .at(entry.location.clone())
                        .help(help),
                );
            }
        }
        errors
    }

    fn all_stages(&self) -> impl Iterator<Item = Stage> {
        self.config
            .stages
            .keys()
            .filter_map(|name| self.config.stage(name).ok())
    }
}

fn is_near(written: &str, declared: &str) -> bool {
    is_respelt(written, declared) || is_typo(written, declared)
}

/// A term is one exact value, but this one was written as a list or a pattern that holds the value.
fn is_meant_as_several(term: &str, value: &str) -> bool {
    let is_pattern = term.contains(['*', '?']);
    let mut pieces = term.split([',', '|', ';']).map(str::trim);
    pieces.any(|piece| piece == value || is_near(piece, value))
        || is_pattern && nearly_matches(term, value)
}

fn nearly_matches(glob: &str, value: &str) -> bool {
    let uniform = |text: &str| text.to_lowercase().replace(['-', ' ', '.'], "_");
    let with_other_separators =
        glob::Pattern::new(&uniform(glob)).is_ok_and(|glob| glob.matches(&uniform(value)));
    with_other_separators || is_typo(glob.trim_matches('*'), value)
}
