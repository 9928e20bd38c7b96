//! The loop that submits a pipeline's jobs, takes in their results, and concludes each stage.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::mpsc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::fold::fold;
use super::folder::Folder;
use super::{Console, Executor, Order, executor, passes};
use crate::error::{OrMachine, Result};
use crate::host::streams::say;
use crate::host::{binary, signals};
use crate::pipeline::rules::jobs::{self, End};
use crate::plan::format::Plan;
use crate::project::Project;
use crate::project::disk::git;
use crate::results::folder::pipeline_files::write_journal;
use crate::results::journal::Journal;
use crate::results::journal::fault::Severity;
use crate::results::journal::file::part_number;
use crate::results::journal::record::Stop;
use crate::results::pipeline::{Job, Kind, Pipeline, State};
use crate::results::report::{self, html, one_line};
use crate::results::run_folder::RunFolder;
use crate::results::verdict::{Scope, Verdict, judge};
use crate::run::conclusion::{Split, conclude_stage};

/// GitHub kills a cancelled job after 10 s, and the reports must be written by then.
const PATIENCE_WHEN_CANCELLED: Duration = Duration::from_secs(7);
/// Slurm's controller may be restarting. After this long, `--resume` is the way on.
const PATIENCE_WITH_EXECUTOR: Duration = Duration::from_secs(600);

pub struct Driver<'d> {
    project: &'d Project,
    folder: &'d Folder,
    pipeline: &'d mut Pipeline,
    executor: Box<dyn Executor + 'd>,
    console: Console,
    most_at_once: usize,
    /// The pipeline has stopped, and the executor has not yet agreed to end its jobs.
    must_cancel: bool,
    /// For the pipeline's page.
    concluded: BTreeMap<String, html::Stage>,
}

impl<'d> Driver<'d> {
    pub fn new(
        project: &'d Project,
        folder: &'d Folder,
        pipeline: &'d mut Pipeline,
        console: Console,
    ) -> Self {
        let executor = executor(&project.config, pipeline);
        Self {
            project,
            folder,
            pipeline,
            executor,
            console,
            most_at_once: usize::MAX,
            must_cancel: false,
            concluded: BTreeMap::new(),
        }
    }

    /// Returns once every stage has its report. A new pipeline and a resumed one differ only in what is on disk.
    pub fn drive(mut self, most_at_once: usize) -> Result<()> {
        let (send, signals) = mpsc::channel();
        signals::listen(move |number| send.send(number).is_ok())?;
        (
            self.most_at_once,
            self.pipeline.verdict,
            self.pipeline.stopped,
        ) = (most_at_once, None, None);
        for stage in self.pipeline.stages.clone() {
            self.queue_what_remains(&stage)?;
        }
        for stage in self.pipeline.stages.clone() {
            self.conclude_if_done(&stage)?;
        }
        if let Err(error) = self.follow(&signals) {
            // Slurm's jobs would outlive us.
            self.executor.cancel(&self.jobs(State::Submitted)).ok();
            return Err(error);
        }
        self.pipeline.conclude();
        let stages: Vec<_> = self
            .pipeline
            .stages
            .iter()
            .filter_map(|stage| self.concluded.remove(stage))
            .collect();
        report::write_pipeline_page(self.folder.path(), self.pipeline, &stages)?;
        self.folder.save(self.pipeline)
    }

    fn jobs(&self, state: State) -> Vec<usize> {
        (0..self.pipeline.jobs.len())
            .filter(|&number| self.pipeline.jobs[number].state == state)
            .collect()
    }

    fn queue_what_remains(&mut self, stage: &str) -> Result<()> {
        let journals = self.folder.journals(stage, None)?;
        let rest = jobs::remaining(&self.folder.plan(stage)?, &journals);
        for journal in journals
            .into_iter()
            .filter(|journal| journal.jobs().next().is_some())
        {
            self.reopen(journal, &rest)?;
        }
        // One process for all parts of a stage lets them take over each other's tests.
        let parts = match self.pipeline.setting.executor {
            Kind::Local => vec![None],
            Kind::Slurm => (0..rest.layout.parts.len()).map(Some).collect(),
        };
        for part in parts
            .into_iter()
            .filter(|&part| jobs::has_work(&rest, part))
        {
            let jobs = &mut self.pipeline.jobs;
            if !jobs
                .iter()
                .any(|job| job.stage == stage && job.part == part && job.state != State::Ended)
            {
                jobs.push(Job {
                    stage: stage.to_owned(),
                    part,
                    ..Job::default()
                });
            }
        }
        Ok(())
    }

