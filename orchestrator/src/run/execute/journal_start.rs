//! Creates the journals of a run, and records in them what is known before the first test.

use crate::project::disk::outside_inputs::fingerprints_of_variables;
use crate::results::journal::Journal;
use crate::run::nothing_to_run::NothingToRun;
use std::collections::{BTreeMap, BTreeSet};
use std::io::IsTerminal;
use std::path::Path;

use crate::error::{OrMachineFault, Result};
use crate::host::secrets;
use crate::project::config;
use crate::project::disk::git::Checkout;
use crate::results::folder;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::{self, Begin, Record, Settings};
use crate::results::journal::span::Span;
use crate::results::report::{self, Progress};
use crate::results::run_folder::RunFolder;
use crate::run::conductor::journals::{Journals, NewJournal};
use crate::run::options::Options;
use crate::run::prepare::prepared::PreparedPlan;
use crate::run::schedule::workload::Workload;
use crate::run::session::stage_session::{Session, host_name};

impl Session<'_> {
    /// Writes the folder of a run in which no test has started, for a pipeline's jobs to continue.
    pub fn write_unstarted_run(
        &self,
        prepared: &PreparedPlan,
        degraded: Option<String>,
        checkout: Option<Checkout>,
        out: &Path,
    ) -> Result<()> {
        folder::create(out)?;
        report::write_json(out, RunFolder::PLAN, &prepared.plan)?;
        let part_numbers: Vec<usize> = (0..prepared.plan.partition.parts.len()).collect();
        let options = Options {
            quiet: true,
            ..Options::default()
        };
        let begin = self.begin_record(prepared, degraded, checkout.as_ref());
        let mut journals = create_journals(prepared, &part_numbers, &begin, &options, out)?;
        record_import_errors(&mut journals, prepared)?;
        for part in journals.parts() {
            journals.record(part, 0.0, Record::Finish { stopped: None });
        }
        journals
            .flush()
            .map_err(|failure| failure.cause)
            .or_machine_fault(|| format!("write in {}", out.display()))
    }

    /// Writes the folder of a job that has found nothing to run, and returns its journal.
    pub fn write_idle_run(&self, idle: &NothingToRun, out: &Path) -> Result<Vec<Journal>> {
        let prepared = PreparedPlan::unchecked(self, idle.plan.clone())?;
        folder::remove_parts(out, |number| number == idle.part)?;
        report::write_json(out, RunFolder::PLAN, &idle.plan)?;
        let begin = self.begin_record(&prepared, None, self.watch_checkout().at_start.as_ref());
        let mut journals =
            create_journals(&prepared, &[idle.part], &begin, &Options::default(), out)?;
        let notice = match idle.stopped {
            Some(stop) => stop.reason(),
            None => "other jobs have taken all tests".to_owned(),
        };
        journals.notice(Journals::FIRST, &notice);
        journals.record(
            Journals::FIRST,
            0.0,
            Record::Finish {
                stopped: idle.stopped,
            },
        );
        Ok(journals.close())
    }

    /// The first line of every journal of this run, with the name of the part left empty.
    pub(super) fn begin_record(
        &self,
        prepared: &PreparedPlan,
        degraded: Option<String>,
        checkout: Option<&Checkout>,
    ) -> Begin {
        let plan = &prepared.plan;
        // Runner arguments can deselect tests unnoticed, unless a given plan lists the tests.
        let may_deselect_tests = !self.settings.runner_args.is_empty() && prepared.given.is_none();
        let is_partial = plan.partial || may_deselect_tests;
        let fail_if_all_skipped = match self.stage.config.all_skipped {
            Some(severity) => severity == config::Severity::Fail,
            // On real GPUs, a broken CUDA install shows as a run in which every test skips.
            None => self.stage.gpus() > 0 && degraded.is_none() && !is_partial,
        };
        Begin {
            version: record::VERSION,
            run_id: self.run_id.clone(),
            plan_id: plan.partition.id.clone(),
            selection_id: plan.selection_id.clone(),
            stage: plan.stage.clone(),
            part: String::new(),
            started: self.began_at.to_string(),
            host: host_name(),
            dirty: checkout.is_some_and(|checkout| checkout.dirty),
            changes: checkout.and_then(|checkout| checkout.edits_hash.clone()),
            commit: checkout.map(|checkout| checkout.commit.clone()),
            partial: is_partial,
            fail_if_all_skipped,
            degraded,
            settings: self.settings_to_store(),
            variables: fingerprints_of_variables(),
        }
    }

    /// The settings that `repro` will need, with references in place of secrets.
    fn settings_to_store(&self) -> Settings {
        let runner_args = self.settings.runner_args.iter();
        Settings {
            env: Some(self.project.declared_env(&self.stage)),
            runner_args: runner_args
                .map(|argument| secrets::to_references(argument))
                .collect(),
            ..self.settings.clone()
        }
    }

    /// Records the amendments, import errors and faults that came of preparing the run.
    pub(super) fn record_preparation(
        &self,
        journals: &mut Journals,
        prepared: &PreparedPlan,
        workload: &Workload,
    ) -> Result<()> {
        for part in journals.parts() {
            if let Some(amendment) = prepared.amendments.get(&journals.number_of(part)) {
                journals.record(part, 0.0, Record::Amended(Box::new(amendment.clone())));
            }
        }
        record_import_errors(journals, prepared)?;
        let warnings = self.profiler_warnings(workload);
        for fault in prepared.faults.iter().cloned().chain(warnings) {
            journals.record(Journals::FIRST, 0.0, Record::Fault(fault));
        }
        Ok(())
    }
}

