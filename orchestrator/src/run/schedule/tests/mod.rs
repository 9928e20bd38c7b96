//! The scheduler against a simulated machine on which everything that can go wrong does, by a seed.

mod packing;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::Scheduler;
use super::events::{Departure, Effect, Event, Outcome, PartEvent, ProfileStep};
use super::work::{File, Job, Part, Policy, Server, Suite, Test, TestIx, Work};
use crate::plan::format::{self, Layout, Plan, Planned};
use crate::plan::needs::Need;
use crate::results::journal::Journal;
use crate::results::journal::fault::Severity;
use crate::results::journal::record::{self, Attempt, Begin, Line, Record, Stop};
use crate::results::verdict::{Scope, judge};
use crate::runners::ending::Ending;
use crate::runners::test_id::TestId;

struct Dice(TestRng);

impl Dice {
    fn new(seed: u8, more: u8) -> Self {
        let mut key = [seed; 32];
        key[0] = more;
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &key))
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }

    fn chance(&mut self, percent: usize) -> bool {
        self.below(100) < percent
    }
}

fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

/// Two suites of two files each, two servers, two needs; each part is given as its tests' estimates.
fn work(parts: &[&[f64]]) -> Work {
    let mut work = Work {
        files: (0..4)
            .map(|n| File {
                name: format!("f{n}.py"),
                suite: n / 2,
                group: n,
            })
            .collect(),
        suites: (0..2)
            .map(|n| Suite {
                name: format!("s{n}"),
                unclean_exit: Severity::Error,
                imports_own_files: n == 1,
            })
            .collect(),
        servers: (0..2)
            .map(|n| Server {
                name: format!("v{n}"),
                ready_timeout: secs(20.0),
                group: 4 + n,
            })
            .collect(),
        needs: (1..3)
            .map(|gpus| Need {
                gpus,
                ..Need::default()
            })
            .collect(),
        setup: vec![0.0; 6],
        policy: Policy {
            jobs: parts.len(),
            gpus: 8,
            largest_lease: 8,
            steal: true,
            slow: Some(secs(7.0)),
            import_timeout: Some(secs(50.0)),
            patience: Some(secs(30.0)),
            ..Policy::default()
        },
        ..Work::default()
    };
    for (index, estimates) in parts.iter().enumerate() {
        let first = work.tests.len();
        work.tests
            .extend(estimates.iter().enumerate().map(|(n, &estimate_s)| Test {
                id: TestId::guess(&format!("f.py::t{}", first + n)),
                file: 0,
                class: None,
                tie: None,
                position: None,
                need: 0,
                servers: Vec::new(),
                estimate_s,
                guessed: false,
                timeout: Some(secs(100.0)),
                isolated: false,
                waiver: None,
                profiled: false,
            }));
        let jobs = (first..work.tests.len()).map(Job::new).collect();
        work.parts.push(Part {
            name: format::part_name(index),
            jobs,
        });
    }
    work
}

fn random_work(dice: &mut Dice) -> Work {
    let parts: Vec<Vec<f64>> = (0..1 + dice.below(4))
        .map(|_| (0..dice.below(9)).map(|_| dice.below(9) as f64).collect())
        .collect();
    let mut work = work(&parts.iter().map(Vec::as_slice).collect::<Vec<_>>());
    for test in &mut work.tests {
        test.file = if dice.chance(80) {
            dice.below(2)
        } else {
            dice.below(4)
        };
        (test.need, test.isolated) = (usize::from(dice.chance(10)), dice.chance(8));
        test.servers = (0..2).filter(|_| dice.chance(25)).collect();
        test.profiled = test.servers.contains(&0);
    }
    for test in &mut work.tests {
        test.position = dice.chance(90).then(|| dice.below(30) as u32);
    }
    // Some neighbours in a part are tied, and so have one place in the order and require the same.
    for part in 0..work.parts.len() {
        let tied: Vec<_> = work.parts[part]
            .jobs
            .iter()
            .skip(dice.below(4))
            .take(3)
            .map(|job| job.test)
            .collect();
        if tied.len() > 1 && dice.chance(40) {
            for &test in &tied {
                let first = &work.tests[tied[0]];
                let id = work.tests[test].id.clone();
                work.tests[test] = Test {
                    id,
                    tie: Some(work.ties.len()),
                    servers: first.servers.clone(),
                    waiver: first.waiver.clone(),
                    ..*first
                };
            }
            work.ties.push(tied);
        }
    }
    let policy = &mut work.policy;
    (policy.jobs, policy.fail_fast, policy.retries) =
        (1 + dice.below(4), dice.chance(15), dice.below(3) as u32);
    policy.retry_delay = secs(dice.below(3) as f64);
    policy.awaits_memory = dice.chance(50);
    policy.global_deadline = dice.chance(10).then(|| secs(dice.below(60) as f64));
    work
}

