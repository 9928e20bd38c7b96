//! Joins the journals of the jobs that ran one part in turn, so that each test is in one journal, once.

use super::Journal;
use super::fault::{Fault, FaultCode, Severity};
use super::record::{Begin, Line, Record, Stop};
use super::span::Span;
use crate::runners::ending::Ending;

/// Why a job left a part unfinished.
#[derive(Clone, Debug)]
pub struct Interruption {
    pub stop: Stop,
    pub fault: Option<Fault>,
    /// Another job takes over, so this one's machine faults are only warnings.
    pub forgiven: bool,
    /// The job's tests and servers were signalled along with ci-run, so what went wrong last is not their fault.
    pub hit_tests: bool,
    /// Slurm says that it ended the job. It signals the tests first, so ci-run may have finished without knowing.
    pub struck: bool,
}

impl Journal {
    /// What its last line says, if ci-run saw the part to its end.
    pub fn ending(&self) -> Option<Option<Stop>> {
        self.records().rev().find_map(|record| match record {
            Record::Finish { stopped } => Some(*stopped),
            _ => None,
        })
    }

    /// It did not end of its own accord.
    pub fn is_interrupted(&self) -> bool {
        matches!(
            self.ending(),
            None | Some(Some(Stop::Signal(_) | Stop::MachineFault))
        )
    }

    /// For a part that is resumed: what only kept its tests from running becomes a warning. If that is still so, the
    /// next job says it again, and a test that never runs stays red.
    pub fn forgive_obstacles(&mut self) {
        const OBSTACLES: [FaultCode; 5] = [
            FaultCode::LostJob,
            FaultCode::Setup,
            FaultCode::ServerStart,
            FaultCode::WorkerStart,
            FaultCode::GlobalTimeout,
        ];
        for line in &mut self.lines {
            if let Record::Fault(fault) = &mut line.record
                && (fault.severity == Severity::Machine || OBSTACLES.contains(&fault.code))
            {
                fault.severity = Severity::Warning;
            }
        }
    }

    pub fn ends_red(&self) -> bool {
        let mut endings = self.lines.iter().filter_map(|line| match &line.record {
            Record::End(attempt) => Some(attempt.ending),
            _ => None,
        });
        endings.next_back().is_some_and(Ending::is_red)
    }

    pub fn jobs(&self) -> impl Iterator<Item = usize> {
        self.lines.iter().filter_map(|line| {
            if let Record::Job { number, .. } = line.record {
                Some(number)
            } else {
                None
            }
        })
    }

    /// Adds a record at the time of the last.
    pub fn add(&mut self, record: Record) {
        self.lines.push(Line {
            at: self.lines.last().map_or(0.0, |line| line.at),
            record,
        });
    }

    pub fn finish(&mut self, stopped: Option<Stop>) {
        self.lines
            .retain(|line| !matches!(line.record, Record::Finish { .. }));
        self.add(Record::Finish { stopped });
    }

    pub fn interrupt(
        &mut self,
        Interruption {
            stop,
            fault,
            forgiven,
            hit_tests,
            ..
        }: &Interruption,
    ) {
        let last = self
            .lines
            .iter()
            .rposition(|line| matches!(line.record, Record::Start { .. }))
            .unwrap_or(0);
        for (index, line) in self.lines.iter_mut().enumerate() {
            match &mut line.record {
                Record::End(attempt)
                    if index > last
                        && attempt.ending.is_red()
                        && (*hit_tests || attempt.ending == Ending::NotRun) =>
                {
                    (attempt.ending, attempt.reason) = (Ending::NotRun, Some(stop.reason()));
                    attempt.will_retry = false;
                }
                Record::Fault(fault) if fault.severity == Severity::Machine && !forgiven => {}
                Record::Fault(fault)
                    if fault.severity == Severity::Machine
                        || *hit_tests && index > last && is_of_a_process(fault) =>
                {
                    fault.severity = Severity::Warning;
                }
                _ => {}
            }
        }
        self.add(Record::Gpus {
            devices: Vec::new(),
        });
        fault
            .iter()
            .for_each(|fault| self.add(Record::Fault(fault.clone())));
        self.finish(Some(*stop));
    }

    /// `prefix` leads from this journal's folder to the files of the later one.
    pub fn continue_with(&mut self, number: usize, later: Journal, prefix: &str) {
        let moment = |begin: &Begin| begin.started.parse::<jiff::Timestamp>().ok();
        let gap = moment(&later.begin)
            .zip(moment(&self.begin))
            .map(|(late, early)| late.duration_since(early));
        // Clocks of nodes differ, but the order of the jobs is known.
        let shift = gap
            .map_or(0.0, |gap| gap.as_secs_f64())
            .max(self.lines.last().map_or(0.0, |line| line.at));
        self.lines
            .retain(|line| !matches!(line.record, Record::Finish { .. }));
        self.lines.push(Line {
            at: shift,
            record: Record::Job {
                number,
                host: later.begin.host.clone(),
            },
        });
        let other_commit = self.other_commit_in(&later);
        for Line { at, mut record } in later.lines {
            files_of(&mut record).for_each(|file| file.insert_str(0, prefix));
            self.lines.push(Line {
                at: ((at + shift) * 1e4).round() / 1e4,
                record,
            });
        }
        if let Some(fault) = other_commit {
            let ending = self.ending();
            self.add(Record::Fault(fault));
            self.add(Record::CheckoutChanged { new_commit: None });
            ending.into_iter().for_each(|stopped| self.finish(stopped));
        }
        // A job shares the pipeline's checkout, so one that has no git of its own still ran the pipeline's commit.
        let Begin {
            run_id,
            started,
            degraded,
            commit,
            dirty,
            ..
        } = std::mem::take(&mut self.begin);
        self.begin = Begin {
            run_id,
            started,
            degraded: later.begin.degraded.clone().or(degraded),
            commit: commit.or(later.begin.commit.clone()),
            dirty: dirty || later.begin.dirty,
            ..later.begin
        };
    }

    fn other_commit_in(&self, later: &Journal) -> Option<Fault> {
        let planned = self.begin.commit.as_ref()?;
        let moved_to = later.records().filter_map(|record| match record {
            Record::CheckoutChanged { new_commit } => new_commit.as_ref(),
            _ => None,
        });
        let other = later
            .begin
            .commit
            .iter()
            .chain(moved_to)
            .find(|commit| *commit != planned)?;
        let message = format!(
            "the pipeline is for commit {planned}, but the checkout moved to {other} while it ran"
        );
        later
            .has_results()
            .then(|| Fault::new(FaultCode::MixedCommits, Severity::Error, message))
    }
}

fn is_of_a_process(fault: &Fault) -> bool {
    ![
        FaultCode::ImportError,
        FaultCode::DamagedJournal,
        FaultCode::Setup,
        FaultCode::NothingCollected,
        FaultCode::PlanMismatch,
    ]
    .contains(&fault.code)
}

fn files_of(record: &mut Record) -> impl Iterator<Item = &mut String> {
    let (spans, log): (Vec<&mut Span>, _) = match record {
        Record::End(attempt) => (
            attempt
                .output
                .iter_mut()
                .chain(attempt.server_logs.values_mut())
                .collect(),
            None,
        ),
        Record::Fault(fault) => (fault.output.iter_mut().collect(), None),
        Record::ImportFailed { output, .. } => (vec![output], None),
        Record::ServerStarting { log, .. } => (Vec::new(), Some(log)),
        Record::Recording { folder, .. } => (Vec::new(), Some(folder)),
        _ => (Vec::new(), None),
    };
    spans.into_iter().map(|span| &mut span.file).chain(log)
}
