//! Builds the data that the page holds for one stage.

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use index_vec::{IndexSlice, IndexVec};
use serde::{Serialize, Serializer};

use super::files::LinkedFiles;
use super::indexes::{QuoteIndex, TestIndex, as_array};
use super::notes::notes;
use super::quotes::{self, Quote, QuoteRequests};
use super::timeline::lane::Lanes;
use super::timeline::tracer::trace_lanes;
use crate::host::text::{printable, shortened};
use crate::plan::format::{FailureWaiver, Plan, rounded};
use crate::results::journal::Journal;
use crate::results::journal::fault::Severity;
use crate::results::journal::record::Place;
use crate::results::journal::record::Record;
use crate::results::perf::rules::benchmark::Benchmark;
use crate::results::pipeline::Pipeline;
use crate::results::report::logs::LogReader;
use crate::results::report::repro::repro_command;
use crate::results::verdict::{
    Outcome, PartFault, PartProfile, Report, ReportedAttempt, ReportedTest, Verdict,
};
use crate::runners::ending::Ending;
use crate::runners::junit_case::JunitCase;

const MAX_REASON_BYTES: usize = 1000;

/// The plan and the journals from which a report was judged.
pub struct Sources<'a> {
    pub plan: &'a Plan,
    pub journals: &'a [&'a Journal],
    /// The folder above the stage's has the page of its pipeline.
    pub is_in_pipeline: bool,
}

/// Everything that the page shows of one stage.
#[derive(Serialize)]
pub struct StageData {
    pub(super) name: String,
    pub(super) verdict: Verdict,
    #[serde(rename = "is_bystander")]
    is_shown_as_stopped: bool,
    /// The commit and the notes are shown once for the whole page, so `Page` serialises them.
    #[serde(skip)]
    pub(super) commit: Option<String>,
    #[serde(skip)]
    pub(super) notes: Vec<String>,
    totals: BTreeMap<Outcome, usize>,
    #[serde(serialize_with = "as_array")]
    pub(super) tests: IndexVec<TestIndex, Test>,
    /// A test has no entry here if all of its attempts passed, or if all were skipped.
    attempts: BTreeMap<TestIndex, Vec<Attempt>>,
    /// The JUnit cases of the commands that have any.
    cases: BTreeMap<TestIndex, Vec<Case>>,
    /// The report's faults, followed by warnings about leaks and about files skipped at import.
    faults: Vec<Fault>,
    waivers: Vec<Waiver>,
    benchmarks: Vec<Benchmark>,
    profiles: Vec<PartProfile>,
    /// The command that repeats each part, by the part's name.
    repro: BTreeMap<String, String>,
    /// The code that writes the page fills this in.
    pub files: LinkedFiles,
    is_in_pipeline: bool,
    /// The tests whose attempts are samples of a benchmark.
    sampled: BTreeSet<TestIndex>,
    /// Every test ran several times on purpose.
    is_repeated: bool,
    #[serde(skip)]
    pub(super) red_and_flaky: RedAndFlaky,
    #[serde(serialize_with = "as_array")]
    pub(super) lanes: Lanes,
    /// The excerpts that attempts and faults refer to, the most important first.
    #[serde(serialize_with = "as_array")]
    quotes: IndexVec<QuoteIndex, Quote>,
}

/// The tests that the page groups by cause, together with those of the other stages.
#[derive(Default)]
pub(super) struct RedAndFlaky {
    pub tests: Vec<ReportedTest>,
    /// For each of them, its index among all tests of the stage.
    pub indexes: Vec<TestIndex>,
}

impl RedAndFlaky {
    fn among(tests: &IndexSlice<TestIndex, [ReportedTest]>) -> Self {
        let chosen = tests
            .iter_enumerated()
            .filter(|(_, test)| test.outcome.needs_attention());
        let (indexes, tests) = chosen.map(|(index, test)| (index, test.clone())).unzip();
        Self { tests, indexes }
    }
}

/// A row of the page's table of tests.
pub struct Test {
    pub id: String,
    pub outcome: Outcome,
    part: Option<String>,
    duration_s: f64,
    attempt_count: u32,
    pub reason: Option<String>,
}

/// A test is serialised as an array, because field names would double the size of a large page.
impl Serialize for Test {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = (
            &self.id,
            self.outcome,
            &self.part,
            self.duration_s,
            self.attempt_count,
            &self.reason,
        );
        fields.serialize(serializer)
    }
}

#[derive(Serialize)]
struct Attempt {
    part: String,
    ending: Ending,
    duration_s: f64,
    reason: Option<String>,
    place: Option<Box<Place>>,
    quotes: Vec<QuoteIndex>,
}

#[derive(Serialize)]
struct Case {
    name: String,
    outcome: Ending,
    duration_s: f64,
    reason: Option<String>,
    output: Option<String>,
}

