//! Runs an approved pipeline, reports its progress, and records its result.

use std::fs::File;
use std::io::{PipeWriter, Write};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::context::Service;
use super::{cleanup, pipeline_command};
use crate::bot::rules::message::Message;
use crate::bot::rules::reply;
use crate::bot::rules::run_result::{PipelineResults, judge};
use crate::bot::rules::task::{ApprovedRun, Conclusion, RunResult, Task, TaskState};
use crate::error::{OrMachineFault, Result};
use crate::host::process::tree::{Exit, Tree};
use crate::host::streams::eprint_line;
use crate::results::folder::files::pipeline::read_pipeline;
use crate::results::folder::files::report::read_report;
use crate::results::journal::file::excerpt;
use crate::results::journal::span::Span;
use crate::results::report::markdown::code_block;
use crate::results::run_folder::RunFolder;

/// How often the bot checks whether a run has been aborted, or whether a log's lock is free.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The shortest time between two edits that show a run's progress.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(30);
/// How long a pipeline has to stop by itself, before its processes are terminated.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);
/// The time between SIGTERM and SIGKILL.
const KILL_GRACE: Duration = Duration::from_secs(3);
/// How much of its output a reply quotes, if a pipeline leaves no results.
const LOG_TAIL_BYTES: u64 = 5000;

/// Runs the pipeline of a task that is marked as running, and returns when its processes are gone.
///
/// `is_stopping` tells whether the bot itself has been asked to stop. The pipeline is then stopped
/// too, and the task stays marked as running, so that it can be either cancelled or requeued.
pub fn run_pipeline(service: &Service, task: &Task, is_stopping: &dyn Fn() -> bool) -> Result<()> {
    let Some(run) = &task.run else {
        return Ok(());
    };
    let exit = supervise(service, task, run, is_stopping);
    tracing::debug!(task = task.id, ?exit, "the pipeline has ended");

    cleanup::remove_shared_folder(&service.folder.run_checkout(task), &run.wrapper);
    if let Err(error) = cleanup::remove_expired_runs(service, &run.wrapper) {
        eprint_line(&error.message());
    }
    let results = read_results(&service.folder.run_results(task));
    if is_stopping() {
        return Ok(());
    }

    let result = match &exit {
        Ok(Exit::Code(code)) => judge(run, *code, results.as_ref()),
        _ => RunResult {
            conclusion: Conclusion::MachineFault,
            ..RunResult::default()
        },
    };
    let note = match exit {
        Ok(Exit::Code(_)) if results.is_some() => String::new(),
        Ok(Exit::Code(_)) => code_block(&log_tail(&service.folder.run_log(task))),
        Ok(exit) => code_block(&format!("the pipeline {exit}")),
        Err(error) => code_block(&error.message()),
    };

    service.queue.transaction(|queue| {
        let mut task = queue.task(task.id)?;
        // An aborted run has had its final reply. Its result must not overwrite the statuses of the
        // command that replaced it.
        if task.state != TaskState::Running {
            return Ok(());
        }
        let messages = reply::run_ended(&task, run, &result, results.as_ref(), &note);
        task.state = TaskState::Done;
        task.run = Some(ApprovedRun {
            result: Some(result),
            ..run.clone()
        });
        queue.save(&task, messages)
    })
}

/// Starts the pipeline and waits for it. Stops it if its task is aborted or the bot is stopping.
fn supervise(
    service: &Service,
    task: &Task,
    run: &ApprovedRun,
    is_stopping: &dyn Fn() -> bool,
) -> Result<Exit> {
    let pipeline = RunningPipeline::start(service, task, run)?;
    let mut progress = Progress {
        last_check: Instant::now(),
        last_reply: None,
    };
    loop {
        match pipeline.exit.recv_timeout(POLL_INTERVAL) {
            Err(RecvTimeoutError::Timeout) => {}
            received => return received.or_machine_fault(|| "follow the pipeline"),
        }
        let new_reply = progress.new_reply(service, task, run);
        let is_still_wanted = service.queue.transaction(|queue| {
            let current = queue.task(task.id)?;
            if current.state != TaskState::Running {
                return Ok(false);
            }
            if let Some(reply) = new_reply {
                queue.save(&current, vec![reply])?;
            }
            Ok(true)
        })?;
        if !is_still_wanted || is_stopping() {
            tracing::debug!(task = task.id, is_still_wanted, "stopping the pipeline");
            return pipeline.stop();
        }
    }
}

