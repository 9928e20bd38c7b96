//! Records the `env` sections of the project file with a run, and restores them to repeat that run.

use indexmap::IndexMap;

use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::results::journal::record::DeclaredEnv;

/// The `env` of one stage, suite, command or server.
type EnvSection = IndexMap<String, String>;

impl Project {
    /// The `env` of the stage and of all suites, commands and servers, without the variables in
    /// `secrets`.
    pub fn declared_env(&self, stage: &Stage) -> DeclaredEnv {
        let mut declared = DeclaredEnv {
            stage: self.without_secrets(&stage.config.env),
            ..DeclaredEnv::default()
        };
        for (name, suite) in &self.config.suites {
            let env = self.without_secrets(&suite.env);
            declared.suites.insert(name.clone(), env);
            for (name, command) in suite.commands() {
                let id = format!("{}{name}", suite.prefix);
                let env = self.without_secrets(&command.env);
                declared.commands.insert(id, env);
            }
        }
        for (name, server) in &self.config.servers {
            let env = self.without_secrets(&server.env);
            declared.servers.insert(name.clone(), env);
        }
        declared
    }

    fn without_secrets(&self, env: &EnvSection) -> EnvSection {
        let mut env = env.clone();
        env.retain(|name, _| !self.config.secrets.contains(name));
        env
    }

    /// Replaces each `env` with the recorded one. Returns the variables that this changes, each in
    /// the form "NAME of suite unit".
    pub fn restore_env(&mut self, stage: &mut Stage, recorded: &DeclaredEnv) -> Vec<String> {
        let secrets = &self.config.secrets;
        let mut changed = Vec::new();
        for variable in restore_section(&mut stage.config.env, &recorded.stage, secrets) {
            changed.push(format!("{variable} of stage {}", stage.base));
        }
        for (name, suite) in &mut self.config.suites {
            if let Some(recorded) = recorded.suites.get(name) {
                for variable in restore_section(&mut suite.env, recorded, secrets) {
                    changed.push(format!("{variable} of suite {name}"));
                }
            }
            for (name, command) in &mut suite.commands {
                let id = format!("{}{name}", suite.prefix);
                if let Some(recorded) = recorded.commands.get(&id) {
                    for variable in restore_section(&mut command.0.env, recorded, secrets) {
                        changed.push(format!("{variable} of command {id}"));
                    }
                }
            }
        }
        for (name, server) in &mut self.config.servers {
            if let Some(recorded) = recorded.servers.get(name) {
                for variable in restore_section(&mut server.env, recorded, secrets) {
                    changed.push(format!("{variable} of server {name}"));
                }
            }
        }
        changed
    }
}

/// Returns the names of the variables that change. Secrets are not recorded, so they keep their
/// current values.
fn restore_section(
    current: &mut EnvSection,
    recorded: &EnvSection,
    secrets: &[String],
) -> Vec<String> {
    let mut restored = recorded.clone();
    for (name, value) in current.iter() {
        if secrets.contains(name) {
            restored.insert(name.clone(), value.clone());
        }
    }
    let added_or_altered = restored
        .keys()
        .filter(|&name| current.get(name) != restored.get(name));
    let removed = current.keys().filter(|&name| !restored.contains_key(name));
    let changed = added_or_altered.chain(removed).cloned().collect();
    *current = restored;
    changed
}
