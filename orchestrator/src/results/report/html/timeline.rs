//! What each part did at each moment, from its journal.

use std::collections::HashSet;

use serde::Serialize;

use crate::results::journal::Journal;
use crate::results::journal::record::{Attempt, Line, Record};
use crate::runners::ending::Ending;

/// A shorter pause or set-up counts with the tests around it.
const BRIEF_S: f64 = 0.02;
/// A test that takes this share of its part's time keeps a piece of its own.
const OWN_PIECE: f64 = 0.01;
/// What every part of a run waits for first.
pub const PREPARING: &str = "the run's set-up and collection";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Test,
    Failed,
    Server,
    Setup,
    Retry,
    TimedOut,
    Waiting,
    Idle,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Piece {
    pub kind: Kind,
    pub from: f64,
    pub to: f64,
    /// The test, the server, what was set up, or what was waited for.
    pub what: String,
    /// Of the tests that it stands for; `what` is the first.
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub host: String,
    pub device: String,
    pub from: f64,
    pub to: f64,
    /// Until when the same job's other parts went on, and so kept the device from other use.
    pub kept_to: f64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Lane {
    pub part: String,
    /// The Unix time that the others count from.
    pub started: f64,
    /// In order, with no gap.
    pub pieces: Vec<Piece>,
    #[serde(skip)]
    pub holds: Vec<Hold>,
}

pub fn lanes(journals: &[&Journal]) -> Vec<Lane> {
    let lane = |journal: &&Journal| {
        let beside = || {
            journals
                .iter()
                .filter(|other| other.begin.run_id == journal.begin.run_id)
        };
        let is_work = |line: &&Line| {
            !matches!(
                line.record,
                Record::Job { .. } | Record::ImportFailed { .. }
            )
        };
        let first = beside()
            .filter_map(|other| other.lines.iter().find(is_work))
            .map(|line| line.at)
            .reduce(f64::min);
        let mut lane = trace(journal, first.unwrap_or(0.0));
        let jobs = Vec::from_iter(
            journal
                .lines
                .iter()
                .filter(|line| matches!(line.record, Record::Job { .. })),
        );
        for hold in &mut lane.holds {
            let next_job = jobs
                .iter()
                .map(|line| line.at)
                .find(|&at| at > hold.from)
                .unwrap_or(f64::MAX);
            let last = |other: &&Journal| {
                Some(
                    other.lines[..other.lines.partition_point(|line| line.at < next_job)]
                        .last()?
                        .at,
                )
            };
            hold.kept_to = beside()
                .filter(|other| other.begin.part != lane.part)
                .filter_map(last)
                .fold(0.0, f64::max);
        }
        lane
    };
    journals
        .iter()
        .map(lane)
        .filter(|lane| !lane.pieces.is_empty())
        .collect()
}

fn end(journal: &Journal) -> f64 {
    journal.lines.last().map_or(0.0, |line| line.at)
}

/// `prepared` is when the run's set-up and collection were over.
fn trace(journal: &Journal, prepared: f64) -> Lane {
    let started = journal
        .begin
        .started
        .parse::<jiff::Timestamp>()
        .map_or(0.0, |at| at.as_duration().as_secs_f64());
    let mut tracer = Tracer {
        lane: Lane {
            part: journal.begin.part.clone(),
            started,
            ..Lane::default()
        },
        host: &journal.begin.host,
        own_piece_s: end(journal) * OWN_PIECE,
        retries: journal.begin.settings.repeat.is_none(),
        waiting: Some("its turn"),
        ..Tracer::default()
    };
    tracer.extend(prepared, Kind::Setup, PREPARING);
    journal.lines.iter().for_each(|line| tracer.take(line));
    tracer.cut_short(end(journal));
    tracer.release(end(journal));
    tracer.lane
}

#[derive(Default)]
struct Tracer<'a> {
    lane: Lane,
    host: &'a str,
    own_piece_s: f64,
    retries: bool,
    test: Option<&'a str>,
    servers: Vec<&'a str>,
    waiting: Option<&'a str>,
    /// The suite whose worker has not reached its first test.
    worker: Option<&'a str>,
    failed: HashSet<&'a str>,
    /// How many pieces there were when the last test ended.
    settled: usize,
    held: (f64, &'a [String]),
}

impl<'a> Tracer<'a> {
    fn take(&mut self, Line { at, record }: &'a Line) {
        let at = *at;
        match record {
            Record::End(attempt) if self.test == Some(&attempt.test) => {
                return self.ended(at, attempt);
            }
            Record::Job { .. } | Record::Start { .. } if self.test.is_some() => {
                self.cut_short(self.now())
            }
            _ => {}
        }
        if let Record::Job { host, .. } = record {
            self.release(self.now());
            (self.host, self.worker, self.servers) = (host, None, Vec::new());
            self.waiting = Some("its job to be ready");
        }
        if self.test.is_none() {
            self.between_tests(at);
        }
        match record {
            Record::Waiting { reason } => self.waiting = Some(reason),
            Record::Gpus { devices } => {
                self.release(at);
                (self.held, self.waiting) = ((at, devices.as_slice()), None);
            }
            Record::ServerStarting { server, .. } => {
                self.servers.push(server);
                self.waiting = None;
            }
            Record::ServerReady { server, .. } | Record::ServerGone { server } => {
                self.servers.retain(|starting| starting != server)
            }
            Record::WorkerStarting { suite } => {
                (self.worker, self.waiting) = (Some(suite.as_str()), None)
            }
            Record::WorkerGone => self.worker = None,
            Record::Start { test } => {
                (self.test, self.worker, self.waiting) = (Some(test.as_str()), None, None)
            }
            Record::Finish { .. } => self.release(at),
            _ => {}
        }
    }

    fn between_tests(&mut self, until: f64) {
        match (self.servers.first(), self.waiting, self.worker) {
            (Some(server), ..) => self.extend(until, Kind::Server, server),
            _ if until - self.now() < BRIEF_S => {}
            (_, Some(reason), _) => self.extend(until, Kind::Waiting, reason),
            (.., Some(suite)) => {
                self.extend(until, Kind::Setup, &format!("a worker of suite {suite}"))
            }
            _ => self.extend(until, Kind::Idle, ""),
        }
    }

    fn ended(&mut self, at: f64, attempt: &'a Attempt) {
        self.test = None;
        let kind = match attempt.ending {
            _ if self.retries && self.failed.contains(&*attempt.test) => Kind::Retry,
            Ending::TimedOut => Kind::TimedOut,
            Ending::Failed | Ending::Crashed => Kind::Failed,
            _ => Kind::Test,
        };
        // A retry has a process of its own, so it also caused what was stopped and started for it.
        for piece in self.lane.pieces[self.settled..]
            .iter_mut()
            .filter(|piece| kind == Kind::Retry && piece.kind != Kind::Waiting)
        {
            (piece.kind, piece.what) = (kind, attempt.test.clone());
        }
        if kind != Kind::Test {
            self.failed.insert(&attempt.test);
        }
        for (group, seconds) in attempt
            .setup
            .iter()
            .filter(|&(_, &seconds)| kind != Kind::Retry && seconds >= BRIEF_S)
        {
            let what = format!(
                "the fixtures of {}",
                if group.is_empty() {
                    "the session"
                } else {
                    group
                }
            );
            self.extend((self.now() + seconds).min(at), Kind::Setup, &what);
        }
        self.extend(at, kind, &attempt.test);
        self.settled = self.lane.pieces.len();
    }

    fn cut_short(&mut self, at: f64) {
        if let Some(test) = self.test.take() {
            self.extend(at, Kind::Test, test);
        }
    }

    fn release(&mut self, to: f64) {
        let (from, devices) = std::mem::take(&mut self.held);
        let hold = |device: &String| Hold {
            host: self.host.into(),
            device: device.clone(),
            from,
            to,
            kept_to: to,
        };
        self.lane.holds.extend(devices.iter().map(hold));
    }

    fn now(&self) -> f64 {
        self.lane.pieces.last().map_or(0.0, |piece| piece.to)
    }

    fn extend(&mut self, to: f64, kind: Kind, what: &str) {
        let from = self.now();
        let is_small = |from: f64, to: f64| to - from < self.own_piece_s;
        let is_test = matches!(kind, Kind::Test | Kind::Failed);
        match self.lane.pieces.last_mut().filter(|last| last.kind == kind) {
            Some(last)
                if is_test
                    && is_small(from, to)
                    && (last.count > 1 || is_small(last.from, last.to)) =>
            {
                (last.to, last.count) = (to.max(from), last.count + 1)
            }
            Some(last) if !is_test && last.what == what => last.to = to.max(from),
            _ if to > from => self.lane.pieces.push(Piece {
                kind,
                from,
                to,
                what: what.into(),
                count: 1,
            }),
            _ => {}
        }
    }
}
