//! Moves an ended job's results into its stage's parts. Doing so twice, as after a crash, changes nothing.

use std::cell::LazyCell;
use std::path::Path;
use std::{fs, io};

use super::folder::Folder;
use crate::error::{OrMachine, Result};
use crate::project::disk::git;
use crate::results::folder::pipeline_files::write_journal;
use crate::results::folder::report_file::read_report;
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::file::read_run;
use crate::results::journal::record::{Record, Stop};
use crate::results::journal::stitch::Interruption;
use crate::results::pipeline::Job;
use crate::results::run_folder::RunFolder;
use crate::results::verdict::Verdict;

/// Returns whether the job left a part unfinished. `root` is the project's.
pub fn fold(
    folder: &Folder,
    root: &Path,
    number: usize,
    job: &Job,
    interruption: &Interruption,
) -> Result<bool> {
    let source = folder.job(&job.stage, number);
    let report = read_report(&source).ok();
    // No journal holds these: the job ended before it had one, or could not write its report.
    let faults = report
        .iter()
        .flat_map(|report| &report.faults)
        .filter(|listed| listed.part.is_none());
    let mut faults: Vec<Fault> = faults
        .map(|listed| listed.fault.clone())
        .filter(is_beyond_journals)
        .collect();
    let failed_alone =
        report.is_some_and(|report| report.parts.is_empty() && report.verdict == Verdict::Failed);
    let was_written = LazyCell::new(|| {
        job.write_times
            .as_ref()
            .is_some_and(|then| *then != git::hash_of_write_times(root))
    });
    let (mut interruption, mut unfinished) = (interruption.clone(), false);
    for mut whole in folder.journals(&job.stage, job.part)? {
        if whole.jobs().any(|folded| folded == number) {
            unfinished |= whole.is_interrupted();
            continue;
        }
        let own = source.join(&whole.begin.part);
        let read = if own.exists() {
            read_run(&own)?.pop()
        } else {
            None
        };
        let mut later = read
            .filter(|journal| journal.begin.version > 0)
            .unwrap_or_else(|| {
                // With no journal and no report, only the job's log knows why.
                if let Some(fault) = &mut interruption.fault {
                    fault.message += &last_words(&folder.log(&job.stage, number));
                }
                Journal {
                    begin: whole.begin.clone(),
                    ..Journal::default()
                }
            });
        faults
            .drain(..)
            .for_each(|fault| later.add(Record::Fault(fault)));
        if later.ending().is_none() && later.has_results() && *was_written {
            later.add(Record::CheckoutChanged { new_commit: None });
        }
        if failed_alone {
            later.finish(Some(Stop::Outside));
        } else if later.is_interrupted() || interruption.struck && later.ends_red() {
            later.interrupt(&interruption);
            (unfinished, interruption.fault) = (true, None);
        }
        let prefix = if whole.jobs().next().is_some() {
            RunFolder::job_name(number) + "/"
        } else {
            String::new()
        };
        move_files(&own, &whole.folder.join(&prefix))
            .or_machine(|| format!("move {}", own.display()))?;
        whole.continue_with(number, later, &prefix);
        write_journal(&whole)?;
    }
    // A job whose node was only out of reach may still write there.
    fs::remove_dir_all(&source).ok();
    Ok(unfinished)
}

fn is_beyond_journals(fault: &Fault) -> bool {
    fault.severity == Severity::Machine || fault.code == FaultCode::Setup
}

fn last_words(log: &Path) -> String {
    let text = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(10)..]
        .iter()
        .flat_map(|line| ["\n", line])
        .collect()
}

fn move_files(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from).into_iter().flatten() {
        let name = entry?.file_name();
        if name != RunFolder::JOURNAL {
            fs::create_dir_all(to)?;
            fs::rename(from.join(&name), to.join(&name))?;
        }
    }
    Ok(())
}
