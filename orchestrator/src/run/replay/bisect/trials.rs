//! Runs the trials of `bisect`. A trial runs some of the suspects, and then the failed test.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::error::{Error, OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::streams::eprint_line;
use crate::host::text::{counted, shell_quote};
use crate::plan::format::Plan;
use crate::results::folder;
use crate::results::journal::record::Stop;
use crate::results::report;
use crate::results::verdict::{Outcome, Report, Verdict};
use crate::run::Judged;
use crate::run::replay::analysis::history::first_failure;
use crate::run::replay::analysis::suspects::Suspects;
use crate::run::replay::trial::Trial;
use crate::run::session::stage_session::Session;

/// Runs one trial after another, and keeps the results of the last one that failed.
pub struct Trials<'t> {
    /// The session in which set-up has run. Each trial copies its stage and settings.
    session: &'t Session<'t>,
    /// The earlier run's plan.
    plan: &'t Plan,
    part: usize,
    test: &'t str,
    suspects: &'t Suspects<'t>,
    /// The folder with the results of the last trial that failed.
    kept_folder: PathBuf,
    pub last_failure_reason: Option<String>,
    /// How many trials have been started.
    pub count: usize,
}

impl<'t> Trials<'t> {
    pub fn new(
        session: &'t Session<'t>,
        plan: &'t Plan,
        part: usize,
        test: &'t str,
        suspects: &'t Suspects<'t>,
    ) -> Result<Self> {
        Ok(Self {
            session,
            plan,
            part,
            test,
            suspects,
            kept_folder: folder::new_run_path(session.project)?,
            last_failure_reason: None,
            count: 0,
        })
    }

    /// Runs the test after the suspects with these numbers, and returns whether it failed.
    pub fn fails_after(&mut self, numbers: &[usize]) -> Result<bool> {
        self.count += 1;
        let out = self.temporary_folder()?;
        let Judged {
            journals, report, ..
        } = self.run(numbers, out.path())?;
        check_test_ran(&report, self.test)?;
        let failure = journals
            .iter()
            .find_map(|journal| first_failure(journal, self.test));

        let Some(failure) = failure else {
            self.announce(numbers, "does not fail");
            return Ok(false);
        };
        self.announce(numbers, "fails");
        self.last_failure_reason = Some(failure.reason.to_owned());
        self.keep_results(out.path(), &report)?;
        Ok(true)
    }

    /// The folder lies beside `kept_folder`, so that a rename can put it there.
    fn temporary_folder(&self) -> Result<TempDir> {
        let runs = self.kept_folder.parent().unwrap_or(Path::new("."));
        folder::create(runs)?;
        TempDir::with_prefix_in("trial-", runs)
            .or_machine_fault(|| format!("write in {}", runs.display()))
    }

    fn run(&self, numbers: &[usize], out: &Path) -> Result<Judged> {
        // A session of its own gives each trial an empty TMPDIR, and the whole `global_timeout`.
        let session = Session::new(
            self.session.project,
            self.session.stage.clone(),
            self.session.settings.clone(),
        )?;
        let trial = Trial {
            plan: self.plan,
            part: self.part,
            test: self.test,
            workers: self.suspects.workers_for_trial(numbers),
        };
        trial.run(&session, out)
    }

    fn announce(&self, numbers: &[usize], result: &str) {
        let circumstances = if numbers.is_empty() {
            "alone".to_owned()
        } else {
            format!("after {}", count_suspects(self.suspects, numbers))
        };
        let trial = self.count;
        eprint_line(&format!(
            "[bisect] trial {trial}, {circumstances}: it {result}"
        ));
    }

    fn keep_results(&self, out: &Path, report: &Report) -> Result<()> {
        report::write(out, report)?;
        self.remove_kept_results();
        std::fs::rename(out, &self.kept_folder)
            .or_machine_fault(|| format!("create {}", self.kept_folder.display()))?;
        folder::allow_pruning(&self.kept_folder)?;
        Ok(())
    }

    pub fn remove_kept_results(&self) {
        std::fs::remove_dir_all(&self.kept_folder).or_log("remove the results of a trial");
    }

    /// The command that repeats the last trial that failed.
    pub fn repro_command(&self) -> String {
        let folder = shell_quote(&self.kept_folder.to_string_lossy());
        format!("ci-run repro {folder}")
    }
}

/// A trial that was cancelled, or that never reached the test, says nothing and ends the search.
fn check_test_ran(report: &Report, test: &str) -> Result<()> {
    if let Some(Stop::Signal(number)) = report.stopped {
        return Err(Error::Signal(number));
    }
    let not_run = report
        .tests
        .iter()
        .find(|row| row.id == test && row.outcome == Outcome::NotRun);
    let Some(row) = not_run else {
        return Ok(());
    };
    let reason = row.reason.as_deref().unwrap_or_default();
    let message = format!("{test} did not run: {reason}");
    if report.verdict == Verdict::MachineFault {
        Err(Error::Machine(message))
    } else {
        Err(Error::Failed(message))
    }
}

/// Describes the suspects with these numbers, as in "3 tests and 1 import".
pub fn count_suspects(suspects: &Suspects, numbers: &[usize]) -> String {
    let chosen = suspects.in_order(numbers);
    let import_count = chosen.iter().filter(|suspect| suspect.is_import()).count();
    let tests = counted(chosen.len() - import_count, "test");
    if import_count == 0 {
        tests
    } else {
        format!("{tests} and {}", counted(import_count, "import"))
    }
}
