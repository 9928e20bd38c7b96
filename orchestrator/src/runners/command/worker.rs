//! The worker for command suites, which runs each command in a process of its own.

use super::junit_watch::JunitWatch;
use std::io;

use super::judge::judge;
use crate::host::secrets;
use crate::runners::builtin_worker::child::{self, ChildEnd};
use crate::runners::builtin_worker::{self, CollectError, Control, RunOrder, Worker};
use crate::runners::protocol::Collected;
use crate::runners::protocol::CommandSettings;
use crate::runners::protocol::Done;
use crate::runners::protocol::Start;

/// Runs the commands of one suite.
pub struct CommandWorker {
    start: Start,
}

impl Worker for CommandWorker {
    fn collect(start: Start, _control: &mut Control) -> Result<(Self, Collected), CollectError> {
        secrets::set_masked_texts(&start.secrets);
        let collected = Collected {
            tests: start.commands.keys().cloned().collect(),
            filter_matches: builtin_worker::reject_filters(
                &start.filters,
                "a command runs whole; -k, -m and -E are for other suites",
            ),
            ..Collected::default()
        };
        Ok((Self { start }, collected))
    }

    fn run(&mut self, order: &RunOrder, control: &mut Control) -> io::Result<Done> {
        let Some(command) = self.start.commands.get(&order.test) else {
            return Ok(Done::not_run("its suite has no such command".into()));
        };
        let done = self.run_and_judge(command, control);
        Ok(done.unwrap_or_else(|cause| Done::not_run(cause.to_string())))
    }
}

impl CommandWorker {
    fn run_and_judge(&self, command: &CommandSettings, control: &mut Control) -> io::Result<Done> {
        let folder = &command.working_dir;
        if !folder.is_dir() {
            let message = format!("its `working_dir`, {}, is not a folder", folder.display());
            return Err(io::Error::other(message));
        }
        // The files of ranks are complete only when all have ended, so their relay watches them.
        let watch = match self.start.rank {
            Some(_) => None,
            None => JunitWatch::begin(command, |reply| control.send(reply))?,
        };
        let done = judge(&self.run_process(command)?);
        Ok(match watch {
            Some(watch) => watch.finish(done),
            None => done,
        })
    }

    fn run_process(&self, command: &CommandSettings) -> io::Result<ChildEnd> {
        let (program, arguments) = command
            .run
            .split_first()
            .expect("validation refuses an empty command");
        let wrapper = &self.start.wrapper;
        let mut process = child::wrapped_command(wrapper, program)?;
        process.args(arguments).args(&self.start.args);
        process.current_dir(&command.working_dir);
        process.env("PWD", &command.working_dir);
        process.envs(command.env.iter().cloned());
        child::run(process, child::Limits::default(), |_line| {}).map_err(|cause| {
            let program = wrapper.first().unwrap_or(program);
            io::Error::other(format!("cannot run {program}: {cause}"))
        })
    }
}
