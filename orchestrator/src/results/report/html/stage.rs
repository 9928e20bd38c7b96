//! What the page holds of one stage.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::QUOTED_BYTES;
use super::timeline::{self, Lane};
use crate::plan::format::{Leniency, Plan, rounded};
use crate::results::journal::Journal;
use crate::results::journal::fault::Severity;
use crate::results::journal::record::Record;
use crate::results::journal::span::Span;
use crate::results::perf::sampling::Benchmark;
use crate::results::pipeline::Pipeline;
use crate::results::report::Logs;
use crate::results::report::summary::repro_line;
use crate::results::report::text::{printable, shortened};
use crate::results::verdict::{Detail, Outcome, PartProfile, Report, Row, Verdict, is_bystander};
use crate::runners::ending::Ending;

const REASON_BYTES: usize = 1000;
/// Rather than quote less than this of every log, the page quotes only the first logs.
const LEAST_QUOTE_BYTES: usize = 2000;

/// What a report was judged from.
pub struct Sources<'a> {
    pub plan: &'a Plan,
    pub journals: &'a [&'a Journal],
}

#[derive(Serialize)]
pub struct Stage {
    pub name: String,
    pub verdict: Verdict,
    is_bystander: bool,
    #[serde(skip)]
    pub commit: Option<String>,
    #[serde(skip)]
    pub notes: Vec<String>,
    totals: BTreeMap<Outcome, usize>,
    pub tests: Vec<Test>,
    /// By the test's place in `tests`, unless all of them passed.
    attempts: BTreeMap<usize, Vec<Attempt>>,
    faults: Vec<Fault>,
    /// A test's place, what its waiver does, and why.
    waivers: Vec<(usize, &'static str, Option<String>)>,
    benchmarks: Vec<Benchmark>,
    profiles: Vec<PartProfile>,
    /// By the part's name.
    repro: BTreeMap<String, String>,
    /// From the stage's folder.
    pub files: Vec<String>,
    pub lanes: Vec<Lane>,
    /// Attempts and faults name these by their place. Those that matter most come first.
    quotes: Vec<Quote>,
}

/// Id, outcome, part, seconds, attempts and reason: a list, since names would double a large page.
#[derive(Serialize)]
pub struct Test(
    pub String,
    pub Outcome,
    pub Option<String>,
    pub f64,
    pub u32,
    pub Option<String>,
);

#[derive(Serialize)]
struct Attempt {
    part: String,
    ending: Ending,
    duration_s: f64,
    reason: Option<String>,
    quotes: Vec<usize>,
}

#[derive(Serialize)]
struct Fault {
    code: String,
    severity: Severity,
    part: Option<String>,
    message: String,
    quotes: Vec<usize>,
}

#[derive(Serialize)]
struct Quote {
    /// None for a test's own output.
    server: Option<String>,
    file: String,
    /// None where the page had no room.
    text: Option<String>,
}

/// Spans to quote, each with its part and its server.
#[derive(Default)]
struct Wanted<'a>(Vec<(Option<&'a str>, Option<&'a String>, &'a Span)>);

impl Stage {
    /// `folder` is the run's, as the user would type it.
    pub fn new(report: &Report, sources: &Sources, folder: &str, logs: Logs) -> Self {
        let mut wanted = Wanted::default();
        let faults = faults(report, &mut wanted);
        let mut eventful: Vec<_> = report
            .tests
            .iter()
            .enumerate()
            .filter(|(_, row)| has_story(row))
            .collect();
        eventful.sort_by_key(|(_, row)| (!row.outcome.is_failure(), row.outcome != Outcome::Flaky));
        let attempts = (eventful.into_iter())
            .map(|(place, row)| {
                (
                    place,
                    row.details
                        .iter()
                        .map(|detail| attempt(detail, &mut wanted))
                        .collect(),
                )
            })
            .collect();
        let ran: Vec<_> = report
            .parts
            .iter()
            .filter(|part| part.real_s.is_some())
            .map(|part| &part.name)
            .collect();
        let journals: Vec<_> = sources
            .journals
            .iter()
            .copied()
            .filter(|one| ran.contains(&&one.begin.part))
            .collect();
        let has_worked = |one: &&&Journal| {
            one.lines
                .iter()
                .any(|line| matches!(line.record, Record::WorkerStarting { .. }))
        };
        let test = |row: &Row| {
            let seconds = rounded(row.duration_s);
            Test(
                printable(&row.id),
                row.outcome,
                row.part.clone(),
                seconds,
                row.attempts,
                reason(&row.reason),
            )
        };
        Self {
            name: report.stage.clone(),
            verdict: report.verdict,
            is_bystander: report.verdict == Verdict::Failed
                && is_bystander(report.stopped, &report.totals),
            commit: report.commit.clone(),
            notes: notes(report, &journals),
            totals: report.totals.clone(),
            tests: report.tests.iter().map(test).collect(),
            attempts,
            faults,
            waivers: waivers(report, sources.plan),
            benchmarks: report.benchmarks.clone(),
            profiles: report.profiles.clone(),
            repro: journals
                .iter()
                .filter(has_worked)
                .map(|one| (one.begin.part.clone(), repro_line(folder, &one.begin.part)))
                .collect(),
            files: Vec::new(),
            lanes: timeline::lanes(&journals),
            quotes: wanted.read(logs),
        }
    }

