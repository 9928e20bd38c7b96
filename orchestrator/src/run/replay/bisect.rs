//! Finds the earlier tests that make a test fail, by running it after fewer and fewer of them.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::earlier::{Earlier, assignment, restore};
use super::history::{History, Worker, first_failure};
use super::plan_of;
use super::search::{Finding, search};
use super::suspects::{Deed, Suspects};
use crate::error::{Diagnostic, Error, OrMachine, Result};
use crate::host::gpu::Simulated;
use crate::host::streams::say;
use crate::plan::format::Plan;
use crate::project::Project;
use crate::project::syntax::nearest::{nearest, suggest};
use crate::results::folder::{self, Claim};
use crate::results::journal::Journal;
use crate::results::journal::record::{Settings, Stop};
use crate::results::report::text::{counted, shell_word};
use crate::results::report::{self, one_line};
use crate::results::verdict::{Outcome, Report, Scope, Verdict};
use crate::run::options::{Options, Purpose};
use crate::run::prepare::head_start::HeadStart;
use crate::run::prepare::prepared::Prepared;
use crate::run::session::state::Session;
use crate::run::source::{ReadyToRun, TestSource};
use crate::run::{Judged, run_and_judge};

#[derive(Default, Serialize)]
pub struct Answer {
    pub version: u32,
    pub test: String,
    pub finding: &'static str,
    /// Test ids and files to import, in the order in which they ran.
    pub culprits: Vec<String>,
    /// Those of the culprits that are files.
    pub imports: Vec<String>,
    pub trials: usize,
    /// It runs the smallest trial that failed.
    pub command: Option<String>,
    #[serde(skip)]
    pub words: Vec<String>,
}

/// `earlier_run` is its folder as the user gave it. The project gets the environment variables of that time.
pub fn bisect(
    project: &mut Project,
    earlier_run: &Path,
    test: &str,
    simulate_gpus: Option<&Simulated>,
) -> Result<Answer> {
    let earlier = Earlier::open(project, earlier_run)?;
    let mut answer = Answer {
        version: 1,
        test: test.to_owned(),
        ..Answer::default()
    };
    let Some((part, journal)) = where_it_failed(&earlier, test)? else {
        answer.conclude(
            "did_not_fail",
            "did not fail in that run, so there is nothing to look for",
        );
        return Ok(answer);
    };
    let (stage, settings) = restore(project, journal, simulate_gpus)?;
    let settings = Settings {
        retries: Some(0),
        profiler: None,
        ..settings
    };
    let session = Session::new(project, stage, settings)?;
    investigate(&session, &earlier.plan, *part, journal, &mut answer)?;
    Ok(answer)
}

/// A retry may have run elsewhere, so this is the part of its first failure.
fn where_it_failed<'e>(earlier: &'e Earlier, test: &str) -> Result<Option<&'e (usize, Journal)>> {
    let plan = &earlier.plan;
    if !plan.tests.contains_key(test) {
        let help = match nearest(test, plan.tests.keys().map(String::as_str), 3) {
            _ if plan.unimportable.iter().any(|one| one.id == test) => {
                "it did not import, before any test ran".into()
            }
            near => suggest(&near, "give a whole id, as the report has it"),
        };
        return Err(
            Diagnostic::new(format!("the plan of that run has no test `{test}`"))
                .help(help)
                .into(),
        );
    }
    let failures = earlier
        .parts
        .iter()
        .filter_map(|part| Some((first_failure(&part.1, test)?.0, part)));
    Ok(failures
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, part)| part))
}

fn investigate(
    session: &Session,
    plan: &Plan,
    part: usize,
    journal: &Journal,
    answer: &mut Answer,
) -> Result<()> {
    let (history, test) = (History::of(plan, journal), answer.test.clone());
    let suspects = Suspects::new(plan, &history.workers, &test)
        .expect("a planned test that ended is in the history");
    let everything: Vec<_> = (0..suspects.count()).collect();
    say(&format!(
        "[bisect] before it in part{part}: {}",
        tally(&suspects, &everything)
    ));
    session.adopt(plan_of(plan, part, &suspects.trial(&everything)))?;
    let kept = folder::new_path(session.project)?;
    let mut trials = Trials {
        session,
        plan,
        part,
        test: &test,
        suspects: &suspects,
        kept,
        count: 0,
        reason: None,
    };
    let finding = search(suspects.count(), suspects.near(), |chosen| {
        trials.fails(chosen)
    });
    if matches!(finding, Ok(Finding::Culprits(_) | Finding::FailsAlone)) {
        answer.command = Some(format!(
            "ci-run repro {}",
            shell_word(&trials.kept.to_string_lossy())
        ));
    } else {
        std::fs::remove_dir_all(&trials.kept).ok();
    }
    answer.trials = trials.count;
    answer.explain(finding?, &suspects);
    if let Some(command) = &answer.command {
        answer.words.extend(
            trials
                .reason
                .map(|reason| format!("the failure: {}", one_line(&reason))),
        );
        answer.words.push(format!("to see it: {command}"));
    }
    Ok(())
}

impl Answer {
    fn conclude(&mut self, finding: &'static str, words: &str) {
        self.finding = finding;
        self.words.push(format!("{} {words}", self.test));
    }

