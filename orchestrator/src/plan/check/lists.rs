//! What the lists, waivers and stages show by themselves.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::civil::Date;

use super::finding::{Code, Finding};
use super::scripts;
use super::subject::{Staged, Subject, all_entries};
use crate::error::Location;
use crate::project::lists::condition::Absent;
use crate::project::lists::test_db::Block;
use crate::project::lists::waivers::until;
use crate::project::near_miss::near_misses;
use crate::project::syntax::nearest::nearest;

pub fn check(subject: &Subject, today: Date) -> Vec<Finding> {
    let mut findings = expired(subject, today);
    findings.extend(duplicate_waivers(subject));
    for one in &subject.stages {
        findings.extend(empty_stage(subject, one));
        findings.extend(duplicate_entries(subject, one));
        let misses = near_misses(subject.config, &one.stage, subject.lists);
        findings.extend(
            misses
                .into_iter()
                .map(|miss| Code::NearMiss.of(miss, &one.location, "")),
        );
    }
    if subject.complete {
        findings.extend(unreachable(subject));
        findings.extend(scripts::unregistered(subject));
        findings.extend(unknown_facts(subject));
        findings.extend(unknown_scopes(subject));
    }
    findings
}

fn expired(subject: &Subject, today: Date) -> Vec<Finding> {
    let listed = subject
        .waivers()
        .filter_map(|waiver| Some((&waiver.location, waiver.until?)));
    let inline = subject.entries().filter_map(|entry| {
        Some((
            &entry.location,
            until(entry.waiver.as_ref()?.1.as_ref()?)?.ok()?,
        ))
    });
    let finding = |(location, day)| {
        let help = "see with --run-waived whether it passes now; then remove the waiver, or set a later day";
        Code::ExpiredWaiver.at(
            location,
            format!("this waiver was meant to last until {day}"),
            help,
        )
    };
    listed
        .chain(inline)
        .filter(|(_, day)| *day < today)
        .map(finding)
        .collect()
}

fn duplicate_waivers(subject: &Subject) -> Vec<Finding> {
    let mut seen = HashMap::new();
    let findings = subject.waivers().filter_map(|waiver| {
        let earlier = seen.insert((&waiver.scope, &waiver.name), waiver.location.line)?;
        let message = format!("`{}` is also waived on line {earlier}", waiver.name);
        Some(Code::DuplicateWaiver.at(
            &waiver.location,
            message,
            "keep one of them; only the last counts",
        ))
    });
    findings.collect()
}

fn empty_stage(
    subject: &Subject,
    Staged {
        stage,
        location,
        entries,
    }: &Staged,
) -> Option<Finding> {
    if let Err(error) = subject.lists.context(stage.config.context.as_ref()?) {
        return Some(Code::EmptySelector.of(error, location, ""));
    }
    let help = format!("see why with: ci-run list --stage {} --explain", stage.name);
    entries.as_ref()?.is_empty().then(|| {
        Code::EmptySelector.at(
            location,
            format!("stage {} selects no entry", stage.name),
            help,
        )
    })
}

fn blocks_of<'s>(subject: &Subject<'s>, one: &Staged) -> impl Iterator<Item = &'s Block> {
    let context = one
        .stage
        .config
        .context
        .as_ref()
        .and_then(|name| subject.lists.contexts.get(name));
    let facts = one.stage.facts();
    let blocks = context.into_iter().flat_map(|context| &context.blocks);
    blocks.filter(move |block| block.condition.matches(&facts, Absent::Passes))
}

fn duplicate_entries(subject: &Subject, one: &Staged) -> Vec<Finding> {
    let (scopes, mut seen) = (one.stage.scopes_of_all_splits(), HashMap::new());
    let entries = blocks_of(subject, one).flat_map(|block| &block.entries);
    let findings = entries
        .filter(|entry| entry.scope.iter().all(|scope| scopes.contains(scope)))
        .filter_map(|entry| {
            let first = *seen.entry((&entry.scope, &entry.text)).or_insert(entry);
            let message = || {
                format!(
                    "`{}` is also on line {}, for the same stage",
                    entry.text, first.location.line
                )
            };
            let help = "remove one of them; its tests run once";
            (!std::ptr::eq(first, entry))
                .then(|| Code::DuplicateEntry.at(&entry.location, message(), help))
        });
    findings.collect()
}