#[derive(Default)]
struct SimulatedPart {
    lease: Option<usize>,
    /// Since when it waits for that lease.
    waiting: Option<Duration>,
    /// Whether each live server is ready.
    servers: BTreeMap<usize, bool>,
    worker: Option<SimulatedWorker>,
    /// The test for which profilers are on.
    profiled: Option<TestIx>,
    lines: Vec<Line>,
}

#[derive(Default)]
struct SimulatedWorker {
    files: BTreeSet<usize>,
    has_run: Vec<TestIx>,
    promised: Option<Option<TestIx>>,
    dying: bool,
}

/// Carries out effects, and asserts that each is one that a real machine could carry out.
struct Simulation<'w> {
    work: &'w Work,
    dice: Dice,
    /// The chance of each mishap, in percent.
    bad_luck: usize,
    /// How long tests really take, where not as estimated.
    real: BTreeMap<TestIx, f64>,
    now: Duration,
    pending: Vec<(Duration, Event)>,
    parts: Vec<SimulatedPart>,
    passed: BTreeSet<TestIx>,
    starts: BTreeMap<TestIx, Vec<usize>>,
}

impl<'w> Simulation<'w> {
    fn new(work: &'w Work, dice: Dice, bad_luck: usize) -> Self {
        let parts = work
            .parts
            .iter()
            .map(|_| SimulatedPart::default())
            .collect();
        let (real, now, passed, starts) = Default::default();
        Self {
            work,
            dice,
            bad_luck,
            real,
            now,
            pending: vec![(now, Event::Tick)],
            parts,
            passed,
            starts,
        }
    }

    fn run(mut self) -> Self {
        let mut scheduler = Scheduler::new(self.work);
        for _ in 0..10_000 {
            if scheduler.is_done() {
                return self;
            }
            let first = (0..self.pending.len()).min_by_key(|&index| self.pending[index].0);
            let (at, event) = match (first, scheduler.wake_at()) {
                (Some(first), wake) if wake.is_none_or(|wake| self.pending[first].0 <= wake) => {
                    self.pending.remove(first)
                }
                (_, wake) => (wake.expect("the scheduler waits for nothing"), Event::Tick),
            };
            self.now = self.now.max(at);
            self.observe(&event);
            for (part, effect) in scheduler.step(self.now, event) {
                self.perform(part, effect);
            }
            self.grant();
        }
        panic!("the run does not end");
    }

    /// Serves the waiting parts that fit, oldest first.
    fn grant(&mut self) {
        let (work, mut waiting) = (self.work, Vec::from_iter(0..self.parts.len()));
        let gpus = |part: &SimulatedPart| part.lease.map_or(0, |need| work.needs[need].gpus);
        waiting.retain(|&part| self.parts[part].waiting.is_some());
        waiting.sort_by_key(|&part| self.parts[part].waiting);
        for part in waiting {
            let held: u32 = self
                .parts
                .iter()
                .filter(|part| part.waiting.is_none())
                .map(gpus)
                .sum();
            if held + gpus(&self.parts[part]) <= work.policy.gpus {
                self.parts[part].waiting = None;
                let refused = self.mishap() && self.mishap();
                self.later(
                    0.0,
                    part,
                    if refused {
                        PartEvent::Refused("stuck".into())
                    } else {
                        PartEvent::Granted
                    },
                );
            }
        }
    }

    fn mishap(&mut self) -> bool {
        self.dice.chance(self.bad_luck)
    }

    fn later(&mut self, seconds: f64, part: usize, event: PartEvent) {
        self.pending
            .push((self.now + secs(seconds), Event::Part(part, event)));
    }

    fn forget(&mut self, part: usize, stale: impl Fn(&PartEvent) -> bool) {
        self.pending.retain(|(_, event)| !matches!(event, Event::Part(index, event) if *index == part && stale(event)));
    }

    fn depart(&mut self, seconds: f64, part: usize, clean: bool) {
        let departure = Departure {
            clean,
            how: "ended".into(),
            output: None,
            retryable: true,
        };
        self.later(seconds, part, PartEvent::WorkerGone(departure));
    }

