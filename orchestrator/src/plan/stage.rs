//! From a stage's selected tests to its plan: cut the splits, apply waivers and narrowing, balance the parts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::balance::{balance, fewest_parts};
use super::costs::{Costs, Units};
use super::format::{Layout, Leniency, Part, Plan, Planned, Settled, rounded};
use super::select::catalog::Catalog;
use super::select::narrow::Narrowing;
use super::select::selection::{Selection, Waived};
use super::select::vanished::refuse_vanished;
use crate::error::Diagnostic;
use crate::host::hash::hash;
use crate::project::config::stage::Stage;
use crate::project::durations::Durations;
use crate::project::lists::entry::Action;
use crate::project::lists::waivers::{StageWaivers, Waivers};
use crate::project::syntax::nearest::suggest;
use crate::runners::test_id::TestId;

#[derive(Clone, Copy, Debug)]
pub enum Parts {
    Exactly(usize),
    /// The fewest that are each estimated to end within this time.
    Within(Duration),
}

pub struct Planner<'p> {
    pub stage: &'p Stage,
    pub catalog: &'p Catalog<'p>,
    pub selection: &'p Selection<'p>,
    pub waivers: &'p Waivers,
    pub durations: &'p Durations,
    pub narrowing: &'p Narrowing,
    /// Tests that need not run again, each with why. The splits are cut as if there were none.
    pub reusable: &'p BTreeMap<String, String>,
}

