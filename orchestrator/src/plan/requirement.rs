//! What the process that runs a test must have: resources, servers and isolation.
//!
//! Wherever this differs between two consecutive tests, a part changes its worker, and its servers
//! or lease as necessary.

use std::collections::HashMap;
use std::hash::Hash;

use index_vec::define_index_type;

use crate::project::config::stage::Stage;
use crate::project::config::{Config, Namespace};

define_index_type! {
    /// An index into the project file's `servers`.
    pub struct ServerIndex = u32;
}

/// The resources of the machine that a test's worker holds.
///
/// The order of the fields matters, because a part runs the tests with the greatest needs first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceNeeds {
    /// Whether the test runs alone on the machine.
    pub exclusive: bool,
    pub gpus: u32,
    /// The most GPU memory that the test uses, in bytes. Without a limit, it shares no GPU.
    pub memory: Option<u64>,
    /// The names of the locks that the test holds.
    pub locks: Vec<String>,
    /// Whether the worker gets its own network namespace.
    pub own_network: bool,
    /// Whether the worker gets its own PID namespace.
    pub own_pids: bool,
}

impl ResourceNeeds {
    /// The needs of one test, from the project file's `needs` and the defaults of its stage.
    pub fn of(config: &Config, stage: &Stage, suite_name: &str, id: &str) -> Self {
        let suite = &config.suites[suite_name];
        let declared = config.need_for(id);
        let is_declared_exclusive = declared.is_some_and(|need| need.exclusive);
        // Slurm gives a part of several nodes all the stage's GPUs, and no mask divides them.
        let declared_gpus = declared.filter(|_| stage.nodes() == 1);
        let gpu_memory = declared_gpus.and_then(|need| need.gpu_memory);
        Self {
            exclusive: is_declared_exclusive || config.is_benchmark(suite, id),
            gpus: declared_gpus
                .and_then(|need| need.gpus)
                .unwrap_or(stage.gpus()),
            memory: gpu_memory.map(|size| size.0),
            locks: declared.map(|need| need.locks.clone()).unwrap_or_default(),
            own_network: suite.isolate.contains(&Namespace::Network),
            own_pids: suite.isolate.contains(&Namespace::Pid),
        }
    }

    /// Raises these needs so that they also cover the other ones.
    fn include(&mut self, other: &Self) {
        self.memory = self.memory_together_with(other);
        self.exclusive |= other.exclusive;
        self.gpus = self.gpus.max(other.gpus);
        merge_sorted(&mut self.locks, &other.locks);
    }

    fn memory_together_with(&self, other: &Self) -> Option<u64> {
        if self.gpus == 0 {
            return other.memory;
        }
        if other.gpus == 0 {
            return self.memory;
        }
        // A test without a memory limit needs its GPUs to itself, so both together have no limit.
        Some(self.memory?.max(other.memory?))
    }
}

/// Everything that the process which runs a test must have.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub resources: ResourceNeeds,
    /// The servers that the test uses.
    pub servers: Vec<ServerIndex>,
    /// Whether the test, with its tie, must have a process to itself.
    pub isolated: bool,
}

impl Requirement {
    pub fn of(config: &Config, stage: &Stage, suite: &str, id: &str, isolated: bool) -> Self {
        Self {
            resources: ResourceNeeds::of(config, stage, suite, id),
            servers: servers_of(config, id),
            isolated,
        }
    }

    /// Raises this requirement so that it also covers the other one.
    fn include(&mut self, other: &Self) {
        self.resources.include(&other.resources);
        merge_sorted(&mut self.servers, &other.servers);
        self.isolated |= other.isolated;
    }
}

/// Gives each tied test everything that any test of its tie requires, because they share a process.
///
/// The two slices are parallel. Tests of the same tie have equal values in `ties`.
pub fn share_within_ties<Tie: Copy + Eq + Hash>(
    requirements: &mut [Requirement],
    ties: &[Option<Tie>],
) {
    let mut requirement_of_tie = HashMap::new();
    for (requirement, tie) in requirements.iter().zip(ties) {
        if let Some(tie) = tie {
            requirement_of_tie
                .entry(tie)
                .or_insert_with(|| requirement.clone())
                .include(requirement);
        }
    }
    for (requirement, tie) in requirements.iter_mut().zip(ties) {
        if let Some(tie) = tie {
            requirement.clone_from(&requirement_of_tie[tie]);
        }
    }
}

/// Adds the values, and leaves the vector sorted and without duplicates.
fn merge_sorted<T: Clone + Ord>(values: &mut Vec<T>, additions: &[T]) {
    values.extend_from_slice(additions);
    values.sort();
    values.dedup();
}

/// The servers that a test uses.
pub fn servers_of(config: &Config, id: &str) -> Vec<ServerIndex> {
    config
        .servers
        .values()
        .enumerate()
        .filter(|(_, server)| server.serves(id))
        .map(|(index, _)| ServerIndex::new(index))
        .collect()
}

/// The name under which a durations file records the set-up time of a server.
pub fn server_group(name: &str) -> String {
    format!("server:{name}")
}
