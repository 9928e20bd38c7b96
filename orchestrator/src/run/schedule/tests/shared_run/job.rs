//! The life of one simulated job, in the steps of `run/shared/job.rs`.

use std::sync::mpsc;
use std::time::Duration;

use fastrand::Rng;

use super::machine::{Execution, Machine};
use super::scenario::{CLAIM_TIMEOUT, JobScript, time_below};
use super::world::World;
use crate::error::Result;
use crate::results::journal::record::Line;
use crate::results::shared::member::{Joining, Member};
use crate::results::shared::rules::prospects::Offer;
use crate::results::shared::rules::status::JobId;
use crate::results::verdict::samples;
use crate::run::schedule::queued_tests;
use crate::run::schedule::workload::{Sharing, Workload};
use crate::run::store_agent::{Agent, Command};

const MAX_SETUP_S: f64 = 3.0;
/// A job that lives longer than this is stuck.
const MAX_LIFETIME: Duration = Duration::from_secs(1000);

/// What a job really did.
#[derive(Debug)]
pub struct JobHistory {
    pub script: JobScript,
    /// `None` if the job never learned its id.
    pub id: Option<JobId>,
    pub executions: Vec<Execution>,
}

struct Job<'w> {
    world: &'w World,
    script: &'w JobScript,
    id: JobId,
    agent: Agent,
    random: Rng,
}

pub fn run_job(world: &World, script: &JobScript, mut random: Rng) -> JobHistory {
    let mut history = JobHistory {
        script: script.clone(),
        id: None,
        executions: Vec::new(),
    };
    world.clock.sleep_until(script.starts_at);
    let joining = Joining {
        attempt: 1,
        part: script.part,
        part_count: Some(world.scenario.units.part_count),
        host: "simulated".into(),
        claim_timeout: CLAIM_TIMEOUT,
        reruns_red_tests: script.reruns_red_tests,
        folder: world.folder.path().join("no-files"),
    };
    let Ok(member) = Member::join(world.connect(script, random.fork()), joining) else {
        return history;
    };
    history.id = Some(member.id);
    let has_work = !member.is_stopped() && member.may_find_work(&world.scenario.units);
    let clock = world.clock.clone();
    let mut job = Job {
        world,
        script,
        id: member.id,
        agent: Agent::new(member, Box::new(move || clock.now())),
        random,
    };
    if has_work && let Ok(offers) = job.set_up() {
        history.executions = job.run_tests(&offers);
    }
    // Closing fails for a job that is dead, cut off or fenced.
    job.call(|member| member.close(None)).ok();
    history
}

impl Job<'_> {
    fn call<T: Send + 'static>(
        &mut self,
        call: impl FnOnce(&mut Member) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, answer) = mpsc::channel();
        self.agent.obey(Command::Call(Box::new(move |member| {
            sender.send(member.and_then(call)).unwrap();
        })));
        answer.recv().unwrap()
    }

    fn sleep_until(&self, time: Duration) {
        self.world.clock.sleep_until(self.script.after_pause(time));
    }

    fn set_up(&mut self) -> Result<Vec<Offer>> {
        let setup = time_below(&mut self.random, MAX_SETUP_S);
        self.sleep_until(self.world.clock.now() + setup);
        let units = self.world.scenario.units.clone();
        self.call(|member| member.start(units))
    }

    fn workload(&self, offers: &[Offer]) -> Workload {
        let mut workload = self.world.scenario.tests.workload();
        workload.parts.truncate(1);
        workload.parts[0].queue = queued_tests(offers);
        workload.policy.take_over = false;
        workload.policy.slow_notice_interval = None;
        workload.sharing = Some(Sharing {
            killed_at: None,
            units: self.world.scenario.units.clone(),
            part: self.script.part,
            takes_over: true,
            most_gpus: workload.policy.gpus,
        });
        workload
    }

    fn run_tests(&mut self, offers: &[Offer]) -> Vec<Execution> {
        let scenario = &self.world.scenario;
        let clock = self.world.clock.clone();
        let (sender, messages) = mpsc::channel();
        self.agent.obey(Command::Begin {
            units: scenario.units.clone(),
            fail_fast: scenario.tests.fail_fast,
            listener: Box::new(move |message| {
                sender.send((clock.now(), message)).ok();
            }),
        });
        let begin = samples::journal(&scenario.plan, self.script.part, &[]).begin;
        self.agent
            .obey(Command::Record(Box::new(Line::first(begin))));

        let clock = &self.world.clock;
        let workload = self.workload(offers);
        let mut machine = Machine::new(
            self.id,
            self.script,
            &workload,
            self.random.fork(),
            clock.now(),
        );
        loop {
            assert!(
                clock.now() < self.script.starts_at + MAX_LIFETIME,
                "job {} is stuck",
                self.id
            );
            self.agent.heartbeat_if_due();
            for (time, message) in messages.try_iter() {
                machine.receive(time, message);
            }
            machine.catch_up(clock.now());
            if self.script.is_killed_by(clock.now()) {
                return machine.executions;
            }
            if let Some(command) = machine.commands.pop_front() {
                self.agent.obey(command);
            } else if machine.is_done() {
                return machine.executions;
            } else {
                let next_time = machine.next_time().unwrap_or(Duration::MAX);
                self.sleep_until(next_time.min(self.agent.next_heartbeat()));
            }
        }
    }
}
