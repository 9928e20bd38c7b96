//! Asks each suite's runner which tests exist. A file that kills or hangs the runner is blamed, and the rest asked again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};

use super::diagnose::{GRACE, OnTimeout, end_hung};
use super::link::{Heard, Link};
use super::session::{Role, Session};
use crate::error::{Diagnostic, Error, Result};
use crate::input::config::Suite;
use crate::input::nearest;
use crate::journal::file::excerpt;
use crate::journal::record::Span;
use crate::machine::tree::Exit;
use crate::report::quoted;
use crate::runner::protocol::{Collected, Order, Reply, Start};
use crate::select::catalog::{Collection, Unusable};
use crate::select::wanted::Wanted;
use crate::signals;

enum Message {
    Worker(Heard),
    Signal(i32),
}

/// One process's go at a collection.
struct Try<'t> {
    session: &'t Session<'t>,
    suite: &'t str,
    folder: PathBuf,
    importing: Option<String>,
    collected: Option<Collected>,
    unusable: Vec<Unusable>,
    timed_out: bool,
    error: Option<Error>,
}

impl Session<'_> {
    /// Runs the suites' `setup`, then collects them side by side.
    pub fn collect(&self, wanted: BTreeMap<String, Wanted>) -> Result<BTreeMap<String, Collection>> {
        self.set_up(|suite| wanted.contains_key(suite))?;
        self.collect_without_setup(wanted)
    }

    pub(super) fn collect_without_setup(
        &self,
        wanted: BTreeMap<String, Wanted>,
    ) -> Result<BTreeMap<String, Collection>> {
        std::thread::scope(|scope| {
            let start = |(suite, wanted): (String, _)| {
                scope.spawn(move || Ok((suite.clone(), self.collect_suite(&suite, wanted)?)))
            };
            let threads: Vec<_> = wanted.into_iter().map(start).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }

    /// The path if the suite has it, or else the one whose names come nearest, for its tests to be suggested.
    pub fn locate(&self, suite: &Suite, path: &str) -> Option<String> {
        let (root, mut found) = (self.project.root.join(&suite.root), PathBuf::new());
        for name in Path::new(path) {
            if root.join(&found).join(name).exists() {
                found.push(name);
            } else {
                let children = root.join(&found).read_dir().ok()?.flatten();
                let mut names: Vec<_> = children.filter_map(|child| child.file_name().into_string().ok()).collect();
                names.sort();
                found.push(nearest(name.to_str()?, names.iter().map(String::as_str), 1).first()?);
            }
        }
        found.into_os_string().into_string().ok()
    }

    fn collect_suite(&self, suite: &str, wanted: Wanted) -> Result<Collection> {
        let mut collection = Collection {
            paths: wanted.paths.into_iter().flatten().collect(),
            filters: wanted.filters.into_iter().collect(),
            ..Collection::default()
        };
        loop {
            let (collected, unusable) = self.try_collecting(suite, &collection)?;
            let known = collection.unusable.len();
            for one in unusable {
                if collection.unusable.iter().all(|other| other.node != one.node) {
                    collection.unusable.push(one);
                }
            }
            match collected {
                Some(collected) => return Ok(Collection { collected, ..collection }),
                None if collection.unusable.iter().any(|one| one.node.is_empty()) => return Ok(collection),
                None if collection.unusable.len() > known => {}
                None => return Err(Error::Failed(format!("the collection of suite {suite} keeps dying"))),
            }
        }
    }

    fn try_collecting(&self, suite: &str, so_far: &Collection) -> Result<(Option<Collected>, Vec<Unusable>)> {
        let index = self.project.config.suites.get_index_of(suite).unwrap_or_default();
        let folder = self.scratch(&format!("collect{index}"))?;
        let (spec, start) = self.invocation(suite, &self.stand_in_variables()?, &folder, Role::Collector)?;
        let (send, inbox) = mpsc::channel();
        let on_signal = send.clone();
        signals::listen(move |number| on_signal.send(Message::Signal(number)).is_ok())?;
        let link = Link::open(spec, &folder, "log".into(), None, move |heard| drop(send.send(Message::Worker(heard))))?;
        link.send(&Order::Start(Start {
            paths: so_far.paths.clone(),
            filters: so_far.filters.clone(),
            exclude: so_far.unusable.iter().map(|one| one.node.clone()).collect(),
            ..start
        }));
        let (importing, collected, unusable, timed_out, error) = Default::default();
        Try { session: self, suite, folder, importing, collected, unusable, timed_out, error }.follow(&link, &inbox)
    }
}

impl Try<'_> {
    fn follow(mut self, link: &Link, inbox: &Receiver<Message>) -> Result<(Option<Collected>, Vec<Unusable>)> {
        loop {
            let limit = match self.collected {
                Some(_) => GRACE,
                None => self.session.timeout(),
            };
            let limit = if self.error.is_some() { GRACE } else { limit.min(self.session.time_left()) };
            match inbox.recv_timeout(limit) {
                Ok(Message::Worker(Heard::Gone(ended, output))) => return self.conclude(&ended.exit, output),
                Ok(Message::Worker(Heard::Reply(reply, output))) => self.hear(reply, output, link),
                Ok(Message::Worker(Heard::Garbage(cause))) => {
                    self.abort(
                        link,
                        Error::Failed(format!("the collection of suite {} broke off: {cause}", self.suite)),
                    );
                }
                Ok(Message::Worker(Heard::CannotWrite(cause))) => {
                    self.abort(link, Error::Machine(format!("cannot write in {}: {cause}", self.folder.display())));
                }
                Ok(Message::Signal(number)) => self.abort(link, Error::Signal(number)),
                Err(_) if self.session.time_left().is_zero() => self.abort(link, Error::OutOfTime),
                // The answer is in; an import has left a thread that keeps the process from ending.
                Err(_) if self.collected.is_some() => link.tree.stop(GRACE),
                Err(_) if self.timed_out || self.error.is_some() => {}
                Err(_) => {
                    self.timed_out = true;
                    let argv = self.session.project.config.suites[self.suite].on_timeout.clone();
                    let on_timeout = OnTimeout { argv, cwd: self.session.project.root.clone() };
                    end_hung(link, "the collection timed out".into(), on_timeout);
                }
            }
        }
    }

    fn abort(&mut self, link: &Link, error: Error) {
        if self.error.is_none() || matches!(error, Error::Signal(_)) {
            self.error = Some(error);
        }
        link.tree.stop(GRACE);
    }

    fn hear(&mut self, reply: Reply, output: Option<Span>, link: &Link) {
        match reply {
            _ if self.timed_out => {}
            Reply::Importing { node } => self.importing = node,
            Reply::Unusable { node, skipped, reason } => self.blame(node, skipped, &reason, output),
            Reply::Misconfigured { reason } => self.abort(link, self.misconfigured(&reason, output)),
            Reply::Collected(collected) => {
                self.collected = Some(collected);
                link.send(&Order::Finish);
            }
            Reply::Waiting { .. } | Reply::Began | Reply::Done(_) | Reply::Profiled(_) => {}
        }
    }

    fn text(&self, output: Option<Span>) -> String {
        output.map(|span| excerpt(&self.folder, &span)).unwrap_or_default()
    }

    fn blame(&mut self, node: String, skipped: bool, reason: &str, output: Option<Span>) {
        // The reason goes into the plan, which must not depend on where the checkout is.
        let reason = reason.replace(&format!("{}/", self.session.project.root.display()), "");
        self.unusable.push(Unusable { node, skipped, reason, output: self.text(output) });
    }

    fn misconfigured(&self, reason: &str, output: Option<Span>) -> Error {
        let message = format!("suite {}: {reason}\n{}", self.suite, quoted(&self.text(output), 10, 30));
        Diagnostic::new(message.trim_end()).into()
    }

    fn conclude(mut self, exit: &Exit, output: Option<Span>) -> Result<(Option<Collected>, Vec<Unusable>)> {
        if let Some(error) = self.error {
            return Err(error);
        }
        if let Exit::NotStarted(_) = exit {
            return Err(self.misconfigured(&format!("its runner {exit}"), output));
        }
        let gave_up =
            self.importing.is_none() && !self.timed_out && self.unusable.iter().any(|one| one.node.is_empty());
        if self.collected.is_none() && !gave_up {
            let reason = match self.timed_out {
                true => format!("timed out after {}", humantime::format_duration(self.session.timeout())),
                false => format!("its process {exit}"),
            };
            let node = self.importing.take().unwrap_or_default();
            self.blame(node, false, &reason, output);
        }
        Ok((self.collected, self.unusable))
    }
}