/// Creates a folder and a journal in `out` for each of the parts with these numbers.
pub fn create_journals(
    prepared: &PreparedPlan,
    part_numbers: &[usize],
    begin: &Begin,
    options: &Options,
    out: &Path,
) -> Result<Journals> {
    let plan = &prepared.plan;
    let mut parts = Vec::new();
    for &number in part_numbers {
        let begin = Begin {
            part: plan.partition.parts[number].name.clone(),
            ..begin.clone()
        };
        parts.push(NewJournal { number, begin });
    }
    let needs_plain_lines = options.terminal.is_some() || options.stream || options.verbose;
    let is_live = std::io::stderr().is_terminal() && !needs_plain_lines && !options.quiet;
    let mut progress = Progress::new(&prepared.own_plan(), part_numbers, is_live);
    progress.quiet = options.quiet;
    progress.hides_passes = options.hides_passes;
    Journals::create(out, parts, progress)
}

/// The entries that failed to import are reported by `part0`. A run without that part may be
/// missing their tests, so it gets a fault instead.
fn record_import_errors(journals: &mut Journals, prepared: &PreparedPlan) -> Result<()> {
    let plan = &prepared.plan;
    let first_part = journals.parts().next();
    let has_part0 = first_part.is_some_and(|part| journals.number_of(part) == 0);

    let mut reasons: BTreeSet<&String> = plan.import_faults.iter().collect();
    if !has_part0 && prepared.given.is_none() {
        let entries = plan.unimportable.iter();
        reasons.extend(entries.filter_map(|entry| entry.reason.as_ref()));
    }
    for reason in reasons {
        let message = format!("{reason}; the tests were divided without that file's");
        let fault = Fault::new(FaultCode::ImportError, Severity::Error, message);
        journals.record(Journals::FIRST, 0.0, Record::Fault(fault));
    }

    if has_part0 && !prepared.import_errors.is_empty() {
        write_imports_log(journals, prepared)?;
    }
    Ok(())
}

/// Stores the output of the failed imports, each text once, and records where each entry's text is.
fn write_imports_log(journals: &mut Journals, prepared: &PreparedPlan) -> Result<()> {
    let mut log = String::new();
    let mut span_of_text = BTreeMap::new();
    for (entry, text) in &prepared.import_errors {
        let span = span_of_text.entry(text).or_insert_with(|| {
            let start = log.len() as u64;
            log.push_str(text);
            Span {
                file: RunFolder::IMPORTS_LOG.into(),
                start,
                end: log.len() as u64,
            }
        });
        let record = Record::ImportFailed {
            entry: entry.clone(),
            output: span.clone(),
        };
        journals.record(Journals::FIRST, 0.0, record);
    }
    let folder = journals.folder_of(Journals::FIRST);
    let path = folder.join(RunFolder::IMPORTS_LOG);
    std::fs::write(&path, log).or_machine_fault(|| format!("write {}", path.display()))
}
