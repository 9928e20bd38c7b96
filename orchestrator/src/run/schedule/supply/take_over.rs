//! Decides whether a part that is running out of tests should take over some of another's.
//!
//! This is work stealing. The *thief* takes tests from the end of the queue of a *victim*, trying
//! first the part that would finish last. It takes as many as make the later of the two finish
//! soonest, counting the set-up that the thief has to repeat and the set-up that the victim saves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use index_vec::IndexVec;

use super::estimates::Estimates;
use super::movable::{Unit, movable_units};
use super::queue::TestQueue;
use crate::run::schedule::indexes::{GroupIndex, NeedIndex, PartIndex, TestIndex};
use crate::run::schedule::status::{Activity, LeaseState, PartStatus};
use crate::run::schedule::workload::{WorkerFiles, Workload};

/// A smaller gain is not worth running a test in another part than planned.
const MIN_GAIN_S: f64 = 0.05;
/// In a shared run, the seconds that a take-over must gain for each second of set-up that it
/// repeats. A job that takes nothing frees its machine, whereas the GPUs of a part would only idle.
const GAIN_PER_REPEATED_SETUP: f64 = 0.5;
/// An overdue test is expected to go on for this share of the time that it has taken so far.
const OVERDUE_SHARE: f64 = 0.2;

/// A read-only view of the run, in which to look for a take-over.
pub struct TakeOverSearch<'s, 'w> {
    pub workload: &'w Workload,
    pub queues: &'s IndexVec<PartIndex, TestQueue<'w>>,
    pub statuses: &'s IndexVec<PartIndex, PartStatus<'s>>,
    pub estimates: &'s Estimates,
    pub now: Duration,
}

/// The tests to take over.
pub struct Choice {
    pub victim: PartIndex,
    /// Positions in the victim's queue.
    pub positions: BTreeSet<usize>,
}

struct Thief<'s> {
    part: PartIndex,
    /// `None` if the thief has to start a worker for the tests that it takes.
    worker: Option<LiveWorker<'s>>,
}

/// A thief's worker, which is about to run the last test in its queue.
#[derive(Clone, Copy)]
struct LiveWorker<'s> {
    last_test: TestIndex,
    files: &'s WorkerFiles,
}

struct Victim {
    part: PartIndex,
    time_left_s: f64,
}

/// When the thief and the victim would finish, after the moves considered so far.
struct Forecast {
    thief_end_s: f64,
    victim_end_s: f64,
    /// The set-up that the thief does, and that the victim does not save.
    repeated_setup_s: f64,
    /// The groups that the thief has set up, or would have by then.
    thief_groups: BTreeSet<GroupIndex>,
    /// The groups that the victim has already set up, and so cannot save.
    victim_groups: BTreeSet<GroupIndex>,
    /// How many tests of each group remain in the victim's queue.
    victim_group_sizes: BTreeMap<GroupIndex, usize>,
}