#[derive(Serialize)]
struct Fault {
    code: String,
    severity: Severity,
    part: Option<String>,
    message: String,
    quotes: Vec<QuoteIndex>,
}

struct Waiver {
    test: TestIndex,
    /// `SKIP`, `XFAIL` or `UNSTABLE`, as in the file of waivers.
    keyword: &'static str,
    reason: Option<String>,
}

/// A waiver is serialised as an array, like a test.
impl Serialize for Waiver {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.test, self.keyword, &self.reason).serialize(serializer)
    }
}

impl StageData {
    /// `folder` is the run's folder, as the user would type it.
    pub fn new(report: &Report, sources: &Sources, folder: &str, logs: LogReader) -> Self {
        let tests = IndexSlice::from_slice(&report.tests);
        let journals = journals_in_report(report, sources.journals);

        // Faults request their quotes first, so they are the last to lose them for lack of room.
        let mut quotes = QuoteRequests::default();
        let faults = faults_and_warnings(report, &mut quotes);
        let attempts = attempts_by_test(tests, &mut quotes);

        Self {
            name: report.stage.clone(),
            verdict: report.verdict,
            is_shown_as_stopped: report.is_shown_as_stopped(),
            commit: report.commit.clone(),
            notes: notes(report, &journals),
            totals: report.totals.clone(),
            tests: tests.iter().map(Test::new).collect(),
            attempts,
            cases: cases_by_test(tests),
            faults,
            waivers: waivers(tests, sources.plan),
            benchmarks: report.benchmarks.clone(),
            profiles: report.profiles.clone(),
            repro: repro_commands(report, &journals, folder),
            files: LinkedFiles::default(),
            is_in_pipeline: sources.is_in_pipeline,
            sampled: sampled_tests(tests, &journals),
            is_repeated: journals
                .iter()
                .any(|journal| journal.begin.settings.repeat.is_some()),
            red_and_flaky: RedAndFlaky::among(tests),
            lanes: trace_lanes(&journals),
            quotes: quotes.read(logs),
        }
    }

    /// Shortens the quotes, for the page that this stage shares with the pipeline's other stages.
    pub fn shrink_for_pipeline(mut self, pipeline: &Pipeline) -> Self {
        quotes::shrink_to_share(&mut self.quotes, pipeline.stages.len());
        self
    }
}

impl Test {
    fn new(test: &ReportedTest) -> Self {
        Self {
            id: printable(&test.id),
            outcome: test.outcome,
            part: test.part.clone(),
            duration_s: rounded(test.duration_s),
            attempt_count: test.attempts,
            reason: test.reason.as_deref().map(short_reason),
        }
    }
}

impl Attempt {
    fn new<'a>(attempt: &'a ReportedAttempt, quotes: &mut QuoteRequests<'a>) -> Self {
        let part = Some(attempt.part.as_str());
        let mut quote_indexes = Vec::new();
        if let Some(span) = &attempt.output
            && let Some(index) = quotes.add(part, None, span)
        {
            quote_indexes.push(index);
        }
        for (server, span) in &attempt.server_logs {
            if let Some(index) = quotes.add(part, Some(server), span) {
                quote_indexes.push(index);
            }
        }
        Self {
            part: attempt.part.clone(),
            ending: attempt.ending,
            duration_s: attempt.duration_s,
            reason: attempt.reason.as_deref().map(short_reason),
            place: attempt.place.clone(),
            quotes: quote_indexes,
        }
    }
}

impl Case {
    fn new(case: &JunitCase) -> Self {
        Self {
            name: printable(&case.full_name()),
            outcome: case.outcome,
            duration_s: rounded(case.duration_s),
            reason: case.reason.as_deref().map(short_reason),
            output: case.output.as_deref().map(printable),
        }
    }
}

impl Fault {
    fn new<'a>(PartFault { fault, part }: &'a PartFault, quotes: &mut QuoteRequests<'a>) -> Self {
        let span = fault.output.as_ref();
        let quote = span.and_then(|span| quotes.add(part.as_deref(), None, span));
        Self {
            code: fault.code.to_string(),
            severity: fault.severity,
            part: part.clone(),
            message: printable(&fault.message),
            quotes: quote.into_iter().collect(),
        }
    }

    /// A warning about something that the report does not list as a fault.
    fn warning(code: &str, part: Option<String>, message: &str) -> Self {
        Self {
            code: code.into(),
            severity: Severity::Warning,
            part,
            message: printable(message),
            quotes: Vec::new(),
        }
    }
}

fn short_reason(reason: &str) -> String {
    shortened(&printable(reason), MAX_REASON_BYTES)
}

