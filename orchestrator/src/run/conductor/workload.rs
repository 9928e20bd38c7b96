//! Restates a plan and the project file in the scheduler's terms.

use std::time::Duration;

use indexmap::{IndexMap, IndexSet};

use crate::host::gpu::Pool;
use crate::plan::format::Plan;
use crate::plan::needs::{Need, server_group};
use crate::project::config;
use crate::results::journal::fault::Severity;
use crate::run::assignment::Assignment;
use crate::run::options::Options;
use crate::run::schedule::work::{File, Job, Part, Policy, Server, Suite, Test, Work};
use crate::run::session::state::Session;
use crate::runners::registry::runner_of;
use crate::runners::test_id::TestId;

/// How long a worker may take to end after its last test.
const PATIENCE: Duration = Duration::from_secs(30);

struct Builder<'b> {
    session: &'b Session<'b>,
    plan: &'b Plan,
    timed: bool,
    tests: IndexMap<&'b str, Test>,
    files: IndexMap<(usize, &'b str), File>,
    groups: IndexSet<String>,
    needs: IndexSet<Need>,
    ties: IndexMap<&'b str, Vec<usize>>,
}

pub fn workload(
    session: &Session,
    plan: &Plan,
    assignments: &[Assignment],
    options: &Options,
    pool: &Pool,
) -> Work {
    let (config, timed) = (&session.project.config, options.terminal.is_none());
    let (tests, files, groups, needs, ties) = Default::default();
    let mut builder = Builder {
        session,
        plan,
        timed,
        tests,
        files,
        groups,
        needs,
        ties,
    };
    let parts: Vec<_> = assignments
        .iter()
        .map(|assignment| builder.part(assignment))
        .collect();

    let servers = config.servers.iter().map(|(name, server)| Server {
        name: name.clone(),
        ready_timeout: server.ready.timeout.0,
        group: builder.groups.insert_full(server_group(name)).0,
    });
    let suites = config.suites.iter().map(|(name, suite)| Suite {
        name: name.clone(),
        unclean_exit: if suite.unclean_exit == config::Severity::Fail {
            Severity::Error
        } else {
            Severity::Warning
        },
        imports_own_files: runner_of(suite).imports_own_files(suite),
    });
    let repeats = session.settings.repeat.is_some();
    let policy = Policy {
        jobs: options
            .jobs
            .unwrap_or(parts.len())
            .min(if timed { usize::MAX } else { 1 }),
        gpus: pool.usable().count() as u32,
        largest_lease: pool.largest_lease(),
        awaits_memory: pool.can_read_memory(),
        steal: options.steal && !repeats,
        fail_fast: options.fail_fast,
        retries: if repeats {
            0
        } else {
            session.settings.retries.unwrap_or(config.retries.count)
        },
        retry_delay: config.retries.delay.0,
        slow: Some(config.slow.0).filter(|slow| timed && !slow.is_zero()),
        import_timeout: timed.then(|| session.timeout()),
        patience: timed.then_some(PATIENCE),
        global_deadline: config.global_timeout.filter(|_| timed).map(|limit| limit.0),
    };
    Work {
        servers: servers.collect(),
        suites: suites.collect(),
        setup: builder
            .groups
            .iter()
            .map(|group| plan.setup.get(group).copied().unwrap_or(0.0))
            .collect(),
        tests: builder.tests.into_values().collect(),
        files: builder.files.into_values().collect(),
        needs: builder.needs.into_iter().collect(),
        ties: builder.ties.into_values().collect(),
        parts,
        policy,
    }
}

impl<'b> Builder<'b> {
    fn part(&mut self, assignment: &'b Assignment) -> Part {
        let mut jobs = Vec::new();
        for step in &assignment.steps {
            let test = self.test(&step.test);
            let suite = self.files[self.tests[test].file].suite;
            let new_worker = step
                .new_worker
                .as_ref()
                .map(|files| files.iter().map(|file| self.file(suite, file)).collect());
            let servers = &self.session.project.config.servers;
            let fresh_servers = step
                .fresh_servers
                .iter()
                .filter_map(|name| servers.get_index_of(name))
                .collect();
            let failures = self.plan.tests[&step.test].retries_used;
            jobs.push(Job {
                failures,
                new_worker,
                fresh_servers,
                joined: step.joined,
                ..Job::new(test)
            });
            jobs.extend((1..self.session.settings.repeat.unwrap_or(1)).map(|_| Job::new(test)));
        }
        Part {
            name: self.plan.layout.parts[assignment.part].name.clone(),
            jobs,
        }
    }

    fn test(&mut self, id: &'b str) -> usize {
        let (config, planned) = (&self.session.project.config, &self.plan.tests[id]);
        let own_limit = planned
            .timeout_s
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let suite = config
            .suites
            .get_index_of(&planned.suite)
            .unwrap_or_default();
        let test_id = TestId::new(
            &config.suites[suite],
            config.suites[suite].without_prefix(id),
        );
        let file = &id[..test_id.file().len()];
        let requirement = self.plan.requirement(id);
        // A bench worker starts and stops its own server's profiler, within the test.
        let profiling = self
            .session
            .bench_profiler(&planned.suite)
            .map_or(Duration::ZERO, |one| one.timeout.0 * 2);
        let tie = planned.tie.as_deref().map(|name| {
            let entry = self.ties.entry(name);
            let index = entry.index();
            entry.or_default().push(self.tests.len());
            index
        });
        let test = Test {
            file: self.file(suite, file),
            class: test_id
                .class()
                .map(|class| self.groups.insert_full(class.to_owned()).0),
            tie,
            position: planned.position,
            need: self.needs.insert_full(requirement.need.clone()).0,
            servers: requirement.servers.clone(),
            estimate_s: planned.estimate_s,
            guessed: planned.guessed,
            timeout: self.timed.then(|| {
                own_limit
                    .unwrap_or(self.session.timeout())
                    .saturating_add(profiling)
            }),
            isolated: requirement.isolated,
            profiled: self.session.is_profiled(id),
            waiver: planned.waiver.clone(),
            id: test_id,
        };
        self.tests.insert_full(id, test).0
    }

    /// `name` has the suite's prefix.
    fn file(&mut self, suite: usize, name: &'b str) -> usize {
        let entry = self.files.entry((suite, name));
        let (index, prefix) = (
            entry.index(),
            &self.session.project.config.suites[suite].prefix,
        );
        entry.or_insert_with(|| File {
            name: name.strip_prefix(prefix).unwrap_or(name).to_owned(),
            suite,
            group: self.groups.insert_full(name.to_owned()).0,
        });
        index
    }
}
