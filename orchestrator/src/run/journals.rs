//! Sends each record of a run to its part's journal and to the console.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use crate::error::{OrMachine, Result};
use crate::journal::Journal;
use crate::journal::file::Writer;
use crate::journal::record::{Begin, Fault, Line, Record};
use crate::report::Progress;

/// With thousands of tests a second, a write to the console for each would cost more than the tests.
const CONSOLE_LAG: Duration = Duration::from_millis(50);

pub struct Journals {
    parts: Vec<Open>,
    pub progress: Progress,
    console_flushed: Instant,
    /// What stopped the run, if the machine did.
    pub machine_fault: Option<Fault>,
}

struct Open {
    /// The part's index in the plan.
    number: usize,
    writer: Writer,
    /// The verdict is made from this copy, which is whole even when the disk is full.
    copy: Journal,
}

impl Journals {
    pub fn create(out: &Path, begins: Vec<(usize, Begin)>, progress: Progress) -> Result<Self> {
        let open = |(number, begin): (usize, Begin)| {
            let folder = out.join(&begin.part);
            let writer =
                Writer::create(&folder, begin.clone()).or_machine(|| format!("write in {}", folder.display()))?;
            Ok(Open { number, writer, copy: Journal { folder, begin, ..Journal::default() } })
        };
        let parts = begins.into_iter().map(open).collect::<Result<_>>()?;
        Ok(Self { parts, progress, console_flushed: Instant::now(), machine_fault: None })
    }

    pub fn folders(&self) -> io::Result<Vec<PathBuf>> {
        self.parts.iter().map(|part| part.copy.folder.canonicalize()).collect()
    }

    pub fn record(&mut self, part: usize, at: f64, record: Record) {
        let (line, part) = (Line { at, record }, &mut self.parts[part]);
        part.writer.append(&line);
        self.progress.record(part.number, &line);
        part.copy.lines.push(line);
    }

    pub fn notice(&mut self, part: usize, text: &str) {
        self.progress.notice(Some(self.parts[part].number), text);
    }

    /// Returns a part that could not be written.
    pub fn flush(&mut self) -> Option<(usize, io::Error)> {
        self.parts.iter_mut().enumerate().filter_map(|(index, part)| Some((index, part.writer.flush().err()?))).last()
    }

    /// Waits for a message, bringing the console up to date on the way.
    pub fn while_idle<M>(&mut self, inbox: &Receiver<M>, wait: Duration) -> Option<M> {
        let lag = CONSOLE_LAG.saturating_sub(self.console_flushed.elapsed()).min(wait);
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
        self.parts.into_iter().map(|part| part.copy).collect()
    }
}
