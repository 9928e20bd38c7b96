//! Adds the times that a stage's parts measured to the store.

use std::collections::BTreeMap;

use super::learn::PartTimes;
use crate::error::Result;
use crate::plan::format::{Plan, rounded};
use crate::project::durations::Durations;
use crate::results::journal::stints::{Stint, stints};
use crate::results::journal::{Journal, plan_with_amendments};
use crate::results::store::location::ProjectStore;
use crate::results::store::part_log;
use crate::results::verdict::{self, Report, SlowMachines};

impl ProjectStore {
    /// Does nothing unless the plan was made with `durations: store`. The plan has all that is
    /// needed, because a merge may have no project.
    pub(in crate::results::store) fn add_times(
        &self,
        plan: &Plan,
        journals: &[Journal],
        report: &Report,
    ) -> Result<()> {
        let Some(source) = &plan.durations else {
            return Ok(());
        };
        if report.degraded {
            return Ok(());
        }
        let mut journals = verdict::accepted_journals(plan, journals);
        // Arguments for the runner, such as --cov, can change how long every test takes.
        journals.retain(|journal| journal.begin.settings.runner_args.is_empty());
        let plan = plan_with_amendments(plan, journals.iter().copied());
        let measurer = Measurer {
            plan: &plan,
            recorded: recorded_times(&plan),
            slow_machines: SlowMachines::find(&plan, &journals),
            journals: &journals,
        };
        let mut records: Vec<_> = journals
            .iter()
            .map(|journal| measurer.times_of(journal, &source.gpu))
            .collect();

        // A partial run, or one with uncommitted edits, does not prove that a test is gone.
        if !report.partial && !report.dirty {
            let mut gone = plan.stale_durations.clone();
            gone.retain(|id| !plan.tests.contains_key(id));
            if let Some(first) = records.first_mut() {
                first.gone = gone;
            }
        }
        part_log::append(self, &records)
    }
}

/// The times that the plan took from its snapshot.
fn recorded_times(plan: &Plan) -> Durations {
    let mut recorded = Durations::default();
    for (id, test) in &plan.tests {
        if !test.guessed {
            recorded.tests.insert(id.clone(), test.estimate_s);
        }
    }
    recorded
}

struct Measurer<'m> {
    plan: &'m Plan,
    recorded: Durations,
    slow_machines: SlowMachines<'m>,
    journals: &'m [&'m Journal],
}

impl Measurer<'_> {
    fn times_of(&self, journal: &Journal, gpu: &str) -> PartTimes {
        let (slow, usual): (Vec<_>, Vec<_>) =
            stints(journal).partition(|stint| self.slow_machines.contain(stint));
        let measured = verdict::measure_stints(self.plan, &usual, &self.recorded);
        let begin = &journal.begin;
        let mut times = PartTimes {
            part: format!(
                "{} {} {} {}",
                begin.started, begin.run_id, begin.stage, begin.part
            ),
            gpu: gpu.to_owned(),
            tests: all_rounded(measured.tests),
            setup: all_rounded(measured.setup),
            ..PartTimes::default()
        };
        for stint in slow {
            let measured = verdict::measure_stints(self.plan, &[stint], &self.recorded);
            let of_machine = times.on_slow_machines.entry(self.lasting_name(&stint));
            of_machine.or_default().extend(all_rounded(measured.tests));
        }
        times
    }

    /// A name by which to know the machine in later runs. A host name that a machine of the usual
    /// pace has too says nothing, so the machine then counts as new in each run.
    fn lasting_name(&self, slow: &Stint) -> String {
        let machine = slow.machine;
        let mut all_stints = self.journals.iter().flat_map(|journal| stints(journal));
        let is_name_shared = all_stints.any(|other| {
            other.machine.host == machine.host
                && other.attempts().next().is_some()
                && !self.slow_machines.contain(&other)
        });
        if is_name_shared {
            format!("{} in {}", machine.host, machine.run_id)
        } else {
            machine.host.to_owned()
        }
    }
}

fn all_rounded(mut times: BTreeMap<String, f64>) -> BTreeMap<String, f64> {
    for seconds in times.values_mut() {
        *seconds = rounded(*seconds);
    }
    times
}