fn unreachable(subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, context) in &subject.lists.contexts {
        let users: Vec<_> = subject
            .stages
            .iter()
            .filter(|one| one.stage.config.context.as_ref() == Some(name))
            .collect();
        let reached = |block: &Block| {
            users
                .iter()
                .any(|one| block.condition.matches(&one.stage.facts(), Absent::Passes))
        };
        let registered = context
            .blocks
            .iter()
            .filter(|block| block.is_registered() && !reached(block));
        findings.extend(registered.flat_map(|block| scripts::unreached(name, block)));
        let mut blocks = context
            .blocks
            .iter()
            .filter(|block| !block.entries.is_empty() && !block.is_registered());
        let Some(user) = users.first() else {
            let (message, help) = (
                format!("no stage uses the context `{name}`"),
                format!("add a stage with `context: {name}`, or remove the list"),
            );
            findings.extend(
                blocks
                    .next()
                    .map(|_| Code::UnreachableBlock.at(&context.location, message, help)),
            );
            continue;
        };
        let help = format!(
            "correct its condition or add a stage; see: ci-run list --stage {} --explain",
            user.stage.name
        );
        let finding = |block: &Block| {
            Code::UnreachableBlock.at(&block.location, "no stage selects this block", &help)
        };
        findings.extend(blocks.filter(|block| !reached(block)).map(finding));
    }
    findings
}

fn unknown_facts(subject: &Subject) -> Vec<Finding> {
    let mut declared = BTreeSet::new();
    for Staged { stage, .. } in &subject.stages {
        declared.extend(stage.facts().iter().map(|(name, _)| name.to_owned()));
        declared.extend(stage.config.facts.keys().cloned());
    }
    let blocks = subject
        .lists
        .contexts
        .values()
        .flat_map(|context| &context.blocks);
    let uses = blocks.flat_map(|block| {
        block
            .condition
            .rules
            .iter()
            .map(|rule| (&*rule.fact, &block.location))
    });
    undeclared(uses, &declared, |fact| {
        let message =
            format!("no stage declares the fact `{fact}`, so a condition on it always passes");
        (
            message,
            "declare it under a stage's `facts`, or remove it from the condition",
        )
    })
}

fn unknown_scopes(subject: &Subject) -> Vec<Finding> {
    let declared = subject
        .stages
        .iter()
        .flat_map(|one| one.stage.scopes_of_all_splits())
        .collect();
    let of_entries = all_entries(subject.lists).map(|entry| (&entry.scope, &entry.location));
    let uses = of_entries.chain(
        subject
            .waivers()
            .map(|waiver| (&waiver.scope, &waiver.location)),
    );
    undeclared(
        uses.filter_map(|(scope, location)| Some((scope.as_deref()?, location))),
        &declared,
        |scope| {
            let message =
                format!("no stage has the scope `{scope}`, so `full:{scope}/` never applies");
            (
                message,
                "a scope is a stage's name, that name up to its first `-`, or smNN from the fact `compute_capability`",
            )
        },
    )
}

/// One finding for each name in each file, at its first use.
fn undeclared<'u>(
    uses: impl Iterator<Item = (&'u str, &'u Location)>,
    declared: &BTreeSet<String>,
    words: impl Fn(&str) -> (String, &'static str),
) -> Vec<Finding> {
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    for (name, location) in uses.filter(|(name, _)| !declared.contains(*name)) {
        grouped
            .entry((name, &location.file))
            .or_default()
            .push(location);
    }
    let findings = grouped.into_iter().map(|((name, _), places)| {
        let (message, help) = words(name);
        let count = if places.len() > 1 {
            format!(" ({} uses in this file)", places.len())
        } else {
            String::new()
        };
        let near = nearest(name, declared.iter().map(String::as_str), 1);
        let near = near
            .first()
            .map(|near| format!("did you mean `{near}`?\n"))
            .unwrap_or_default();
        Code::UnknownFact.at(places[0], message + &count, near + help)
    });
    findings.collect()
}
