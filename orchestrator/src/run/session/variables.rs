//! The environment variables and placeholder values of a part's tests and servers.

use super::part_nodes::PartNodes;
use crate::runners::protocol::NODE_VARIABLE;
use crate::runners::protocol::RankNode;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::Range;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::{caches, github_files};
use crate::project::config::stage::Stage;
use crate::project::config::{Config, Suite, url_variable};
use crate::project::syntax::template::{self, Placeholder};
use crate::runners::protocol::{ARTIFACTS_VARIABLE, PORTS_VARIABLE};

/// The number of ports for servers that tests start themselves.
const SPARE_PORTS: u16 = 32;

/// The number of ports for torch.distributed: `MASTER_PORT`, and then the default of torchrun.
/// Without them, all parts would use port 29500.
pub const RENDEZVOUS_PORTS: u16 = 2;

/// Environment variables, in order. If a name comes twice, the later value wins.
pub type Env = Vec<(OsString, OsString)>;

/// The values from which one part's environment variables and placeholders are filled in.
///
/// A part has one block of ports on each node. It holds each server's ports, then the spare ports,
/// then the two rendezvous ports of the tests, and then those of each server. A server is given by
/// its index in the project file.
pub struct Variables<'v> {
    pub config: &'v Config,
    pub stage: &'v Stage,
    /// The part's name, such as `part0`.
    pub part: String,
    /// The value of `PYTHONHASHSEED`.
    pub seed: &'v str,
    /// The start of the block, which has [`ports_needed`] ports.
    pub first_port: u16,
    /// The folder for files that tests want to keep.
    pub artifacts: PathBuf,
    /// The value of `TMPDIR`.
    pub temporary: PathBuf,
    /// The number of GPUs that the part's current tests have, on all nodes together.
    pub gpus: u32,
    pub(super) nodes: PartNodes<'v>,
    /// The first of the tests' rendezvous ports, if those are not in the block.
    pub rendezvous_ports: Option<u16>,
}

/// The size of a part's block of ports.
pub fn ports_needed(config: &Config) -> u16 {
    let mut count = SPARE_PORTS + RENDEZVOUS_PORTS;
    for server in config.servers.values() {
        count = count
            .saturating_add(server.ports)
            .saturating_add(RENDEZVOUS_PORTS);
    }
    count
}

