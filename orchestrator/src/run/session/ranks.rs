//! Decides whether a process of a suite runs as ranks, and describes that launch for the relay.

use super::part_nodes::PartNodes;
use super::variables::RENDEZVOUS_PORTS;
use crate::host::network::ports::Ports;
use crate::host::nodes::allocation::is_on_node_of_job;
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

/// A login node cannot import a suite once for each rank of a large job.
const MAX_STAND_IN_RANKS: u32 = 8;

/// A launch of ranks whose worker's command is not known yet.
pub struct RankLaunch {
    /// `None` for a launcher that runs the worker once, and has no `ranks`.
    count: Option<u32>,
    wrapper: Vec<String>,
}

impl Session<'_> {
    /// Whether the suite is collected as ranks, because its tests may depend on their number.
    pub fn collects_as_ranks(&self, suite: &Suite) -> bool {
        self.stage.ranks_of(suite).is_some() && runner_of(suite).has_sessions()
    }

    /// Whether the wrapper would have to allocate nodes, as it would on a login node.
    fn needs_allocation(&self, wrapper: &[String]) -> bool {
        if self.stage.nodes() > 1 {
            return self.node_group().is_none();
        }
        is_srun(wrapper) && !is_on_node_of_job()
    }

    /// Whether Slurm, and not a lease, decides which GPUs the stage's tests see. Nothing could then
    /// keep two parts apart, so they run one after another.
    pub fn runs_one_part_at_a_time(&self) -> bool {
        let config = &self.project.config;
        let mut suites = config.suites.values();
        let uses_srun = suites.any(|suite| is_srun(self.stage.wrapper_of(suite)));
        let uses_gpus =
            self.stage.gpus() > 0 || config.needs.iter().any(|need| need.gpus > Some(0));
        self.node_group().is_some() || (uses_srun && uses_gpus)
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
        if self.node_group().is_some() {
            variables.nodes = PartNodes::of(self.node_group());
        }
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
            // A worker that Slurm starts needs an agent, to reach it and to give it a keeper.
            let may_use_slurm =
                is_srun(&wrapper) || (self.node_group().is_some() && !wrapper.is_empty());
            let needs_agent = may_use_slurm && runner_of(suite).has_sessions();
            return Ok(needs_agent.then_some(RankLaunch {
                count: None,
                wrapper,
            }));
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
        } else if matches!(role, Role::Lister) && self.needs_allocation(&wrapper) {
            return Ok(Some(RankLaunch::on_this_machine(count)));
        } else {
            return Ok(Some(RankLaunch {
                count: Some(count),
                wrapper,
            }));
        };
        let message = format!("in stage {}, suite {suite_name} {problem}", self.stage.name);
        Err(Diagnostic::new(message).help(help).into())
    }
}

impl RankLaunch {
    /// Stands in for a wrapper that cannot run here.
    fn on_this_machine(count: u32) -> Self {
        let count = count.min(MAX_STAND_IN_RANKS);
        let script = r#""$1" & "#.repeat(count as usize) + "wait";
        Self {
            count: Some(count),
            wrapper: ["sh", "-c", &script, "sh"].map(String::from).into(),
        }
    }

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
            count: self.count.unwrap_or(1) as usize,
            is_declared: self.count.is_some(),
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

/// The variables of a process that loads a suite of ranks alone, such as its controller. They make
/// it a world of one, so that a conftest can read them and set up its process group.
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
