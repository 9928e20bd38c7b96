//! What a seed decides before its run begins: the plan, the jobs, and what happens to each job.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::super::workloads::{TWO_GPUS, seconds, tie, workload_of};
use crate::plan::format::Plan;
use crate::plan::requirement::Requirement;
use crate::results::shared::published::PublishedPlan;
use crate::results::shared::rules::units::Units;
use crate::results::verdict::samples;
use crate::run::schedule::indexes::TestIndex;
use crate::run::schedule::workload::Workload;

pub const CLAIM_TIMEOUT: Duration = Duration::from_secs(30);
/// The skew of a clock that nobody has set. Jobs may then be taken for dead, and no worse.
pub const WILD_SKEW_S: f64 = 300.0;
const MAX_USUAL_SKEW_S: f64 = 2.0;
/// Jobs start, and things happen to them, within about this time.
const SPAN_S: f64 = 20.0;

pub fn chance(random: &mut Rng, percent: u32) -> bool {
    random.u32(..100) < percent
}

pub fn time_below(random: &mut Rng, limit_s: f64) -> Duration {
    seconds(random.f64() * limit_s)
}

#[derive(Clone, Debug)]
pub enum Mishap {
    Killed(Duration),
    Terminated(Duration),
    Paused(Range<Duration>),
    /// From this time on, the job's requests fail for good.
    CutOff(Duration),
    /// The machine fails every test.
    Sick,
    /// The machine refuses the lease for two GPUs.
    DeadGpu,
    /// The job's workers crash after their last test, which is a fault of no one test.
    UncleanExit,
}

/// The default is a healthy job on a reliable connection, in which every test passes.
#[derive(Clone, Debug, Default)]
pub struct JobScript {
    pub part: usize,
    pub starts_at: Duration,
    pub reruns_red_tests: bool,
    pub failure_percent: u32,
    /// How often each kind of trouble strikes a request.
    pub trouble_percent: u32,
    pub skew_s: f64,
    pub mishap: Option<Mishap>,
}

impl JobScript {
    /// When something happens that is due at `time`.
    pub fn after_pause(&self, time: Duration) -> Duration {
        match &self.mishap {
            Some(Mishap::Paused(pause)) if pause.contains(&time) => pause.end,
            _ => time,
        }
    }

    pub fn is_killed_by(&self, time: Duration) -> bool {
        matches!(self.mishap, Some(Mishap::Killed(killed_at)) if killed_at <= time)
    }

    /// Whether the job stops sending heartbeats at some time.
    pub fn falls_silent(&self) -> bool {
        matches!(
            self.mishap,
            Some(Mishap::Killed(_) | Mishap::Paused(_) | Mishap::CutOff(_))
        )
    }
}

pub struct Scenario {
    pub tests: Tests,
    pub plan: Plan,
    pub units: Arc<Units>,
    pub jobs: Vec<JobScript>,
    pub trouble_percent: u32,
    pub has_wild_clock: bool,
}

/// The tests of a run, and the rules for them.
pub struct Tests {
    /// For each part, the estimates of its tests.
    estimates: Vec<Vec<f64>>,
    ties: Vec<Range<usize>>,
    on_two_gpus: Range<usize>,
    pub retries: u32,
    pub fail_fast: bool,
}

impl Tests {
    fn random(random: &mut Rng) -> Self {
        let mut estimates = Vec::new();
        let mut ties = Vec::new();
        let mut test_count = 0;
        for _ in 0..random.usize(1..=4) {
            let count = random.usize(1..=9);
            let choices = [0.1, 0.1, 0.2, 1.0, 3.0, 6.0];
            estimates.push(
                (0..count)
                    .map(|_| random.choice(choices).unwrap())
                    .collect(),
            );
            if count >= 3 && chance(random, 60) {
                let start = test_count + random.usize(..=count - 3);
                ties.push(start..start + random.usize(2..=3));
            }
            test_count += count;
        }
        let start = random.usize(..test_count);
        Self {
            estimates,
            ties,
            on_two_gpus: start..test_count.min(start + random.usize(..5)),
            retries: random.u32(..3),
            fail_fast: chance(random, 12),
        }
    }

