//! Runs the `setup` and `prepare` commands. They write to the console, and leave nothing running.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal, PipeReader, Read};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use super::stage_session::Session;
use super::variables::Variables;
use crate::error::{Error, OrMachineFault, Result};
use crate::host::locks::path_claims::{PathClaim, RETRY_INTERVAL};
use crate::host::mutex::lock;
use crate::host::process::tree::{Exit, Tree, TreeSpec};
use crate::host::{clock, secrets, signals, streams};
use crate::project::config::Suite;
use crate::results::report::github;
use crate::results::uses::Role;
use crate::run::worker::diagnose::GRACE;

/// A failed command's message quotes the end of its output, up to both of these limits.
const TAIL_LINES: usize = 20;
const TAIL_BYTES: usize = 8 << 10;

/// The key under which the project file has a command.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    SuiteSetup,
    /// Stages share a command only if it follows the `setup` of the same suites, on whose results
    /// it may build.
    StageSetup {
        after_suites: Vec<String>,
    },
    Prepare,
}

/// A `setup` or `prepare` command, with its placeholders filled in.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SetupCommand {
    /// The project's root. `triage` sets up several checkouts.
    root: PathBuf,
    step: Step,
    argv: Vec<String>,
    /// The environment variables that the project file gives the command.
    declared_env: BTreeMap<String, String>,
}

struct FinishedCommand {
    exit: Exit,
    /// The end of the output, for reports. Empty if the command wrote straight to the terminal.
    last_lines: String,
}

/// The commands that have succeeded in this process, in any session.
static SUCCEEDED: Mutex<BTreeSet<SetupCommand>> = Mutex::new(BTreeSet::new());

static STARTED: AtomicUsize = AtomicUsize::new(0);

/// A counter that grows whenever `setup` may have changed what is installed.
pub fn setup_commands_run() -> usize {
    // The lock waits for a command that is under way.
    let _succeeded = lock(&SUCCEEDED);
    STARTED.load(Ordering::Relaxed)
}

