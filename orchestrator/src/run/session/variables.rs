//! The environment variables and placeholder values of a part's tests and servers.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::{caches, github_files};
use crate::project::config::stage::Stage;
use crate::project::config::{Config, Suite, url_variable};
use crate::project::syntax::template::{self, Placeholder};
use crate::runners::protocol::{ARTIFACTS_VARIABLE, PORTS_VARIABLE};

/// The number of ports for servers that tests start themselves.
const SPARE_PORTS: u16 = 32;

/// Environment variables, in order. If a name comes twice, the later value wins.
pub type Env = Vec<(OsString, OsString)>;

/// The values from which one part's environment variables and placeholders are filled in.
///
/// A part has one block of ports. It holds each server's ports, then the spare ports, then a
/// `MASTER_PORT` for the tests, and then a `MASTER_PORT` for each server. A server is given by its
/// index in the project file.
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
}

/// The size of a part's block of ports.
pub fn ports_needed(config: &Config) -> u16 {
    // The tests and each server have one more port, for their `MASTER_PORT`.
    let mut count = SPARE_PORTS + 1;
    for server in config.servers.values() {
        count = count.saturating_add(server.ports).saturating_add(1);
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
    /// The server's first port. Every server has its ports whether or not it runs, so that they
    /// stay the same for the part's whole life.
    pub fn port(&self, server: usize) -> u16 {
        let earlier_servers = self.config.servers.values().take(server);
        self.first_port + earlier_servers.map(|server| server.ports).sum::<u16>()
    }

    fn url(&self, server: usize) -> String {
        format!("http://127.0.0.1:{}", self.port(server))
    }

    /// The file is among the artifacts, because all nodes of a part can read those.
    pub fn test_list(&self) -> PathBuf {
        self.artifacts.join("test-list.txt")
    }

    fn spare_ports(&self) -> RangeInclusive<u16> {
        let first = self.port(self.config.servers.len());
        first..=first + (SPARE_PORTS - 1)
    }

    /// The port for torch.distributed in a server, or with `None` in the tests. Without it, all
    /// parts would use the same default port.
    fn master_port(&self, server: Option<usize>) -> u16 {
        let port_for_tests = self.spare_ports().end() + 1;
        match server {
            Some(index) => port_for_tests + 1 + index as u16,
            None => port_for_tests,
        }
    }

    /// Fills in the placeholders of `text`. `{port}` is the port of `server`.
    fn expand(&self, text: &str, server: Option<usize>) -> String {
        let index_of = |name: &str| self.config.servers.get_index_of(name);
        template::expand(text, |placeholder| match placeholder {
            Placeholder::Port => Some(self.port(server?).to_string()),
            Placeholder::Part => Some(self.part.clone()),
            Placeholder::Gpu => self.stage.config.gpu.clone(),
            Placeholder::ServerUrl(name) => Some(self.url(index_of(name)?)),
            Placeholder::ServerPort(name) => Some(self.port(index_of(name)?).to_string()),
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
        let spare_ports = self.spare_ports();
        let spare_ports = format!("{}-{}", spare_ports.start(), spare_ports.end());
        let master_port = self.master_port(server).to_string();
        let mut env: Env = vec![
            ("CI_RUN_PART".into(), self.part.clone().into()),
            ("CI_RUN_STAGE".into(), self.stage.name.clone().into()),
            (PORTS_VARIABLE.into(), spare_ports.into()),
            (ARTIFACTS_VARIABLE.into(), self.artifacts.clone().into()),
            ("TMPDIR".into(), self.temporary.clone().into()),
            ("PYTHONHASHSEED".into(), self.seed.into()),
            ("MASTER_PORT".into(), master_port.into()),
        ];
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
        };
        assert_eq!(variables.spare_ports(), 65503..=65534);
        assert_eq!(variables.master_port(None), 65535);
    }
}