    /// Under `--resume`: what stopped a part's last job must not decide the verdict of the jobs that go on.
    fn reopen(&self, mut journal: Journal, rest: &Plan) -> Result<()> {
        let part = match self.pipeline.setting.executor {
            Kind::Local => None,
            Kind::Slurm => part_number(&journal.folder),
        };
        let has_work = jobs::has_work(rest, part);
        if !has_work && !journal.is_interrupted() && journal.ending() != Some(Some(Stop::Outside)) {
            return Ok(());
        }
        journal.forgive_obstacles();
        if !has_work {
            journal.finish(None);
        }
        write_journal(&journal)
    }

    fn follow(&mut self, signals: &Receiver<i32>) -> Result<()> {
        let (mut changed, mut answered, mut give_up) = (Instant::now(), Instant::now(), None);
        let mut pause = Duration::ZERO;
        loop {
            if let Ok(number) = signals.recv_timeout(pause) {
                give_up = give_up.or(Some(Instant::now() + PATIENCE_WHEN_CANCELLED));
                self.stop(Stop::Signal(number));
                changed = Instant::now();
            } else if self.must_cancel {
                self.cancel();
            }
            let log = |number: usize| {
                (
                    number,
                    self.folder.log(&self.pipeline.jobs[number].stage, number),
                )
            };
            let live: BTreeMap<usize, PathBuf> =
                self.jobs(State::Submitted).into_iter().map(log).collect();
            let ended = match self.executor.ended(&live) {
                _ if give_up.is_some_and(|moment| moment < Instant::now()) => {
                    live.keys().map(|&number| (number, End::ByItself)).collect()
                }
                Ok(ended) => {
                    answered = Instant::now();
                    ended
                }
                Err(error) if self.pipeline.jobs.iter().all(|job| job.id.is_none()) => {
                    return Err(error);
                }
                Err(error) if answered.elapsed() > PATIENCE_WITH_EXECUTOR => return Err(error),
                Err(error) => {
                    say(&format!(
                        "cannot ask about the jobs: {}",
                        one_line(&error.message())
                    ));
                    Vec::new()
                }
            };
            live.iter().for_each(|(&number, log)| {
                self.console.relay(&name(&self.pipeline.jobs[number]), log)
            });
            for (number, news) in self
                .executor
                .news()
                .into_iter()
                .filter(|(number, _)| live.contains_key(number))
            {
                say(&format!(
                    "{}: {}",
                    name(&self.pipeline.jobs[number]),
                    one_line(&news)
                ));
            }
            for (number, end) in ended {
                self.take_in(number, &end)?;
                changed = Instant::now();
            }
            let room = self
                .most_at_once
                .saturating_sub(self.jobs(State::Submitted).len());
            let next = self.jobs(State::Waiting).first().copied();
            pause = match next {
                Some(_) if room > 0 || self.pipeline.stopped.is_some() => {
                    self.submit_waiting(signals).map(|()| Duration::ZERO)?
                }
                None if self.jobs(State::Submitted).is_empty() => return Ok(()),
                _ => self.executor.pause(changed.elapsed()),
            };
            give_up = give_up.or(matches!(self.pipeline.stopped, Some(Stop::Signal(_)))
                .then(|| Instant::now() + PATIENCE_WHEN_CANCELLED));
        }
    }

    fn submit_waiting(&mut self, signals: &Receiver<i32>) -> Result<()> {
        let is_clean = self.pipeline.commit.is_some() && !self.pipeline.dirty;
        let write_times = is_clean.then(|| git::hash_of_write_times(&self.project.root));
        for number in self.jobs(State::Waiting) {
            if let Ok(signal) = signals.try_recv() {
                self.stop(Stop::Signal(signal));
            }
            if self.pipeline.stopped.is_some() {
                self.take_in(number, &End::ByItself)?;
            } else if self.jobs(State::Submitted).len() < self.most_at_once {
                self.pipeline.jobs[number]
                    .write_times
                    .clone_from(&write_times);
                self.submit(number)?;
            }
        }
        self.folder.save(self.pipeline)
    }

