//! Restates the end of a test, or of a worker, for the scheduler. This is where the project file's
//! `restart_on` and the patterns of `retries` are applied.

use std::collections::BTreeMap;

use super::live_part::LivePart;
use crate::host::process::tree::{Exit, TreeEnd};
use crate::host::secrets;
use crate::plan::format::rounded;
use crate::project::syntax::values::Regex;
use crate::results::causes::messages::abridged;
use crate::results::journal::file::excerpt;
use crate::results::journal::record::Attempt;
use crate::results::journal::span::Span;
use crate::run::schedule::events::{TestResult, WorkerExit};
use crate::runners::ending::Ending;
use crate::runners::protocol::Done;
use crate::runners::test_id::TestId;

impl LivePart<'_> {
    /// Returns `None` if the worker was not running a test.
    pub fn test_result(&mut self, done: Done, output: Option<Span>) -> Option<TestResult> {
        let worker = self.worker.as_mut()?;
        let test = worker.running.take()?;
        let suite = worker.suite;
        let id = &self.context.workload.tests[test].id;
        let attempt = Attempt {
            duration_s: rounded(done.duration_s),
            setup: shared_setup(id, &done),
            message: done.message.as_deref().map(abridged),
            place: self.place_in_stack(done.frames),
            output,
            properties: done.properties,
            cases: done.cases,
            server_died: done.server_died,
            ..Attempt::new(id.as_str(), done.ending, done.reason)
        };

        // An expected failure can break a process just as an unexpected one can.
        let has_failed = attempt.ending.is_red() || attempt.ending == Ending::Xfailed;
        let failure_text = if has_failed {
            self.failure_text(attempt.reason.as_deref(), attempt.output.as_ref())
        } else {
            String::new()
        };
        let restart_on = &self.context.suite_config(suite).restart_on;
        let mut result = TestResult {
            attempt,
            needs_new_worker: done.needs_new_worker
                || (has_failed && any_matches(restart_on, &failure_text)),
            retryable: self.is_retryable(&failure_text),
            server_is_dying: self.has_dying_server(),
        };
        self.apply_performance_gate(test, suite, &mut result);
        Some(result)
    }

    /// Adds what explains an attempt to the scheduler's record of it.
    pub fn complete_attempt(&mut self, attempt: &mut Attempt) {
        self.note_attempt_for_profile(attempt);
        attempt.artifacts = self.artifacts.end_test(&self.artifacts_folder(), attempt);
        if attempt.ending.is_failure() {
            attempt.server_logs = self.server_logs_of_last_test();
        }
        // The line at which a client noticed a server's death says nothing about its cause.
        if attempt.server_died || !attempt.ending.is_failure() {
            attempt.place = None;
            attempt.message = None;
        } else if attempt.place.is_none() {
            self.explain_from_output(attempt);
        }
    }

    /// `exit_reason`, if there is one, replaces the exit status in messages.
    pub fn worker_exit(
        &self,
        ended: &TreeEnd,
        exit_reason: Option<String>,
        output: Option<Span>,
    ) -> WorkerExit {
        let is_clean = ended.exit == Exit::Code(0) && exit_reason.is_none();
        let how = match exit_reason {
            Some(reason) => format!("gave up ({reason})"),
            None => ended.exit.to_string(),
        };
        let failure_text = self.failure_text(Some(&how), output.as_ref());
        WorkerExit {
            is_clean,
            how,
            output,
            retryable: self.is_retryable(&failure_text),
        }
    }

    /// The text in which the project's patterns are searched for.
    fn failure_text(&self, reason: Option<&str>, output: Option<&Span>) -> String {
        let reason = reason.unwrap_or_default();
        let output = output.map(|span| excerpt(&self.resources.folder, span));
        format!("{reason}\n{}", output.unwrap_or_default())
    }

    fn is_retryable(&self, failure_text: &str) -> bool {
        let stage = &self.context.session.stage.config;
        let rules = self.context.config().retries_in(stage);
        let is_included = rules.only_on.is_empty() || any_matches(rules.only_on, failure_text);
        is_included && !any_matches(rules.except_on, failure_text)
    }
}

/// The seconds of a test's duration that served its class, its file or (as "") the whole worker.
fn shared_setup(id: &TestId, done: &Done) -> BTreeMap<String, f64> {
    let mut setup = BTreeMap::new();
    let mut add = |group: &str, seconds: f64| {
        let seconds = rounded(seconds);
        if seconds > 0.0 {
            setup.insert(group.to_owned(), seconds);
        }
    };
    // For a test outside any class, pytest makes a class-scoped fixture anew, so none is shared.
    if let Some(class) = id.class() {
        add(class, done.shared_s.class);
    }
    add(id.file(), done.shared_s.file);
    add("", done.shared_s.worker);
    setup
}

/// Secrets are masked in the text, and a pattern may name a word that happens to be a password,
/// such as `postgres`. Each pattern is therefore tried in its masked form too.
fn any_matches(patterns: &[Regex], text: &str) -> bool {
    patterns.iter().any(|pattern| {
        pattern.is_match(text) || masked(pattern).is_some_and(|masked| masked.is_match(text))
    })
}

fn masked(pattern: &Regex) -> Option<Regex> {
    secrets::masked_pattern(pattern.as_str())?.parse().ok()
}