impl<'s> TakeOverSearch<'s, '_> {
    pub fn choose_for(&self, part: PartIndex) -> Option<Choice> {
        let thief = self.as_thief(part)?;
        if self.statuses[part].must_not_take_over || self.blocks_another_part(part) {
            return None;
        }
        for victim in self.victims_slowest_first(part) {
            let choice = self.best_choice(&thief, &victim);
            if choice.is_some() || self.should_restart_for(&thief, &victim) {
                return choice;
            }
        }
        None
    }

    /// Whether a job of a shared run should let its worker end, because a new one could help this
    /// victim. Helping one that finishes sooner would repeat set-up and leave the run as long.
    fn should_restart_for(&self, thief: &Thief, victim: &Victim) -> bool {
        let restarted = Thief {
            part: thief.part,
            worker: None,
        };
        self.workload.sharing.is_some()
            && thief.worker.is_some()
            && self.best_choice(&restarted, victim).is_some()
    }

    /// Returns `None` unless the part is at one of the points at which it can take on more tests.
    fn as_thief(&self, part: PartIndex) -> Option<Thief<'s>> {
        let status = &self.statuses[part];
        let queue = &self.queues[part];
        let worker = match status.activity {
            Activity::Spare if queue.is_empty() => None,
            Activity::BetweenWorkers if queue.is_empty() && status.lease != LeaseState::None => {
                None
            }
            // A live worker cannot wait until its queue is empty: when pytest is given a test, it
            // must be told which test follows.
            Activity::WorkerIdle {
                announced_next,
                files,
            } if queue.len() == 1 => {
                let last = queue.front()?;
                let can_be_followed = last.round == 0 && !self.workload.runs_alone(last);
                if announced_next != Some(last.test) || !can_be_followed {
                    return None;
                }
                Some(LiveWorker {
                    last_test: last.test,
                    files,
                })
            }
            _ => return None,
        };
        Some(Thief { part, worker })
    }

    /// Whether another part could start if the thief finished instead.
    fn blocks_another_part(&self, thief: PartIndex) -> bool {
        self.statuses.iter().any(|status| match status.lease {
            LeaseState::Requested(need) => {
                let need = &self.workload.needs[need];
                need.exclusive || need.gpus <= self.gpus_available_to(thief)
            }
            _ => matches!(status.activity, Activity::Unstarted),
        })
    }

    /// The number of GPUs that no other part holds.
    fn gpus_available_to(&self, thief: PartIndex) -> u32 {
        let mut held_by_others = 0;
        for (part, status) in self.statuses.iter_enumerated() {
            if let LeaseState::Held(need) = status.lease
                && part != thief
            {
                held_by_others += self.workload.needs[need].gpus;
            }
        }
        self.workload.policy.gpus.saturating_sub(held_by_others)
    }

    /// Whether the thief has a lease for the need, or can expect to get one without waiting.
    fn can_meet_need(&self, thief: PartIndex, need: NeedIndex) -> bool {
        if self.statuses[thief].lease == LeaseState::Held(need) {
            return true;
        }
        let need = &self.workload.needs[need];
        !need.exclusive && need.locks.is_empty() && need.gpus <= self.gpus_available_to(thief)
    }

    fn victims_slowest_first(&self, thief: PartIndex) -> Vec<Victim> {
        let mut victims = Vec::new();
        for (part, queue) in self.queues.iter_enumerated() {
            if part != thief && !queue.is_empty() {
                let time_left_s = self.time_left_s(part);
                victims.push(Victim { part, time_left_s });
            }
        }
        victims.sort_by(|a, b| b.time_left_s.total_cmp(&a.time_left_s));
        victims
    }

    /// The seconds that a part needs for its running test and its queue, with their set-up.
    fn time_left_s(&self, part: PartIndex) -> f64 {
        let status = &self.statuses[part];
        let mut seconds = 0.0;
        if let Activity::Running { test, since } = status.activity {
            let elapsed_s = (self.now - since).as_secs_f64();
            let expected_s = self.test_s(part, test) + self.setup_within_s(part, test);
            seconds = (expected_s - elapsed_s).max(OVERDUE_SHARE * elapsed_s);
        }
        let mut groups = self.groups_set_up(part, status.running_test());
        for queued in self.queues[part].iter() {
            seconds += self.test_s(part, queued.test);
            seconds += self.add_setup(part, queued.test, &mut groups);
        }
        seconds
    }

    /// The set-up that happens while the test runs, as it is the first of its file or class. Only a
    /// shared run can tell that, since its tests are numbered in the plan's order.
    fn setup_within_s(&self, part: PartIndex, test: TestIndex) -> f64 {
        if self.workload.sharing.is_none() || test.index() == 0 {
            return 0.0;
        }
        let mut groups = self.groups_set_up(part, Some(test - 1));
        self.add_setup(part, test, &mut groups)
    }

    fn test_s(&self, part: PartIndex, test: TestIndex) -> f64 {
        self.estimates.test_s(part, &self.workload.tests[test])
    }

    fn unit_s(&self, part: PartIndex, unit: &Unit) -> f64 {
        unit.members
            .iter()
            .map(|member| self.test_s(part, member.test))
            .sum()
    }

    /// The groups that a part need not set up again: its live servers, and its current test's.
    fn groups_set_up(&self, part: PartIndex, current: Option<TestIndex>) -> BTreeSet<GroupIndex> {
        let mut groups = BTreeSet::new();
        for &server in &self.statuses[part].servers_up {
            groups.insert(self.workload.servers[server].group);
        }
        if let Some(test) = current {
            groups.extend(self.workload.groups_of(test));
        }
        groups
    }

    /// Adds the test's groups to the set, and returns the set-up time of those that are new to it.
    fn add_setup(
        &self,
        part: PartIndex,
        test: TestIndex,
        groups: &mut BTreeSet<GroupIndex>,
    ) -> f64 {
        let mut seconds = 0.0;
        for group in self.workload.groups_of(test) {
            if groups.insert(group) {
                seconds += self.estimates.setup_s(part, group);
            }
        }
        seconds
    }

    /// The movable units that this thief could run, last first. All have the same suite and need.
    fn candidates(&self, thief: &Thief, victim: PartIndex) -> Vec<Unit> {
        let workload = self.workload;
        let mut units = movable_units(&self.queues[victim], &self.statuses[victim]);
        let model_test = if let Some(worker) = thief.worker {
            units.retain(|unit| self.fits_worker(unit, worker));
            Some(worker.last_test)
        } else {
            let mut tests = units.iter().map(Unit::any_test);
            tests.find(|&test| self.can_meet_need(thief.part, workload.tests[test].need))
        };
        let Some(model_test) = model_test else {
            return Vec::new();
        };
        units.retain(|unit| workload.have_same_suite_and_need(model_test, unit.any_test()));
        units
    }

    fn fits_worker(&self, unit: &Unit, worker: LiveWorker) -> bool {
        unit.members.iter().all(|member| {
            let test = &self.workload.tests[member.test];
            worker.files.contains(test.file)
                && self.workload.is_in_order(worker.last_test, member.test)
                && !self
                    .workload
                    .worker_per_separates(worker.last_test, member.test)
                && !test.isolated
        })
    }

    /// Chooses the tests whose move makes the later of the two parts finish soonest.
    fn best_choice(&self, thief: &Thief, victim: &Victim) -> Option<Choice> {
        let candidates = self.candidates(thief, victim.part);
        let need = self.workload.tests[candidates.first()?.any_test()].need;
        let mut forecast = self.forecast_without_moves(thief, victim, need);
        // Separate machines differ in speed. On one machine, the victim's times say more about the
        // victim's tests than the thief's do.
        let paced_by = match self.workload.sharing {
            Some(_) => thief.part,
            None => victim.part,
        };

        let mut moved_positions = Vec::new();
        let mut best_end_s = victim.time_left_s - MIN_GAIN_S;
        let mut best_count = 0;
        for unit in candidates {
            let unit_s = self.unit_s(paced_by, &unit);
            // This unit is too long to help, but a shorter one earlier in the queue still may.
            if forecast.thief_end_s + unit_s >= best_end_s {
                continue;
            }
            forecast.thief_end_s += unit_s;
            forecast.victim_end_s -= self.unit_s(victim.part, &unit);
            for member in unit.members {
                self.move_setup(member.test, thief, victim, &mut forecast);
                moved_positions.push(member.position);
            }
            // A move that gains nothing yet stays in the forecast: further tests may repay its
            // set-up.
            let mut end_s = forecast.thief_end_s.max(forecast.victim_end_s);
            if self.workload.sharing.is_some() {
                end_s += GAIN_PER_REPEATED_SETUP * forecast.repeated_setup_s.max(0.0);
            }
            if end_s < best_end_s {
                best_end_s = end_s;
                best_count = moved_positions.len();
            }
        }

        if best_count == 0 {
            return None;
        }
        Some(Choice {
            victim: victim.part,
            positions: moved_positions.into_iter().take(best_count).collect(),
        })
    }

    /// `need` is the need of the tests that may move.
    fn forecast_without_moves(&self, thief: &Thief, victim: &Victim, need: NeedIndex) -> Forecast {
        let worker_start_s = match thief.worker {
            Some(_) => 0.0,
            None => self.estimates.worker_start_s(),
        };
        let thief_status = &self.statuses[thief.part];
        let keeps_servers =
            thief_status.lease == LeaseState::Held(need) && !thief_status.servers_need_restart;
        let thief_groups = if keeps_servers {
            self.groups_set_up(thief.part, thief.worker.map(|worker| worker.last_test))
        } else {
            BTreeSet::new()
        };

        let mut victim_group_sizes = BTreeMap::new();
        for queued in self.queues[victim.part].iter() {
            for group in self.workload.groups_of(queued.test) {
                *victim_group_sizes.entry(group).or_default() += 1;
            }
        }
        let victim_test = self.statuses[victim.part].running_test();
        Forecast {
            thief_end_s: worker_start_s + self.time_left_s(thief.part),
            victim_end_s: victim.time_left_s,
            repeated_setup_s: 0.0,
            thief_groups,
            victim_groups: self.groups_set_up(victim.part, victim_test),
            victim_group_sizes,
        }
    }

    /// Charges the thief for the test's set-up. The victim saves the set-up of each group that it
    /// has not set up yet, and of which it has no test left.
    fn move_setup(&self, test: TestIndex, thief: &Thief, victim: &Victim, forecast: &mut Forecast) {
        let added_s = self.add_setup(thief.part, test, &mut forecast.thief_groups);
        forecast.thief_end_s += added_s;
        forecast.repeated_setup_s += added_s;
        for group in self.workload.groups_of(test) {
            let tests_left = forecast.victim_group_sizes.entry(group).or_default();
            *tests_left -= 1;
            if *tests_left == 0 && !forecast.victim_groups.contains(&group) {
                forecast.victim_end_s -= self.estimates.setup_s(victim.part, group);
                forecast.repeated_setup_s -= self.estimates.setup_s(thief.part, group);
            }
        }
    }
}
