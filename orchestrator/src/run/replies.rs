//! Restates what a worker says, and how it ends, in the scheduler's and the journal's terms.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet};

use super::part::Part;
use crate::input::config::Regex;
use crate::input::groups;
use crate::journal::file::excerpt;
use crate::journal::record::{Attempt, Ending, Span};
use crate::machine::tree::{Ended, Exit};
use crate::plan::format::rounded;
use crate::runner::protocol::{Collected, Done};
use crate::schedule::events::{Departure, Outcome};
use crate::schedule::work::TestIx;
use crate::select::catalog::covers;

impl Part<'_> {
    pub fn note_unusable(&mut self, node: String, skipped: bool, reason: &str, output: Option<Span>) {
        let (ending, reason) = match skipped {
            true => (Ending::Skipped, reason.to_owned()),
            false if node.is_empty() => (Ending::Failed, format!("cannot load the suite: {reason}")),
            false => (Ending::Failed, format!("cannot import {node}: {reason}")),
        };
        if let Some(worker) = &mut self.worker {
            worker.complaint = (node.is_empty() && !skipped).then(|| reason.clone());
            worker.unusable.push((node, Attempt { output, ..Attempt::new("", ending, Some(reason)) }));
        }
    }

    /// The planned tests of the files just loaded that the runner did not find, each with its ending.
    pub fn missing(&mut self, collected: &Collected) -> BTreeMap<TestIx, Attempt> {
        let (shared, Some(worker)) = (self.shared, &mut self.worker) else { return BTreeMap::new() };
        let found: HashSet<_> = collected.tests.iter().map(String::as_str).collect();
        let functions = LazyCell::new(|| found.iter().map(|id| groups::function(id)).collect::<HashSet<_>>());
        let planned = std::mem::take(&mut worker.loading).into_iter().flat_map(|file| &shared.tests_by_file[file]);
        let ending = |&test: &TestIx| {
            let blamed = worker.unusable.iter().find(|(node, _)| covers(node, shared.native_id(test)));
            let vanished = || {
                let reason = if functions.contains(groups::function(shared.native_id(test))) {
                    "it is planned, but its runner found only other cases of it: if their ids change with each import, give them fixed `ids`"
                } else {
                    "it is planned, but its runner did not find it"
                };
                Attempt::new("", Ending::NotRun, Some(reason.into()))
            };
            let attempt = blamed.map_or_else(vanished, |(_, attempt)| attempt.clone());
            (test, Attempt { test: shared.work.tests[test].id.clone(), ..attempt })
        };
        planned.filter(|&&test| !found.contains(shared.native_id(test))).map(ending).collect()
    }

    pub fn outcome(&mut self, done: Done, output: Option<Span>) -> Option<Outcome> {
        let worker = self.worker.as_mut()?;
        let (test, suite) = (worker.running.take()?, worker.suite);
        let id = &self.shared.work.tests[test].id;
        let config = &self.shared.session.project.config;
        // A class-scoped fixture outside any class is made for each test.
        let shares = [
            (groups::class(id), done.shared_s.class),
            (Some(groups::file(id)), done.shared_s.file),
            (Some(""), done.shared_s.worker),
        ];
        let shares = shares.into_iter().filter_map(|(group, seconds)| Some((group?.to_owned(), rounded(seconds))));
        let attempt = Attempt {
            duration_s: rounded(done.duration_s),
            setup: shares.filter(|(_, seconds)| *seconds > 0.0).collect(),
            output,
            ..Attempt::new(id, done.ending, done.reason)
        };
        // An expected failure poisons a process just as well.
        let failed = attempt.ending.is_red() || attempt.ending == Ending::Xfailed;
        let said = if failed { self.said(attempt.reason.as_deref(), attempt.output.as_ref()) } else { String::new() };
        let spent = done.spent || failed && any_match(&config.suites[suite].restart_on, &said);
        let (retryable, server_is_dying) = (self.is_retryable(&said), self.has_dying_server());
        let mut outcome = Outcome { attempt, spent, retryable, server_is_dying };
        self.weigh(test, suite, &mut outcome);
        Some(outcome)
    }

    pub fn departure(&self, ended: &Ended, complaint: Option<String>, output: Option<Span>) -> Departure {
        let how = complaint.map_or_else(|| ended.exit.to_string(), |complaint| format!("gave up ({complaint})"));
        let retryable = self.is_retryable(&self.said(Some(&how), output.as_ref()));
        Departure { clean: ended.exit == Exit::Code(0), how, output, retryable }
    }

    fn said(&self, reason: Option<&str>, output: Option<&Span>) -> String {
        format!(
            "{}\n{}",
            reason.unwrap_or_default(),
            output.map(|span| excerpt(&self.folder, span)).unwrap_or_default()
        )
    }

    fn is_retryable(&self, said: &str) -> bool {
        let only_on = &self.shared.session.project.config.retries.only_on;
        only_on.is_empty() || any_match(only_on, said)
    }
}

fn any_match(patterns: &[Regex], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.0.is_match(text))
}
