//! Asks each suite's runner which tests exist. A file that kills or hangs the runner is blamed, and the rest asked again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::head_start::HeadStart;
use crate::error::{Diagnostic, Error, Result};
use crate::host::process::tree::Exit;
use crate::plan::needs::Need;
use crate::plan::select::by_gpus::{files_by_gpus, replace_files};
use crate::plan::select::catalog::{Collection, Unusable};
use crate::plan::select::wanted::Wanted;
use crate::project::config::Suite;
use crate::project::syntax::nearest::nearest;
use crate::results::journal::file::excerpt;
use crate::results::journal::span::Span;
use crate::results::report::quoted;
use crate::run::session::state::Session;
use crate::run::worker::diagnose::{GRACE, OnTimeout, end_hung};
use crate::run::worker::link::{Heard, Link};
use crate::run::worker::watched::{Message, Watched};
use crate::runners::protocol::{Collected, Reply, Role};
use crate::runners::registry::runner_of;

/// One process's go at a collection.
struct Try<'t> {
    session: &'t Session<'t>,
    suite: &'t str,
    /// Holds the process's log.
    folder: &'t Path,
    /// The process is a part's first worker, which lives on.
    is_worker: bool,
    importing: Option<String>,
    collected: Option<Collected>,
    unusable: Vec<Unusable>,
    timed_out: bool,
    error: Option<Error>,
}

/// The tests, unless the process died or hung first, and the files that yield none.
type Findings = (Option<Collected>, Vec<Unusable>);

