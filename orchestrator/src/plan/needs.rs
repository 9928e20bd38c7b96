//! What a test must have to itself. A part changes its worker, servers and lease wherever this changes.

use crate::input::config::{Config, Namespace};
use crate::input::stage::Stage;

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
            exclusive: declared.is_some_and(|need| need.exclusive) || config.is_benchmark(&config.suites[suite], id),
            gpus: declared.and_then(|need| need.gpus).unwrap_or(stage.gpus()),
            memory: declared.and_then(|need| Some(need.gpu_memory?.0)),
            locks: declared.map(|need| need.locks.clone()).unwrap_or_default(),
            own_network: isolate.contains(&Namespace::Network),
            own_pids: isolate.contains(&Namespace::Pid),
        }
    }
}

/// The servers that a test needs, by their place in the project file.
pub fn servers_of(config: &Config, id: &str) -> Vec<usize> {
    config.servers.values().enumerate().filter(|(_, server)| server.serves(id)).map(|(index, _)| index).collect()
}

/// A server's name among the groups of a durations file.
pub fn server_group(name: &str) -> String {
    format!("server:{name}")
}