    fn explain(&mut self, finding: Finding, suspects: &Suspects) {
        let found = match finding {
            Finding::Culprits(found) => found,
            Finding::FailsAlone => {
                return self.conclude("fails_alone", "fails alone, so no earlier test is to blame");
            }
            Finding::NeverFails => {
                return self.conclude(
                    "not_reproduced",
                    "does not fail here, alone or after all that came before it",
                );
            }
            Finding::Unsteady => {
                let words = "both passes and fails after the same tests: it is flaky, or state outlives a trial";
                return self.conclude("unsteady", words);
            }
        };
        self.conclude(
            "found",
            if found.len() == 1 {
                "fails after:"
            } else {
                "fails after all of these:"
            },
        );
        for culprit in suspects.chosen(&found) {
            let (Deed::Import(name) | Deed::Test { id: name, .. }) = culprit.deed;
            let is_import = matches!(culprit.deed, Deed::Import(_));
            let how = if is_import { "merely importing " } else { "" };
            let place = if suspects.is_near(&culprit) {
                ""
            } else {
                " (in an earlier process)"
            };
            self.words.push(format!("  {how}{name}{place}"));
            self.imports.extend(is_import.then(|| name.to_owned()));
            self.culprits.push(name.to_owned());
        }
    }
}

struct Trials<'t> {
    session: &'t Session<'t>,
    plan: &'t Plan,
    part: usize,
    test: &'t str,
    suspects: &'t Suspects<'t>,
    /// The results of the last trial that failed, and its reason.
    kept: PathBuf,
    reason: Option<String>,
    count: usize,
}

impl Trials<'_> {
    fn fails(&mut self, chosen: &[usize]) -> Result<bool> {
        self.count += 1;
        let runs = self.kept.parent().unwrap_or(Path::new("."));
        folder::create(runs)?;
        let out = tempfile::TempDir::with_prefix_in("trial-", runs)
            .or_machine(|| format!("write in {}", runs.display()))?;
        let (report, failure) = self.run(chosen, out.path())?;
        let (fails, what) = (
            failure.is_some(),
            if chosen.is_empty() {
                "alone".into()
            } else {
                format!("after {}", tally(self.suspects, chosen))
            },
        );
        say(&format!(
            "[bisect] trial {}, {what}: it {}",
            self.count,
            if fails { "fails" } else { "does not fail" }
        ));
        if fails {
            self.reason = failure;
            report::write(out.path(), &report)?;
            std::fs::remove_dir_all(&self.kept).ok();
            std::fs::rename(out.path(), &self.kept)
                .or_machine(|| format!("create {}", self.kept.display()))?;
            folder::allow_pruning(&self.kept)?;
        }
        Ok(fails)
    }

    /// A session of its own gives each trial an empty TMPDIR, and the whole `global_timeout`.
    fn run(&self, chosen: &[usize], out: &Path) -> Result<(Report, Option<String>)> {
        let session = Session::new(
            self.session.project,
            self.session.stage.clone(),
            self.session.settings.clone(),
        )?;
        let mut trial = Trial {
            plan: self.plan,
            part: self.part,
            test: self.test,
            workers: self.suspects.trial(chosen),
        };
        let options = Options {
            quiet: true,
            purpose: Purpose::Replay,
            ..Options::default()
        };
        let Judged {
            journals, report, ..
        } = run_and_judge(&session, &mut trial, &options, &Claim::take(out)?)?;
        let not_run = report
            .tests
            .iter()
            .find(|row| row.id == self.test && row.outcome == Outcome::NotRun);
        let trouble = not_run.map(|row| {
            format!(
                "{} did not run: {}",
                row.id,
                row.reason.as_deref().unwrap_or_default()
            )
        });
        match (report.stopped, trouble) {
            (Some(Stop::Signal(number)), _) => Err(Error::Signal(number)),
            (_, Some(trouble)) if report.verdict == Verdict::MachineFault => {
                Err(Error::Machine(trouble))
            }
            (_, Some(trouble)) => Err(Error::Failed(trouble)),
            (_, None) => {
                let failure = journals
                    .iter()
                    .find_map(|journal| first_failure(journal, self.test));
                Ok((report, failure.map(|(_, reason)| reason.to_owned())))
            }
        }
    }
}

/// One run of the failed test, after some of the suspects.
struct Trial<'t> {
    plan: &'t Plan,
    part: usize,
    test: &'t str,
    workers: Vec<Worker>,
}

impl TestSource for Trial<'_> {
    fn only_part(&self) -> Result<Option<usize>> {
        Ok(Some(self.part))
    }

    /// Set-up has run once, before the first trial.
    fn prepare<'s>(
        &mut self,
        session: &'s Session<'s>,
        _: &Options,
        _: &Path,
    ) -> Result<ReadyToRun<'s>> {
        let mut plan = plan_of(self.plan, self.part, &self.workers);
        // Under a waiver the failure would be green, here and in the command that is to show it.
        if let Some(planned) = plan.tests.get_mut(self.test) {
            planned.waiver = None;
        }
        Ok(ReadyToRun {
            head_start: HeadStart::default(),
            prepared: Prepared::unchecked(session, plan)?,
            hardware: session.hardware()?,
            assignments: vec![assignment(self.part, &self.workers)],
            scope: Scope::Part(self.part),
        })
    }
}

fn tally(suspects: &Suspects, chosen: &[usize]) -> String {
    let imports = suspects
        .chosen(chosen)
        .iter()
        .filter(|one| matches!(one.deed, Deed::Import(_)))
        .count();
    let tests = counted(chosen.len() - imports, "test");
    if imports == 0 {
        tests
    } else {
        format!("{tests} and {}", counted(imports, "import"))
    }
}