/// The processes of a pipeline.
struct RunningPipeline {
    tree: Tree,
    /// Receives the pipeline's exit status once all its processes are gone.
    exit: Receiver<Exit>,
    /// The writing end of the pipeline's stdin. The pipeline stops when it is closed, as also
    /// happens if the bot dies. A signal could not reach another user's process, or a container's.
    lifeline: PipeWriter,
}

impl RunningPipeline {
    fn start(service: &Service, task: &Task, run: &ApprovedRun) -> Result<Self> {
        let log = create_locked_log(&service.folder.run_log(task))?;
        let mut spec = pipeline_command::prepare(service, task, run)?;

        let (stdin, mut lifeline) = std::io::pipe().or_machine_fault(starting_pipeline)?;
        // The pipeline treats the end of stdin as a cancellation only after it has read a byte, so
        // that it can still run behind a wrapper that does not pass stdin on.
        lifeline
            .write_all(b"\n")
            .or_machine_fault(starting_pipeline)?;
        spec.stdin = stdin.into();
        spec.stdout = log.try_clone().or_machine_fault(starting_pipeline)?.into();
        spec.stderr = log.into();

        tracing::debug!(task = task.id, commit = run.commit, "starting the pipeline");
        let (exit_sender, exit) = mpsc::channel();
        let tree = Tree::spawn(spec, move |ended| {
            exit_sender.send(ended.exit).ok();
        })?;
        Ok(Self {
            tree,
            exit,
            lifeline,
        })
    }

    /// Asks the pipeline to stop, and terminates its processes if it does not.
    fn stop(self) -> Result<Exit> {
        drop(self.lifeline);
        if let Ok(exit) = self.exit.recv_timeout(STOP_TIMEOUT) {
            return Ok(exit);
        }
        self.tree.stop(KILL_GRACE);
        self.exit
            .recv_timeout(STOP_TIMEOUT)
            .or_machine_fault(|| "end the pipeline")
    }
}

/// Returns the run's log, empty and locked.
///
/// A pipeline inherits the lock with its stdout. If a dead bot had started this run, its pipeline
/// may still be writing its last results, and the lock keeps the new one from racing with it.
fn create_locked_log(path: &Path) -> Result<File> {
    let log = File::create(path).or_machine_fault(starting_pipeline)?;
    let wait_start = Instant::now();
    while let Err(cause) = log.try_lock() {
        if wait_start.elapsed() > STOP_TIMEOUT {
            return Err(cause).or_machine_fault(|| "wait for this run's earlier pipeline to end");
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    // The earlier pipeline may have written more during the wait.
    log.set_len(0).or_machine_fault(starting_pipeline)?;
    Ok(log)
}

/// Completes "cannot ..." in an error message.
fn starting_pipeline() -> &'static str {
    "start the pipeline"
}

/// Limits how often a run's reply is edited, since each edit counts against GitHub's rate limit.
struct Progress {
    last_check: Instant,
    last_reply: Option<Message>,
}

impl Progress {
    /// Returns a new version of the reply, if one is due and it differs from the last.
    fn new_reply(&mut self, service: &Service, task: &Task, run: &ApprovedRun) -> Option<Message> {
        if self.last_check.elapsed() <= PROGRESS_INTERVAL {
            return None;
        }
        self.last_check = Instant::now();

        let results_folder = service.folder.run_results(task);
        let pipeline = read_pipeline(&RunFolder(&results_folder).pipeline()).ok()?;
        let reply = reply::run_progress(task, run, &pipeline);
        if self.last_reply.as_ref() == Some(&reply) {
            return None;
        }
        self.last_reply = Some(reply.clone());
        Some(reply)
    }
}

/// Returns `None` unless the pipeline has reached a verdict, and every stage has left a report.
fn read_results(folder: &Path) -> Option<PipelineResults> {
    let pipeline = read_pipeline(&RunFolder(folder).pipeline()).ok()?;
    pipeline.verdict?;
    let mut reports = Vec::new();
    for stage in &pipeline.stages {
        reports.push(read_report(&folder.join(stage)).ok()?);
    }
    Some(PipelineResults {
        pipeline,
        reports,
        folder: folder.display().to_string(),
    })
}

fn log_tail(log: &Path) -> String {
    let length = log.metadata().map_or(0, |metadata| metadata.len());
    let file_name = log.file_name().unwrap_or_default();
    let tail = Span {
        file: file_name.to_string_lossy().into_owned(),
        start: length.saturating_sub(LOG_TAIL_BYTES),
        end: length,
    };
    excerpt(log.parent().unwrap_or(log), &tail)
}
