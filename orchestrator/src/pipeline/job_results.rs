//! Moves the results of an ended job from its own folder into the parts of its stage.
//!
//! The move is idempotent, so a pipeline that crashed in the middle of it can be resumed.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::folder::PipelineFolder;
use crate::error::{OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::project::disk::git;
use crate::results::folder::files::pipeline::write_journal;
use crate::results::folder::files::report::read_report;
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::file::read_run;
use crate::results::journal::interruption::Interruption;
use crate::results::journal::record::{Record, Stop};
use crate::results::pipeline::{Job, JobNumber};
use crate::results::run_folder::RunFolder;
use crate::results::verdict::{Report, Verdict};

/// How many lines from the end of a job's log are quoted when the job left no journal.
const LOG_LINES_QUOTED: usize = 10;

/// Whether a job ran all its parts to their end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Complete,
    Interrupted,
}

/// Appends the job's journals to those of its stage, and moves its other files beside them.
///
/// `interruption` is recorded in the parts that the job did not finish.
pub fn move_into_stage(
    folder: &PipelineFolder,
    project_root: &Path,
    number: JobNumber,
    job: &Job,
    interruption: &Interruption,
) -> Result<Completion> {
    let job_folder = folder.job_folder(&job.stage, number);
    let report = read_report(&job_folder).ok();
    let mut ended_job = EndedJob {
        number,
        job,
        project_root,
        folder: &job_folder,
        log: folder.job_log(&job.stage, number),
        unrecorded_faults: report
            .as_ref()
            .map(faults_outside_journals)
            .unwrap_or_default(),
        failed_before_any_part: report
            .is_some_and(|report| report.parts.is_empty() && report.verdict == Verdict::Failed),
        interruption: interruption.clone(),
        checkout_was_written: OnceCell::new(),
        completion: Completion::Complete,
        earlier_journals: match job.part {
            Some(_) => folder.read_journals(&job.stage, None)?,
            None => Vec::new(),
        },
    };
    for stage_journal in folder.read_journals(&job.stage, job.part)? {
        ended_job.append_to(stage_journal)?;
    }
    // This can fail: a job whose node was only unreachable may still be writing there.
    fs::remove_dir_all(&job_folder).or_log("remove a job's folder");
    Ok(ended_job.completion)
}

/// The journal that a job of one part has written so far, if any.
pub fn journal_of(
    folder: &PipelineFolder,
    number: JobNumber,
    job: &Job,
) -> Result<Option<Journal>> {
    let job_folder = folder.job_folder(&job.stage, number);
    match job.part {
        Some(part) => read_part_journal(&RunFolder(&job_folder).part(part)),
        None => Ok(None),
    }
}

/// Removes the folder of a withdrawn job, whose faults would only tell of its withdrawal. Returns
/// whether it did. A job can claim tests between the decision to withdraw it and the signal.
pub fn discard_unless_it_ran_a_test(
    folder: &PipelineFolder,
    number: JobNumber,
    job: &Job,
) -> Result<bool> {
    if journal_of(folder, number, job)?.is_some_and(|journal| journal.has_results()) {
        return Ok(false);
    }
    fs::remove_dir_all(folder.job_folder(&job.stage, number)).or_log("remove a job's folder");
    Ok(true)
}

/// A job whose parts are being moved, one after another.
struct EndedJob<'j> {
    number: JobNumber,
    job: &'j Job,
    project_root: &'j Path,
    folder: &'j Path,
    log: PathBuf,
    /// Faults that only the job's report has. The first part that is moved takes them.
    unrecorded_faults: Vec<Fault>,
    /// The job reported a failure, such as that of `setup`, before any part had started.
    failed_before_any_part: bool,
    /// Only the first unfinished part takes this interruption's fault, so that it is reported once.
    interruption: Interruption,
    /// Cached, because finding out means a look at every tracked file.
    checkout_was_written: OnceCell<bool>,
    completion: Completion,
    /// For a job of one part, the journals of all parts, in which its tests may have run before.
    earlier_journals: Vec<Journal>,
}

