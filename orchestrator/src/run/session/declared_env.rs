//! The variables that the project file declares: kept with a run, and put back to repeat it.

use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::results::journal::record::DeclaredEnv;

impl Project {
    /// Leaves out those that `secrets:` names.
    pub fn declared_env(&self, stage: &Stage) -> DeclaredEnv {
        let mut declared = DeclaredEnv {
            stage: stage.config.env.clone(),
            suites: self
                .config
                .suites
                .iter()
                .map(|(name, suite)| (name.clone(), suite.env.clone()))
                .collect(),
            servers: self
                .config
                .servers
                .iter()
                .map(|(name, server)| (name.clone(), server.env.clone()))
                .collect(),
        };
        let DeclaredEnv {
            stage,
            suites,
            servers,
        } = &mut declared;
        for env in [stage]
            .into_iter()
            .chain(suites.values_mut())
            .chain(servers.values_mut())
        {
            env.retain(|name, _| !self.config.secrets.contains(name));
        }
        declared
    }

    /// Returns the variables that this changes, each with its owner.
    pub fn restore_env(&mut self, stage: &mut Stage, then: &DeclaredEnv) -> Vec<String> {
        let of_stage = (
            format!("stage {}", stage.base),
            &mut stage.config.env,
            Some(&then.stage),
        );
        let suites = self.config.suites.iter_mut();
        let suites = suites.map(|(name, suite)| {
            (
                format!("suite {name}"),
                &mut suite.env,
                then.suites.get(name),
            )
        });
        let servers = self.config.servers.iter_mut();
        let servers = servers.map(|(name, server)| {
            (
                format!("server {name}"),
                &mut server.env,
                then.servers.get(name),
            )
        });
        let mut changed = Vec::new();
        for (owner, now, then) in [of_stage].into_iter().chain(suites).chain(servers) {
            let Some(mut then) = then.cloned() else {
                continue;
            };
            let secret = now
                .iter()
                .filter(|(name, _)| self.config.secrets.contains(name));
            then.extend(secret.map(|(name, value)| (name.clone(), value.clone())));
            let names = then
                .keys()
                .chain(now.keys().filter(|name| !then.contains_key(*name)));
            changed.extend(
                names
                    .filter(|name| now.get(*name) != then.get(*name))
                    .map(|name| format!("{name} of {owner}")),
            );
            *now = then;
        }
        changed
    }
}