pub fn to_env(variables: Vec<(String, String)>) -> Env {
    variables
        .into_iter()
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

/// Puts these folders at the front of the `PYTHONPATH` in `env`, or else of the caller's.
///
/// The folders are joined to `root`, because tests may change their working directory.
pub fn extend_python_path(env: &mut Env, root: &Path, folders: &[String]) {
    const NAME: &str = "PYTHONPATH";
    if folders.is_empty() {
        return;
    }
    let mut paths: Vec<_> = folders
        .iter()
        .map(|folder| root.join(folder).into_os_string())
        .collect();
    let existing = match env.iter().rfind(|(name, _)| name == NAME) {
        Some((_, declared)) => declared.clone(),
        None => std::env::var_os(NAME).unwrap_or_default(),
    };
    if !existing.is_empty() {
        paths.push(existing);
    }
    env.push((NAME.into(), paths.join(":".as_ref())));
}

impl Variables<'_> {
    pub fn node_count(&self) -> u32 {
        self.nodes.count()
    }

    /// The node on which a server runs, or with `None` the first node.
    pub fn node_of(&self, server: Option<usize>) -> usize {
        let placed_on = server.and_then(|server| self.config.servers[server].node);
        placed_on
            .filter(|&node| node < self.node_count())
            .unwrap_or(0) as usize
    }

    /// The port in a node's block that comes after the ports of that many servers.
    fn port_after_servers(&self, node: usize, server_count: usize) -> u16 {
        let first_port = self
            .nodes
            .first_port_elsewhere(node)
            .unwrap_or(self.first_port);
        let servers = self.config.servers.values().take(server_count);
        first_port + servers.map(|server| server.ports).sum::<u16>()
    }

    /// Every server has its ports whether or not it runs, so that they stay the same for the part's
    /// whole life.
    pub fn ports(&self, server: usize) -> Range<u16> {
        let first = self.port_after_servers(self.node_of(Some(server)), server);
        first..first + self.config.servers[server].ports
    }

    /// A server stays on loopback unless it has been placed on a node.
    pub fn server_address(&self, server: usize) -> SocketAddrV4 {
        let host = match self.config.servers[server].node {
            Some(_) => self.nodes.address(self.node_of(Some(server))),
            None => Ipv4Addr::LOCALHOST,
        };
        SocketAddrV4::new(host, self.ports(server).start)
    }

    fn url(&self, server: usize) -> String {
        format!("http://{}", self.server_address(server))
    }

    /// The file is among the artifacts, because all nodes of a part can read those.
    pub fn test_list(&self) -> PathBuf {
        self.artifacts.join("test-list.txt")
    }

    fn first_spare_port(&self, node: usize) -> u16 {
        self.port_after_servers(node, self.config.servers.len())
    }

    /// The value of `CI_RUN_PORTS` on a node.
    fn spare_ports(&self, node: usize) -> String {
        let first = self.first_spare_port(node);
        format!("{first}-{}", first + (SPARE_PORTS - 1))
    }

    /// The address for torch.distributed in a server, or with `None` in the tests.
    pub fn rendezvous(&self, server: Option<usize>) -> SocketAddrV4 {
        let node = self.node_of(server);
        let port_for_tests = self.first_spare_port(node) + SPARE_PORTS;
        let port = match server {
            Some(index) => port_for_tests + RENDEZVOUS_PORTS * (index as u16 + 1),
            None => self.rendezvous_ports.unwrap_or(port_for_tests),
        };
        SocketAddrV4::new(self.nodes.address(node), port)
    }

    /// The nodes as a relay of ranks needs them.
    pub fn rank_nodes(&self) -> Vec<RankNode> {
        let held = self.nodes.held().iter().enumerate();
        held.map(|(index, held)| RankNode {
            name: held.node.name.clone(),
            spare_ports: self.spare_ports(index),
        })
        .collect()
    }

    /// Removes the part's `TMPDIR`, which exists only on the first node.
    pub fn remove_tmpdir(&self, env: &mut Env) {
        env.retain(|(name, value)| name != "TMPDIR" || *value != self.temporary);
    }

    /// Fills in the placeholders of `text`. `{port}` is the port of `server`.
    fn expand(&self, text: &str, server: Option<usize>) -> String {
        let index_of = |name: &str| self.config.servers.get_index_of(name);
        template::expand(text, |placeholder| match placeholder {
            Placeholder::Port => Some(self.server_address(server?).port().to_string()),
            Placeholder::Host => Some(self.server_address(server?).ip().to_string()),
            Placeholder::Gpus => Some(self.gpus.to_string()),
            Placeholder::GpusPerNode => Some(self.gpus.div_ceil(self.node_count()).to_string()),
            Placeholder::Nodes => Some(self.node_count().to_string()),
            Placeholder::MasterAddr => Some(self.rendezvous(server).ip().to_string()),
            Placeholder::MasterPort => Some(self.rendezvous(server).port().to_string()),
            Placeholder::ServerHost(name) => {
                Some(self.server_address(index_of(name)?).ip().to_string())
            }
            Placeholder::Part => Some(self.part.clone()),
            Placeholder::Gpu => self.stage.config.gpu.clone(),
            Placeholder::ServerUrl(name) => Some(self.url(index_of(name)?)),
            Placeholder::ServerPort(name) => {
                Some(self.server_address(index_of(name)?).port().to_string())
            }

            Placeholder::Artifacts => Some(self.artifacts.display().to_string()),
            Placeholder::TestList => Some(self.test_list().display().to_string()),
            Placeholder::Pid => None,
        })
    }

    /// Fills in the placeholders of each argument. `{port}` is the port of `server`.
    pub fn expand_all<'t>(
        &self,
        arguments: impl IntoIterator<Item = &'t String>,
        server: Option<usize>,
    ) -> Vec<String> {
        arguments
            .into_iter()
            .map(|argument| self.expand(argument, server))
            .collect()
    }

    /// The known values of the placeholders in these arguments, by name. They are for a worker that
    /// expands the arguments itself, since it has further placeholders of its own.
    pub fn placeholder_values<'t>(
        &self,
        arguments: impl Iterator<Item = &'t String>,
    ) -> BTreeMap<String, String> {
        let mut values = BTreeMap::new();
        for name in arguments.flat_map(|argument| template::names_in_braces(argument)) {
            let placeholder = format!("{{{name}}}");
            let value = self.expand(&placeholder, None);
            if value != placeholder {
                values.insert(name.to_owned(), value);
            }
        }
        values
    }

    /// Only the environment variables that the project file gives a suite in this stage.
    pub fn declared(&self, suite: &Suite) -> BTreeMap<String, String> {
        let declared = suite.env.iter().chain(&self.stage.config.env);
        declared
            .map(|(name, value)| (name.clone(), self.expand(value, None)))
            .collect()
    }

    /// The environment variables of a suite's processes. The stage's `env` overrides the suite's.
    pub fn suite_env(&self, suite: &Suite) -> Env {
        self.env([&suite.env, &self.stage.config.env], None)
    }

    /// The environment variables of a server. The server's `env` overrides the stage's.
    pub fn server_env(&self, server: usize) -> Env {
        let declared = &self.config.servers[server].env;
        self.env([&self.stage.config.env, declared], Some(server))
    }

    /// ci-run's own variables, followed by two layers of `env` from the project file.
    fn env(&self, layers: [&IndexMap<String, String>; 2], server: Option<usize>) -> Env {
        let node = self.node_of(server);
        let rendezvous = self.rendezvous(server);
        let torchrun_port = rendezvous.port() + 1;
        let mut env: Env = vec![
            ("CI_RUN_PART".into(), self.part.clone().into()),
            ("CI_RUN_STAGE".into(), self.stage.name.clone().into()),
            (PORTS_VARIABLE.into(), self.spare_ports(node).into()),
            (ARTIFACTS_VARIABLE.into(), self.artifacts.clone().into()),
            ("TMPDIR".into(), self.temporary.clone().into()),
            ("PYTHONHASHSEED".into(), self.seed.into()),
            ("MASTER_PORT".into(), rendezvous.port().to_string().into()),
            // torchrun takes the default of each of its options from a variable like this.
            ("PET_MASTER_PORT".into(), torchrun_port.to_string().into()),
        ];
        if self.stage.nodes() > 1 {
            env.push(("MASTER_ADDR".into(), rendezvous.ip().to_string().into()));
            env.push((NODE_VARIABLE.into(), node.to_string().into()));
            env.extend(self.nodes.env());
        }
        env.extend(caches::persistent_cache_env());
        env.extend(github_files::redirected_env(&self.artifacts));
        for (index, name) in self.config.servers.keys().enumerate() {
            env.push((url_variable(name).into(), self.url(index).into()));
        }
        for (name, value) in layers.into_iter().flatten() {
            env.push((name.into(), self.expand(value, server).into()));
        }
        env
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_may_end_on_the_highest_port() {
        let config = Config::implied("py", Default::default());
        let stage = config.stage("default").unwrap();
        let variables = Variables {
            config: &config,
            stage: &stage,
            part: String::new(),
            seed: "0",
            first_port: u16::MAX - (ports_needed(&config) - 1),
            artifacts: PathBuf::new(),
            temporary: PathBuf::new(),
            gpus: 0,
            nodes: PartNodes::of(None),
            rendezvous_ports: None,
        };
        assert_eq!(variables.spare_ports(0), "65502-65533");
        assert_eq!(variables.rendezvous(None).port(), 65534);
    }
}
