//! Restates a plan and the project file in the scheduler's terms, with indexes in place of names.

use crate::run::schedule::queued_tests;
use crate::run::schedule::workload::Sharing;
use crate::run::store_link::SharedJob;
use std::time::Duration;

use index_vec::IndexVec;
use indexmap::{IndexMap, IndexSet};

use crate::host::gpu::Pool;
use crate::plan::format::{Plan, PlannedTest};
use crate::plan::requirement::{ResourceNeeds, ServerIndex, server_group};
use crate::project::config;
use crate::results::journal::fault::Severity;
use crate::run::assignment::{Assignment, Step};
use crate::run::options::Options;
use crate::run::schedule::indexes::{
    FileIndex, GroupIndex, NeedIndex, SuiteIndex, TestIndex, TieIndex,
};
use crate::run::schedule::workload::{
    File, PlannedPart, Policy, QueuedTest, Server, Suite, Test, Workload,
};
use crate::run::session::stage_session::Session;
use crate::runners::registry::runner_of;
use crate::runners::test_id::TestId;

/// How long a worker may take to exit after its last test.
const EXIT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a test may go on after one of its servers has died.
const TIMEOUT_AFTER_SERVER_DEATH: Duration = Duration::from_secs(30);

/// The parts of the workload are in the order of `assignments`.
pub fn build_workload(
    session: &Session,
    plan: &Plan,
    assignments: &[Assignment],
    options: &Options,
    pool: &Pool,
) -> Workload {
    let mut builder = Builder {
        session,
        plan,
        options,
        tests: IndexMap::new(),
        files: IndexMap::new(),
        groups: IndexSet::new(),
        needs: IndexSet::new(),
        ties: IndexMap::new(),
    };
    let parts = assignments
        .iter()
        .map(|assignment| builder.add_part(assignment))
        .collect();
    let servers = builder.add_servers();
    let setup_s = builder
        .groups
        .iter()
        .map(|group| plan.setup.get(group).copied().unwrap_or(0.0))
        .collect();
    Workload {
        tests: builder.tests.into_values().collect(),
        files: builder.files.into_values().collect(),
        suites: suites(session),
        servers,
        needs: builder.needs.into_iter().collect(),
        ties: builder.ties.into_values().collect(),
        setup_s,
        parts,
        policy: policy(session, options, pool, assignments.len()),
        sharing: None,
    }
}

/// Turns a workload of all the plan's tests into that of a job which starts with only some of them.
/// `most_gpus` limits what the job takes over.
pub fn share_workload(workload: &mut Workload, job: &SharedJob, most_gpus: u32) {
    workload.parts[0].queue = queued_tests(&job.offers);
    workload.sharing = Some(Sharing {
        units: job.units.clone(),
        part: job.part,
        takes_over: std::mem::take(&mut workload.policy.take_over),
        most_gpus: most_gpus.min(job.allocation.gpus.unwrap_or(u32::MAX)),
        killed_at: job.allocation.ends_at,
    });
}

fn suites(session: &Session) -> IndexVec<SuiteIndex, Suite> {
    let mut suites = IndexVec::new();
    for (name, suite) in &session.project.config.suites {
        let unclean_exit = if suite.unclean_exit == config::Severity::Fail {
            Severity::Error
        } else {
            Severity::Warning
        };
        suites.push(Suite {
            name: name.clone(),
            unclean_exit,
            imports_own_files: runner_of(suite).imports_own_files(suite),
            worker_per: suite.worker_per,
        });
    }
    suites
}

fn policy(session: &Session, options: &Options, pool: &Pool, part_count: usize) -> Policy {
    let config = &session.project.config;
    let retries = config.retries_in(&session.stage.config);
    let mut policy = Policy {
        max_active_parts: options.jobs.unwrap_or(part_count),
        gpus: pool.usable().count() as u32,
        largest_lease: pool.largest_lease(),
        can_check_memory: pool.can_read_memory(),
        take_over: options.steal,
        fail_fast: options.fail_fast,
        retries: session.settings.retries.unwrap_or(retries.count),
        retry_delay: retries.delay.0,
        slow_notice_interval: Some(config.slow.0).filter(|interval| !interval.is_zero()),
        import_timeout: Some(session.timeout()),
        exit_timeout: Some(EXIT_TIMEOUT),
        timeout_after_server_death: Some(TIMEOUT_AFTER_SERVER_DEATH),
        global_deadline: config.global_timeout_in(&session.stage.config),
    };
    if session.runs_one_part_at_a_time() {
        policy.max_active_parts = 1;
    }
    if session.settings.repeat.is_some() {
        policy.take_over = false;
        policy.retries = 0;
    }
    // The terminal serves one part at a time, and a user may sit in the debugger for any time.
    if options.terminal.is_some() {
        policy.max_active_parts = policy.max_active_parts.min(1);
        policy.slow_notice_interval = None;
        policy.import_timeout = None;
        policy.exit_timeout = None;
        policy.timeout_after_server_death = None;
        policy.global_deadline = None;
    }
    policy
}