impl Session<'_> {
    /// Runs the `setup` of the suites for whose name `is_wanted` holds, and then the stage's.
    ///
    /// A command runs only once for each set of variables that the project file gives it.
    pub fn set_up(&self, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        // The lock is held throughout, so that no stage collects while another is still building.
        let mut succeeded = lock(&SUCCEEDED);
        let mut suites_with_setup = Vec::new();
        for (name, suite) in &self.project.config.suites {
            if is_wanted(name) && !suite.setup.is_empty() {
                let source = format!("the setup of suite {name}");
                self.run_once(
                    Step::SuiteSetup,
                    &suite.setup,
                    suite,
                    &source,
                    &mut succeeded,
                )?;
                suites_with_setup.push(name.clone());
            }
        }
        let stage_setup = &self.stage.config.setup;
        if stage_setup.is_empty() {
            return Ok(());
        }
        let step = Step::StageSetup {
            after_suites: suites_with_setup,
        };
        let source = format!("the setup of stage {}", self.stage.base);
        let no_suite = Suite::default();
        self.run_once(step, stage_setup, &no_suite, &source, &mut succeeded)
    }

    /// Runs the `prepare` of the suites for whose name `is_wanted` holds, unless it has run in this
    /// process already.
    pub fn prepare_suites(&self, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        for (name, suite) in &self.project.config.suites {
            if is_wanted(name) && self.is_unprepared(name) {
                let _turn = self.wait_for_turn_to_prepare()?;
                let source = format!("the `prepare` of suite {name}");
                let mut succeeded = lock(&SUCCEEDED);
                self.run_once(
                    Step::Prepare,
                    &suite.prepare,
                    suite,
                    &source,
                    &mut succeeded,
                )?;
            }
        }
        Ok(())
    }

    /// Whether the suite has a `prepare` command that this process has not run.
    pub fn is_unprepared(&self, suite_name: &str) -> bool {
        let suite = &self.project.config.suites[suite_name];
        if suite.prepare.is_empty() {
            return false;
        }
        // If there are no variables, running the commands will report why.
        let Ok(variables) = self.dummy_variables() else {
            return true;
        };
        let succeeded = lock(&SUCCEEDED);
        suite.prepare.iter().any(|template| {
            !succeeded.contains(&self.setup_command(Step::Prepare, template, suite, &variables))
        })
    }

    fn setup_command(
        &self,
        step: Step,
        template: &[String],
        suite: &Suite,
        variables: &Variables,
    ) -> SetupCommand {
        SetupCommand {
            root: self.project.root.clone(),
            step,
            argv: variables.expand_all(template, None),
            declared_env: variables.declared(suite),
        }
    }

    /// Two jobs in one checkout would otherwise download into the same files at the same time.
    fn wait_for_turn_to_prepare(&self) -> Result<PathClaim> {
        let root = &self.project.root;
        let checkout = root.canonicalize().unwrap_or_else(|_| root.clone());
        let checkout = checkout.to_string_lossy();
        let (on_signal, signal) = mpsc::channel();
        signals::listen(move |number| on_signal.send(number).is_ok())?;
        let mut has_waited = false;
        loop {
            let claim = PathClaim::try_take("prepare", &checkout, |other| other == checkout)?;
            if let Some(claim) = claim {
                return Ok(claim);
            }
            if !has_waited {
                streams::eprint_line("waiting for another run's `prepare` in this checkout");
                has_waited = true;
            }
            if let Ok(number) = signal.recv_timeout(RETRY_INTERVAL) {
                return Err(Error::Signal(number));
            }
            if self.time_left().is_zero() {
                return Err(Error::OutOfTime);
            }
        }
    }

    /// Runs those of the commands that have not succeeded yet, with the variables of the suite and
    /// the stage. `source` says where the project file has them, for messages.
    fn run_once(
        &self,
        step: Step,
        templates: &[Vec<String>],
        suite: &Suite,
        source: &str,
        succeeded: &mut BTreeSet<SetupCommand>,
    ) -> Result<()> {
        let variables = self.dummy_variables()?;
        for template in templates {
            let command = self.setup_command(step.clone(), template, suite, &variables);
            if succeeded.contains(&command) {
                continue;
            }
            // This may install over what the `setup` of another checkout has installed.
            if step != Step::Prepare {
                succeeded.retain(|other| other.root == command.root || other.step == Step::Prepare);
            }
            STARTED.fetch_add(1, Ordering::Relaxed);
            let mut spec = TreeSpec::new(&command.argv, &self.project.root);
            spec.env = variables.suite_env(suite);
            // A decision sees what `setup` has made, but comes before `prepare`.
            if step == Step::Prepare {
                self.trace(&mut spec, Role::Prepare)?;
            }
            self.run_setup_command(source, &template.join(" "), spec)?;
            succeeded.insert(command);
            if let Some(watch) = self.checkout_watch.get() {
                watch.accept_rewrites();
            }
        }
        Ok(())
    }

    /// `command` is the command as the project file has it, for messages.
    fn run_setup_command(&self, source: &str, command: &str, spec: TreeSpec) -> Result<()> {
        tracing::debug!(source, command, "starting a setup command");
        let started = Instant::now();
        let FinishedCommand { exit, last_lines } = self.run_to_end(spec)?;
        let seconds = started.elapsed().as_secs_f64();
        tracing::debug!(source, command, seconds, "the setup command {exit}");
        if exit == Exit::Code(0) {
            return Ok(());
        }
        let message = format!("`{command}`, in {source}, {exit}\n{last_lines}");
        Err(Error::Failed(message.trim_end().to_owned()))
    }

    /// Waits for the command, and kills it at a signal or when `global_timeout` runs out.
    fn run_to_end(&self, mut spec: TreeSpec) -> Result<FinishedCommand> {
        github::stop_commands();
        let last_lines = send_output_to_stderr(&mut spec)?;

        let (sender, inbox) = mpsc::channel();
        let on_signal = sender.clone();
        signals::listen(move |number| on_signal.send(Err(Error::Signal(number))).is_ok())?;
        let tree = Tree::spawn(spec, move |ended| {
            sender.send(Ok(ended.exit)).ok();
        })?;
        match clock::recv_timeout(&inbox, self.time_left()).unwrap_or(Err(Error::OutOfTime)) {
            Ok(exit) => Ok(FinishedCommand {
                exit,
                // The wait is limited, since a process outside the tree may hold the pipe open.
                last_lines: last_lines.recv_timeout(GRACE).unwrap_or_default(),
            }),
            Err(error) => {
                tree.stop(GRACE);
                // Wait until the processes are gone, and ignore any further signals meanwhile.
                inbox.iter().find(Result::is_ok);
                Err(error)
            }
        }
    }
}

/// Connects a command's stdout and stderr to our stderr. The returned channel receives the last
/// lines once the output has ended.
///
/// If there are no secrets to mask, a command gets the terminal itself, so that it keeps its
/// colours. The channel then closes without a message.
fn send_output_to_stderr(spec: &mut TreeSpec) -> Result<Receiver<String>> {
    let (sender, last_lines) = mpsc::channel();
    if io::stderr().is_terminal() && !secrets::are_present() {
        spec.stdout = io::stderr().into();
        spec.stderr = io::stderr().into();
        streams::flush_stderr();
    } else {
        let (reader, writer) = io::pipe().or_machine_fault(|| "make a pipe")?;
        spec.stdout = writer
            .try_clone()
            .or_machine_fault(|| "make a pipe")?
            .into();
        spec.stderr = writer.into();
        std::thread::spawn(move || sender.send(copy_to_stderr(reader)));
    }
    Ok(last_lines)
}

/// Copies all output to stderr with its secrets masked, and returns the last lines.
fn copy_to_stderr(mut reader: PipeReader) -> String {
    let mut masker = secrets::masked_stream();
    let mut buffer = [0; TAIL_BYTES];
    let mut tail = Vec::new();
    while let Ok(count @ 1..) = reader.read(&mut buffer) {
        write_and_keep_tail(&masker.push(&buffer[..count]), &mut tail);
    }
    write_and_keep_tail(&masker.finish(), &mut tail);

    let text = String::from_utf8_lossy(&tail);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}

fn write_and_keep_tail(masked: &[u8], tail: &mut Vec<u8>) {
    streams::eprint_already_masked(masked);
    tail.extend(masked);
    tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
}
