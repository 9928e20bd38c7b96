//! Fills in the placeholders of a suite's `commands`, for the worker that runs them.

use indexmap::IndexMap;

use super::stage_session::Session;
use super::variables::{Variables, extend_python_path, to_env};
use crate::project::config::{Command, Suite};
use crate::runners::protocol::CommandSettings;

impl Session<'_> {
    /// The suite's commands by name. A suite of another runner has none.
    pub(super) fn command_settings(
        &self,
        suite: &Suite,
        variables: &Variables,
    ) -> IndexMap<String, CommandSettings> {
        suite
            .commands()
            .map(|(name, command)| (name.to_owned(), self.expand(command, suite, variables)))
            .collect()
    }

    fn expand(&self, command: &Command, suite: &Suite, variables: &Variables) -> CommandSettings {
        let root = self.root_of(suite);
        let names = command.env.keys().cloned();
        let values = variables.expand_all(command.env.values(), None);
        let mut env = to_env(names.zip(values).collect());
        if command.env.contains_key("PYTHONPATH") {
            extend_python_path(&mut env, &root, &suite.pythonpath);
            self.add_recorder_to(&mut env);
        }
        let working_dir = match variables.expand_all(&command.working_dir, None).pop() {
            Some(folder) => root.join(folder),
            None => root,
        };
        CommandSettings {
            run: variables.expand_all(&command.run, None),
            env,
            working_dir,
            junit: variables.expand_all(&command.junit, None).pop(),
        }
    }
}