    fn observe(&mut self, event: &Event) {
        let Event::Part(part, event) = event else {
            return;
        };
        let state = &mut self.parts[*part];
        match event {
            PartEvent::ServerReady(server) => drop(state.servers.insert(*server, true)),
            PartEvent::ServerDied(server, _) => drop(state.servers.insert(*server, false)),
            PartEvent::ServerGone { server, .. } => drop(state.servers.remove(server)),
            PartEvent::WorkerGone(_) => state.worker = None,
            PartEvent::Refused(_) => state.lease = None,
            _ => {}
        }
    }

    fn perform(&mut self, part: usize, effect: Effect) {
        let port_lingered =
            matches!(effect, Effect::StartServer(_)) && self.bad_luck > 0 && self.dice.chance(50);
        let state = &mut self.parts[part];
        match effect {
            Effect::AwaitMemory(need) => {
                assert_eq!(state.lease, Some(need));
                let is_back = !self.mishap();
                self.later(0.3, part, PartEvent::MemoryChecked { is_back });
            }
            Effect::Acquire(need) => {
                assert_eq!(state.lease.replace(need), None);
                state.waiting = Some(self.now);
            }
            Effect::Release => {
                assert!(
                    state.worker.is_none() && state.servers.is_empty(),
                    "GPUs are handed on while in use"
                );
                assert!(state.lease.take().is_some());
                state.waiting = None;
                self.forget(part, |event| {
                    matches!(
                        event,
                        PartEvent::Granted
                            | PartEvent::Refused(_)
                            | PartEvent::MemoryChecked { .. }
                    )
                });
            }
            Effect::StartServer(server) => {
                assert!(state.lease.is_some() && state.servers.insert(server, false).is_none());
                if !self.mishap() {
                    self.later(1.0, part, PartEvent::ServerReady(server));
                }
                if self.mishap() {
                    let life = 1.5 + self.dice.below(9) as f64;
                    self.later(life, part, PartEvent::ServerDied(server, "died".into()));
                    self.later(
                        life + 0.2,
                        part,
                        PartEvent::ServerGone {
                            server,
                            log: None,
                            port_lingered,
                        },
                    );
                }
            }
            Effect::StopServer(server) => {
                assert!(state.servers.insert(server, false).is_some());
                self.forget(part, |event| match event {
                    PartEvent::ServerReady(one) | PartEvent::ServerDied(one, _) => *one == server,
                    PartEvent::ServerGone { server: one, .. } => *one == server,
                    _ => false,
                });
                self.later(
                    0.1,
                    part,
                    PartEvent::ServerGone {
                        server,
                        log: None,
                        port_lingered,
                    },
                );
            }
            Effect::StartWorker { suite, files, .. } => {
                let all =
                    (0..self.work.files.len()).filter(|&file| self.work.files[file].suite == suite);
                let files = files.unwrap_or_else(|| all.collect());
                assert!(
                    state.lease.is_some()
                        && state.worker.replace(SimulatedWorker::default()).is_none()
                );
                self.load(part, files, 0.5);
            }
            Effect::Run { test, next } => self.run_test(part, test, next),
            Effect::Profile(step) => {
                let next = if let ProfileStep::Start(test) = step {
                    Some(test)
                } else {
                    None
                };
                let was_on = std::mem::replace(&mut state.profiled, next).is_some();
                if step == ProfileStep::Abandon {
                    return self
                        .forget(part, |event| matches!(event, PartEvent::ProfilersAnswered));
                }
                assert_eq!(was_on, step == ProfileStep::Stop);
                // Longer than any timeout, at times.
                let seconds = if self.mishap() { 200.0 } else { 0.5 };
                self.later(seconds, part, PartEvent::ProfilersAnswered);
            }
            Effect::FinishWorker if self.dice.chance(self.bad_luck) => {}
            Effect::FinishWorker => {
                let clean = !self.mishap();
                self.depart(0.1, part, clean);
            }
            Effect::KillWorker { .. } => {
                if !std::mem::replace(&mut state.worker.as_mut().unwrap().dying, true) {
                    self.forget(part, |event| {
                        matches!(
                            event,
                            PartEvent::WorkerGone(_)
                                | PartEvent::Loaded { .. }
                                | PartEvent::TestEnded(_)
                        )
                    });
                    self.depart(0.1, part, false);
                }
            }
            Effect::Record(record) => state.lines.push(Line {
                at: self.now.as_secs_f64(),
                record,
            }),
            Effect::Notice(_) => {}
        }
    }

