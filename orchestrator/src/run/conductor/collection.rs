//! Matches the tests that a worker collected with the plan, and explains the ones that are missing.

use std::collections::{BTreeMap, HashSet};

use super::live_part::{LivePart, LiveWorker, UnusableNode};
use crate::host::debug_log::OrLog;
use crate::plan::select::matching::find_planned;
use crate::results::journal::record::Attempt;
use crate::results::journal::span::Span;
use crate::results::run_folder::RunFolder;
use crate::run::schedule::indexes::TestIndex;
use crate::runners::ending::Ending;
use crate::runners::protocol::{Collected, Order};

impl UnusableNode {
    fn new(node: String, ending: Ending, reason: String, output: Option<Span>) -> Self {
        let attempt = Attempt {
            output,
            ..Attempt::new("", ending, Some(reason))
        };
        Self { node, attempt }
    }

    fn failed(node: String, cause: &str, output: Option<Span>) -> Self {
        let reason = if node.is_empty() {
            format!("cannot load the suite: {cause}")
        } else {
            format!("cannot import {node}: {cause}")
        };
        Self::new(node, Ending::Failed, reason, output)
    }
}

impl LivePart<'_> {
    pub fn note_skipped_import(&mut self, node: String, reason: String, output: Option<Span>) {
        self.note_unusable(UnusableNode::new(node, Ending::Skipped, reason, output));
    }

    pub fn note_failed_import(&mut self, node: String, cause: &str, output: Option<Span>) {
        self.note_unusable(UnusableNode::failed(node, cause, output));
    }

    fn note_unusable(&mut self, unusable: UnusableNode) {
        let Some(worker) = &mut self.worker else {
            return;
        };
        // If a worker exits after it failed to load the whole suite, that failure is the reason.
        let suite_failed = unusable.node.is_empty() && unusable.attempt.ending == Ending::Failed;
        worker.exit_reason = if suite_failed {
            unusable.attempt.reason.clone()
        } else {
            None
        };
        worker.unusable.push(unusable);
    }

    /// Tells the worker which of its tests the run wants, and notes the planned ones that it lacks.
    pub fn select_tests(&mut self, collected: &Collected) {
        let context = self.context;
        let workload = context.workload;
        let Some(worker) = &self.worker else {
            return;
        };
        // The tests of all parts are selected, because this part may take some of them over.
        let mut planned = Vec::new();
        let mut sought = Vec::new();
        for (index, test) in workload.tests.iter_enumerated() {
            if workload.suite_of(index) == worker.suite && worker.files.contains(test.file) {
                let case = context.prepared.plan.tests[test.id.as_str()].case;
                planned.push(index);
                sought.push((context.test_name(index), case));
            }
        }
        let runner = context.runner(worker.suite);
        let found = find_planned(runner, &sought, &collected.tests);
        worker.process.send(&Order::Select(found.select));

        // A test with another need gets another worker, which may see other GPUs and so other
        // tests.
        let missing: Vec<TestIndex> = found
            .missing
            .into_iter()
            .map(|position| planned[position])
            .filter(|&test| workload.tests[test].need == worker.need)
            .collect();
        let attempts = self.explain_missing(worker, missing, collected);
        if let Some(worker) = &mut self.worker {
            worker.missing = attempts;
        }
    }

    /// Returns the attempt to record for each of the missing tests.
    fn explain_missing(
        &self,
        worker: &LiveWorker,
        missing: Vec<TestIndex>,
        collected: &Collected,
    ) -> BTreeMap<TestIndex, Attempt> {
        let mut attempts = BTreeMap::new();
        if missing.is_empty() {
            return attempts;
        }
        let workload = self.context.workload;
        let fatal_imports = self.fatal_imports(&workload.suites[worker.suite].name);
        let runner = self.context.runner(worker.suite);
        let collected_functions: HashSet<_> = collected
            .tests
            .iter()
            .map(|name| runner.function(name))
            .collect();

        for test in missing {
            let name = self.context.test_name(test);
            let mut unusable_nodes = worker.unusable.iter().chain(&fatal_imports);
            let cause = unusable_nodes.find(|unusable| runner.covers(&unusable.node, name));
            let mut attempt = if let Some(unusable) = cause {
                unusable.attempt.clone()
            } else if collected_functions.contains(runner.function(name)) {
                not_run("it is planned, but its runner found only other cases of its function")
            } else {
                not_run("it is planned, but its runner did not find it")
            };
            attempt.test = workload.tests[test].id.to_string();
            attempts.insert(test, attempt);
        }
        attempts
    }

    /// The files whose import crashed or hung the collection, and which workers therefore leave
    /// alone. Writes what each printed then to a log in this part's folder.
    fn fatal_imports(&self, suite: &str) -> Vec<UnusableNode> {
        let Some(outline) = self.context.prepared.collected.get(suite) else {
            return Vec::new();
        };
        let mut nodes = Vec::new();
        for (number, import) in outline.fatal_imports.iter().enumerate() {
            let file = RunFolder::import_log_name(self.resources.worker_number(), number);
            let written = std::fs::write(self.resources.folder.join(&file), &import.output);
            let output = written.is_ok().then_some(Span {
                file,
                start: 0,
                end: import.output.len() as u64,
            });
            written.or_log("write the log of a fatal import");
            let node = import.path.clone();
            nodes.push(UnusableNode::failed(node, &import.reason, output));
        }
        nodes
    }
}

fn not_run(reason: &str) -> Attempt {
    Attempt::new("", Ending::NotRun, Some(reason.to_owned()))
}
