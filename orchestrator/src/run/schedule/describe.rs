//! Describes events and effects in one short line each, for the debug log and the scheduler's
//! tests.
//!
//! A description has names in place of indexes, and never holds a test's output or failure reason.

use super::events::StoreRequest;
use super::events::{Effect, PartEvent, ProfileStep};
use super::workload::{WorkerFiles, Workload};
use crate::results::journal::record::Record;

impl PartEvent {
    pub fn describe(&self, workload: &Workload) -> String {
        let servers = &workload.servers;
        match self {
            Self::LeaseGranted => "lease granted".into(),
            Self::LeaseRefused(reason) => format!("lease refused: {reason}"),
            Self::MemoryChecked { is_free: true } => "GPU memory is free".into(),
            Self::MemoryChecked { is_free: false } => "GPU memory is stuck".into(),
            Self::ServerReady(server) => format!("server {} ready", servers[*server].name),
            Self::ServerDied { server, how } => format!("server {} {how}", servers[*server].name),
            Self::ServerGone { server, .. } => format!("server {} gone", servers[*server].name),
            Self::Importing(Some(node)) if node.is_empty() => "loading the suite".into(),
            Self::Importing(Some(node)) => format!("importing {node}"),
            Self::Importing(None) => "import done".into(),
            Self::WorkerReady { missing, .. } => {
                format!("worker ready, missing tests: {}", missing.len())
            }
            Self::TestWaiting => "test waiting".into(),
            Self::TestBegan => "test began".into(),
            Self::TestEnded(result) => {
                format!("{} ended: {:?}", result.attempt.test, result.attempt.ending)
            }
            Self::ProfilersAnswered => "profilers answered".into(),
            Self::WorkerDied => "worker's first process exited".into(),
            Self::WorkerGone(exit) => format!("worker gone: it {}", exit.how),
        }
    }
}

impl Effect {
    pub fn describe(&self, workload: &Workload) -> String {
        let servers = &workload.servers;
        let tests = &workload.tests;
        match self {
            Self::AcquireLease(need) => {
                format!("acquire lease (GPUs: {})", workload.needs[*need].gpus)
            }
            Self::ReleaseLease => "release lease".into(),
            Self::AwaitMemory(_) => "await GPU memory".into(),
            Self::StartServer(server) => format!("start server {}", servers[*server].name),
            Self::StopServer(server) => format!("stop server {}", servers[*server].name),
            Self::StartWorker { suite, files, .. } => {
                let suite = &workload.suites[*suite].name;
                match files {
                    WorkerFiles::WholeSuite => format!("start worker for {suite}"),
                    WorkerFiles::Only(files) => {
                        format!("start worker for {suite} (files: {})", files.len())
                    }
                }
            }
            Self::RunTest { test, next } => match next {
                Some(next) => format!("run {}, next {}", tests[*test].id, tests[*next].id),
                None => format!("run {}", tests[*test].id),
            },
            Self::Profile(ProfileStep::Start(_)) => "start profilers".into(),
            Self::Profile(ProfileStep::Stop) => "stop profilers".into(),
            Self::Profile(ProfileStep::Abandon) => "abandon profile".into(),
            Self::FinishWorker => "finish worker".into(),
            Self::KillWorker => "kill worker".into(),
            Self::KillHungWorker { message } => format!("kill hung worker: {message}"),
            Self::Record(record) => format!("record {}", describe_record(record)),
            Self::Store(StoreRequest::Claim(unit)) => format!("claim unit {}", unit.index()),
            Self::Store(StoreRequest::LookForWork) => "look for work".into(),
            Self::Store(StoreRequest::Take(queue)) => {
                format!("take {} units of part{}", queue.offers.len(), queue.part)
            }
            Self::Notice(text) => format!("show {text}"),
        }
    }
}

fn describe_record(record: &Record) -> String {
    match record {
        Record::Waiting { reason } => format!("wait for {reason}"),
        Record::ServerReady { server, .. } => format!("server {server} ready"),
        Record::ServerGone { server } => format!("server {server} gone"),
        Record::WorkerStarting { .. } => "worker starting".into(),
        Record::WorkerGone => "worker gone".into(),
        Record::TookOver { from, count } => format!("take-over of {count} from {from}"),
        Record::Start { test } => format!("start of {test}"),
        Record::End(attempt) if attempt.will_retry => {
            format!("{} {:?}, will retry", attempt.test, attempt.ending)
        }
        Record::End(attempt) => format!("{} {:?}", attempt.test, attempt.ending),
        Record::Fault(fault) => format!("{:?}: {}", fault.severity, fault.message),
        Record::Finish { stopped: None } => "finish".into(),
        Record::Finish {
            stopped: Some(stop),
        } => format!("finish after {stop:?}"),
        // The conductor writes all other kinds of record without the scheduler.
        _ => "a line".into(),
    }
}
