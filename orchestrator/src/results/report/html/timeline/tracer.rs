//! Replays each part's journal to find out what the part did at each moment.

use std::collections::{HashMap, HashSet};

use super::lane::{Activity, GpuHold, Lane, Lanes, Piece};
use crate::results::journal::Journal;
use crate::results::journal::record::{Attempt, Line, Record};
use crate::runners::ending::Ending;

/// A pause or a set-up that is shorter than this counts as part of the tests around it.
const MIN_PIECE_S: f64 = 0.02;
/// A test that takes at least this share of its part's time is not merged with its neighbours.
const OWN_PIECE_SHARE: f64 = 0.01;

/// Returns a lane for each journal that covers any time.
pub fn trace_lanes(journals: &[&Journal]) -> Lanes {
    let mut lanes = Lanes::new();
    for journal in journals {
        // These parts were run side by side by one command, so their times share one origin.
        let same_run: Vec<&Journal> = journals
            .iter()
            .copied()
            .filter(|other| other.begin.run_id == journal.begin.run_id)
            .collect();
        let lane = trace(
            journal,
            run_setup_end(&same_run),
            &first_failures(&same_run),
        );
        if !lane.pieces.is_empty() {
            lanes.push(lane);
        }
    }
    lanes
}

/// When the run's set-up and collection were over, which is when the first part began its work.
fn run_setup_end(journals: &[&Journal]) -> f64 {
    journals
        .iter()
        .filter_map(|journal| journal.lines.iter().find(|line| is_work(&line.record)))
        .map(|line| line.at)
        .reduce(f64::min)
        .unwrap_or(0.0)
}

fn is_work(record: &Record) -> bool {
    !matches!(record, Record::Job { .. } | Record::ImportFailed { .. })
}

/// When each test first failed. Its retry may come in another part.
fn first_failures<'j>(journals: &[&'j Journal]) -> HashMap<&'j str, f64> {
    let mut times: HashMap<_, f64> = HashMap::new();
    for line in journals.iter().flat_map(|journal| &journal.lines) {
        if let Record::End(attempt) = &line.record
            && attempt.ending.is_failure()
        {
            let first = times.entry(attempt.test.as_str()).or_insert(line.at);
            *first = first.min(line.at);
        }
    }
    times
}

fn trace<'j>(
    journal: &'j Journal,
    run_setup_end: f64,
    first_failures: &HashMap<&'j str, f64>,
) -> Lane {
    let journal_end = journal.lines.last().map_or(0.0, |line| line.at);
    let started = match journal.begin.started.parse::<jiff::Timestamp>() {
        Ok(timestamp) => timestamp.as_duration().as_secs_f64(),
        Err(_) => 0.0,
    };
    let mut tracer = Tracer {
        lane: Lane {
            part: journal.begin.part.clone(),
            started,
            ..Lane::default()
        },
        host: &journal.begin.host,
        own_piece_s: journal_end * OWN_PIECE_SHARE,
        repeats_are_retries: journal.begin.settings.repeat.is_none(),
        waiting_for: Some("its turn"),
        first_failures: first_failures.clone(),
        ..Tracer::default()
    };

    tracer.add_run_setup(run_setup_end);
    for line in &journal.lines {
        tracer.apply(line);
    }
    tracer.interrupt_test(journal_end);
    tracer.release_gpus(journal_end);
    // A pause that was too short for a piece must not leave the end of a hold uncovered.
    if let Some(last) = tracer.lane.pieces.last_mut() {
        last.to = last.to.max(journal_end);
    }
    tracer.lane
}