impl Session<'_> {
    /// Runs the suites' `setup`, then collects them side by side.
    pub fn collect(
        &self,
        wanted: BTreeMap<String, Wanted>,
    ) -> Result<BTreeMap<String, Collection>> {
        self.set_up(|suite| wanted.contains_key(suite))?;
        self.collect_without_setup(wanted)
    }

    pub fn collect_without_setup(
        &self,
        wanted: BTreeMap<String, Wanted>,
    ) -> Result<BTreeMap<String, Collection>> {
        self.collect_with(wanted, &mut HeadStart::default())
    }

    /// The suite for which workers have started already is collected by the first of those.
    pub fn collect_with(
        &self,
        mut wanted: BTreeMap<String, Wanted>,
        head_start: &mut HeadStart,
    ) -> Result<BTreeMap<String, Collection>> {
        let started = head_start
            .suite()
            .and_then(|suite| wanted.remove_entry(suite));
        std::thread::scope(|scope| {
            let start = |(suite, wanted): (String, _)| {
                scope.spawn(move || Ok((suite.clone(), self.collect_suite(&suite, &wanted, None)?)))
            };
            let threads: Vec<_> = wanted.into_iter().map(start).collect();
            let own = started.map(|(suite, wanted)| {
                Ok((
                    suite.clone(),
                    self.collect_suite(&suite, &wanted, Some(head_start))?,
                ))
            });
            let join = |thread: std::thread::ScopedJoinHandle<_>| thread.join();
            let others = threads
                .into_iter()
                .map(|one| join(one).unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            own.into_iter().chain(others).collect()
        })
    }

    /// What a test of the suite needs, unless the project file says otherwise for it.
    pub fn usual_need(&self, suite: &str) -> Need {
        Need::of(&self.project.config, &self.stage, suite, "")
    }

    /// The path if the suite has it, or else the one whose names come nearest, for its tests to be suggested.
    pub fn locate(&self, suite: &Suite, path: &str) -> Option<String> {
        let (root, mut found) = (self.project.root.join(&suite.root), PathBuf::new());
        for name in Path::new(path) {
            if root.join(&found).join(name).exists() {
                found.push(name);
            } else {
                let children = root.join(&found).read_dir().ok()?.flatten();
                let mut names: Vec<_> = children
                    .filter_map(|child| child.file_name().into_string().ok())
                    .collect();
                names.sort();
                found.push(nearest(name.to_str()?, names.iter().map(String::as_str), 1).first()?);
            }
        }
        found.into_os_string().into_string().ok()
    }

    /// What a file holds can depend on how many GPUs it sees, so each is collected with as many as its tests get.
    fn collect_suite(
        &self,
        suite: &str,
        wanted: &Wanted,
        head_start: Option<&mut HeadStart>,
    ) -> Result<Collection> {
        let config = &self.project.config;
        let usual = self.usual_need(suite).gpus;
        let mut collection = self.collect_on(usual, suite, wanted, head_start)?;
        if runner_of(&config.suites[suite]).has_sessions() && !config.needs.is_empty() {
            let gpus_of = |name: &str| {
                Need::of(
                    config,
                    &self.stage,
                    suite,
                    &format!("{}{name}", config.suites[suite].prefix),
                )
                .gpus
            };
            for (gpus, files) in files_by_gpus(&collection, gpus_of) {
                if self.mask_of(gpus) != self.mask_of(usual) {
                    let wanted = Wanted {
                        files: Some(files.clone()),
                        ..wanted.clone()
                    };
                    replace_files(
                        &mut collection,
                        &files,
                        self.collect_on(gpus, suite, &wanted, None)?,
                    );
                }
            }
        }
        Ok(collection)
    }

    fn collect_on(
        &self,
        gpus: u32,
        suite: &str,
        wanted: &Wanted,
        mut head_start: Option<&mut HeadStart>,
    ) -> Result<Collection> {
        let mut collection = Collection {
            runner: self.project.config.suites[suite].runner,
            paths: wanted.paths.iter().flatten().cloned().collect(),
            files: wanted.files.clone(),
            filters: wanted.filters.iter().cloned().collect(),
            ..Collection::default()
        };
        loop {
            let of_worker = head_start
                .take()
                .map(|head_start| self.ask_first_worker(suite, head_start))
                .transpose()?;
            let (collected, unusable) =
                match of_worker.filter(|(tests, blamed)| tests.is_some() || !blamed.is_empty()) {
                    Some(findings) => findings,
                    None => self.ask_lister(gpus, suite, &collection, &wanted.exclude)?,
                };
            let known = collection.unusable.len();
            for one in unusable {
                if collection
                    .unusable
                    .iter()
                    .all(|other| other.node != one.node)
                {
                    collection.unusable.push(one);
                }
            }
            match collected {
                Some(collected) => {
                    return Ok(Collection {
                        collected,
                        ..collection
                    });
                }
                None if collection.unusable.iter().any(|one| one.node.is_empty()) => {
                    return Ok(collection);
                }
                None if collection.unusable.len() > known => {}
                None => {
                    return Err(Error::Failed(format!(
                        "the collection of suite {suite} keeps dying"
                    )));
                }
            }
        }
    }

    fn ask_first_worker(&self, suite: &str, head_start: &mut HeadStart) -> Result<Findings> {
        let (folder, worker) = head_start.first_worker();
        let findings = Try::new(self, suite, folder, true).follow(worker)?;
        if findings.0.is_none() {
            // What ended this one ends the others too.
            head_start.kill_workers();
        }
        Ok(findings)
    }

    fn ask_lister(
        &self,
        gpus: u32,
        suite: &str,
        so_far: &Collection,
        exclude: &[String],
    ) -> Result<Findings> {
        let index = self
            .project
            .config
            .suites
            .get_index_of(suite)
            .unwrap_or_default();
        let folder = self.scratch(&format!("collect{index}"))?;
        let mut invocation = self.invocation(
            suite,
            &self.stand_in_variables()?,
            &folder,
            Role::Lister,
            false,
        )?;
        invocation.spec.env.extend(self.mask_of(gpus));
        let start = &mut invocation.start;
        start.paths.clone_from(&so_far.paths);
        start.files.clone_from(&so_far.files);
        start.filters.clone_from(&so_far.filters);
        start.exclude = so_far
            .unusable
            .iter()
            .map(|one| &one.node)
            .chain(exclude)
            .cloned()
            .collect();
        let mut lister = Watched::start(|listener| {
            Link::open(invocation, &folder, "log".into(), None, listener)
        })?;
        Try::new(self, suite, &folder, false).follow(&mut lister)
    }
}

impl<'t> Try<'t> {
    fn new(session: &'t Session<'t>, suite: &'t str, folder: &'t Path, is_worker: bool) -> Self {
        Self {
            session,
            suite,
            folder,
            is_worker,
            importing: None,
            collected: None,
            unusable: Vec::new(),
            timed_out: false,
            error: None,
        }
    }

