//! Runs a scenario: its jobs and an early merge side by side, then a last job, and then a merge.

use std::fmt::Display;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use fastrand::Rng;
use tempfile::TempDir;

use super::super::workloads::seconds;
use super::clock::Clock;
use super::job::{JobHistory, run_job};
use super::network::Connection;
use super::objects::Objects;
use super::scenario::{CLAIM_TIMEOUT, JobScript, Scenario, WILD_SKEW_S, time_below};
use crate::host::mutex::lock;
use crate::host::store::Store;
use crate::results::journal::file::read_run;
use crate::results::shared::download_stage;
use crate::results::shared::reader::Reader;
use crate::results::shared::rules::view::RunView;
use crate::results::verdict::{Report, Scope, judge};

/// After this long a dead job has missed enough heartbeats for a new job to wait for its claims.
const TIME_TO_SEEM_DEAD: Duration = Duration::from_secs(22);
const EARLY_MERGE_PATIENCE_S: f64 = 120.0;
const MERGE_POLL_INTERVAL: Duration = Duration::from_secs(4);

static IS_TRACED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("SIMULATION_TRACE").is_some());

pub fn trace(time: Duration, actor: impl Display, describe: impl FnOnce() -> String) {
    if *IS_TRACED {
        println!("{:8.3} {actor}: {}", time.as_secs_f64(), describe());
    }
}

pub struct World {
    pub scenario: Scenario,
    pub clock: Arc<Clock>,
    pub objects: Arc<Mutex<Objects>>,
    pub folder: TempDir,
}

/// One look at the run, as `merge` takes it.
pub struct Merge {
    pub began_at: Duration,
    pub view: RunView,
    pub report: Report,
}

/// All that is known after a simulated run.
pub struct History {
    pub world: World,
    /// The last of these is healthy, and started after all else.
    pub jobs: Vec<JobHistory>,
    /// This merge took the run as it was, while jobs may have been running.
    pub early_merge: Merge,
    pub final_merge: Merge,
}

impl World {
    pub fn simulate(seed: u64) -> History {
        let mut random = Rng::with_seed(seed);
        let scenario = Scenario::random(&mut random);
        trace(Duration::ZERO, "units", || {
            format!("{:?}", scenario.units.all)
        });
        trace(Duration::ZERO, "jobs", || format!("{:#?}", scenario.jobs));
        let world = Self {
            clock: Arc::new(Clock::new(1 + scenario.jobs.len())),
            scenario,
            objects: Arc::default(),
            folder: TempDir::new().unwrap(),
        };
        let (mut jobs, early_merge) = world.run_side_by_side(seed, &mut random);
        jobs.push(run_job(&world, &world.last_job(&mut random), random.fork()));

        world
            .clock
            .sleep_until(world.clock.now() + 2 * CLAIM_TIMEOUT);
        let reader = Reader::new(world.connect(&JobScript::default(), random));
        History {
            final_merge: world.merge(reader, Duration::ZERO, "final"),
            world,
            jobs,
            early_merge,
        }
    }

    pub fn connect(&self, script: &JobScript, random: Rng) -> Store {
        Store::new(Arc::new(Connection {
            clock: self.clock.clone(),
            objects: self.objects.clone(),
            script: script.clone(),
            random: Mutex::new(random),
        }))
    }

    fn run_side_by_side(&self, seed: u64, random: &mut Rng) -> (Vec<JobHistory>, Merge) {
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for (index, script) in self.scenario.jobs.iter().enumerate() {
                let random = random.fork();
                // A panic's message has the thread's name.
                let builder = std::thread::Builder::new().name(format!("seed {seed}"));
                let thread = builder.spawn_scoped(scope, move || {
                    let _actor = self.clock.enter(1 + index);
                    run_job(self, script, random)
                });
                threads.push(thread.unwrap());
            }
            let merge = self.merge_early(random);
            let jobs = threads.into_iter().map(|thread| thread.join().unwrap());
            (jobs.collect(), merge)
        })
    }

    fn merge_early(&self, random: &mut Rng) -> Merge {
        let _actor = self.clock.enter(0);
        let script = JobScript {
            trouble_percent: self.scenario.trouble_percent,
            ..JobScript::default()
        };
        self.clock
            .sleep_until(time_below(random, EARLY_MERGE_PATIENCE_S / 2.0));
        let reader = Reader::new(self.connect(&script, random.fork()));
        self.merge(reader, time_below(random, EARLY_MERGE_PATIENCE_S), "early")
    }

    fn last_job(&self, random: &mut Rng) -> JobScript {
        let last_write = lock(&self.objects).last_arrival().unwrap_or_default();
        let mut starts_at = self.clock.now().max(last_write) + TIME_TO_SEEM_DEAD;
        if self.scenario.has_wild_clock {
            starts_at += seconds(WILD_SKEW_S);
        }
        JobScript {
            part: random.usize(..self.scenario.units.part_count),
            starts_at,
            reruns_red_tests: random.bool(),
            ..JobScript::default()
        }
    }

    /// Judges the run at the first look at which every test has an outcome, or else at `deadline`.
    fn merge(&self, mut reader: Reader, deadline: Duration, name: &str) -> Merge {
        let Scenario { plan, units, .. } = &self.scenario;
        let began_at = loop {
            let began_at = self.clock.now();
            reader.refresh_as_observer().unwrap();
            if reader.view.is_complete(units) || began_at >= deadline {
                break began_at;
            }
            self.clock.sleep_until(began_at + MERGE_POLL_INTERVAL);
        };
        let folder = self.folder.path().join(name);
        std::fs::create_dir(&folder).unwrap();
        download_stage(&reader.store, plan, units, &reader.view, &folder).unwrap();
        let report = judge(plan, &read_run(&folder).unwrap(), Scope::Merged);
        trace(began_at, name, || {
            format!("{:?} {:?}", report.totals, report.faults)
        });
        Merge {
            began_at,
            view: reader.view,
            report,
        }
    }
}
