//! What a test must have to itself. A part changes its worker, servers and lease wherever this changes.

use std::collections::HashMap;
use std::hash::Hash;

use crate::project::config::stage::Stage;
use crate::project::config::{Config, Namespace};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Need {
    pub exclusive: bool,
    pub gpus: u32,
    pub memory: Option<u64>,
    pub locks: Vec<String>,
    pub own_network: bool,
    pub own_pids: bool,
}

impl Need {
    pub fn of(config: &Config, stage: &Stage, suite: &str, id: &str) -> Self {
        let (declared, isolate) = (config.need_for(id), &config.suites[suite].isolate);
        Self {
            exclusive: declared.is_some_and(|need| need.exclusive)
                || config.is_benchmark(&config.suites[suite], id),
            gpus: declared.and_then(|need| need.gpus).unwrap_or(stage.gpus()),
            memory: declared.and_then(|need| Some(need.gpu_memory?.0)),
            locks: declared.map(|need| need.locks.clone()).unwrap_or_default(),
            own_network: isolate.contains(&Namespace::Network),
            own_pids: isolate.contains(&Namespace::Pid),
        }
    }

    /// Grows to meet the other need too.
    fn include(&mut self, other: &Self) {
        self.memory = match (self.gpus, other.gpus) {
            (0, _) => other.memory,
            (_, 0) => self.memory,
            // With no limit on its memory, a test has its GPUs to itself.
            _ => self
                .memory
                .zip(other.memory)
                .map(|(own, theirs)| own.max(theirs)),
        };
        self.exclusive |= other.exclusive;
        self.gpus = self.gpus.max(other.gpus);
        include_all(&mut self.locks, &other.locks);
    }
}

/// What a test's process must have.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub need: Need,
    pub servers: Vec<usize>,
    pub isolated: bool,
}

impl Requirement {
    pub fn of(config: &Config, stage: &Stage, suite: &str, id: &str, isolated: bool) -> Self {
        Self {
            need: Need::of(config, stage, suite, id),
            servers: servers_of(config, id),
            isolated,
        }
    }
}

/// Tied tests share a process, so each of them gets all that any of them requires.
pub fn share_within_ties<T: Copy + Eq + Hash>(
    requirements: &mut [Requirement],
    ties: &[Option<T>],
) {
    let mut shared = HashMap::new();
    for (own, tie) in requirements.iter().zip(ties) {
        if let Some(tie) = tie {
            let all = shared.entry(tie).or_insert_with(|| own.clone());
            all.need.include(&own.need);
            include_all(&mut all.servers, &own.servers);
            all.isolated |= own.isolated;
        }
    }
    for (own, tie) in requirements.iter_mut().zip(ties) {
        if let Some(tie) = tie {
            own.clone_from(&shared[tie]);
        }
    }
}

fn include_all<T: Clone + Ord>(all: &mut Vec<T>, more: &[T]) {
    all.extend_from_slice(more);
    all.sort();
    all.dedup();
}

/// The servers that a test needs, by their place in the project file.
pub fn servers_of(config: &Config, id: &str) -> Vec<usize> {
    config
        .servers
        .values()
        .enumerate()
        .filter(|(_, server)| server.serves(id))
        .map(|(index, _)| index)
        .collect()
}

/// A server's name among the groups of a durations file.
pub fn server_group(name: &str) -> String {
    format!("server:{name}")
}