    fn submit(&mut self, number: usize) -> Result<()> {
        let order = self.order(number)?;
        self.pipeline.jobs[number].state = State::Submitted;
        self.folder.save(self.pipeline)?;
        match self.executor.submit(&order) {
            Ok(id) => {
                let job = &mut self.pipeline.jobs[number];
                say(&format!(
                    "{}: job {id}, logged in {}",
                    name(job),
                    self.folder.log(&job.stage, number).display()
                ));
                job.id = Some(id);
                Ok(())
            }
            Err(error) => {
                // Slurm may have taken the job although sbatch timed out.
                self.executor.cancel(&[number]).ok();
                self.take_in(
                    number,
                    &End::Lost(format!("could not be submitted: {}", error.message())),
                )
            }
        }
    }

    fn order(&self, number: usize) -> Result<Order> {
        let Job {
            stage: name, part, ..
        } = &self.pipeline.jobs[number];
        let stage = self.project.stage(Some(name))?;
        let mut rest = jobs::remaining(
            &self.folder.plan(name)?,
            &self.folder.journals(name, *part)?,
        );
        rest.assign_requirements(&self.project.config, &stage)?;
        let out = std::path::absolute(self.folder.job(name, number))
            .or_machine(|| "find the pipeline's folder")?;
        crate::results::folder::create(&out)?;
        report::write_json(&out, RunFolder::PLAN, &rest)?;

        let program = match self.pipeline.setting.executor {
            Kind::Local => "ci-run".into(),
            Kind::Slurm => binary::for_others(&out)?,
        };
        let paths = [
            ("-C", self.project.root.clone()),
            ("--plan", RunFolder(&out).plan()),
            ("--out", out.clone()),
        ];
        let mut argv: Vec<OsString> = vec![program.into(), "run".into(), "--job".into()];
        argv.extend(
            paths
                .into_iter()
                .flat_map(|(flag, path)| [flag.into(), path.into()]),
        );
        argv.extend(part.map(|part| format!("--part={part}").into()));
        argv.extend(self.pipeline.fail_fast.then(|| "--fail-fast".into()));
        argv.extend(
            self.pipeline
                .setting
                .simulate_gpus
                .iter()
                .map(|gpus| format!("--simulate-gpus={gpus}").into()),
        );
        let (gpus, estimate_s) = part.map_or((0, 0.0), |part| {
            (
                jobs::cost(&rest, part).0,
                rest.layout.parts[part].estimate_s,
            )
        });
        Ok(Order {
            number,
            stage,
            gpus,
            estimate_s,
            argv,
            log: self.folder.log(name, number),
        })
    }

    fn stop(&mut self, stop: Stop) {
        if self.pipeline.stopped.is_none() || matches!(stop, Stop::Signal(_)) {
            say(&stop.reason());
            self.pipeline.stopped = Some(stop);
            self.cancel();
        }
    }

    fn cancel(&mut self) {
        let failure = self.executor.cancel(&self.jobs(State::Submitted)).err();
        self.must_cancel = failure.is_some();
        if let Some(error) = failure {
            say(&format!(
                "cannot cancel the jobs: {}",
                one_line(&error.message())
            ));
        }
    }

    fn take_in(&mut self, number: usize, end: &End) -> Result<()> {
        let job = self.pipeline.jobs[number].clone();
        let may_resubmit = job.losses < self.executor.resubmits() && job.state == State::Submitted;
        let (interruption, again) = jobs::interruption(end, self.pipeline, may_resubmit);
        let unfinished = fold(self.folder, &self.project.root, number, &job, &interruption)?;
        self.pipeline.jobs[number].state = State::Ended;
        if let Some(fault) = interruption.fault.filter(|_| unfinished && again) {
            say(&format!("{}: {}", name(&job), one_line(&fault.message)));
        }
        let (plan, journals) = (
            self.folder.plan(&job.stage)?,
            self.folder.journals(&job.stage, job.part)?,
        );
        if unfinished && again && jobs::has_work(&jobs::remaining(&plan, &journals), job.part) {
            let losses = job.losses + u32::from(*end != End::Orphaned);
            self.pipeline.jobs.push(Job {
                losses,
                state: State::Waiting,
                id: None,
                ..job.clone()
            });
        } else if unfinished && again {
            for mut journal in journals
                .into_iter()
                .filter(|journal| journal.is_interrupted())
            {
                journal.finish(None);
                write_journal(&journal)?;
            }
        } else if let Some(part) = job.part {
            self.fail_fast(judge(&plan, &journals, Scope::Part(part)).verdict);
        }
        self.conclude_if_done(&job.stage)?;
        self.folder.save(self.pipeline)
    }

