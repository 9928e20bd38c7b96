//! The tests of `ci-run run`: a stage that is planned now, or a plan that was made earlier.

use std::path::Path;

use super::assignment::Assignment;
use super::options::{Options, Purpose};
use super::part_choice::PartChoice;
use super::prepare::head_start::HeadStartRequest;
use super::session::hardware::Hardware;
use super::session::stage_session::Session;
use super::source::{ReadyToRun, TestSource};
use crate::error::Result;
use crate::plan::format::Plan;
use crate::plan::select::narrow::Narrowing;
use crate::plan::stage::Parts;
use crate::results::verdict::Scope;

/// A stage, as the source of a run's tests.
pub struct StageTests {
    pub plan: PlanSource,
    /// Run only this part.
    pub part: Option<PartChoice>,
    /// Whether the part may come to run the tests of any other, as in a shared run.
    pub may_run_any_part: bool,
}

/// Where the plan comes from.
pub enum PlanSource {
    /// Collect the stage's tests, and plan them into these parts.
    New { narrowing: Narrowing, parts: Parts },
    /// Check this plan against what the machine collects.
    Given(Box<Plan>),
}

impl TestSource for StageTests {
    fn only_part(&self) -> Result<Option<usize>> {
        self.part.map(PartChoice::unchecked_index).transpose()
    }

    fn check(&self, session: &Session) -> Result<()> {
        let PlanSource::New { narrowing, .. } = &self.plan else {
            return Ok(());
        };
        if self.part.is_some() || session.stage.is_one_of_several_splits() {
            session.agree_on_durations(narrowing)?;
        }
        Ok(())
    }

    fn prepare<'s>(
        &mut self,
        session: &'s Session<'s>,
        options: &Options,
        folder: &Path,
    ) -> Result<ReadyToRun<'s>> {
        // A wrong part is refused before set-up and collection, wherever the number of parts is
        // known by then.
        let early_choice = self
            .known_part_count()
            .map(|count| self.choose_parts(count))
            .transpose()?;
        let hardware = if options.purpose == Purpose::Job && self.part.is_some() {
            session.hardware_for_part()?
        } else {
            session.hardware()?
        };
        let is_plan_recorded =
            matches!(&self.plan, PlanSource::Given(plan) if plan.affected.is_some());
        // A pass in the debugger, or under a profiler, says little about an ordinary run.
        let is_unusual_run = options.terminal.is_some() || session.settings.profiler.is_some();
        if (is_plan_recorded || options.affected.is_some()) && !is_unusual_run {
            session.start_recording()?;
        }
        let request = early_choice.and_then(|chosen| {
            self.head_start_request(session, chosen, options, &hardware, folder)
        });

        let only_part = self.only_part()?.filter(|_| !self.may_run_any_part);
        let (prepared, head_start) = match &mut self.plan {
            PlanSource::New { narrowing, parts } => {
                session.prepare_suites_for_import(narrowing, *parts, only_part)?;
                let (prepared, head_start) =
                    session.prepare_new_plan(narrowing, *parts, request.as_ref())?;
                session.warn_of_new_plan(&prepared.plan, *parts);
                (prepared, head_start)
            }
            PlanSource::Given(plan) => {
                let plan = std::mem::take(&mut **plan);
                let mut chosen = self.choose_parts(plan.partition.parts.len())?;
                session.warn_of_timeouts(&plan, &chosen.parts);
                if self.may_run_any_part {
                    chosen.parts = (0..chosen.part_count).collect();
                }
                let purpose = options.purpose;
                session.prepare_given_plan(plan, &chosen.parts, purpose, request.as_ref())?
            }
        };
        session.check_profiler(&prepared.plan)?;

        let chosen = self.choose_parts(prepared.plan.partition.parts.len())?;
        let assignments = chosen
            .parts
            .iter()
            .map(|&part| Assignment::as_planned(&prepared.plan, part))
            .collect();
        Ok(ReadyToRun {
            head_start,
            prepared,
            hardware,
            assignments,
            scope: chosen.scope,
        })
    }
}

/// The parts that run here.
struct ChosenParts {
    parts: Vec<usize>,
    scope: Scope,
    /// How many parts the plan has.
    part_count: usize,
}

impl StageTests {
    /// `None` under `--parts auto`, where planning decides.
    pub fn known_part_count(&self) -> Option<usize> {
        match &self.plan {
            PlanSource::Given(plan) => Some(plan.partition.parts.len()),
            PlanSource::New {
                parts: Parts::Exactly(count),
                ..
            } => Some(*count),
            PlanSource::New {
                parts: Parts::Within(_) | Parts::PreferablyWithin(_),
                ..
            } => None,
        }
    }

    fn choose_parts(&self, part_count: usize) -> Result<ChosenParts> {
        let Some(choice) = self.part else {
            return Ok(ChosenParts {
                parts: (0..part_count).collect(),
                scope: Scope::Whole,
                part_count,
            });
        };
        let part = choice.index_among(part_count)?;
        Ok(ChosenParts {
            parts: vec![part],
            scope: Scope::Part(part),
            part_count,
        })
    }

    /// Describes the workers to start during collection, before the plan is known.
    fn head_start_request<'r>(
        &self,
        session: &Session,
        chosen: ChosenParts,
        options: &Options,
        hardware: &'r Hardware,
        folder: &'r Path,
    ) -> Option<HeadStartRequest<'r>> {
        // With the terminal only one worker may run at a time, and the user wants to see what it
        // prints as it starts.
        if options.terminal.is_some() {
            return None;
        }
        // The early workers of all parts would load side by side.
        if session.runs_one_part_at_a_time() {
            return None;
        }
        let given = match &self.plan {
            PlanSource::Given(plan) => Some(&**plan),
            PlanSource::New { .. } => None,
        };
        let controller_settings =
            session.controller_settings(&chosen.parts, chosen.scope, given, options);
        let mut parts = chosen.parts;
        if let Some(jobs) = options.jobs {
            parts.truncate(jobs);
        }
        if let Some(plan) = given {
            parts.retain(|&part| plan.has_work(part));
        }
        Some(HeadStartRequest {
            parts,
            part_count: chosen.part_count,
            controller_settings,
            pool: &hardware.pool,
            out: folder,
        })
    }
}
