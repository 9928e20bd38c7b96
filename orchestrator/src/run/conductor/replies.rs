//! Restates what a worker says, and how it ends, in the scheduler's and the journal's terms.

use std::collections::{BTreeMap, HashSet};

use super::part::Part;
use crate::host::process::tree::{Ended, Exit};
use crate::host::secrets;
use crate::plan::format::rounded;
use crate::plan::select::matching::find_planned;
use crate::project::syntax::values::Regex;
use crate::results::journal::file::excerpt;
use crate::results::journal::record::Attempt;
use crate::results::journal::span::Span;
use crate::results::run_folder::RunFolder;
use crate::run::schedule::events::{Departure, Outcome};
use crate::run::schedule::work::TestIx;
use crate::runners::ending::Ending;
use crate::runners::protocol::{Collected, Done, Order};

/// The ending of the tests that are planned in a file or folder that yields none. "" is the whole suite.
fn ending_in(node: &str, skipped: bool, reason: &str, output: Option<Span>) -> Attempt {
    let (ending, reason) = match skipped {
        true => (Ending::Skipped, reason.to_owned()),
        false if node.is_empty() => (Ending::Failed, format!("cannot load the suite: {reason}")),
        false => (Ending::Failed, format!("cannot import {node}: {reason}")),
    };
    Attempt {
        output,
        ..Attempt::new("", ending, Some(reason))
    }
}