    fn load(&mut self, part: usize, files: Vec<usize>, seconds: f64) {
        let work = self.work;
        self.parts[part]
            .worker
            .as_mut()
            .unwrap()
            .files
            .extend(&files);
        if self.dice.chance(50) {
            self.later(
                0.0,
                part,
                PartEvent::Importing(Some(work.files[files[0]].name.clone())),
            );
        }
        if self.mishap() {
            return if self.dice.chance(80) {
                self.depart(seconds, part, false)
            };
        }
        let vanished = (0..work.tests.len()).filter(|&test| files.contains(&work.tests[test].file));
        let vanished = vanished.filter(|_| self.mishap() && self.mishap());
        let missing = vanished
            .map(|test| {
                (
                    test,
                    Attempt::new(&work.tests[test].id, Ending::NotRun, None),
                )
            })
            .collect();
        self.later(
            seconds,
            part,
            PartEvent::Loaded {
                took: secs(seconds),
                missing,
            },
        );
    }

    fn run_test(&mut self, part: usize, test: TestIx, next: Option<TestIx>) {
        let (about, state) = (&self.work.tests[test], &mut self.parts[part]);
        let (worker, starts) = (
            state.worker.as_mut().unwrap(),
            self.starts.entry(test).or_default(),
        );
        assert_eq!(state.lease, Some(about.need));
        assert_eq!(state.profiled, about.profiled.then_some(test));
        assert!(
            about.servers.iter().all(|server| state.servers[server]),
            "a server is not up"
        );
        assert!(
            [test]
                .into_iter()
                .chain(next)
                .all(|test| worker.files.contains(&self.work.tests[test].file))
        );
        assert!(
            worker
                .promised
                .is_none_or(|promised| promised == Some(test)),
            "nextitem was wrong"
        );
        if about.isolated || about.tie.is_none() && !starts.is_empty() {
            let mut others = worker.has_run.iter().copied().chain(next);
            assert!(
                others.all(|other| self.work.are_tied(test, other)),
                "it shares its process"
            );
        }
        assert!(
            worker
                .has_run
                .last()
                .is_none_or(|&last| self.work.is_in_order(last, test)),
            "it goes back in the order"
        );
        if self.bad_luck == 0 {
            let before = self
                .work
                .tied_tests(test)
                .into_iter()
                .take_while(|&other| other != test);
            assert!(
                before
                    .into_iter()
                    .all(|other| worker.has_run.contains(&other)),
                "its tie is broken"
            );
        }
        worker.has_run.push(test);
        worker.promised = Some(next);
        starts.push(part);

        let duration_s = self.real.get(&test).copied().unwrap_or(about.estimate_s);
        if self.mishap() {
            return if self.dice.chance(60) {
                self.depart(duration_s, part, true)
            };
        }
        let ending = if self.mishap() {
            Ending::Failed
        } else {
            Ending::Passed
        };
        self.passed
            .extend((ending == Ending::Passed).then_some(test));
        let attempt = Attempt {
            duration_s,
            ..Attempt::new(&about.id, ending, None)
        };
        let outcome = Outcome {
            server_is_dying: false,
            attempt,
            spent: self.mishap(),
            retryable: !self.mishap(),
        };
        self.later(duration_s, part, PartEvent::TestEnded(outcome));
    }

    /// The exit code, and each row's id and outcome.
    fn verdict(&self) -> (u8, Vec<(String, String)>) {
        let ids = |part: &Part| {
            part.jobs
                .iter()
                .map(|job| self.work.tests[job.test].id.to_string())
                .collect()
        };
        let parts = self
            .work
            .parts
            .iter()
            .enumerate()
            .map(|(index, part)| format::Part::new(index, 0.0, ids(part)));
        let tests = self
            .work
            .tests
            .iter()
            .map(|test| (test.id.to_string(), Planned::default()))
            .collect();
        let plan = Plan {
            layout: Layout::new(parts.collect(), 0.0, None),
            tests,
            ..Plan::default()
        };
        let journals = self
            .parts
            .iter()
            .zip(&self.work.parts)
            .map(|(state, part)| Journal {
                begin: Begin {
                    version: record::VERSION,
                    plan_id: plan.layout.id.clone(),
                    part: part.name.clone(),
                    ..Begin::default()
                },
                folder: part.name.clone().into(),
                lines: state.lines.clone(),
            });
        let report = judge(&plan, &journals.collect::<Vec<_>>(), Scope::Whole);
        (
            report.exit_code(),
            report
                .tests
                .iter()
                .map(|row| (row.id.to_string(), format!("{:?}", row.outcome)))
                .collect(),
        )
    }
}

