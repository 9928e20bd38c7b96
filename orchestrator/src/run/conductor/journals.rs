//! Sends each record of a run to its part's journal and to the console.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use crate::error::{OrMachine, Result};
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, Severity};
use crate::results::journal::file::Writer;
use crate::results::journal::record::{Begin, Line, Record};
use crate::results::passes::reuse::Failure;
use crate::results::passes::store::FailureLog;
use crate::results::report::Progress;
use crate::results::verdict::Outcome;
use crate::run::FaultCode;

/// With thousands of tests a second, a write to the console for each would cost more than the tests.
const CONSOLE_LAG: Duration = Duration::from_millis(50);

pub struct Journals {
    parts: Vec<Open>,
    /// The verdict is made from these copies, which are whole even when the disk is full.
    copies: Vec<Journal>,
    pub progress: Progress,
    console_flushed: Instant,
    /// What stopped the run, if the machine did.
    pub machine_fault: Option<Fault>,
    /// Where the run's failures cancel earlier passes of its commit.
    pub failures: Option<FailureLog>,
}

struct Open {
    /// The part's index in the plan.
    number: usize,
    writer: Writer,
}

impl Journals {
    pub fn create(out: &Path, begins: Vec<(usize, Begin)>, progress: Progress) -> Result<Self> {
        let mut parts = Vec::new();
        let mut copies = Vec::new();
        for (number, begin) in begins {
            let folder = out.join(&begin.part);
            let writer = Writer::create(&folder, begin.clone())
                .or_machine(|| format!("write in {}", folder.display()))?;
            parts.push(Open { number, writer });
            copies.push(Journal {
                folder,
                begin,
                ..Journal::default()
            });
        }
        Ok(Self {
            parts,
            copies,
            progress,
            console_flushed: Instant::now(),
            machine_fault: None,
            failures: None,
        })
    }

    pub fn all(&self) -> &[Journal] {
        &self.copies
    }

    pub fn folders(&self) -> io::Result<Vec<PathBuf>> {
        self.copies
            .iter()
            .map(|copy| copy.folder.canonicalize())
            .collect()
    }

    pub fn record(&mut self, part: usize, at: f64, record: Record) {
        if let (Record::End(attempt), Some(log)) = (&record, &self.failures)
            && Outcome::from(attempt.ending).is_failure()
        {
            // The end of the run writes them all again, and says so if it cannot.
            log.add(&Failure {
                test: attempt.test.clone(),
                at: jiff::Timestamp::now().to_string(),
                unstarted: false,
            })
            .ok();
        }
        let line = Line { at, record };
        self.progress.record(self.parts[part].number, &line);
        self.append(part, line);
    }

    /// For what comes after the part's end. Its journal again ends in `Finish`.
    pub fn record_after_finish(&mut self, part: usize, record: Record) {
        let Some(finish) = self.copies[part]
            .lines
            .iter()
            .rfind(|line| matches!(line.record, Record::Finish { .. }))
        else {
            return;
        };
        let finish = finish.clone();
        self.append(
            part,
            Line {
                at: finish.at,
                record,
            },
        );
        self.append(part, finish);
    }

    fn append(&mut self, part: usize, line: Line) {
        self.parts[part].writer.append(&line);
        self.copies[part].lines.push(line);
    }

    pub fn notice(&mut self, part: usize, text: &str) {
        self.progress.notice(Some(self.parts[part].number), text);
    }

    /// Returns a part that could not be written.
    pub fn flush(&mut self) -> Option<(usize, io::Error)> {
        self.parts
            .iter_mut()
            .enumerate()
            .filter_map(|(index, part)| Some((index, part.writer.flush().err()?)))
            .last()
    }

    /// Waits for a message, bringing the console up to date on the way.
    pub fn while_idle<M>(&mut self, inbox: &Receiver<M>, wait: Duration) -> Option<M> {
        let lag = CONSOLE_LAG
            .saturating_sub(self.console_flushed.elapsed())
            .min(wait);
        if !lag.is_zero()
            && let Ok(message) = inbox.recv_timeout(lag)
        {
            return Some(message);
        }
        self.progress.flush();
        self.console_flushed = Instant::now();
        inbox.recv_timeout(wait - lag).ok()
    }

    pub fn close(mut self) -> Vec<Journal> {
        self.progress.finish();
        if let Some((part, cause)) = self.flush().filter(|_| self.machine_fault.is_none()) {
            let message = format!(
                "cannot write in {}: {cause}",
                self.copies[part].folder.display()
            );
            self.copies[part].add(Record::Fault(Fault::new(
                FaultCode::Machine,
                Severity::Machine,
                message,
            )));
        }
        self.copies
    }
}
