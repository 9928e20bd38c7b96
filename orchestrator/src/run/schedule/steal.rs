//! Whether a part that is running out of work should take some from another, and which.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::pace::Pace;
use super::state::{Lease, Part, Phase, ServerState, WorkerState};
use super::work::{GroupIx, Job, NeedIx, PartIx, TestIx, Work};

/// A smaller gain is not worth running a test elsewhere than planned.
const WORTHWHILE_S: f64 = 0.05;

pub struct Theft {
    pub victim: PartIx,
    /// Places in the victim's queue.
    pub positions: BTreeSet<usize>,
}

pub struct Scene<'s, 'w> {
    pub work: &'w Work,
    pub parts: &'s [Part<'w>],
    pub pace: &'s Pace,
    pub now: Duration,
}

impl Scene<'_, '_> {
    pub fn theft(&self, thief: PartIx) -> Option<Theft> {
        let part = &self.parts[thief];
        // A live worker asks as it is given its last test, since pytest must know then what follows.
        let last = match (&part.worker, part.queue.jobs().len()) {
            (None, 0) if part.lease != Lease::None || part.phase == Phase::Spare => None,
            (Some(worker), 1) if matches!(worker.state, WorkerState::Idle) => {
                let job = &part.queue.jobs()[0];
                Some(
                    (worker.promised == Some(job.test)
                        && job.round == 0
                        && !self.work.runs_alone(job))
                    .then_some(job.test)?,
                )
            }
            _ => return None,
        };
        if part.troubled || self.blocks_another(thief) {
            return None;
        }
        let others = (0..self.parts.len())
            .filter(|&other| other != thief && !self.parts[other].queue.jobs().is_empty());
        let mut victims: Vec<_> = others
            .map(|victim| (self.time_left(victim), victim))
            .collect();
        victims.sort_by(|a, b| b.0.total_cmp(&a.0));
        victims
            .into_iter()
            .find_map(|(left, victim)| self.best_cut(thief, last, victim, left))
    }

    /// Whether another part could start if this one ended.
    fn blocks_another(&self, thief: PartIx) -> bool {
        self.parts.iter().any(|part| match part.lease {
            Lease::Asked(need) => {
                self.work.needs[need].exclusive
                    || self.work.needs[need].gpus <= self.gpus_for(thief)
            }
            _ => part.phase == Phase::Unstarted,
        })
    }

    /// The GPUs that no other part holds.
    fn gpus_for(&self, thief: PartIx) -> u32 {
        let held = self
            .parts
            .iter()
            .enumerate()
            .map(|(index, part)| match part.lease {
                Lease::Held(need) if index != thief => self.work.needs[need].gpus,
                _ => 0,
            });
        self.work.policy.gpus.saturating_sub(held.sum())
    }

    fn can_meet(&self, thief: PartIx, index: NeedIx) -> bool {
        let need = &self.work.needs[index];
        self.parts[thief].lease == Lease::Held(index)
            || (!need.exclusive && need.locks.is_empty() && need.gpus <= self.gpus_for(thief))
    }

    /// The groups that a part is inside of, and so need not pay for again.
    fn paid(&self, index: PartIx, current: Option<TestIx>) -> BTreeSet<GroupIx> {
        let servers = self.parts[index].servers.iter().zip(&self.work.servers);
        let up = servers
            .filter(|(server, _)| server.state == ServerState::Up)
            .map(|(_, about)| about.group);
        up.chain(
            current
                .into_iter()
                .flat_map(|test| self.work.groups_of(test)),
        )
        .collect()
    }

    fn time_left(&self, index: PartIx) -> f64 {
        let part = &self.parts[index];
        let expect = |job: &Job| self.pace.expect(index, &self.work.tests[job.test]);
        let mut paid = self.paid(index, part.running().map(|running| running.job.test));
        let mut left = part.running().map_or(0.0, |running| {
            // An overdue test is likely to go on in proportion to the time that it has taken.
            let taken = (self.now - running.watch.since).as_secs_f64();
            (expect(&running.job) - taken).max(0.2 * taken)
        });
        for job in part.queue.jobs() {
            left += expect(job) + self.entry_cost(job.test, &mut paid);
        }
        left
    }

    fn entry_cost(&self, test: TestIx, paid: &mut BTreeSet<GroupIx>) -> f64 {
        self.work
            .groups_of(test)
            .filter(|&group| paid.insert(group))
            .map(|group| self.pace.setup(group))
            .sum()
    }

