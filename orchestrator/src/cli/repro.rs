//! `ci-run repro`

use std::path::Path;

use super::args::PartName;
use super::earlier::{Earlier, Source, assignment};
use super::run::{Output, Profiling};
use crate::error::{Diagnostic, Error, Result};
use crate::host::streams::say;
use crate::plan::format::Plan;
use crate::plan::select::narrow::Narrowing;
use crate::plan::stage::Parts;
use crate::project::Project;
use crate::results::folder::Claim;
use crate::results::folder::gather::encloses;
use crate::results::journal::Journal;
use crate::results::journal::record::{Fault, Record, Severity};
use crate::results::report::text::{counted, shell_word};
use crate::results::verdict::{Report, Scope, judge};
use crate::run::execute::{Options, Purpose};
use crate::run::prepare::head_start::HeadStart;
use crate::run::prepare::stage::Prepared;
use crate::run::replay::history::{History, Worker};
use crate::run::replay::plan_of;
use crate::run::session::state::Session;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ci-run repro downloads/results --part 2\n  ci-run repro latest --part 0 --pdb"
)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// The part: 2 or part2 [default: the only one in the folder]
    #[arg(long, value_name = "K")]
    part: Option<PartName>,
    #[command(flatten)]
    profiling: Profiling,
    #[command(flatten)]
    output: Output,
}

/// One part of an earlier run.
struct Past<'e> {
    plan: &'e Plan,
    part: usize,
    history: History,
    /// The entries that it reported as not importing.
    unimportable: Vec<String>,
    /// It was red for a failed import that another part or split reported.
    doubted: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let mut project = Project::find()?;
    let earlier = args.source.open(&project)?;
    let (part, journal) = choose(&earlier, args.part)?;
    let past = Past::new(&earlier.plan, *part, journal);
    if past.history.workers.is_empty() && !past.has_import_trouble() {
        return Err(nothing_ran(&earlier, *part));
    }
    args.output
        .out
        .iter()
        .try_for_each(|out| keep_apart(&earlier, out))?;
    let (stage, mut settings) = args.source.restore(&mut project, journal)?;
    settings.profiler = args.profiling.profiler.clone().or(settings.profiler);
    if past.history.cut_short {
        say(&format!(
            "note: {} was cut short; tests that it never reached are left out",
            journal.begin.part
        ));
    }
    let session = Session::new(&project, stage, settings)?;
    if args.profiling.profiler.is_some() {
        session.check_profiler(&plan_of(past.plan, past.part, &past.history.workers))?;
    }
    session.watch_checkout();
    let claim = args.output.claim(&project, Some(*part))?;
    let report = past.repeat(
        &session,
        &Options {
            purpose: Purpose::Replay,
            ..args.output.options()
        },
        &claim,
    );
    args.output
        .show(&session, claim.commit_unless_refused(report), &claim.path)
}

fn choose(earlier: &Earlier, part: Option<PartName>) -> Result<&(usize, Journal)> {
    let wanted = part
        .map(|part| part.among(earlier.plan.layout.parts.len()))
        .transpose()?;
    let problem = match (wanted, &earlier.parts[..]) {
        (None, [only]) => return Ok(only),
        (None, _) => "holds several parts: choose one with --part".to_owned(),
        (Some(wanted), parts) => match parts.iter().find(|(index, _)| *index == wanted) {
            Some(found) => return Ok(found),
            None => format!("holds no readable journal of part{wanted}"),
        },
    };
    let names: Vec<_> = earlier
        .parts
        .iter()
        .map(|(_, journal)| journal.begin.part.as_str())
        .collect();
    let error = Diagnostic::new(format!("{} {problem}", earlier.folder.display()));
    Err(error.help(format!("it has: {}", names.join(", "))).into())
}

fn nothing_ran(earlier: &Earlier, part: usize) -> Error {
    let error = Diagnostic::new(format!(
        "part{part} came to no test in that run, so there is nothing to repeat"
    ));
    if earlier.plan.layout.parts[part].tests.is_empty() {
        return error.into();
    }
    let plan = shell_word(&earlier.folder.join("plan.json").to_string_lossy());
    error
        .help(format!(
            "to run what was planned for it: ci-run --plan {plan} --part {part}"
        ))
        .into()
}

fn keep_apart(earlier: &Earlier, out: &Path) -> Result<()> {
    let replaces_a_part =
        |(_, journal): &(usize, Journal)| encloses(&out.join(&journal.begin.part), &journal.folder);
    if encloses(&earlier.folder, out) || earlier.parts.iter().any(replaces_a_part) {
        let error = Diagnostic::new(format!(
            "--out {} would write into the run that is to be repeated",
            out.display()
        ));
        return Err(error.help("choose a folder outside it").into());
    }
    Ok(())
}