/// Leaves out the journals of parts that, according to the report, did not run.
fn journals_in_report<'j>(report: &Report, journals: &[&'j Journal]) -> Vec<&'j Journal> {
    let parts_that_ran: Vec<&String> = report
        .parts
        .iter()
        .filter(|part| part.real_s.is_some())
        .map(|part| &part.name)
        .collect();
    journals
        .iter()
        .copied()
        .filter(|journal| parts_that_ran.contains(&&journal.begin.part))
        .collect()
}

fn faults_and_warnings<'a>(report: &'a Report, quotes: &mut QuoteRequests<'a>) -> Vec<Fault> {
    let mut faults = Vec::new();
    for fault in &report.faults {
        faults.push(Fault::new(fault, quotes));
    }
    for leak in &report.leaks {
        let message = format!(
            "{} left processes running, which ci-run ended\n{}",
            leak.by,
            leak.processes.join("\n")
        );
        faults.push(Fault::warning("leak", Some(leak.part.clone()), &message));
    }
    for file in &report.skipped_files {
        let reason = file.reason.as_deref().unwrap_or_default();
        let message = format!("{}\n{reason}", file.id);
        faults.push(Fault::warning("skipped-at-import", None, &message));
    }
    faults
}

fn attempts_by_test<'a>(
    tests: &'a IndexSlice<TestIndex, [ReportedTest]>,
    quotes: &mut QuoteRequests<'a>,
) -> BTreeMap<TestIndex, Vec<Attempt>> {
    let mut shown_tests: Vec<_> = tests
        .iter_enumerated()
        .filter(|(_, test)| has_attempts_to_show(test))
        .collect();
    // Failures request their quotes first, then flaky tests, and then all others.
    shown_tests
        .sort_by_key(|(_, test)| (!test.outcome.is_failure(), test.outcome != Outcome::Flaky));

    let mut attempts_by_test = BTreeMap::new();
    for (index, test) in shown_tests {
        let mut attempts = Vec::with_capacity(test.details.len());
        for attempt in &test.details {
            attempts.push(Attempt::new(attempt, quotes));
        }
        attempts_by_test.insert(index, attempts);
    }
    attempts_by_test
}

fn sampled_tests(
    tests: &IndexSlice<TestIndex, [ReportedTest]>,
    journals: &[&Journal],
) -> BTreeSet<TestIndex> {
    let attempts = journals.iter().flat_map(|journal| journal.attempts());
    let samples = attempts.filter(|attempt| attempt.provisional);
    let ids: BTreeSet<_> = samples.map(|attempt| attempt.test.as_str()).collect();
    let sampled = tests
        .iter_enumerated()
        .filter(|(_, test)| ids.contains(test.id.as_str()));
    sampled.map(|(index, _)| index).collect()
}

/// Failed cases come first, and the others keep their order.
fn cases_by_test(tests: &IndexSlice<TestIndex, [ReportedTest]>) -> BTreeMap<TestIndex, Vec<Case>> {
    let mut cases_by_test = BTreeMap::new();
    for (index, test) in tests.iter_enumerated() {
        if !test.cases.is_empty() {
            let mut cases: Vec<_> = test.cases.iter().map(Case::new).collect();
            cases.sort_by_key(|case| !case.outcome.is_red());
            cases_by_test.insert(index, cases);
        }
    }
    cases_by_test
}

/// A skipped attempt has nothing to show but its reason, which the test's row already has.
fn has_attempts_to_show(test: &ReportedTest) -> bool {
    test.details
        .iter()
        .any(|attempt| attempt.ending != Ending::Skipped)
}

fn waivers(tests: &IndexSlice<TestIndex, [ReportedTest]>, plan: &Plan) -> Vec<Waiver> {
    let mut waivers = Vec::new();
    for (index, test) in tests.iter_enumerated() {
        let planned = plan.tests.get(test.id.as_str());
        let (keyword, reason) = match planned.and_then(|planned| planned.waiver.as_ref()) {
            Some(FailureWaiver::Xfail(reason)) => ("XFAIL", reason),
            Some(FailureWaiver::Unstable(reason)) => ("UNSTABLE", reason),
            None if test.outcome == Outcome::Waived => ("SKIP", &test.reason),
            None => continue,
        };
        waivers.push(Waiver {
            test: index,
            keyword,
            reason: reason.as_deref().map(short_reason),
        });
    }
    waivers
}

/// A part that never started a worker has nothing to repeat, and gets no command.
fn repro_commands(
    report: &Report,
    journals: &[&Journal],
    folder: &str,
) -> BTreeMap<String, String> {
    let mut commands = BTreeMap::new();
    for journal in journals {
        let started_worker = journal
            .records()
            .any(|record| matches!(record, Record::WorkerStarting { .. }));
        if started_worker {
            let part = &journal.begin.part;
            commands.insert(part.clone(), repro_command(report, folder, part));
        }
    }
    commands
}
