//! Runs an approved pipeline in a checkout of its own, behind the wrapper and without the bot's secrets.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::mpsc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use super::folders::{remove, share};
use super::{Service, abort};
use crate::bot::rules::reply::{self, Results};
use crate::bot::rules::task::{Conclusion, Ending, Run, State, Task};
use crate::error::{OrMachine, Result};
use crate::host::process::tree::{Exit, Spec, Tree};
use crate::host::streams::say;
use crate::results::folder::pipeline_files::read_pipeline;
use crate::results::folder::report_file::read_report;
use crate::results::report::markdown::block;
use crate::results::run_folder::RunFolder;

const GLANCE: Duration = Duration::from_millis(200);
const BETWEEN_EDITS: Duration = Duration::from_secs(30);
/// From asking a pipeline to stop until its tree is ended.
const PATIENCE: Duration = Duration::from_secs(15);
const SECRETS: [&str; 3] = ["GITHUB_TOKEN", "GH_TOKEN", "CI_RUN_WEBHOOK_SECRET"];

/// Also leaves out any variable that holds a secret's value, and the files through which a job commands Actions.
pub fn without_secrets() -> impl Iterator<Item = (OsString, OsString)> {
    let values: Vec<_> = SECRETS
        .iter()
        .filter_map(|name| std::env::var(name).ok())
        .collect();
    std::env::vars_os().filter(move |(name, value)| {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        !["GITHUB_", "ACTIONS_", "CI_RUN_APP_"]
            .iter()
            .any(|start| name.starts_with(start))
            && !values
                .iter()
                .map(|secret| secret.trim())
                .any(|secret| !secret.is_empty() && value.contains(secret))
    })
}