impl EndedJob<'_> {
    /// Moves the job's results for one part, unless the stage's journal of it already has them.
    fn append_to(&mut self, mut stage_journal: Journal) -> Result<()> {
        let number = self.number.index();
        let is_already_appended = stage_journal.jobs().any(|appended| appended == number);
        if is_already_appended {
            if stage_journal.is_interrupted() {
                self.completion = Completion::Interrupted;
            }
            return Ok(());
        }

        let part_folder = self.folder.join(&stage_journal.begin.part);
        let mut job_journal = match read_part_journal(&part_folder)? {
            Some(journal) => journal,
            None => self.stand_in_journal(&stage_journal),
        };
        self.record_how_job_ended(&mut job_journal);
        job_journal
            .lines
            .retain(|line| !self.repeats_empty_suite(&line.record));
        job_journal.order_attempts_after(&self.earlier_journals);

        // The first job's files go straight into the part's folder. Later jobs get a subfolder.
        let is_first_job = stage_journal.jobs().next().is_none();
        let path_prefix = if is_first_job {
            String::new()
        } else {
            RunFolder::job_name(number) + "/"
        };
        move_all_but_journal(&part_folder, &stage_journal.folder.join(&path_prefix))
            .or_machine_fault(|| format!("move {}", part_folder.display()))?;
        stage_journal.append_job(number, job_journal, &path_prefix);
        write_journal(&stage_journal)
    }

    /// An empty journal, for a part that the job never began. Only the job's log can tell why, so
    /// the end of the log is added to the fault.
    fn stand_in_journal(&mut self, stage_journal: &Journal) -> Journal {
        if let Some(fault) = &mut self.interruption.fault {
            fault.message += &log_tail(&self.log);
        }
        Journal {
            begin: stage_journal.begin.clone(),
            ..Journal::default()
        }
    }

    /// Adds to the job's journal what the job could not write there itself.
    fn record_how_job_ended(&mut self, journal: &mut Journal) {
        for fault in self.unrecorded_faults.drain(..) {
            journal.add(Record::Fault(fault));
        }
        // A job checks the checkout for edits when it finishes, which a killed job never does.
        let was_killed = !journal.is_finished();
        if was_killed && journal.has_results() && self.was_checkout_written() {
            journal.add(Record::CheckoutChanged { new_commit: None });
        }

        if self.failed_before_any_part {
            journal.finish(Some(Stop::JobEnded));
            return;
        }
        // Slurm signals the tests first, so a job may have finished and blamed its last test.
        let last_test_was_killed =
            self.interruption.terminated_by_slurm && journal.last_attempt_is_red();
        if journal.is_interrupted() || last_test_was_killed || self.interruption.gave_back {
            journal.interrupt(&self.interruption);
            self.interruption.fault = None;
            self.completion = Completion::Interrupted;
        } else if journal.stop().is_none() {
            journal.drop_cancelled_retries();
        }
    }

    /// Every job of a shared run collects all suites, and so finds the same ones empty.
    fn repeats_empty_suite(&self, record: &Record) -> bool {
        let Record::Fault(fault) = record else {
            return false;
        };
        let mut earlier_faults = self.earlier_journals.iter().flat_map(Journal::faults);
        fault.code == FaultCode::NothingCollected && earlier_faults.any(|earlier| earlier == fault)
    }

    /// Whether a tracked file has been written since the job was submitted.
    fn was_checkout_written(&self) -> bool {
        let Some(hash_at_submission) = &self.job.write_times_hash else {
            return false;
        };
        *self
            .checkout_was_written
            .get_or_init(|| *hash_at_submission != git::hash_of_write_times(self.project_root))
    }
}

/// The faults of a job's report that no journal holds. They arose before the job had a journal,
/// or while it wrote its reports.
fn faults_outside_journals(report: &Report) -> Vec<Fault> {
    report
        .faults
        .iter()
        .filter(|reported| reported.part.is_none())
        .map(|reported| &reported.fault)
        .filter(|fault| fault.severity == Severity::Machine || fault.code == FaultCode::Setup)
        .cloned()
        .collect()
}

/// Returns `None` if the job never wrote the journal's first line, which holds its version.
fn read_part_journal(part_folder: &Path) -> Result<Option<Journal>> {
    if !part_folder.exists() {
        return Ok(None);
    }
    let journal = read_run(part_folder)?.pop();
    Ok(journal.filter(|journal| journal.begin.version > 0))
}

/// The last lines of a log, each with a newline before it.
fn log_tail(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<&str> = text.lines().collect();
    let first_quoted = lines.len().saturating_sub(LOG_LINES_QUOTED);

    let mut tail = String::new();
    for line in &lines[first_quoted..] {
        tail.push('\n');
        tail.push_str(line);
    }
    tail
}

fn move_all_but_journal(from: &Path, to: &Path) -> io::Result<()> {
    // A part that never began has no folder.
    let Ok(entries) = fs::read_dir(from) else {
        return Ok(());
    };
    for entry in entries {
        let name = entry?.file_name();
        if name != RunFolder::JOURNAL {
            fs::create_dir_all(to)?;
            fs::rename(from.join(&name), to.join(&name))?;
        }
    }
    Ok(())
}