    fn follow(mut self, process: &mut Watched) -> Result<Findings> {
        while !(self.is_worker && self.collected.is_some() && self.error.is_none()) {
            let limit = match self.collected {
                Some(_) => GRACE,
                None => self.session.timeout(),
            };
            let limit = if self.error.is_some() {
                GRACE
            } else {
                limit.min(self.session.time_left())
            };
            match process.next(limit) {
                Some(Message::Heard(Heard::Gone(ended, output))) => {
                    return self.conclude(&ended.exit, output);
                }
                Some(Message::Heard(Heard::Reply(reply, output))) => {
                    if self.is_worker && !matches!(reply, Reply::Importing { .. }) {
                        process.keep(Heard::Reply(reply.clone(), output.clone()));
                    }
                    self.hear(reply, output, process);
                }
                Some(Message::Heard(Heard::Garbage(cause))) => {
                    let message =
                        format!("the collection of suite {} broke off: {cause}", self.suite);
                    self.abort(process.link(), Error::Failed(message));
                }
                Some(Message::Heard(Heard::CannotWrite(cause))) => {
                    let message = format!("cannot write in {}: {cause}", self.folder.display());
                    self.abort(process.link(), Error::Machine(message));
                }
                Some(Message::Heard(Heard::Died)) => {}
                Some(Message::Signal(number)) => self.abort(process.link(), Error::Signal(number)),
                None if self.session.time_left().is_zero() => {
                    self.abort(process.link(), Error::OutOfTime)
                }
                // The answer is in; an import has left a thread that keeps the process from ending.
                None if self.collected.is_some() => process.link().tree.stop(GRACE),
                None if self.timed_out || self.error.is_some() => {}
                None => {
                    self.timed_out = true;
                    let argv = self.session.project.config.suites[self.suite]
                        .on_timeout
                        .clone();
                    let on_timeout = OnTimeout {
                        argv,
                        cwd: self.session.project.root.clone(),
                    };
                    end_hung(
                        process.link(),
                        "the collection timed out".into(),
                        on_timeout,
                    );
                }
            }
        }
        Ok((self.collected, self.unusable))
    }

    fn abort(&mut self, link: &Link, error: Error) {
        if self.error.is_none() || matches!(error, Error::Signal(_)) {
            self.error = Some(error);
        }
        link.tree.stop(GRACE);
    }

    fn hear(&mut self, reply: Reply, output: Option<Span>, process: &Watched) {
        match reply {
            _ if self.timed_out => {}
            Reply::Importing { node } => self.importing = node,
            Reply::Unusable {
                node,
                skipped,
                reason,
            } => {
                self.unusable.push(Unusable {
                    skipped,
                    ..self.blame(node, &reason, output)
                });
            }
            Reply::Misconfigured { reason } => {
                self.abort(process.link(), self.misconfigured(&reason, output))
            }
            Reply::Collected(collected) => {
                self.collected = Some(collected);
                if !self.is_worker {
                    process.ask_to_finish();
                }
            }
            _ => {}
        }
    }

    fn text(&self, output: Option<Span>) -> String {
        output
            .map(|span| excerpt(self.folder, &span))
            .unwrap_or_default()
    }

    fn blame(&self, node: String, reason: &str, output: Option<Span>) -> Unusable {
        // The reason goes into the plan, which must not depend on where the checkout is.
        let reason = reason.replace(&format!("{}/", self.session.project.root.display()), "");
        Unusable {
            node,
            skipped: false,
            fatal: false,
            reason,
            output: self.text(output),
        }
    }

    fn misconfigured(&self, reason: &str, output: Option<Span>) -> Error {
        let message = format!(
            "suite {}: {reason}\n{}",
            self.suite,
            quoted(&self.text(output), 10, 30)
        );
        Diagnostic::new(message.trim_end()).into()
    }

    fn conclude(mut self, exit: &Exit, output: Option<Span>) -> Result<Findings> {
        if let Some(error) = self.error {
            return Err(error);
        }
        // With no import to blame, the cause may be the worker's `wrapper`, which a lister does without.
        if self.is_worker && self.importing.is_none() && !self.timed_out {
            return Ok((None, Vec::new()));
        }
        if let Exit::NotStarted(_) = exit {
            return Err(self.misconfigured(&format!("its runner {exit}"), output));
        }
        let gave_up = self.importing.is_none()
            && !self.timed_out
            && self.unusable.iter().any(|one| one.node.is_empty());
        if self.collected.is_none() && !gave_up {
            let reason = match self.timed_out {
                true => format!(
                    "timed out after {}",
                    humantime::format_duration(self.session.timeout())
                ),
                false => format!("its process {exit}"),
            };
            let node = self.importing.take().unwrap_or_default();
            self.unusable.push(Unusable {
                fatal: true,
                ..self.blame(node, &reason, output)
            });
        }
        Ok((self.collected, self.unusable))
    }
}
