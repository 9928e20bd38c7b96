//! Routes each event to its part, starts parts, and gets more tests for the parts that run out.

use super::claims::{ClaimStep, Claims};
use super::events::SharedEvent;
use super::supply::OWN_PART;
use std::time::Duration;

use index_vec::IndexVec;

use super::events::{Effect, Event};
use super::indexes::PartIndex;
use super::part::{PartMachine, PartState, Phase};
use super::supply::Supply;
use super::workload::Workload;
use crate::results::journal::record::{Record, Stop};

/// The state of a run. All times count from the start of the run.
pub struct Scheduler<'w> {
    workload: &'w Workload,
    parts: IndexVec<PartIndex, PartState>,
    supply: Supply<'w>,
    /// Used only by a job of a shared run.
    claims: Claims,
    /// Why the run is stopping, if it is.
    stop: Option<Stop>,
    /// The time of the current step.
    now: Duration,
    /// The effects of the current step so far.
    effects: Vec<(PartIndex, Effect)>,
}

impl<'w> Scheduler<'w> {
    pub fn new(workload: &'w Workload) -> Self {
        let parts = workload.parts.iter().map(|_| PartState::new(workload));
        Self {
            workload,
            parts: parts.collect(),
            supply: Supply::new(workload),
            claims: Claims::default(),
            stop: None,
            now: Duration::ZERO,
            effects: Vec::new(),
        }
    }

    /// Handles one event. The caller must carry out the effects in the order given.
    pub fn step(&mut self, now: Duration, event: Event) -> Vec<(PartIndex, Effect)> {
        self.now = now;
        let stop_before = self.stop;
        match event {
            Event::Tick => self.check_timers(),
            Event::Stop(reason) => self.request_stop(reason),
            Event::Shared(event) => self.on_shared_event(event),
            Event::Part(part, event) => {
                self.machine(part).handle(event);
                self.advance(part);
            }
        }
        if self.stop != stop_before {
            for part in self.parts.indices() {
                self.advance(part);
            }
        }
        self.start_parts();
        self.employ_spares();
        std::mem::take(&mut self.effects)
    }

    /// When to send a `Tick`, if nothing else happens first.
    pub fn wake_at(&self) -> Option<Duration> {
        self.parts
            .iter()
            .filter_map(PartState::wake_at)
            .chain(self.global_deadline())
            .chain(self.claims.wake_at())
            .min()
    }

    pub fn is_done(&self) -> bool {
        self.parts.iter().all(|part| part.phase == Phase::Finished)
    }

    /// The deadline still applies after fail-fast, which waits for workers to exit by themselves.
    fn global_deadline(&self) -> Option<Duration> {
        match self.stop {
            None | Some(Stop::FailFast) => self.workload.policy.global_deadline,
            Some(_) => None,
        }
    }

    fn check_timers(&mut self) {
        let now = self.now;
        let has_come = |time: Duration| time <= now;
        if self.global_deadline().is_some_and(has_come) {
            self.stop = Some(Stop::GlobalTimeout);
            return;
        }
        if self.claims.wake_at().is_some() {
            self.claim_step().check_timer();
        }
        for part in self.parts.indices() {
            if self.parts[part].wake_at().is_some_and(has_come) {
                self.machine(part).check_timers();
                self.advance(part);
            }
        }
    }

    /// The first signal outranks every other reason, and any reason outranks fail-fast.
    fn request_stop(&mut self, reason: Stop) {
        let outranks_current = match self.stop {
            None | Some(Stop::FailFast) => true,
            Some(Stop::Signal(_)) => false,
            Some(_) => matches!(reason, Stop::Signal(_)),
        };
        if outranks_current {
            self.stop = Some(reason);
        }
    }

