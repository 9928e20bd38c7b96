//! Runs the process of one set-up script, and reads the variables that it exports.
//!
//! Each error message here completes the phrase "set-up script NAME ...".

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{fs, io};

use rustix::process::Pid;
use tempfile::NamedTempFile;

use super::command::set_run_variables;
use crate::runners::builtin_worker::child::{TimeLimit, Timer, describe_fatal_signal};
use crate::runners::nextest::cargo::environment::{Environment, Variables};
use crate::runners::nextest::config::values::SlowTimeout;
use crate::runners::nextest::listing::Listing;

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Runs the script called `name`, and returns the variables that it has written to `NEXTEST_ENV`.
/// That file is created in `temp_folder`.
///
/// The script prints straight to the worker's output, which stays open for any service that the
/// script starts.
pub fn run(
    name: &str,
    listing: &Listing,
    environment: &Environment,
    temp_folder: &Path,
) -> Result<Variables, String> {
    let build = &listing.build;
    let script = &listing.profile.setup_scripts[name];
    let argv = script
        .command
        .argv(&build.workspace_root, &build.target_folder);
    let Some((program, args)) = argv.split_first() else {
        return Err("has a command that cannot be split into words".into());
    };
    let cannot_run = |cause| format!("cannot run {program}: {cause}");
    let exports_file = NamedTempFile::new_in(temp_folder).map_err(cannot_run)?;

    let mut command = Command::new(program);
    command
        .args(args)
        .current_dir(&build.workspace_root)
        .stdin(Stdio::null())
        .process_group(0);
    environment.for_setup_script().apply(&mut command);
    command.envs(script.command.variables());
    set_run_variables(&mut command, listing);
    command.env("NEXTEST_ENV", exports_file.path());

    let slow_timeout = script.slow_timeout.as_ref();
    let time_limit = slow_timeout.and_then(SlowTimeout::limit);
    match run_with_limit(command, time_limit).map_err(cannot_run)? {
        ScriptEnd::Exited(status) => check_status(status)?,
        ScriptEnd::TimedOut if slow_timeout.is_some_and(SlowTimeout::passes_on_timeout) => {}
        ScriptEnd::TimedOut => return Err("was ended by its `slow-timeout`".into()),
    }
    let exports = fs::read_to_string(exports_file.path())
        .map_err(|cause| format!("spoilt NEXTEST_ENV: {cause}"))?;
    parse_exports(&exports)
}

enum ScriptEnd {
    Exited(ExitStatus),
    TimedOut,
}

fn run_with_limit(mut command: Command, time_limit: Option<TimeLimit>) -> io::Result<ScriptEnd> {
    let mut process = command.spawn()?;
    let mut timer = Timer::new(Pid::from_child(&process), time_limit);
    let status = loop {
        if let Some(status) = process.try_wait()? {
            break status;
        }
        let time_to_next_signal = timer.enforce();
        std::thread::sleep(POLL_INTERVAL.min(time_to_next_signal));
    };
    if timer.expired {
        Ok(ScriptEnd::TimedOut)
    } else {
        Ok(ScriptEnd::Exited(status))
    }
}

fn check_status(status: ExitStatus) -> Result<(), String> {
    match status.code() {
        Some(0) => Ok(()),
        Some(code) => Err(format!("exited with status {code}")),
        None => Err(format!("was {}", describe_fatal_signal(status))),
    }
}

/// Reads lines of `NAME=value`. An error gives only the line's number, because the line may hold a
/// secret.
fn parse_exports(text: &str) -> Result<Variables, String> {
    let mut variables = Variables::new();
    for (index, line) in text.lines().enumerate() {
        match line.split_once('=') {
            Some((name, value)) if is_allowed_name(name) => {
                variables.insert(name.to_owned(), value.to_owned());
            }
            _ => {
                let line_number = index + 1;
                return Err(format!(
                    "wrote line {line_number} of NEXTEST_ENV with no `NAME=` that nextest allows"
                ));
            }
        }
    }
    Ok(variables)
}

/// Whether nextest lets a script export a variable of this name.
fn is_allowed_name(name: &str) -> bool {
    let has_valid_start = name.starts_with(|first: char| !first.is_ascii_digit());
    let has_valid_characters = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_reserved = name.starts_with("NEXTEST");
    has_valid_start && has_valid_characters && !is_reserved
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exports_are_read_as_nextest_reads_them() {
        let variables = parse_exports("A=1\n_b=x=y z\nA=\n").unwrap();
        let expected = [("A".into(), String::new()), ("_b".into(), "x=y z".into())];
        assert_eq!(variables, Variables::from(expected));

        for line in ["", "A", "=1", "1A=1", "export A=1", "NEXTEST_A=1"] {
            let error = parse_exports(&format!("A=1\n{line}\n")).unwrap_err();
            assert!(error.contains("line 2"), "{line}");
        }
    }
}