impl Service<'_> {
    /// Takes our next queued run, high priority first.
    pub fn claim(&self) -> Result<Option<Task>> {
        self.queue.change(|queue| {
            let queued = queue
                .unfinished()?
                .into_iter()
                .filter(|task| task.state == State::Queued && task.owner == self.owner.0);
            let Some(mut task) =
                queued.min_by_key(|task| !task.run.as_ref().is_some_and(|run| run.high_priority))
            else {
                return Ok(None);
            };
            task.state = State::Running;
            task.run.iter_mut().for_each(|run| run.starts += 1);
            let messages = task
                .run
                .iter()
                .map(|run| reply::underway(&task, run, "RUNNING", None))
                .collect();
            queue.save(&task, messages).map(|()| Some(task))
        })
    }

    /// Returns when the run's processes are gone. `is_leaving` says that the bot itself is told to stop; the task
    /// then stays as it is, for [`Self::recover`] or [`Self::give_up`].
    pub fn launch(&self, task: &Task, is_leaving: &dyn Fn() -> bool) -> Result<()> {
        let Some(run) = &task.run else { return Ok(()) };
        let place = self.run_folder(task);
        let log = self.run_log(task);
        let exit = self.supervise(task, run, &log, is_leaving);
        remove(&run.wrapper, &place.join("checkout"));
        self.prune(&run.wrapper)
            .unwrap_or_else(|error| say(&error.message()));
        let results = read_results(&place.join("results"))
            .filter(|results| results.pipeline.verdict.is_some());
        let (conclusion, note) = match exit {
            _ if is_leaving() => return Ok(()),
            Ok(Exit::Code(code)) if results.is_some() => (
                reply::conclude(run, Some(code), results.as_ref()),
                String::new(),
            ),
            Ok(Exit::Code(code)) => (reply::conclude(run, Some(code), None), block(&tail(&log))),
            Ok(exit) => (machine_fault(), block(&format!("the pipeline {exit}"))),
            Err(error) => (machine_fault(), block(&error.message())),
        };
        self.queue.change(|queue| {
            let mut task = queue.task(task.id)?;
            if task.state == State::Running {
                let messages = reply::ended(&task, run, &conclusion, results.as_ref(), &note);
                (task.state, task.run) = (
                    State::Done,
                    Some(Run {
                        result: Some(conclusion),
                        ..run.clone()
                    }),
                );
                queue.save(&task, messages)?;
            }
            Ok(())
        })
    }

    /// Aborts the task if it has not ended, and returns it as it now stands.
    pub fn give_up(&self, id: i64) -> Result<Task> {
        self.queue.change(|queue| {
            let mut task = queue.task(id)?;
            let messages = if task.state == State::Done {
                Vec::new()
            } else {
                abort(&mut task, "Its job was cancelled.")
            };
            queue.save(&task, messages).map(|()| task)
        })
    }

    fn supervise(
        &self,
        task: &Task,
        run: &Run,
        log: &Path,
        is_leaving: &dyn Fn() -> bool,
    ) -> Result<Exit> {
        let starting = || "start the pipeline";
        let output = File::create(log).or_machine(starting)?;
        // The pipeline inherits this lock. One that a dead bot started may still be writing its last results.
        let since = Instant::now();
        while let Err(cause) = output.try_lock() {
            if since.elapsed() > PATIENCE {
                return Err(cause).or_machine(|| "wait for this run's earlier pipeline to end");
            }
            std::thread::sleep(GLANCE);
        }
        output.set_len(0).or_machine(starting)?;
        let mut spec = self.prepare(task, run)?;
        // A signal cannot reach another user's process or a container's, but the end of its input does.
        let (input, mut lifeline) = std::io::pipe().or_machine(starting)?;
        lifeline.write_all(b"\n").or_machine(starting)?;
        (spec.stdin, spec.stdout, spec.stderr) = (
            input.into(),
            output.try_clone().or_machine(starting)?.into(),
            output.into(),
        );
        let (send, gone) = mpsc::channel();
        let tree = Tree::spawn(spec, move |ended| send.send(ended.exit).unwrap_or(()))?;
        let (mut edited, mut shown) = (Instant::now(), None);
        loop {
            match gone.recv_timeout(GLANCE) {
                Err(RecvTimeoutError::Timeout) => {}
                ended => return ended.or_machine(|| "follow the pipeline"),
            }
            let pipeline = (edited.elapsed() > BETWEEN_EDITS).then(|| {
                edited = Instant::now();
                read_pipeline(
                    &self
                        .run_folder(task)
                        .join("results")
                        .join(RunFolder::PIPELINE),
                )
                .ok()
            });
            let progress = pipeline
                .flatten()
                .map(|pipeline| reply::underway(task, run, "RUNNING", Some(&pipeline)));
            let news = progress
                .filter(|progress| shown.replace(progress.clone()).as_ref() != Some(progress));
            let is_wanted = self.queue.change(|queue| {
                let now = queue.task(task.id)?;
                let is_wanted = now.state == State::Running;
                news.filter(|_| is_wanted)
                    .map_or(Ok(()), |news| queue.save(&now, vec![news]))
                    .map(|()| is_wanted)
            });
            if !is_wanted? || is_leaving() {
                drop(lifeline);
                return gone.recv_timeout(PATIENCE).or_else(|_| {
                    tree.stop(Duration::from_secs(3));
                    gone.recv_timeout(PATIENCE)
                        .or_machine(|| "end the pipeline")
                });
            }
        }
    }

    fn prepare(&self, task: &Task, run: &Run) -> Result<Spec> {
        let place = self.run_folder(task);
        remove(&run.wrapper, &place);
        let of_pr = &self.pr_folder(task.request.pr);
        let creating = || format!("create {}", place.display());
        fs::create_dir_all(of_pr).or_machine(creating)?;
        share(of_pr, true)?;
        // Closed while git works in it as the bot's user, or another run could slip a hook in.
        fs::DirBuilder::new()
            .mode(0o700)
            .create(&place)
            .or_machine(creating)?;
        let root = self.forge.check_out(&run.commit, &place.join("checkout"))?;
        share(&place, false)?;

        // Variables go as arguments, since a wrapper such as sudo drops them.
        let mut argv: Vec<OsString> = run
            .wrapper
            .iter()
            .map(OsString::from)
            .chain(["env".into()])
            .collect();
        if root.starts_with(&place) {
            argv.push(
                format!(
                    "CI_RUN_STATE_DIR={}",
                    self.pipeline_state(task.request.pr).display()
                )
                .into(),
            );
            argv.extend(
                ["GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=safe.directory"].map(OsString::from),
            );
            argv.push(format!("GIT_CONFIG_VALUE_0={}", root.display()).into());
        }
        argv.push(crate::host::binary::for_others(&place)?.into());
        argv.extend([
            "pipeline".into(),
            "--lifeline".into(),
            "-C".into(),
            root.clone().into(),
        ]);
        argv.extend(["--out".into(), place.join("results").into()]);
        if let Some(earlier) = run.failed_of {
            let earlier = self.queue.change(|queue| queue.task(earlier))?;
            argv.extend([
                "--failed".into(),
                self.run_folder(&earlier).join("results").into(),
            ]);
        }
        argv.extend(run.args.iter().map(OsString::from));
        let mut spec = Spec::new(argv, root);
        spec.inherited = Some(without_secrets().collect());
        Ok(spec)
    }
}

fn machine_fault() -> Conclusion {
    Conclusion {
        ending: Ending::MachineFault,
        ..Conclusion::default()
    }
}

fn read_results(folder: &Path) -> Option<Results> {
    let pipeline = read_pipeline(&RunFolder(folder).pipeline()).ok()?;
    let reports = pipeline
        .stages
        .iter()
        .map(|stage| read_report(&folder.join(stage)).ok())
        .collect::<Option<_>>()?;
    Some(Results {
        pipeline,
        reports,
        folder: folder.display().to_string(),
    })
}

fn tail(log: &Path) -> String {
    let end = log.metadata().map_or(0, |about| about.len());
    let file = log
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let span = crate::results::journal::span::Span {
        file,
        start: end.saturating_sub(5000),
        end,
    };
    crate::results::journal::file::excerpt(log.parent().unwrap_or(log), &span)
}