    /// Starts unstarted parts in order, as far as `--jobs` allows.
    fn start_parts(&mut self) {
        while let Some(unstarted) = self.parts.position(|part| part.phase == Phase::Unstarted) {
            let active_parts = self.parts.iter().filter(|part| part.phase == Phase::Active);
            if active_parts.count() >= self.workload.policy.max_active_parts {
                return;
            }
            self.activate(unstarted);
        }
    }

    fn activate(&mut self, part: PartIndex) {
        self.parts[part].phase = Phase::Active;
        self.advance(part);
    }

    /// Moves an active part on until it has to wait for an event.
    fn advance(&mut self, part: PartIndex) {
        if self.parts[part].phase != Phase::Active {
            return;
        }
        if self.waits_for_store() {
            return;
        }
        self.refill_queue(part);
        self.machine(part).advance();
        if self.parts[part].phase == Phase::Spare && !self.may_need_spares() {
            self.machine(part).finish();
        }
    }

    /// Asks the supply for more tests, if the part is about to run out.
    fn refill_queue(&mut self, part: PartIndex) {
        if self.stop.is_some() || !self.supply.is_running_low(part) {
            return;
        }
        let statuses = self.parts.iter().map(PartState::status).collect();
        let Some(taken) = self.supply.take_over(part, &statuses, self.now) else {
            return;
        };
        let record = Record::TookOver {
            from: self.workload.parts[taken.from].name.clone(),
            count: taken.count,
        };
        let mut machine = self.machine(part);
        machine.record(record);
        machine.give_up_missing_tests();
    }

    fn on_shared_event(&mut self, event: SharedEvent) {
        let phase = self.parts[OWN_PART].phase;
        if phase == Phase::Finished {
            return;
        }
        self.claim_step().handle(event);
        self.machine(OWN_PART).give_up_missing_tests();
        if phase == Phase::Spare && !self.supply.queues[OWN_PART].is_empty() {
            self.parts[OWN_PART].phase = Phase::Active;
        }
        self.advance(OWN_PART);
    }

    /// Whether the part is a job of a shared run, and cannot go on until the store has answered.
    fn waits_for_store(&mut self) -> bool {
        if self.workload.sharing.is_none() {
            return false;
        }
        let has_unrecorded_ends = self.claim_step().hold_back_unclaimed_ends();
        match self.stop {
            None => has_unrecorded_ends || self.claim_step().must_wait(),
            // One of those ends may be the failure that has stopped the run.
            Some(Stop::FailFast) => has_unrecorded_ends,
            Some(_) => false,
        }
    }

    fn claim_step(&mut self) -> ClaimStep<'_, 'w> {
        ClaimStep {
            claims: &mut self.claims,
            workload: self.workload,
            supply: &mut self.supply,
            status: self.parts[OWN_PART].status(),
            now: self.now,
            effects: &mut self.effects,
        }
    }

    fn may_need_spares(&self) -> bool {
        self.stop.is_none()
            && (self.supply.may_have_tests_for_spares() || self.claims.may_find_work())
    }

    /// Activates the spares for which there are tests, and finishes those that are not needed.
    fn employ_spares(&mut self) {
        let mut is_worth_trying = true;
        for part in self.parts.indices() {
            if self.parts[part].phase != Phase::Spare {
                continue;
            }
            if !self.may_need_spares() {
                self.machine(part).finish();
            } else if is_worth_trying && !self.parts[part].must_not_take_over {
                self.refill_queue(part);
                if self.supply.queues[part].is_empty() {
                    // Spares are all alike, so the others would find nothing either.
                    is_worth_trying = false;
                } else {
                    self.activate(part);
                }
            }
        }
    }

    fn machine(&mut self, part: PartIndex) -> PartMachine<'_, 'w> {
        PartMachine {
            workload: self.workload,
            index: part,
            state: &mut self.parts[part],
            queue: &mut self.supply.queues[part],
            estimates: &mut self.supply.estimates,
            now: self.now,
            stop: &mut self.stop,
            effects: &mut self.effects,
        }
    }
}