#[test]
fn every_test_gets_one_true_outcome_whatever_goes_wrong() {
    let mut exits = BTreeSet::new();
    for (seed, more) in (0..=255).flat_map(|seed| (0..8).map(move |more| (seed, more))) {
        let mut dice = Dice::new(seed, more);
        let work = random_work(&mut dice);
        let cancel = dice
            .chance(15)
            .then(|| (secs(dice.below(30) as f64), Event::Stop(Stop::Signal(15))));
        let undisturbed = more == 0 && cancel.is_none() && work.policy.global_deadline.is_none();
        let mut simulation =
            Simulation::new(&work, dice, [0, 2, 5, 5, 10, 10, 20, 40][more as usize]);
        simulation.pending.extend(cancel);
        let simulation = simulation.run();

        let (exit, rows) = simulation.verdict();
        let outcomes: BTreeMap<_, _> = rows.iter().cloned().collect();
        assert_eq!(
            (rows.len(), outcomes.len()),
            (work.tests.len(), work.tests.len()),
            "seed {seed} {more}"
        );
        for (index, test) in work.tests.iter().enumerate() {
            let green = ["Passed", "Flaky"].contains(&outcomes[test.id.as_str()].as_str());
            assert!(
                !green || simulation.passed.contains(&index),
                "seed {seed} {more}: {} never passed",
                test.id
            );
            assert!(
                green || exit != 0,
                "seed {seed} {more}: green although {} is not",
                test.id
            );
        }
        for parts in simulation.starts.values() {
            assert!(
                parts.len() as u32 <= 1 + work.policy.retries
                    && parts.iter().all(|part| *part == parts[0])
            );
        }
        for part in &simulation.parts {
            assert!(
                part.worker.is_none() && part.servers.is_empty() && part.lease.is_none(),
                "something is left"
            );
            assert!(matches!(
                part.lines.last().unwrap().record,
                Record::Finish { .. }
            ));
        }
        assert!(
            !undisturbed || exit == 0,
            "seed {seed} {more}: red with nothing wrong"
        );
        exits.insert(exit);
    }
    assert_eq!(
        exits,
        BTreeSet::from([0, 1, 3, 143]),
        "the seeds no longer reach every verdict"
    );
}

fn parts_that_ran(work: &Work, real: &[(TestIx, f64)]) -> Vec<usize> {
    let simulation = Simulation {
        real: real.iter().copied().collect(),
        ..Simulation::new(work, Dice::new(0, 0), 0)
    };
    simulation.run().starts.into_values().flatten().collect()
}

#[test]
fn a_part_that_ends_early_takes_the_end_of_anothers_queue() {
    let mut work = work(&[&[40.0], &[10.0; 4]]);
    assert_eq!(parts_that_ran(&work, &[]), [0, 1, 1, 1, 1]);
    assert_eq!(parts_that_ran(&work, &[(0, 1.0)]), [0, 1, 1, 0, 0]);
    work.policy.steal = false;
    assert_eq!(parts_that_ran(&work, &[(0, 1.0)]), [0, 1, 1, 1, 1]);
}

#[test]
fn nothing_is_taken_when_its_set_up_or_gpus_cost_more_than_it_saves() {
    let mut costly = work(&[&[40.0], &[10.0; 4]]);
    costly.tests[1..].iter_mut().for_each(|test| test.file = 1);
    costly.setup[1] = 35.0;
    assert_eq!(parts_that_ran(&costly, &[(0, 1.0)]), [0, 1, 1, 1, 1]);

    let mut large = work(&[&[40.0], &[10.0; 4]]);
    large.tests[1..].iter_mut().for_each(|test| test.need = 1);
    large.policy.gpus = 3;
    large.policy.largest_lease = 3;
    assert_eq!(parts_that_ran(&large, &[(0, 1.0)]), [0, 1, 1, 1, 1]);
    large.policy.gpus = 4;
    large.policy.largest_lease = 4;
    assert_eq!(parts_that_ran(&large, &[(0, 1.0)]), [0, 1, 1, 0, 0]);
}

#[test]
fn a_server_lives_from_its_first_test_to_its_last() {
    let mut work = work(&[&[1.0; 5]]);
    [1, 3]
        .into_iter()
        .for_each(|test| work.tests[test].servers = vec![0]);
    let lines = Simulation::new(&work, Dice::new(0, 0), 0)
        .run()
        .parts
        .remove(0)
        .lines;
    let story = lines.iter().filter_map(|line| match &line.record {
        Record::Start { test } => test.strip_prefix("f.py::"),
        Record::ServerReady { .. } => Some("up"),
        Record::ServerGone { .. } => Some("down"),
        _ => None,
    });
    assert_eq!(
        story.collect::<Vec<_>>(),
        ["t0", "up", "t1", "t2", "t3", "down", "t4"]
    );
}