/// The state of a part while its journal is replayed.
#[derive(Default)]
struct Tracer<'a> {
    /// The result so far.
    lane: Lane,
    /// The machine of the current job.
    host: &'a str,
    /// A test that takes at least this long keeps a piece of its own.
    own_piece_s: f64,
    /// This is false under `--repeat`, where a test runs again whether or not it has failed.
    repeats_are_retries: bool,
    running_test: Option<&'a str>,
    starting_servers: Vec<&'a str>,
    waiting_for: Option<&'a str>,
    /// The suite of a worker that has been started, but has not reached its first test.
    starting_worker: Option<&'a str>,
    first_failures: HashMap<&'a str, f64>,
    /// The benchmarks that have given a sample.
    sampled_tests: HashSet<&'a str>,
    /// The last test, if it has failed.
    last_failure: Option<&'a str>,
    /// The subjects of the pieces in which a worker or a server has been started.
    started_before: HashSet<String>,
    /// How many pieces the lane had when the last test ended.
    pieces_at_last_test_end: usize,
    held_gpus: &'a [String],
    gpus_held_since: f64,
}

impl<'a> Tracer<'a> {
    fn add_run_setup(&mut self, until: f64) {
        self.extend(until, Activity::Setup, "the run's set-up and collection");
        if let Some(piece) = self.lane.pieces.last_mut() {
            piece.is_run_setup = true;
        }
    }

    /// Accounts for the time up to this line, and then applies its record.
    fn apply(&mut self, line: &'a Line) {
        match &line.record {
            Record::End(attempt) if self.running_test == Some(&attempt.test) => {
                self.end_test(line.at, attempt);
                return;
            }
            Record::Start { .. } => self.interrupt_test(self.lane.length()),
            Record::Job { host, .. } => self.begin_job(host),
            _ => {}
        }
        if self.running_test.is_none() {
            self.add_time_between_tests(line.at);
        }
        self.update_state(line);
    }

    /// Nothing of the previous job lasts into a new one.
    fn begin_job(&mut self, host: &'a str) {
        self.interrupt_test(self.lane.length());
        self.release_gpus(self.lane.length());
        self.host = host;
        self.starting_worker = None;
        self.starting_servers.clear();
        self.waiting_for = Some("its job to be ready");
    }

    fn update_state(&mut self, line: &'a Line) {
        match &line.record {
            Record::Waiting { reason } => self.waiting_for = Some(reason),
            Record::Gpus { devices } => {
                self.release_gpus(line.at);
                self.held_gpus = devices;
                self.gpus_held_since = line.at;
                self.waiting_for = None;
            }
            Record::ServerStarting { server, .. } => {
                self.starting_servers.push(server);
                self.waiting_for = None;
            }
            Record::ServerReady { server, .. } | Record::ServerGone { server } => {
                self.starting_servers.retain(|starting| starting != server);
            }
            Record::WorkerStarting { suite } => {
                // A part's first worker may have started during collection, and so have no piece.
                if self.pieces_at_last_test_end == 0 {
                    self.started_before.insert(worker_of(suite));
                }
                self.starting_worker = Some(suite);
                self.waiting_for = None;
            }
            Record::WorkerGone => self.starting_worker = None,
            Record::Start { test } => {
                self.running_test = Some(test);
                self.starting_worker = None;
                self.waiting_for = None;
            }
            Record::Finish { .. } => self.release_gpus(line.at),
            _ => {}
        }
    }

    fn add_time_between_tests(&mut self, until: f64) {
        if let Some(&server) = self.starting_servers.first() {
            self.extend(until, Activity::Server, server);
            return;
        }
        if until - self.lane.length() < MIN_PIECE_S {
            return;
        }
        if let Some(reason) = self.waiting_for {
            self.extend(until, Activity::Waiting, reason);
        } else if let Some(suite) = self.starting_worker {
            self.extend(until, Activity::Setup, &worker_of(suite));
        } else {
            self.extend(until, Activity::Idle, "");
        }
    }

    fn end_test(&mut self, at: f64, attempt: &'a Attempt) {
        self.running_test = None;
        let activity = self.activity_of(at, attempt);
        if activity == Activity::Retry {
            self.charge_restart_to(Activity::Retry, &attempt.test);
        } else if self.sampled_tests.contains(attempt.test.as_str()) {
            self.charge_restart_to(Activity::Test, &attempt.test);
        } else {
            self.charge_restart_to_last_failure();
            self.add_fixture_setup(at, attempt);
        }
        if attempt.provisional {
            self.sampled_tests.insert(&attempt.test);
        }
        self.last_failure = attempt.ending.is_failure().then_some(&attempt.test);
        self.extend(at, activity, &attempt.test);
        self.pieces_at_last_test_end = self.lane.pieces.len();
    }

