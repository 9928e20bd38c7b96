//! Decides whether a process of a suite runs as ranks, and describes that launch for the relay.

use super::part_nodes::PartNodes;
use super::variables::RENDEZVOUS_PORTS;
use crate::host::network::ports::Ports;
use crate::host::process::tree::TreeSpec;
use crate::run::ranks::relay_command;
use crate::runners::protocol::RankSettings;
use std::path::Path;

use super::stage_session::Session;
use super::variables::{Env, Variables};
use crate::error::{Diagnostic, Result};
use crate::host::binary;
use crate::host::nodes::allocation::is_srun;
use crate::project::config::Suite;
use crate::run::options::Terminal;
use crate::runners::protocol::Role;
use crate::runners::registry::runner_of;

/// A launch of ranks whose worker's command is not known yet.
pub struct RankLaunch {
    count: u32,
    wrapper: Vec<String>,
}

impl Session<'_> {
    /// Whether the suite is collected under its wrapper, because its tests may depend on the number
    /// of ranks. That cannot be done where the wrapper would have to allocate nodes.
    fn collects_as_ranks(&self, suite: &Suite) -> bool {
        let launches_here = self.stage.nodes() == 1 && !is_srun(self.stage.wrapper_of(suite));
        let can_launch = launches_here || self.node_group().is_some();
        can_launch && self.stage.ranks_of(suite).is_some() && runner_of(suite).has_sessions()
    }

    /// The variables of a process that lists the suite's tests with this many GPUs. Ranks must be
    /// able to meet, so they get the real nodes, and ports that are leased for them.
    pub fn lister_variables(
        &self,
        suite: &str,
        gpus: u32,
    ) -> Result<(Variables<'_>, Option<Ports>)> {
        let mut variables = self.dummy_variables()?;
        variables.gpus = gpus;
        if !self.collects_as_ranks(&self.project.config.suites[suite]) {
            return Ok((variables, None));
        }
        let ports = Ports::lease(RENDEZVOUS_PORTS)?;
        variables.rendezvous_ports = Some(ports.first_port());
        variables.nodes = PartNodes::of(self.node_group());
        Ok((variables, Some(ports)))
    }

    /// Returns `None` if the process is started directly.
    pub(super) fn rank_launch(
        &self,
        suite_name: &str,
        variables: &Variables,
        role: &Role,
        terminal: Option<Terminal>,
    ) -> Result<Option<RankLaunch>> {
        let suite = &self.project.config.suites[suite_name];
        let is_wrapped = match role {
            Role::Worker { .. } => true,
            Role::Lister => self.collects_as_ranks(suite),
            Role::Controller(_) => false,
        };
        if !is_wrapped {
            return Ok(None);
        }
        let wrapper = self.wrapper_command(suite_name, variables);
        let Some(ranks) = self.stage.ranks_of(suite) else {
            // The wrapper may start its one worker on any node, where only an agent can reach it.
            let may_be_remote = self.node_group().is_some()
                && !wrapper.is_empty()
                && runner_of(suite).has_sessions();
            return Ok(may_be_remote.then_some(RankLaunch { count: 1, wrapper }));
        };

        let count = ranks.count(variables.gpus, variables.node_count());
        let (problem, help) = if wrapper.is_empty() {
            (
                "has `ranks` but no `wrapper`",
                "name the launcher, such as torchrun",
            )
        } else if count == 0 {
            (
                "has `ranks: gpus` but no GPU",
                "give the stage `gpus`, or `ranks` a number",
            )
        } else if suite.bench.is_some() {
            (
                "is a bench suite, which has no ranks",
                "put the launcher into `bench.server`",
            )
        } else if terminal == Some(Terminal::Debugger) {
            ("runs as ranks, which have no terminal", "leave out --pdb")
        } else {
            return Ok(Some(RankLaunch { count, wrapper }));
        };
        let message = format!("in stage {}, suite {suite_name} {problem}", self.stage.name);
        Err(Diagnostic::new(message).help(help).into())
    }
}

impl RankLaunch {
    /// Turns the worker's `spec` into that of a relay, and returns what the relay must know.
    /// `folder` must exist on every node.
    pub fn put_relay_in_front(
        self,
        spec: &mut TreeSpec,
        suite: &Suite,
        variables: &Variables,
        folder: &Path,
    ) -> Result<RankSettings> {
        let settings = RankSettings {
            count: self.count as usize,
            wrapper: self.wrapper,
            runner: suite.runner,
            worker: std::mem::replace(&mut spec.argv, relay_command()),
            cwd: spec.cwd.clone().into(),
            binary: binary::for_others(folder)?.into(),
            address: *variables.rendezvous(None).ip(),
            nodes: variables.rank_nodes(),
        };
        // At the front, so that the project file can override it.
        spec.env.insert(
            0,
            ("MASTER_ADDR".into(), settings.address.to_string().into()),
        );
        if settings.spans_nodes() {
            variables.remove_tmpdir(&mut spec.env);
        }
        Ok(settings)
    }
}

/// The variables of a process that loads a suite of ranks without its wrapper. They make it a world
/// of one, so that a conftest can read them and set up its process group.
pub fn lone_rank_env() -> Env {
    let variables = [
        ("RANK", "0"),
        ("LOCAL_RANK", "0"),
        ("WORLD_SIZE", "1"),
        ("LOCAL_WORLD_SIZE", "1"),
        ("MASTER_ADDR", "127.0.0.1"),
        // With this port, torch takes any that is free.
        ("MASTER_PORT", "0"),
    ];
    variables
        .map(|(name, value)| (name.into(), value.into()))
        .into()
}