impl Part<'_> {
    pub fn note_unusable(
        &mut self,
        node: String,
        skipped: bool,
        reason: &str,
        output: Option<Span>,
    ) {
        let ending = ending_in(&node, skipped, reason, output);
        if let Some(worker) = &mut self.worker {
            worker.complaint = ending
                .reason
                .clone()
                .filter(|_| node.is_empty() && !skipped);
            worker.unusable.push((node, ending));
        }
    }

    /// Tells the worker which of its tests the run wants, and notes the planned ones that it lacks.
    pub fn select(&mut self, collected: &Collected) {
        let shared = self.shared;
        let work = shared.work;
        let Some(worker) = &self.worker else { return };
        let files: Option<HashSet<_>> = worker.files.as_ref().map(|files| files.iter().collect());
        let is_for_it = |&test: &TestIx| {
            work.suite_of(test) == worker.suite
                && files
                    .as_ref()
                    .is_none_or(|files| files.contains(&work.tests[test].file))
        };
        let tests: Vec<_> = (0..work.tests.len()).filter(is_for_it).collect();
        let case = |test: TestIx| shared.prepared.plan.tests[work.tests[test].id.as_str()].case;
        let sought: Vec<_> = tests
            .iter()
            .map(|&test| (shared.native_id(test), case(test)))
            .collect();
        let (select, missing) =
            find_planned(shared.runner(worker.suite), &sought, &collected.tests);
        worker.link.send(&Order::Select(select));

        // A test with another need gets another worker, which may see other GPUs and so other tests.
        let missing = missing
            .into_iter()
            .map(|index| tests[index])
            .filter(|&test| work.tests[test].need == worker.need);
        let missing = self.endings_of_missing(missing.collect(), collected);
        if let Some(worker) = &mut self.worker {
            worker.missing = missing;
        }
    }

    fn endings_of_missing(
        &self,
        tests: Vec<TestIx>,
        collected: &Collected,
    ) -> BTreeMap<TestIx, Attempt> {
        let Some(worker) = self.worker.as_ref().filter(|_| !tests.is_empty()) else {
            return BTreeMap::new();
        };
        let fatal = self.fatal_imports(&self.shared.work.suites[worker.suite].name);
        let runner = self.shared.runner(worker.suite);
        let functions: HashSet<_> = collected
            .tests
            .iter()
            .map(|id| runner.function(id))
            .collect();
        let ending = |test: TestIx| {
            let name = self.shared.native_id(test);
            let blamed = worker
                .unusable
                .iter()
                .chain(&fatal)
                .find(|(node, _)| runner.covers(node, name));
            let vanished = || {
                let reason = match functions.contains(runner.function(name)) {
                    true => "it is planned, but its runner found only other cases of its function",
                    false => "it is planned, but its runner did not find it",
                };
                Attempt::new("", Ending::NotRun, Some(reason.into()))
            };
            let attempt = blamed.map_or_else(vanished, |(_, attempt)| attempt.clone());
            (
                test,
                Attempt {
                    test: self.shared.work.tests[test].id.to_string(),
                    ..attempt
                },
            )
        };
        tests.into_iter().map(ending).collect()
    }

    /// The files that ended or hung the collection, which workers leave alone. Their output goes into a log here.
    fn fatal_imports(&self, suite: &str) -> Vec<(String, Attempt)> {
        let fatal = self
            .shared
            .prepared
            .collected
            .get(suite)
            .into_iter()
            .flat_map(|outline| &outline.fatal);
        let mut endings = Vec::new();
        for (number, one) in fatal.enumerate() {
            let file = RunFolder::import_log_name(self.seat.worker_number(), number);
            let is_kept = std::fs::write(self.seat.folder.join(&file), &one.output).is_ok();
            let output = is_kept.then_some(Span {
                file,
                start: 0,
                end: one.output.len() as u64,
            });
            endings.push((
                one.node.clone(),
                ending_in(&one.node, false, &one.reason, output),
            ));
        }
        endings
    }

    pub fn outcome(&mut self, done: Done, output: Option<Span>) -> Option<Outcome> {
        let worker = self.worker.as_mut()?;
        let (test, suite) = (worker.running.take()?, worker.suite);
        let id = &self.shared.work.tests[test].id;
        let config = &self.shared.session.project.config;
        // A class-scoped fixture outside any class is made for each test.
        let shares = [
            (id.class(), done.shared_s.class),
            (Some(id.file()), done.shared_s.file),
            (Some(""), done.shared_s.worker),
        ];
        let shares = shares
            .into_iter()
            .filter_map(|(group, seconds)| Some((group?.to_owned(), rounded(seconds))));
        let attempt = Attempt {
            duration_s: rounded(done.duration_s),
            setup: shares.filter(|(_, seconds)| *seconds > 0.0).collect(),
            output,
            properties: done.properties,
            server_died: done.server_died,
            ..Attempt::new(id.as_str(), done.ending, done.reason)
        };
        // An expected failure poisons a process just as well.
        let failed = attempt.ending.is_red() || attempt.ending == Ending::Xfailed;
        let said = if failed {
            self.said(attempt.reason.as_deref(), attempt.output.as_ref())
        } else {
            String::new()
        };
        let spent = done.spent || failed && any_match(&config.suites[suite].restart_on, &said);
        let (retryable, server_is_dying) = (self.is_retryable(&said), self.has_dying_server());
        let mut outcome = Outcome {
            attempt,
            spent,
            retryable,
            server_is_dying,
        };
        self.weigh(test, suite, &mut outcome);
        Some(outcome)
    }

    pub fn departure(
        &self,
        ended: &Ended,
        complaint: Option<String>,
        output: Option<Span>,
    ) -> Departure {
        let how = complaint.map_or_else(
            || ended.exit.to_string(),
            |complaint| format!("gave up ({complaint})"),
        );
        let retryable = self.is_retryable(&self.said(Some(&how), output.as_ref()));
        Departure {
            clean: ended.exit == Exit::Code(0),
            how,
            output,
            retryable,
        }
    }

    fn said(&self, reason: Option<&str>, output: Option<&Span>) -> String {
        format!(
            "{}\n{}",
            reason.unwrap_or_default(),
            output
                .map(|span| excerpt(&self.seat.folder, span))
                .unwrap_or_default()
        )
    }

    fn is_retryable(&self, said: &str) -> bool {
        let only_on = &self.shared.session.project.config.retries.only_on;
        only_on.is_empty() || any_match(only_on, said)
    }
}

/// The text is masked, and a pattern may name a word that happens to be a password, such as `postgres`.
fn any_match(patterns: &[Regex], text: &str) -> bool {
    let masked = |pattern: &Regex| {
        secrets::masked_pattern(pattern.as_str())?
            .parse::<Regex>()
            .ok()
    };
    patterns.iter().any(|pattern| {
        pattern.is_match(text) || masked(pattern).is_some_and(|one| one.is_match(text))
    })
}