    fn activity_of(&self, at: f64, attempt: &Attempt) -> Activity {
        let first_failure = self.first_failures.get(attempt.test.as_str());
        if self.repeats_are_retries && first_failure.is_some_and(|&first| first < at) {
            return Activity::Retry;
        }
        match attempt.ending {
            Ending::TimedOut => Activity::TimedOut,
            Ending::Failed | Ending::Crashed => Activity::Failed,
            Ending::NotRun => Activity::CutOff,
            _ => Activity::Test,
        }
    }

    /// A retry or a benchmark's next sample runs in a process of its own, so it is also the cause of
    /// whatever was stopped and started since the previous test.
    fn charge_restart_to(&mut self, activity: Activity, test: &str) {
        for piece in &mut self.lane.pieces[self.pieces_at_last_test_end..] {
            if piece.activity != Activity::Waiting {
                piece.activity = activity;
                piece.subject = test.to_owned();
            }
        }
    }

    /// If a worker or a server had to start again after a failure, the test that failed is the
    /// cause of that, and of the time in which the old one stopped.
    fn charge_restart_to_last_failure(&mut self) {
        let since_last_test = &mut self.lane.pieces[self.pieces_at_last_test_end..];
        let is_start = |piece: &Piece| matches!(piece.activity, Activity::Setup | Activity::Server);
        let is_restart =
            |piece: &Piece| is_start(piece) && self.started_before.contains(&piece.subject);
        if let Some(test) = self.last_failure
            && since_last_test.iter().any(is_restart)
        {
            for piece in since_last_test.iter_mut() {
                if is_restart(piece) || piece.activity == Activity::Idle {
                    piece.activity = Activity::Restart;
                    piece.subject = test.to_owned();
                }
            }
        }
        let starts = since_last_test.iter().filter(|piece| is_start(piece));
        self.started_before
            .extend(starts.map(|piece| piece.subject.clone()));
    }

    /// Shows the time that an attempt spent on shared fixtures as set-up before the test itself.
    fn add_fixture_setup(&mut self, attempt_end: f64, attempt: &Attempt) {
        for (group, &seconds) in &attempt.setup {
            if seconds >= MIN_PIECE_S {
                let scope = if group.is_empty() {
                    "the session"
                } else {
                    group
                };
                let until = (self.lane.length() + seconds).min(attempt_end);
                self.extend(until, Activity::Setup, &format!("the fixtures of {scope}"));
            }
        }
    }

    /// Closes the running attempt, if there is one, although the journal records no end for it.
    fn interrupt_test(&mut self, at: f64) {
        if let Some(test) = self.running_test.take() {
            self.extend(at, Activity::CutOff, test);
        }
    }

    fn release_gpus(&mut self, at: f64) {
        for device in std::mem::take(&mut self.held_gpus) {
            self.lane.holds.push(GpuHold {
                host: self.host.into(),
                device: device.clone(),
                from: self.gpus_held_since,
                to: at,
            });
        }
    }

    /// Fills the lane up to the time `to`, by lengthening its last piece or by adding a new one.
    fn extend(&mut self, to: f64, activity: Activity, subject: &str) {
        let from = self.lane.length();
        if let Some(last) = self.lane.pieces.last_mut()
            && last.activity == activity
        {
            if activity.is_testing() {
                let is_short = to - from < self.own_piece_s;
                let follows_short_tests = last.count > 1 || last.to - last.from < self.own_piece_s;
                if is_short && follows_short_tests {
                    last.to = to.max(from);
                    last.count += 1;
                    return;
                }
            } else if last.subject == subject {
                last.to = to.max(from);
                return;
            }
        }
        if to > from {
            self.lane.pieces.push(Piece {
                activity,
                from,
                to,
                subject: subject.into(),
                count: 1,
                is_run_setup: false,
            });
        }
    }
}

fn worker_of(suite: &str) -> String {
    format!("a worker of suite {suite}")
}