    /// A machine fault says nothing about the change, so the other stages go on.
    fn fail_fast(&mut self, verdict: Verdict) {
        if self.pipeline.fail_fast && verdict == Verdict::Failed {
            self.stop(Stop::FailFast);
        }
    }

    fn is_done(&self, stage: &str) -> bool {
        self.pipeline
            .jobs
            .iter()
            .all(|job| job.stage != stage || job.state == State::Ended)
    }

    /// A split is reported as soon as it has ended. What is judged on all results waits for the last split.
    fn conclude_if_done(&mut self, stage: &str) -> Result<()> {
        if !self.is_done(stage) {
            return Ok(());
        }
        let mut split = self.judged(stage)?;
        let about = self.project.stage(Some(stage))?;
        let is_sibling = |name: &&String| {
            *name != stage
                && self
                    .project
                    .stage(Some(name))
                    .is_ok_and(|other| other.base == about.base)
        };
        let siblings: Vec<_> = self
            .pipeline
            .stages
            .iter()
            .filter(is_sibling)
            .cloned()
            .collect();
        let has_all_splits =
            about.split.is_none() || siblings.len() + 1 == about.config.splits as usize;
        let verdict = if siblings
            .iter()
            .all(|name| self.concluded.contains_key(name))
        {
            let mut splits = siblings
                .iter()
                .map(|name| self.judged(name))
                .collect::<Result<Vec<_>>>()?;
            splits.push(split);
            if !matches!(self.pipeline.stopped, Some(Stop::Signal(_))) {
                conclude_stage(
                    Some(self.project),
                    &mut splits,
                    has_all_splits,
                    Severity::Error,
                );
            }
            self.store_proofs(&splits, has_all_splits);
            split = splits.pop().expect("it was just added");
            self.publish(&split)?
        } else {
            if split.is_judged_alone() {
                self.store_proofs(std::slice::from_ref(&split), false);
            }
            self.publish(&split)?
        };
        self.fail_fast(verdict);
        Ok(())
    }

    fn judged(&self, stage: &str) -> Result<Split> {
        let plan = self.folder.plan(stage)?;
        let journals = self.folder.journals(stage, None)?;
        let report = judge(&plan, &journals, Scope::Whole);
        Ok(Split {
            plan,
            journals,
            report,
            out: self.folder.stage(stage),
        })
    }

    fn publish(
        &mut self,
        Split {
            plan,
            journals,
            report,
            out,
        }: &Split,
    ) -> Result<Verdict> {
        let sources = html::Sources {
            plan,
            journals: &Vec::from_iter(journals),
        };
        let page = report::write_judged(out, report, &sources)?.within(self.pipeline);
        self.concluded.insert(plan.stage.clone(), page);
        self.pipeline.take_report(report);
        Console::stage_ended(report, out);
        Ok(report.verdict)
    }

    fn store_proofs(&self, splits: &[Split], has_all_splits: bool) {
        // After a signal no session is judged.
        let was_judged = !matches!(self.pipeline.stopped, Some(Stop::Signal(_)))
            || splits.iter().all(Split::is_judged_alone);
        if let Err(error) = passes::store(
            self.project,
            self.pipeline,
            splits,
            has_all_splits && was_judged,
        ) {
            say(&format!(
                "these passes cannot be reused: {}",
                one_line(&error.message())
            ));
        }
    }
}

fn name(job: &Job) -> String {
    job.part.map_or(job.stage.clone(), |part| {
        format!("{} part{part}", job.stage)
    })
}