    /// A workload with all the parts.
    pub fn workload(&self) -> Workload {
        let mut workload = workload_of(&self.estimates);
        for test in self.on_two_gpus.clone() {
            workload.tests[test].need = TWO_GPUS;
        }
        for tests in &self.ties {
            tie(&mut workload, tests.clone().map(TestIndex::new).collect());
        }
        workload.policy.retries = self.retries;
        workload.policy.fail_fast = self.fail_fast;
        workload
    }

    fn plan(&self) -> Plan {
        let workload = self.workload();
        let id_of = |test: TestIndex| workload.tests[test].id.as_str();
        let mut parts: Vec<Vec<&str>> = Vec::new();
        for part in &workload.parts {
            parts.push(part.queue.iter().map(|queued| id_of(queued.test)).collect());
        }
        let mut plan = samples::plan(&parts.iter().map(Vec::as_slice).collect::<Vec<_>>());
        for test in &workload.tests {
            let planned = plan.tests.get_mut(test.id.as_str()).unwrap();
            planned.estimate_s = test.estimate_s;
            planned.tie = test.tie.map(|tie| id_of(workload.ties[tie][0]).to_owned());
            planned.requirement = Some(Arc::new(Requirement {
                resources: workload.needs[test.need].clone(),
                servers: Vec::new(),
                isolated: false,
            }));
        }
        plan
    }
}

impl Scenario {
    pub fn random(random: &mut Rng) -> Self {
        let tests = Tests::random(random);
        let plan = tests.plan();
        let mut scenario = Self {
            units: Arc::new(PublishedPlan::new(plan.clone()).units().unwrap()),
            tests,
            plan,
            jobs: Vec::new(),
            trouble_percent: random.choice([0, 5, 20]).unwrap(),
            has_wild_clock: chance(random, 8),
        };
        let failure_percent = random.choice([0, 10, 30]).unwrap();
        for part in 0..scenario.units.part_count {
            // A later job of a part may start while the earlier one still runs.
            let mut starts_at = Duration::ZERO;
            for _ in 0..random.choice([0, 1, 1, 1, 2, 2, 3]).unwrap() {
                let longest_wait_s = random.choice([0.2, SPAN_S, 3.0 * SPAN_S]).unwrap();
                starts_at += time_below(random, longest_wait_s);
                scenario.jobs.push(JobScript {
                    part,
                    starts_at,
                    reruns_red_tests: chance(random, 70),
                    failure_percent,
                    trouble_percent: scenario.trouble_percent,
                    skew_s: random_skew_s(random, scenario.has_wild_clock),
                    mishap: random_mishap(random, starts_at),
                });
            }
        }
        scenario
    }
}

fn random_skew_s(random: &mut Rng, may_be_wild: bool) -> f64 {
    let limit_s = if may_be_wild && random.bool() {
        WILD_SKEW_S
    } else {
        MAX_USUAL_SKEW_S
    };
    limit_s * (2.0 * random.f64() - 1.0)
}

fn random_mishap(random: &mut Rng, starts_at: Duration) -> Option<Mishap> {
    let time = starts_at + time_below(random, SPAN_S);
    let pause = time_below(random, 3.0 * CLAIM_TIMEOUT.as_secs_f64());
    match random.u32(..20) {
        0..3 => Some(Mishap::Killed(time)),
        3..6 => Some(Mishap::Paused(time..time + pause)),
        6 => Some(Mishap::Terminated(time)),
        7 => Some(Mishap::CutOff(time)),
        8..10 => Some(Mishap::Sick),
        10 => Some(Mishap::DeadGpu),
        11 => Some(Mishap::UncleanExit),
        _ => None,
    }
}
