//! What a part's tests and servers are told.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::project::config::stage::Stage;
use crate::project::config::{Config, Suite, url_variable};
use crate::project::syntax::template::{Placeholder, expand, names};

/// For servers that tests start themselves.
const SPARE_PORTS: u16 = 32;

pub struct Variables<'v> {
    pub config: &'v Config,
    pub stage: &'v Stage,
    pub part: String,
    pub seed: &'v str,
    /// The first of [`ports_needed`] ports.
    pub first_port: u16,
    pub artifacts: PathBuf,
    pub temporary: PathBuf,
}

/// Each server's own, the spare ones, and a `MASTER_PORT` for the tests and for each server.
pub fn ports_needed(config: &Config) -> u16 {
    config
        .servers
        .values()
        .fold(SPARE_PORTS + 1, |count, server| {
            count.saturating_add(server.ports).saturating_add(1)
        })
}

/// Caches that would lie under a part's `TMPDIR` and go with it, each with the place that it has outside ci-run.
fn lasting_caches() -> impl Iterator<Item = (OsString, OsString)> {
    let names = ["LOGNAME", "USER", "LNAME", "USERNAME"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok());
    let user = names
        .chain([format!("uid_{}", rustix::process::getuid().as_raw())])
        .find(|name| !name.is_empty());
    let user = user.unwrap_or_default();
    let caches = [
        // torch.compile, with Triton's kernels inside.
        ("TORCHINDUCTOR_CACHE_DIR", format!("torchinductor_{user}")),
        ("CUTE_DSL_CACHE_DIR", format!("{user}/cutlass_python_cache")),
        // tiktoken's vocabularies.
        ("DATA_GYM_CACHE_DIR", "data-gym-cache".to_owned()),
    ];
    let unset = caches
        .into_iter()
        .filter(|(name, _)| std::env::var_os(name).is_none());
    unset.filter_map(|(name, folder)| {
        Some((
            name.into(),
            std::path::absolute(std::env::temp_dir().join(folder))
                .ok()?
                .into(),
        ))
    })
}

/// Puts the folders first in the `PYTHONPATH` of `env`, or else the caller's. Absolute, as tests change directory.
pub fn extend_python_path(env: &mut Vec<(OsString, OsString)>, root: &Path, folders: &[String]) {
    const NAME: &str = "PYTHONPATH";
    if folders.is_empty() {
        return;
    }
    let declared = env
        .iter()
        .rfind(|(name, _)| name == NAME)
        .map(|(_, value)| value.clone());
    let rest = declared
        .or_else(|| std::env::var_os(NAME))
        .filter(|rest| !rest.is_empty());
    let all = Vec::from_iter(
        folders
            .iter()
            .map(|folder| root.join(folder).into_os_string())
            .chain(rest),
    );
    env.push((NAME.into(), all.join(":".as_ref())));
}

impl Variables<'_> {
    /// Every server has its ports whether or not it runs, so that they stay the same for the part's life.
    pub fn port(&self, server: usize) -> u16 {
        self.first_port
            + self
                .config
                .servers
                .values()
                .take(server)
                .map(|server| server.ports)
                .sum::<u16>()
    }

    fn url(&self, server: usize) -> String {
        format!("http://127.0.0.1:{}", self.port(server))
    }

    fn spare_ports(&self) -> RangeInclusive<u16> {
        let low = self.port(self.config.servers.len());
        low..=low + (SPARE_PORTS - 1)
    }

    /// For torch.distributed, whose default port all parts would otherwise share.
    fn master_port(&self, server: Option<usize>) -> u16 {
        self.spare_ports().end() + 1 + server.map_or(0, |server| server as u16 + 1)
    }

    /// `{port}` is that of `server`.
    pub fn expand(&self, text: &str, server: Option<usize>) -> String {
        let index = |name: &str| self.config.servers.get_index_of(name);
        expand(text, |placeholder| match placeholder {
            Placeholder::Port => Some(self.port(server?).to_string()),
            Placeholder::Part => Some(self.part.clone()),
            Placeholder::Gpu => self.stage.config.gpu.clone(),
            Placeholder::ServerUrl(name) => Some(self.url(index(name)?)),
            Placeholder::ServerPort(name) => Some(self.port(index(name)?).to_string()),
            Placeholder::Pid => None,
        })
    }

    pub fn expand_all<'t>(
        &self,
        words: impl IntoIterator<Item = &'t String>,
        server: Option<usize>,
    ) -> Vec<String> {
        words
            .into_iter()
            .map(|word| self.expand(word, server))
            .collect()
    }

    /// The placeholders in these words that have a value, for a worker that fills in others with them.
    pub fn used_in<'t>(&self, words: impl Iterator<Item = &'t String>) -> BTreeMap<String, String> {
        let value = |name: &str| {
            let written = format!("{{{name}}}");
            Some((name.to_owned(), self.expand(&written, None)))
                .filter(|(_, value)| *value != written)
        };
        words
            .flat_map(|word| names(word))
            .filter_map(value)
            .collect()
    }

    /// The variables that the project file gives a suite's processes in this stage.
    pub fn declared(&self, suite: &Suite) -> BTreeMap<String, String> {
        let layers = suite.env.iter().chain(&self.stage.config.env);
        layers
            .map(|(name, value)| (name.clone(), self.expand(value, None)))
            .collect()
    }

    /// Ours, then these layers of the project's. A later value wins.
    pub fn env(
        &self,
        layers: [&IndexMap<String, String>; 2],
        server: Option<usize>,
    ) -> Vec<(OsString, OsString)> {
        let spare = self.spare_ports();
        let mut env: Vec<(OsString, OsString)> = vec![
            ("CI_RUN_PART".into(), self.part.clone().into()),
            ("CI_RUN_STAGE".into(), self.stage.name.clone().into()),
            (
                "CI_RUN_PORTS".into(),
                format!("{}-{}", spare.start(), spare.end()).into(),
            ),
            ("CI_RUN_ARTIFACTS".into(), self.artifacts.clone().into()),
            ("TMPDIR".into(), self.temporary.clone().into()),
            ("PYTHONHASHSEED".into(), self.seed.into()),
            (
                "MASTER_PORT".into(),
                self.master_port(server).to_string().into(),
            ),
        ];
        env.extend(lasting_caches());
        env.extend(super::step_files::redirected(&self.artifacts));
        let servers = self.config.servers.keys().enumerate();
        env.extend(
            servers.map(|(index, name)| (url_variable(name).into(), self.url(index).into())),
        );
        env.extend(
            layers
                .into_iter()
                .flatten()
                .map(|(name, value)| (name.into(), self.expand(value, server).into())),
        );
        env
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_may_end_on_the_highest_port() {
        let config = &Config::implied("py", Default::default());
        let (stage, (part, artifacts, temporary)) =
            (&config.stage("default").unwrap(), Default::default());
        let first_port = u16::MAX - (ports_needed(config) - 1);
        let variables = Variables {
            config,
            stage,
            part,
            seed: "0",
            first_port,
            artifacts,
            temporary,
        };
        assert_eq!(
            (variables.spare_ports(), variables.master_port(None)),
            (65503..=65534, 65535)
        );
    }
}
