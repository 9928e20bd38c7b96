//! Builds the commands that start a suite's runner and the project's servers.

use super::ranks::lone_rank_env;
use crate::host::nodes::server::ServerLaunch;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::stage_session::Session;
use super::variables::{Variables, extend_python_path};
use crate::error::{Diagnostic, Result};
use crate::host::hash::hash;
use crate::host::network::server::ReadyCheck;
use crate::host::process::tree::TreeSpec;
use crate::host::secrets;
use crate::run::options::Terminal;
use crate::run::worker::process::Invocation;
use crate::runners::protocol::{BenchSettings, Role, Start};
use crate::runners::registry::runner_of;
use crate::runners::runner::Launch;

impl Session<'_> {
    /// Describes how to start a process of a suite's runner. `folder` is for that process's files.
    pub fn invocation(
        &self,
        suite_name: &str,
        variables: &Variables,
        folder: &Path,
        role: Role,
        terminal: Option<Terminal>,
    ) -> Result<Invocation> {
        let suite = &self.project.config.suites[suite_name];
        let root = self.existing_root(suite_name)?;
        self.write_test_list(suite_name, variables)?;
        let args = self.runner_arguments(suite_name, variables)?;
        self.check_suite_suits_nodes(suite_name, suite)?;
        let rank_launch = self.rank_launch(suite_name, variables, &role, terminal)?;
        let wrapper = if matches!(role, Role::Worker { .. }) && rank_launch.is_none() {
            self.wrapper_command(suite_name, variables)
        } else {
            Vec::new()
        };
        let shared_folder =
            self.folder_on_all_nodes(&format!("suite{}", self.suite_number(suite_name)))?;
        let launch = Launch {
            python: &self.program(&suite.python),
            root: &root,
            args: &args,
            wrapper: &wrapper,
            registered: &suite.registered,
            shared_folder: &shared_folder,
            pdb: terminal == Some(Terminal::Debugger),
        };

        let mut spec = TreeSpec::new(runner_of(suite).command(&launch)?, &root);
        spec.env = variables.suite_env(suite);
        extend_python_path(&mut spec.env, &root, &suite.pythonpath);
        spec.env.push(("PWD".into(), root.into()));

        let mut ranks = None;
        if let Some(rank_launch) = rank_launch {
            ranks = Some(Box::new(rank_launch.put_relay_in_front(
                &mut spec,
                suite,
                variables,
                &shared_folder,
            )?));
        } else if self.stage.ranks_of(suite).is_some() {
            spec.env.extend(lone_rank_env());
        }

        let project_root = &self.project.root;
        let start = Start {
            role,
            args,
            wrapper,
            shared_folder,
            folder: folder.to_owned(),
            project_root: project_root
                .canonicalize()
                .unwrap_or_else(|_| project_root.clone()),
            part_count: 1,
            // The hash makes the id as long as the one that xdist gives its workers.
            run_id: format!("{}{}", self.run_id, hash(&self.run_id)),
            interactive: terminal.is_some(),
            bench: self.bench_settings(suite_name, variables),
            commands: self.command_settings(suite, variables),
            secrets: secrets::masked_texts_for_workers(),
            ranks,
            ..Start::default()
        };
        Ok(Invocation {
            spec,
            start,
            address: self.new_socket_path(),
            tap: None,
        })
    }

    fn existing_root(&self, suite_name: &str) -> Result<PathBuf> {
        let suite = &self.project.config.suites[suite_name];
        let root = self.root_of(suite);
        if !root.is_dir() {
            let error = Diagnostic::new(format!(
                "the root of suite {suite_name}, {}, is not a folder",
                suite.root.display()
            ));
            return Err(error.help("`root` starts at the project root").into());
        }
        Ok(root)
    }

    /// The suite's arguments, then the stage's, then those after `--` on the command line.
    fn runner_arguments(&self, suite_name: &str, variables: &Variables) -> Result<Vec<String>> {
        let suite = &self.project.config.suites[suite_name];
        let mut args = variables.expand_all(&suite.args, None);
        if runner_of(suite).takes_stage_args() {
            let stage_args = self.stage.config.args_for(suite_name);
            args.extend(variables.expand_all(stage_args, None));
        }
        for argument in &self.settings.runner_args {
            args.push(secrets::from_references(argument)?);
        }
        Ok(args)
    }

    pub(super) fn wrapper_command(&self, suite_name: &str, variables: &Variables) -> Vec<String> {
        let suite = &self.project.config.suites[suite_name];
        let mut wrapper = variables.expand_all(self.stage.wrapper_of(suite), None);
        if let Some(program) = wrapper.first_mut() {
            *program = self.program(program).to_string_lossy().into_owned();
        }
        wrapper
    }

    /// Returns `None` for a suite that has no `bench` section.
    fn bench_settings(
        &self,
        suite_name: &str,
        variables: &Variables,
    ) -> Option<Box<BenchSettings>> {
        let mut commands = self.project.config.suites[suite_name].bench.clone()?;
        commands.profiler = self.bench_profiler(suite_name);
        let client_command = commands.client.iter().flatten();
        let placeholders =
            variables.placeholder_values(commands.server.iter().chain(client_command));
        Some(Box::new(BenchSettings {
            commands,
            project_root: self.project.root.clone(),
            placeholders,
        }))
    }

    /// Describes how to start the project's server with this index, and how to tell that it is
    /// ready.
    pub fn server_launch(&self, index: usize, variables: &Variables) -> ServerLaunch<'_> {
        let server = &self.project.config.servers[index];
        let command = variables.expand_all(&server.command, Some(index));
        let mut spec = TreeSpec::new(command, &self.project.root);
        spec.env = variables.server_env(index);
        spec.grace = server.grace.0;
        let ready_check = if let Some(path) = &server.ready.http {
            ReadyCheck::Http(path.clone())
        } else if let Some(pattern) = &server.ready.log {
            ReadyCheck::Log(pattern.0.clone())
        } else {
            ReadyCheck::Tcp
        };
        let node = variables.node_of(Some(index));
        let other_node = self.node_group().filter(|_| node > 0);
        if other_node.is_some() {
            variables.remove_tmpdir(&mut spec.env);
        }
        ServerLaunch {
            spec,
            address: variables.server_address(index),
            ready_check,
            other_node: other_node.map(|group| (group, node)),
        }
    }

    /// Resolves a program's name. A name with a slash in it is a path from the project root,
    /// although workers run in their suite's root.
    pub(super) fn program(&self, name: &str) -> OsString {
        if name.contains('/') {
            self.project.root.join(name).into()
        } else {
            name.into()
        }
    }
}