impl Planner<'_> {
    pub fn plan(&self, parts: Parts) -> Result<Plan, Vec<Diagnostic>> {
        let (tests, waivers) = (&self.selection.tests, self.waivers.for_stage(self.stage));
        let costs = Costs::new(self.catalog, self.stage, tests, self.durations);
        refuse_vanished(self.narrowing, self.selection, &self.stage.name)
            .map_err(|error| vec![error])?;
        let mut splits = self.splits(&costs);
        self.claim_red_tests(&mut splits, &costs)
            .map_err(|error| vec![error])?;
        let is_here = |test: &usize| self.stage.split.is_none_or(|split| split == splits[*test]);
        let (here, elsewhere): (Vec<_>, Vec<_>) = (0..tests.len()).partition(is_here);
        let ids = |tests: &[usize]| {
            tests
                .iter()
                .map(|&test| self.selection.tests[test].id)
                .collect::<Vec<_>>()
        };

        let mut plan = Plan {
            stage: self.stage.name.clone(),
            selection_id: hash(&tests.iter().map(|test| test.id).collect::<BTreeSet<_>>()),
            partial: !self.narrowing.is_none(),
            elsewhere: ids(&elsewhere).into_iter().map(TestId::to_string).collect(),
            ..Plan::default()
        };
        let kept = self.kept(&here, &costs).map_err(|error| vec![error])?;
        // A test may need those that it is tied to, so a tie is reused whole or not at all.
        let is_due = |test: usize| !matches!(tests[test].waiver(&waivers), Some((Action::Skip, _)));
        let must_run = kept
            .iter()
            .filter(|&&test| is_due(test) && !self.reusable.contains_key(tests[test].id.as_str()));
        let running_ties: BTreeSet<_> = must_run.filter_map(|&test| costs.ties[test]).collect();
        let is_reused = |test: usize| {
            self.reusable.contains_key(tests[test].id.as_str())
                && costs.ties[test].is_none_or(|tie| !running_ties.contains(&tie))
        };
        let mut to_run = Vec::new();
        for test in kept {
            let waiver = tests[test].waiver(&waivers);
            match waiver {
                None if self.narrowing.run_waived => continue,
                Some((Action::Skip, reason)) if !self.narrowing.run_waived => {
                    plan.waived.push(settled(tests[test].id, reason))
                }
                _ if is_reused(test) => plan.reused.push(settled(
                    tests[test].id,
                    Some(&self.reusable[tests[test].id.as_str()]),
                )),
                _ => {
                    plan.tests.insert(
                        tests[test].id.to_string(),
                        self.planned(test, waiver, &costs),
                    );
                    plan.setup
                        .extend(costs.groups(test).filter(|(_, seconds)| *seconds > 0.0));
                    to_run.push(test);
                }
            }
        }
        self.settle_blocked(&waivers, &mut plan);
        self.refuse_emptiness(&plan, &ids(&here), &ids(&elsewhere))?;

        let suites: BTreeSet<_> = to_run.iter().map(|&test| tests[test].suite).collect();
        plan.suites = suites
            .into_iter()
            .map(|name| (name.into(), self.catalog.collections[name].paths.clone()))
            .collect();
        for (name, collection) in self.catalog.collections {
            plan.named_files
                .extend(collection.files.clone().map(|files| (name.clone(), files)));
        }
        plan.layout = self
            .layout(&to_run, &costs, parts)
            .map_err(|error| vec![error])?;
        plan.layout.id = id_of(&plan);
        Ok(plan)
    }

    /// Those of these tests that the command line wants. A red test is run again with those that it is tied to.
    fn kept(&self, tests: &[usize], costs: &Costs) -> Result<Vec<usize>, Diagnostic> {
        let mut kept = BTreeSet::new();
        for &test in tests {
            if self
                .narrowing
                .keeps(self.catalog, &self.selection.tests[test])?
            {
                kept.insert(test);
            }
        }
        if self.narrowing.failed.is_some() {
            let ties: BTreeSet<_> = kept.iter().filter_map(|&test| costs.ties[test]).collect();
            kept.extend(
                tests
                    .iter()
                    .filter(|&&test| costs.ties[test].is_some_and(|tie| ties.contains(&tie))),
            );
        }
        Ok(kept.into_iter().collect())
    }

    /// New tests or durations move the cut between splits. A split still runs again all that was red in it.
    fn claim_red_tests(&self, splits: &mut [u32], costs: &Costs) -> Result<(), Diagnostic> {
        let is_rerun = self.narrowing.earlier_stage.as_ref() == Some(&self.stage.name);
        if let Some(own) = self.stage.split.filter(|_| is_rerun) {
            for test in self.kept(&Vec::from_iter(0..splits.len()), costs)? {
                splits[test] = own;
            }
        }
        Ok(())
    }

    /// Each test's split, from 1. Every split must come to the same cut, so none of its own waivers or flags count.
    /// Waived tests weigh nothing, and the first split reports them.
    fn splits(&self, costs: &Costs) -> Vec<u32> {
        let (tests, count) = (&self.selection.tests, self.stage.config.splits);
        let mut splits = vec![1; tests.len()];
        if count > 1 && self.stage.split.is_some() {
            let whole = Stage {
                name: self.stage.base.clone(),
                split: None,
                ..self.stage.clone()
            };
            let waivers = self.waivers.for_stage(&whole);
            let runs =
                |&test: &usize| !matches!(tests[test].waiver(&waivers), Some((Action::Skip, _)));
            let running: Vec<_> = (0..tests.len()).filter(runs).collect();
            let Units {
                items,
                setup,
                members,
            } = costs.units(&running);
            for (split, units) in (1..).zip(balance(&items, &setup, count as usize).parts) {
                for &test in units.iter().flat_map(|&unit| &members[unit]) {
                    splits[test] = split;
                }
            }
        }
        splits
    }

    pub fn planned(&self, test: usize, waiver: Option<Waived>, costs: &Costs) -> Planned {
        let selected = &self.selection.tests[test];
        let found = &self.catalog.tests[selected.index];
        let has_sessions = self.catalog.runner(selected.suite).has_sessions();
        let leniency = |(action, reason): Waived| match action {
            Action::Skip => None,
            Action::Xfail => Some(Leniency::Xfail(reason.map(str::to_owned))),
            Action::Unstable => Some(Leniency::Unstable(reason.map(str::to_owned))),
        };
        Planned {
            suite: selected.suite.to_owned(),
            estimate_s: rounded(costs.estimates[test].seconds),
            guessed: !costs.estimates[test].recorded,
            timeout_s: selected
                .entries
                .iter()
                .filter_map(|entry| entry.timeout)
                .max()
                .map(|limit| limit.as_secs_f64()),
            isolation: costs.is_isolated(test),
            waiver: waiver
                .filter(|_| !self.narrowing.run_waived)
                .and_then(leniency),
            position: has_sessions.then_some(found.position as u32),
            case: found.case.filter(|_| has_sessions),
            tie: costs.ties[test].map(|first| self.selection.tests[first].id.to_string()),
            retries_used: 0,
            naming: selected.id.naming_to_store(),
            requirement: None,
        }
    }

    /// The first split reports what did not import; the others only know that they may lack tests.
    fn settle_blocked(&self, waivers: &StageWaivers, plan: &mut Plan) {
        let reports = self.stage.split.is_none_or(|split| split == 1);
        let (mut skipped_files, mut waived) = (BTreeMap::new(), BTreeMap::new());
        for blocked in self
            .selection
            .blocked
            .iter()
            .filter(|blocked| self.narrowing.keeps_blocked(blocked))
        {
            let (mut failure, mut skip) = (None, None);
            for (file, one) in &blocked.by {
                match (blocked.excuse(file, waivers), self.narrowing.run_waived) {
                    (Some(reason), false) => waived
                        .extend([(if blocked.has_tests { file } else { &blocked.id }, reason)]),
                    (None, true) => {}
                    _ if one.skipped => {
                        skip = skipped_files
                            .insert(file, one.reason.as_str())
                            .or(Some(&one.reason))
                    }
                    _ => {
                        failure = failure.or(Some(format!("cannot import {file}: {}", one.reason)))
                    }
                }
            }
            match (failure, skip) {
                (Some(reason), _) if reports => {
                    plan.unimportable.push(settled(&blocked.id, Some(&reason)))
                }
                (Some(reason), _) => plan.doubts.push(reason),
                (None, Some(reason))
                    if reports && !blocked.has_tests && !waived.contains_key(&blocked.id) =>
                {
                    plan.skipped.push(settled(&blocked.id, Some(reason)));
                }
                _ => {}
            }
        }
        plan.doubts.sort();
        plan.doubts.dedup();
        if reports {
            plan.waived
                .extend(waived.into_iter().map(|(id, reason)| settled(id, reason)));
            plan.skipped_files.extend(
                skipped_files
                    .into_iter()
                    .map(|(file, reason)| settled(file, Some(reason))),
            );
        }
    }

    fn refuse_emptiness(
        &self,
        plan: &Plan,
        here: &[&TestId],
        elsewhere: &[&TestId],
    ) -> Result<(), Vec<Diagnostic>> {
        let (stage, blocked) = (&self.stage.name, &self.selection.blocked);
        let in_other_splits = self.narrowing.unmatched(elsewhere, &[]);
        let unmatched = |pattern: &str| {
            let help = match self.catalog.nearest(pattern) {
                _ if !in_other_splits.contains(&pattern) => {
                    format!("another split has it: use --stage {}", self.stage.base)
                }
                _ if here.iter().any(|id| id.contains(pattern)) && !pattern.is_empty() => {
                    format!("a pattern covers a whole id: try '*{pattern}*'")
                }
                near => suggest(&near, "a pattern covers a whole id, and only * is special"),
            };
            Diagnostic::new(format!(
                "--test `{pattern}` matches no test of stage {stage}"
            ))
            .help(help)
        };
        let mut errors: Vec<_> = self
            .narrowing
            .unmatched(here, blocked)
            .into_iter()
            .map(unmatched)
            .collect();
        let is_idle =
            plan.tests.is_empty() && plan.unimportable.is_empty() && plan.skipped.is_empty();
        if self.selection.tests.is_empty() && blocked.is_empty() && errors.is_empty() {
            let error = Diagnostic::new(format!("stage {stage} selects no test"));
            errors = vec![match self.stage.config.context {
                Some(_) => error.help(format!(
                    "see why with: ci-run list --stage {stage} --explain"
                )),
                None => error.help("its suites collected nothing: look at their `root` and `args`"),
            }];
        } else if self.narrowing.may_keep_none {
            errors.clear();
        } else if errors.is_empty() && plan.partial && is_idle {
            let error =
                Diagnostic::new(format!("these flags leave no test of stage {stage} to run"));
            errors.push(if plan.waived.is_empty() {
                error
            } else {
                error.help("they are waived: add --run-waived")
            });
        }
        if errors.is_empty() {
            Ok(())
        } else {
            Err(errors)
        }
    }

    fn layout(&self, tests: &[usize], costs: &Costs, parts: Parts) -> Result<Layout, Diagnostic> {
        let Units {
            items,
            setup,
            members,
        } = costs.units(tests);
        let id = |test: usize| self.selection.tests[test].id.to_string();
        let count = match parts {
            Parts::Exactly(count) => count,
            Parts::Within(target) => {
                fewest_parts(&items, &setup, target.as_secs_f64()).map_err(|miss| {
                    let what = miss
                        .item
                        .map_or("the longest part".to_owned(), |item| id(members[item][0]));
                    Diagnostic::new(format!(
                        "no number of parts meets --target: {what} takes {:.1}s",
                        miss.seconds
                    ))
                    .help("raise --target")
                })?
            }
        };
        let balanced = balance(&items, &setup, count);
        let parts = balanced
            .parts
            .iter()
            .zip(&balanced.estimates)
            .enumerate()
            .map(|(index, (units, &estimate))| {
                let mut tests: Vec<_> = units
                    .iter()
                    .flat_map(|&unit| &members[unit])
                    .copied()
                    .collect();
                costs.order(&mut tests);
                Part::new(index, estimate, tests.into_iter().map(id).collect())
            });
        Ok(Layout::new(
            parts.collect(),
            balanced.lower_bound,
            balanced.bound_by.map(|item| id(members[item][0])),
        ))
    }
}

/// What an import says as it fails or skips can name the host, a device or a temporary path, so it does not count.
fn id_of(plan: &Plan) -> String {
    let mut plan = plan.clone();
    for one in plan
        .unimportable
        .iter_mut()
        .chain(&mut plan.skipped)
        .chain(&mut plan.skipped_files)
    {
        one.reason = None;
    }
    plan.doubts.iter_mut().for_each(String::clear);
    hash(&plan)
}

fn settled(id: &str, reason: Option<&str>) -> Settled {
    Settled {
        id: id.to_owned(),
        reason: reason.map(str::to_owned),
    }
}
