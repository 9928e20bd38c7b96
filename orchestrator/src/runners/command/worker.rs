//! The worker for command suites, which runs each command in a process of its own.

use std::io;

use super::judge::{describe_failed_cases, judge};
use super::junit_files::JunitFiles;
use crate::host::locks::path_claims::{PathClaim, RETRY_INTERVAL};
use crate::host::secrets;
use crate::runners::builtin_worker::child::{self, ChildEnd};
use crate::runners::builtin_worker::{self, CollectError, Control, RunOrder, Worker};
use crate::runners::protocol::{Collected, CommandSettings, Done, Reply, Start};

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
        // Ranks must run at the same time, so they cannot take turns at the files.
        let reads_files = self.start.rank.is_none_or(|rank| rank == 0);
        let Some(junit) = command.junit.as_ref().filter(|_| reads_files) else {
            return Ok(judge(&self.run_process(command)?, None));
        };

        let files = JunitFiles::new(folder, junit);
        let _claim = wait_for_claim(&files, junit, control)?;
        let files_before = files.snapshot();
        let ended = self.run_process(command)?;
        let done = judge(&ended, Some(files.read_written_since(&files_before)));
        eprint!("{}", describe_failed_cases(&done.cases));
        Ok(done)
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

/// Waits until no other command on this machine may write these files. Otherwise one command's
/// failed cases could be replaced by another's passes. The test's timeout is paused meanwhile.
fn wait_for_claim(files: &JunitFiles, junit: &str, control: &mut Control) -> io::Result<PathClaim> {
    let mut has_waited = false;
    loop {
        let claim = files.try_claim();
        if let Some(claim) = claim.map_err(|error| io::Error::other(error.message()))? {
            if has_waited {
                control.send(&Reply::Began)?;
            }
            claim.share_with_children()?;
            return Ok(claim);
        }
        if !has_waited {
            let reason = format!("another command that writes {junit}");
            control.send(&Reply::Waiting { reason })?;
            has_waited = true;
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}
