//! Sends each record of a run to its part's journal and to the console.

use crate::run::store_link::StoreLink;
use std::io;
use std::path::Path;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use index_vec::IndexVec;

use crate::error::{OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::file::Writer;
use crate::results::journal::record::{Attempt, Begin, Line, Record};
use crate::results::passes::reuse::Failure;
use crate::results::passes::store::FailureLog;
use crate::results::report::Progress;
use crate::results::verdict::Outcome;
use crate::run::schedule::indexes::PartIndex;

/// How long console output may stay in its buffer. With thousands of tests a second, a write for
/// each would cost more than the tests.
const CONSOLE_LAG: Duration = Duration::from_millis(50);

/// The open journals of the parts that run in this process.
pub struct Journals {
    files: IndexVec<PartIndex, JournalFile>,
    /// The verdict is made from these copies in memory, which are whole even when the disk is full.
    copies: IndexVec<PartIndex, Journal>,
    pub progress: Progress,
    console_flushed_at: Instant,
    /// A machine fault has stopped the run, and has been recorded.
    pub has_machine_fault: bool,
    /// Where the run's failures are stored, so that they cancel earlier passes of its commit.
    pub failure_log: Option<FailureLog>,
    /// For a job of a shared run, the link that sends its journal to the store.
    store_link: Option<StoreLink>,
}

struct JournalFile {
    /// The part's number in the plan.
    number: usize,
    writer: Writer,
}

/// What it takes to create one part's journal.
pub struct NewJournal {
    /// The part's number in the plan.
    pub number: usize,
    pub begin: Begin,
}

/// A journal that could not be written.
pub struct WriteFailure {
    pub part: PartIndex,
    pub cause: io::Error,
}

impl Journals {
    /// The journal that takes the records which are about the run as a whole.
    pub const FIRST: PartIndex = PartIndex::from_raw_unchecked(0);

    /// `parts` must be in the order of their `PartIndex`.
    pub fn create(out: &Path, parts: Vec<NewJournal>, progress: Progress) -> Result<Self> {
        let mut files = IndexVec::new();
        let mut copies = IndexVec::new();
        for NewJournal { number, begin } in parts {
            let folder = out.join(&begin.part);
            let writer = Writer::create(&folder, begin.clone())
                .or_machine_fault(|| format!("write in {}", folder.display()))?;
            files.push(JournalFile { number, writer });
            copies.push(Journal {
                folder,
                begin,
                ..Journal::default()
            });
        }
        Ok(Self {
            files,
            copies,
            progress,
            console_flushed_at: Instant::now(),
            has_machine_fault: false,
            failure_log: None,
            store_link: None,
        })
    }

    /// Call this before the first record.
    pub fn send_to_store(&mut self, link: StoreLink) {
        link.record(&Line::first(self.copies[Self::FIRST].begin.clone()));
        self.store_link = Some(link);
    }

    pub fn all(&self) -> &[Journal] {
        self.copies.as_raw_slice()
    }

    pub fn parts(&self) -> impl Iterator<Item = PartIndex> + use<> {
        self.files.indices()
    }

    /// The part's number in the plan.
    pub fn number_of(&self, part: PartIndex) -> usize {
        self.files[part].number
    }

    pub fn folder_of(&self, part: PartIndex) -> &Path {
        &self.copies[part].folder
    }

    /// `at` is in seconds since the run began.
    pub fn record(&mut self, part: PartIndex, at: f64, record: Record) {
        if let Record::End(attempt) = &record {
            self.log_if_failure(attempt);
        }
        let line = Line { at, record };
        self.progress.record(self.files[part].number, &line);
        self.append(part, line);
    }

    fn log_if_failure(&self, attempt: &Attempt) {
        let Some(log) = &self.failure_log else {
            return;
        };
        if !Outcome::from(attempt.ending).is_failure() {
            return;
        }
        let failure = Failure {
            test: attempt.test.clone(),
            at: jiff::Timestamp::now().to_string(),
            unstarted: false,
        };
        // The end of the run writes all failures again, and reports it if that cannot be done.
        log.add(&failure).or_log("store a failure");
    }

    /// Adds a record to a part that has finished, and repeats its `Finish` line, which must be
    /// last.
    pub fn record_after_finish(&mut self, part: PartIndex, record: Record) {
        let mut lines = self.copies[part].lines.iter();
        let Some(finish) = lines.rfind(|line| matches!(line.record, Record::Finish { .. })) else {
            return;
        };
        let finish = finish.clone();
        let at = finish.at;
        self.append(part, Line { at, record });
        self.append(part, finish);
    }

    fn append(&mut self, part: PartIndex, line: Line) {
        if let Some(link) = &self.store_link {
            link.record(&line);
        }
        self.files[part].writer.append(&line);
        self.copies[part].lines.push(line);
    }

    /// Shows a line about a part on the console.
    pub fn notice(&mut self, part: PartIndex, text: &str) {
        self.progress.notice(Some(self.files[part].number), text);
    }

    /// Tries to write out every journal. If several fail, the error is that of the last.
    pub fn flush(&mut self) -> Result<(), WriteFailure> {
        let mut result = Ok(());
        for (part, file) in self.files.iter_mut_enumerated() {
            if let Err(cause) = file.writer.flush() {
                result = Err(WriteFailure { part, cause });
            }
        }
        result
    }

    /// Waits for a message until the timeout, and flushes the console once it has lagged long
    /// enough.
    pub fn wait_for_message<M>(&mut self, inbox: &Receiver<M>, timeout: Duration) -> Option<M> {
        let until_flush = CONSOLE_LAG
            .saturating_sub(self.console_flushed_at.elapsed())
            .min(timeout);
        if !until_flush.is_zero()
            && let Ok(message) = inbox.recv_timeout(until_flush)
        {
            return Some(message);
        }
        self.progress.flush();
        self.console_flushed_at = Instant::now();
        inbox.recv_timeout(timeout - until_flush).ok()
    }

    /// Returns the copies, with a machine fault if the last lines could not be written to disk.
    pub fn close(mut self) -> Vec<Journal> {
        self.progress.finish();
        if let Err(WriteFailure { part, cause }) = self.flush()
            && !self.has_machine_fault
        {
            let copy = &mut self.copies[part];
            let message = format!("cannot write in {}: {cause}", copy.folder.display());
            let fault = Fault::new(FaultCode::Machine, Severity::Machine, message);
            copy.add(Record::Fault(fault));
        }
        self.copies.raw
    }
}
