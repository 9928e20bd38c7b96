//! Decides what every part does next. It has no clock, files or processes: `step(now, event)` gives effects.

mod advance;
mod again;
mod endings;
pub mod events;
mod memory;
mod pace;
mod profiling;
mod queue;
mod state;
mod steal;
#[cfg(test)]
mod tests;
mod timers;
pub mod work;

use std::time::Duration;

use crate::results::journal::record::{Record, Stop};
use events::{Effect, Event};
use pace::Pace;
use state::{Part, Phase, Turn};
use work::{PartIx, Work};

pub struct Scheduler<'w> {
    work: &'w Work,
    parts: Vec<Part<'w>>,
    pace: Pace,
    stop: Option<Stop>,
    now: Duration,
    effects: Vec<(PartIx, Effect)>,
}

impl<'w> Scheduler<'w> {
    pub fn new(work: &'w Work) -> Self {
        let parts = work
            .parts
            .iter()
            .map(|part| Part::new(work, &part.jobs))
            .collect();
        Self {
            work,
            parts,
            pace: Pace::new(work),
            stop: None,
            now: Duration::ZERO,
            effects: Vec::new(),
        }
    }

    pub fn step(&mut self, now: Duration, event: Event) -> Vec<(PartIx, Effect)> {
        self.now = now;
        let stop_before = self.stop;
        match event {
            Event::Tick
                if self
                    .global_deadline()
                    .is_some_and(|deadline| deadline <= now) =>
            {
                self.stop = Some(Stop::GlobalTimeout);
            }
            Event::Tick => {
                for index in 0..self.parts.len() {
                    if self.parts[index].due().is_some_and(|moment| moment <= now) {
                        self.turn(index).check_timers();
                        self.advance(index);
                    }
                }
            }
            // The first signal outranks every other reason, and any reason outranks fail-fast.
            Event::Stop(stop) => match (self.stop, stop) {
                (Some(Stop::Signal(_)), _) => {}
                (None | Some(Stop::FailFast), _) | (_, Stop::Signal(_)) => self.stop = Some(stop),
                _ => {}
            },
            Event::Part(index, event) => {
                self.turn(index).hear(event);
                self.advance(index);
            }
        }
        if self.stop != stop_before {
            (0..self.parts.len()).for_each(|index| self.advance(index));
        }
        self.start_parts();
        self.employ_spares();
        std::mem::take(&mut self.effects)
    }

    /// When to send a `Tick`, if nothing else happens first.
    pub fn wake_at(&self) -> Option<Duration> {
        self.parts
            .iter()
            .filter_map(Part::due)
            .chain(self.global_deadline())
            .min()
    }

    pub fn is_done(&self) -> bool {
        self.parts.iter().all(|part| part.phase == Phase::Finished)
    }

    fn global_deadline(&self) -> Option<Duration> {
        self.work
            .policy
            .global_deadline
            .filter(|_| matches!(self.stop, None | Some(Stop::FailFast)))
    }

    fn start_parts(&mut self) {
        while let Some(index) = self
            .parts
            .iter()
            .position(|part| part.phase == Phase::Unstarted)
        {
            let active = self
                .parts
                .iter()
                .filter(|part| part.phase == Phase::Active)
                .count();
            if active >= self.work.policy.jobs {
                return;
            }
            self.parts[index].phase = Phase::Active;
            self.advance(index);
        }
    }

    fn advance(&mut self, index: PartIx) {
        if self.parts[index].phase != Phase::Active {
            return;
        }
        if self.work.policy.steal && self.stop.is_none() {
            self.steal_for(index);
        }
        self.turn(index).advance();
        if self.parts[index].phase == Phase::Spare && !self.may_need_spares() {
            self.turn(index).finish();
        }
    }

    /// Only with unequal needs can GPUs come free that their last user does not fill.
    fn may_need_spares(&self) -> bool {
        let Work { policy, needs, .. } = self.work;
        policy.steal
            && self.stop.is_none()
            && policy.jobs >= self.parts.len()
            && needs.iter().any(|need| need.gpus != needs[0].gpus)
            && self.parts.iter().any(|part| !part.queue.jobs().is_empty())
    }

    fn employ_spares(&mut self) {
        let mut worth_trying = true;
        for index in 0..self.parts.len() {
            if self.parts[index].phase != Phase::Spare {
                continue;
            }
            if !self.may_need_spares() {
                self.turn(index).finish();
            } else if worth_trying && !self.parts[index].troubled {
                // Spares are alike: where one finds nothing, so would the rest.
                self.steal_for(index);
                worth_trying = !self.parts[index].queue.jobs().is_empty();
                if worth_trying {
                    self.parts[index].phase = Phase::Active;
                    self.advance(index);
                }
            }
        }
    }

    fn steal_for(&mut self, thief: PartIx) {
        let scene = steal::Scene {
            work: self.work,
            parts: &self.parts,
            pace: &self.pace,
            now: self.now,
        };
        let Some(theft) = scene.theft(thief) else {
            return;
        };
        let jobs = self.parts[theft.victim]
            .queue
            .take(|position, _| theft.positions.contains(&position));
        let took = Record::Took {
            from: self.work.parts[theft.victim].name.clone(),
            count: jobs.len(),
        };
        let queue = &mut self.parts[thief].queue;
        jobs.into_iter()
            .for_each(|job| queue.insert(queue.jobs().len(), job));
        let mut turn = self.turn(thief);
        turn.record(took);
        turn.give_up_missing();
    }

    fn turn(&mut self, index: PartIx) -> Turn<'_, 'w> {
        let Self {
            work,
            parts,
            pace,
            stop,
            now,
            effects,
        } = self;
        Turn {
            work,
            index,
            part: &mut parts[index],
            now: *now,
            stop,
            pace,
            effects,
        }
    }
}