    /// Quotes less, for a page that it shares with the pipeline's other stages.
    pub fn within(mut self, pipeline: &Pipeline) -> Self {
        let (each, count) = shares(
            QUOTED_BYTES / pipeline.stages.len().max(1),
            self.quotes.len(),
        );
        for (place, quote) in self.quotes.iter_mut().enumerate() {
            quote.text = quote
                .text
                .take()
                .filter(|_| place < count)
                .map(|text| shortened(&text, each));
        }
        self
    }
}

impl<'a> Wanted<'a> {
    fn add(
        &mut self,
        part: Option<&'a str>,
        server: Option<&'a String>,
        span: &'a Span,
    ) -> Option<usize> {
        (span.end > span.start).then(|| {
            self.0.push((part, server, span));
            self.0.len() - 1
        })
    }

    fn read(self, logs: Logs) -> Vec<Quote> {
        let (each, count) = shares(QUOTED_BYTES, self.0.len());
        let quotes = self
            .0
            .into_iter()
            .enumerate()
            .map(|(place, (part, server, span))| Quote {
                server: server.cloned(),
                file: part.map_or(span.file.clone(), |part| format!("{part}/{}", span.file)),
                text: (place < count)
                    .then(|| shortened(printable(&logs(part, span)).trim_matches('\n'), each)),
            });
        quotes.collect()
    }
}

/// The bytes for each of so many quotes, and how many get them.
fn shares(room: usize, quotes: usize) -> (usize, usize) {
    let each = (room / quotes.max(1)).max(LEAST_QUOTE_BYTES);
    (each, room / each)
}

/// A skip's reason is in its row.
fn has_story(row: &Row) -> bool {
    row.details
        .iter()
        .any(|detail| detail.ending != Ending::Skipped)
}

fn reason(text: &Option<String>) -> Option<String> {
    text.as_deref()
        .map(|text| shortened(&printable(text), REASON_BYTES))
}

fn attempt<'a>(detail: &'a Detail, wanted: &mut Wanted<'a>) -> Attempt {
    let servers = detail
        .server_logs
        .iter()
        .map(|(server, span)| (Some(server), span));
    let spans = detail.output.iter().map(|span| (None, span)).chain(servers);
    Attempt {
        part: detail.part.clone(),
        ending: detail.ending,
        duration_s: detail.duration_s,
        reason: reason(&detail.reason),
        quotes: spans
            .filter_map(|(server, span)| wanted.add(Some(&detail.part), server, span))
            .collect(),
    }
}

fn faults<'a>(report: &'a Report, wanted: &mut Wanted<'a>) -> Vec<Fault> {
    let faults = report.faults.iter().map(|listed| Fault {
        code: listed.fault.code.to_string(),
        severity: listed.fault.severity,
        part: listed.part.clone(),
        message: printable(&listed.fault.message),
        quotes: listed
            .fault
            .output
            .iter()
            .filter_map(|span| wanted.add(listed.part.as_deref(), None, span))
            .collect(),
    });
    let warning = |code: &str, part: Option<&String>, message: String| Fault {
        code: code.into(),
        severity: Severity::Warning,
        part: part.cloned(),
        message: printable(&message),
        quotes: Vec::new(),
    };
    let leaks = report.leaks.iter().map(|leak| {
        let message = format!(
            "{} left processes running, which ci-run ended\n{}",
            leak.by,
            leak.processes.join("\n")
        );
        warning("leak", Some(&leak.part), message)
    });
    let skipped = report.skipped_files.iter().map(|file| {
        warning(
            "skipped-at-import",
            None,
            format!(
                "{}\n{}",
                file.id,
                file.reason.as_deref().unwrap_or_default()
            ),
        )
    });
    faults.chain(leaks).chain(skipped).collect()
}

fn waivers(report: &Report, plan: &Plan) -> Vec<(usize, &'static str, Option<String>)> {
    let lenient: HashMap<_, _> = plan
        .tests
        .iter()
        .filter_map(|(id, test)| Some((id, test.waiver.as_ref()?)))
        .collect();
    let waiver = |(place, row): (usize, &Row)| match lenient.get(&row.id.to_string()) {
        Some(Leniency::Xfail(why)) => Some((place, "XFAIL", reason(why))),
        Some(Leniency::Unstable(why)) => Some((place, "UNSTABLE", reason(why))),
        None => (row.outcome == Outcome::Waived).then(|| (place, "SKIP", reason(&row.reason))),
    };
    report.tests.iter().enumerate().filter_map(waiver).collect()
}

fn notes(report: &Report, journals: &[&Journal]) -> Vec<String> {
    let simulated = journals
        .iter()
        .find_map(|journal| journal.begin.settings.simulate_gpus.as_ref());
    let notes = [
        report
            .stopped
            .map(|stop| format!("Stopped: {}", stop.reason())),
        report
            .degraded_reason
            .as_ref()
            .map(|why| format!("Degraded: {why}")),
        simulated
            .filter(|_| !report.degraded)
            .map(|gpus| format!("Simulated GPUs: {gpus}")),
        report
            .partial
            .then(|| "Partial: this run does not prove the whole stage".into()),
        report
            .dirty
            .then(|| "Files differed from the commit".into()),
    ];
    notes.into_iter().flatten().collect()
}