    /// The jobs at the end of the victim's queue that can move, last first: single ones, and ties that have not begun.
    fn movable(&self, victim: PartIx) -> Vec<Vec<(usize, &Job)>> {
        let part = &self.parts[victim];
        // A part that is not mid-test is about to start its first job, and has paid for it.
        let first = usize::from(part.running().is_none());
        let jobs = part.queue.jobs().iter().enumerate().skip(first).rev();
        let mut units: Vec<Vec<(usize, &Job)>> = Vec::new();
        let mut unit_of_tie = BTreeMap::new();
        for (position, job) in jobs.filter(|(_, job)| job.failures == 0 && job.round == 0) {
            let tie = self.work.tests[job.test].tie;
            let unit = tie.map_or(units.len(), |tie| {
                *unit_of_tie.entry(tie).or_insert(units.len())
            });
            match units.get_mut(unit) {
                Some(unit) => unit.push((position, job)),
                None => units.push(vec![(position, job)]),
            }
        }
        units.retain(|unit| {
            self.work.tests[unit[0].1.test]
                .tie
                .is_none_or(|tie| self.work.ties[tie].len() == unit.len())
        });
        units
    }

    /// Those of the movable jobs that the thief could take. All of them suit one worker.
    fn candidates(
        &self,
        thief: PartIx,
        last: Option<TestIx>,
        victim: PartIx,
    ) -> Vec<Vec<(usize, &Job)>> {
        let mut units = self.movable(victim);
        if let Some((last, worker)) = last.zip(self.parts[thief].worker.as_ref()) {
            let may_follow = |job: &Job| {
                let is_known = worker.has_file(self.work.tests[job.test].file);
                is_known && self.work.is_in_order(last, job.test) && !self.work.runs_alone(job)
            };
            units.retain(|unit| unit.iter().all(|(_, job)| may_follow(job)));
        }
        let mut firsts = units.iter().map(|unit| unit[0].1.test);
        let model =
            last.or_else(|| firsts.find(|&test| self.can_meet(thief, self.work.tests[test].need)));
        units.retain(|unit| model.is_some_and(|model| self.work.alike(model, unit[0].1.test)));
        units
    }

    /// Takes jobs from the end of the victim's queue, as many as make the later of the two parts end soonest.
    fn best_cut(
        &self,
        thief: PartIx,
        last: Option<TestIx>,
        victim: PartIx,
        left: f64,
    ) -> Option<Theft> {
        let candidates = self.candidates(thief, last, victim);
        let need = self.work.tests[candidates.first()?[0].1.test].need;
        let keeps_servers =
            self.parts[thief].lease == Lease::Held(need) && !self.parts[thief].tainted;
        let mut thief_paid = if keeps_servers {
            self.paid(thief, last)
        } else {
            BTreeSet::new()
        };
        let victim_paid = self.paid(
            victim,
            self.parts[victim].running().map(|running| running.job.test),
        );
        let mut members = BTreeMap::<GroupIx, usize>::new();
        for job in self.parts[victim].queue.jobs() {
            self.work
                .groups_of(job.test)
                .for_each(|group| *members.entry(group).or_default() += 1);
        }

        let mut thief_end = if last.is_some() {
            self.time_left(thief)
        } else {
            self.pace.worker_start()
        };
        let (mut victim_end, mut best, mut taken, mut kept) =
            (left, left - WORTHWHILE_S, Vec::new(), 0);
        for unit in candidates {
            let seconds: f64 = unit
                .iter()
                .map(|(_, job)| self.pace.expect(victim, &self.work.tests[job.test]))
                .sum();
            // Too long to help; a shorter one before it still may.
            if thief_end + seconds >= best {
                continue;
            }
            thief_end += seconds;
            victim_end -= seconds;
            for (position, job) in unit {
                thief_end += self.entry_cost(job.test, &mut thief_paid);
                for group in self.work.groups_of(job.test) {
                    let members = members
                        .entry(group)
                        .and_modify(|count| *count -= 1)
                        .or_default();
                    if *members == 0 && !victim_paid.contains(&group) {
                        victim_end -= self.pace.setup(group);
                    }
                }
                taken.push(position);
            }
            if thief_end.max(victim_end) < best {
                (best, kept) = (thief_end.max(victim_end), taken.len());
            }
        }
        (kept > 0).then(|| Theft {
            victim,
            positions: taken.into_iter().take(kept).collect(),
        })
    }
}