/// Gives each test, file, group, need and tie an index when it first appears.
struct Builder<'b> {
    session: &'b Session<'b>,
    plan: &'b Plan,
    options: &'b Options,
    tests: IndexMap<&'b str, Test>,
    files: IndexMap<(SuiteIndex, &'b str), File>,
    groups: IndexSet<String>,
    needs: IndexSet<ResourceNeeds>,
    ties: IndexMap<&'b str, Vec<TestIndex>>,
}

impl<'b> Builder<'b> {
    fn add_part(&mut self, assignment: &'b Assignment) -> PlannedPart {
        let runs_of_each_test = self.session.settings.repeat.unwrap_or(1);
        let mut queue = Vec::new();
        for step in &assignment.steps {
            let queued = self.add_step(step);
            let test = queued.test;
            queue.push(queued);
            for _ in 1..runs_of_each_test {
                queue.push(QueuedTest::new(test));
            }
        }
        PlannedPart {
            name: self.plan.partition.parts[assignment.part].name.clone(),
            queue,
        }
    }

    fn add_step(&mut self, step: &'b Step) -> QueuedTest {
        let test = self.add_test(&step.test);
        let file = self.tests[test.index()].file;
        let suite = self.files[file.index()].suite;
        let new_worker = step.new_worker.as_ref().map(|names| {
            let files = names.iter().map(|name| self.add_file(suite, name));
            files.collect()
        });
        let servers = &self.session.project.config.servers;
        let fresh_servers = step
            .fresh_servers
            .iter()
            .filter_map(|name| servers.get_index_of(name))
            .map(ServerIndex::new)
            .collect();
        QueuedTest {
            failures: self.plan.tests[&step.test].retries_used,
            new_worker,
            fresh_servers,
            keeps_worker: step.keeps_worker,
            ..QueuedTest::new(test)
        }
    }

    fn add_test(&mut self, id: &'b str) -> TestIndex {
        let suites = &self.session.project.config.suites;
        let planned = &self.plan.tests[id];
        let suite = SuiteIndex::new(suites.get_index_of(&planned.suite).unwrap_or_default());
        let suite_config = &suites[suite.index()];
        let test_id = TestId::new(suite_config, suite_config.without_prefix(id));
        // This is `test_id.file()`, borrowed from `id` so that it can be a key without a copy.
        let file_name = &id[..test_id.file().len()];
        let requirement = self.plan.requirement(id);

        let test = Test {
            file: self.add_file(suite, file_name),
            class: test_id.class().map(|name| self.add_group(name.to_owned())),
            tie: planned.tie.as_deref().map(|name| self.add_to_tie(name)),
            position: planned.position,
            need: self.add_need(requirement.resources.clone()),
            servers: requirement.servers.clone(),
            estimate_s: planned.estimate_s,
            estimate_is_guess: planned.guessed,
            timeout: self.timeout_of(planned),
            isolated: requirement.isolated,
            profiled: self.session.is_profiled(id),
            waiver: planned.waiver.clone(),
            id: test_id,
        };
        let (index, _) = self.tests.insert_full(id, test);
        TestIndex::new(index)
    }

    fn timeout_of(&self, planned: &PlannedTest) -> Option<Duration> {
        if self.options.terminal.is_some() {
            return None;
        }
        let timeout = planned.own_timeout().unwrap_or(self.session.timeout());
        // A bench worker starts and stops the profiler of its own server within the test.
        match self.session.bench_profiler(&planned.suite) {
            Some(profiler) => Some(timeout.saturating_add(profiler.timeout.0 * 2)),
            None => Some(timeout),
        }
    }

    /// Makes the test that is added next the last member of the tie.
    fn add_to_tie(&mut self, name: &'b str) -> TieIndex {
        let entry = self.ties.entry(name);
        let tie = TieIndex::new(entry.index());
        entry.or_default().push(TestIndex::new(self.tests.len()));
        tie
    }

    /// `name` starts with the suite's prefix.
    fn add_file(&mut self, suite: SuiteIndex, name: &'b str) -> FileIndex {
        if let Some(index) = self.files.get_index_of(&(suite, name)) {
            return FileIndex::new(index);
        }
        let prefix = &self.session.project.config.suites[suite.index()].prefix;
        let file = File {
            name: name.strip_prefix(prefix).unwrap_or(name).to_owned(),
            suite,
            group: self.add_group(name.to_owned()),
        };
        let (index, _) = self.files.insert_full((suite, name), file);
        FileIndex::new(index)
    }

    fn add_group(&mut self, name: String) -> GroupIndex {
        let (index, _) = self.groups.insert_full(name);
        GroupIndex::new(index)
    }

    fn add_need(&mut self, need: ResourceNeeds) -> NeedIndex {
        let (index, _) = self.needs.insert_full(need);
        NeedIndex::new(index)
    }

    fn add_servers(&mut self) -> IndexVec<ServerIndex, Server> {
        let mut servers = IndexVec::new();
        for (name, server) in &self.session.project.config.servers {
            servers.push(Server {
                name: name.clone(),
                ready_timeout: server.ready.timeout.0,
                group: self.add_group(server_group(name)),
            });
        }
        servers
    }
}