impl<'e> Past<'e> {
    fn new(plan: &'e Plan, part: usize, journal: &Journal) -> Self {
        let doubt = |record: &Record| matches!(record, Record::Fault(fault) if fault.code == "import-error");
        Self {
            plan,
            part,
            history: History::of(plan, journal),
            unimportable: plan
                .unimportable
                .iter()
                .filter(|_| part == 0)
                .map(|one| one.id.clone())
                .collect(),
            doubted: journal.lines.iter().any(|line| doubt(&line.record)),
        }
    }

    fn has_import_trouble(&self) -> bool {
        self.doubted || !self.unimportable.is_empty()
    }

    fn repeat(mut self, session: &Session, options: &Options, claim: &Claim) -> Result<Report> {
        let mut hardware = session.hardware()?;
        let mut faults: Vec<_> = self.strays().into_iter().collect();
        let prepared = match self
            .has_import_trouble()
            .then(|| self.import_again(session))
        {
            Some(Err(error @ Error::Input(_))) => {
                let message = format!(
                    "the imports that failed in that run cannot be tried again: {}",
                    error.message()
                );
                faults.push(Fault::new("not-repeated", Severity::Error, message));
                None
            }
            other => other.transpose()?,
        };
        let workers = &self.history.workers;
        let prepared =
            prepared.map_or_else(|| session.adopt(plan_of(self.plan, self.part, workers)), Ok)?;
        let journals = session.execute(
            &prepared,
            &[assignment(self.part, workers)],
            &mut hardware,
            options,
            claim,
            HeadStart::default(),
        )?;
        let mut report = judge(&prepared.plan, &journals, Scope::Part(self.part));
        if report.tests.is_empty() && faults.is_empty() && report.faults.is_empty() {
            faults.push(Fault::new(
                "not-repeated",
                Severity::Error,
                "the imports work now, and the part ran no test",
            ));
        }
        report.add_faults(faults);
        Ok(report)
    }

    /// An error where nothing else was red: a green repro would then say that the trouble is gone.
    fn strays(&self) -> Option<Fault> {
        let (first, count) = (
            self.history.strays.first()?,
            counted(self.history.strays.len(), "test"),
        );
        let severity = if self.history.was_red || self.has_import_trouble() {
            Severity::Warning
        } else {
            Severity::Error
        };
        let message = format!(
            "that run's plan lacked {count}, such as {first}; only a new plan can run what it lacked"
        );
        Some(Fault::new("not-repeated", severity, message))
    }

    /// Collects the stage again. What still does not import is red again; the tests of what does now run last.
    fn import_again(&mut self, session: &Session) -> Result<Prepared> {
        let failed =
            (!self.unimportable.is_empty()).then(|| self.unimportable.iter().cloned().collect());
        session.check_suites(&plan_of(self.plan, self.part, &self.history.workers))?;
        let mut now = session.prepare(
            &Narrowing {
                failed,
                ..Narrowing::default()
            },
            Parts::Exactly(1),
        )?;
        let mut known = self.plan.clone();
        if self.unimportable.is_empty() {
            now.plan
                .doubts
                .extend(now.plan.unimportable.drain(..).filter_map(|one| one.reason));
            now.plan.skipped.clear();
            now.import_errors.clear();
        } else {
            let is_new =
                |id: &&String| !known.tests.contains_key(*id) && !known.elsewhere.contains(id);
            let unstarted: Vec<_> = now.plan.layout.parts[0]
                .tests
                .iter()
                .filter(is_new)
                .cloned()
                .collect();
            if !unstarted.is_empty() {
                say(&format!(
                    "note: what did not import in that run does now, and adds {}",
                    counted(unstarted.len(), "test")
                ));
            }
            known.tests.extend(
                unstarted
                    .iter()
                    .map(|id| (id.clone(), now.plan.tests[id].clone())),
            );
            known.suites.extend(now.plan.suites);
            self.history.workers.push(Worker {
                unstarted,
                ..Worker::default()
            });
        }
        let Plan {
            unimportable,
            skipped,
            doubts,
            ..
        } = now.plan;
        let plan = Plan {
            unimportable,
            skipped,
            doubts,
            ..plan_of(&known, self.part, &self.history.workers)
        };
        Ok(Prepared { plan, ..now })
    }
}
