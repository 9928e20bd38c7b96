//! The bot at work. A comment, an event file and a webhook all put a task in the queue, and the same steps follow:
//! intake decides, launch runs, and the outbox tells.

mod catch_up;
mod folders;
mod forge;
mod intake;
mod launch;
mod merge_queue;
mod mirror;
mod queue;
mod single;
pub mod webhook;

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::rules::task::{Conclusion, Message, Request, State, Task};
use super::rules::{comments, reply};
use crate::error::{OrMachine, Result};
use crate::host::random;
use crate::host::streams::say;
use crate::project::config::Bot;
use queue::Queue;

pub use forge::{Forge, Local, Remote};
pub use intake::Decision;
pub use single::{act, admit};

/// A run that kills the bot again and again is given up.
const MOST_STARTS: u32 = 3;

pub struct Service<'f> {
    forge: &'f dyn Forge,
    queue: Queue,
    /// In place of the default branch's.
    policy: Option<Bot>,
    folder: PathBuf,
    /// This process, which is alive as long as its file is locked.
    owner: (String, File),
}

/// What becomes of the tasks of dead processes.
#[derive(Clone, Copy, PartialEq)]
enum Orphans {
    Requeue,
    Abort,
}

/// Holds what no pull request's code may read.
pub fn private(folder: &Path) -> PathBuf {
    folder.join("private")
}

impl<'f> Service<'f> {
    pub fn open(forge: &'f dyn Forge, folder: &Path, policy: Option<Bot>) -> Result<Self> {
        let opening = || format!("open {}", folder.display());
        let owners = private(folder).join("owners");
        std::fs::create_dir_all(folder).or_machine(opening)?;
        std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&owners)
            .or_machine(opening)?;
        let name = random::token();
        let file = File::create(owners.join(&name))
            .and_then(|file| file.lock().map(|()| file))
            .or_machine(opening)?;
        let folder = folder.canonicalize().or_machine(opening)?;
        let queue = Queue::open(&private(&folder).join("queue.db"))?;
        Ok(Self {
            forge,
            queue,
            policy,
            folder,
            owner: (name, file),
        })
    }

    /// Stores these at one stroke. A comment that is known already yields no task.
    fn accept(&self, requests: Vec<Request>) -> Result<Vec<Task>> {
        let task = |request| Task {
            mark: comments::mark(&random::token(), &request),
            request,
            owner: self.owner.0.clone(),
            ..Task::default()
        };
        self.queue.change(|queue| {
            requests
                .into_iter()
                .filter_map(|one| queue.insert(task(one)).transpose())
                .collect()
        })
    }

    /// Takes over the tasks of dead processes.
    fn recover(&self, orphans: Orphans) -> Result<()> {
        let owners = private(&self.folder).join("owners");
        self.queue.change(|queue| {
            for mut task in queue.unfinished()? {
                if is_alive(&owners.join(&task.owner))? {
                    continue;
                }
                std::fs::remove_file(owners.join(&task.owner)).ok();
                task.owner.clone_from(&self.owner.0);
                let has_starts_left = task.run.as_ref().is_none_or(|run| run.starts < MOST_STARTS);
                let messages = if orphans == Orphans::Requeue && has_starts_left {
                    task.state = if task.run.is_some() {
                        State::Queued
                    } else {
                        State::New
                    };
                    Vec::new()
                } else {
                    abort(&mut task, "The bot was stopped before this was done.")
                };
                queue.save(&task, messages)?;
            }
            Ok(())
        })
    }

    /// Sends all that waits in the outbox, oldest first. What could not be sent stays for the next call.
    pub fn publish(&self) -> Result<()> {
        // Two processes would post one reply twice.
        let turn =
            File::open(private(&self.folder)).and_then(|folder| folder.lock().map(|()| folder));
        let _turn = turn.or_machine(|| "lock the outbox")?;
        while let Some((number, message)) = self.queue.change(|queue| queue.oldest_message())? {
            let sent = match &message {
                Message::Status(status) => self.forge.set_status(status).map(|()| None),
                Message::Reply { task, body } => {
                    let task = self.queue.change(|queue| queue.task(*task))?;
                    match task.request.pr {
                        Request::NO_PR if task.is_of_merge_queue() => Ok(None),
                        _ => self
                            .forge
                            .reply(&task, body)
                            .map(|reply| Some((task.id, reply))),
                    }
                }
            };
            let reply = match sent {
                Err(failure) if failure.is_final() => {
                    say(&format!(
                        "GitHub refused a {}: {}",
                        message.place(),
                        failure.message
                    ));
                    None
                }
                other => other?,
            };
            self.queue.change(|queue| {
                if let Some((task, reply)) = reply {
                    queue.save(
                        &Task {
                            reply_id: Some(reply),
                            ..queue.task(task)?
                        },
                        Vec::new(),
                    )?;
                }
                queue.forget_message(number)
            })?;
        }
        Ok(())
    }
}

impl Drop for Service<'_> {
    fn drop(&mut self) {
        std::fs::remove_file(private(&self.folder).join("owners").join(&self.owner.0)).ok();
    }
}

/// An owner's file that cannot be read is an error, since its tasks might otherwise be done twice.
fn is_alive(owner: &Path) -> Result<bool> {
    let reading = || format!("read {}", owner.display());
    let file = match File::open(owner) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(false),
        opened => opened.or_machine(reading)?,
    };
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(true),
        locked => locked.map(|()| false).or_machine(reading),
    }
}

/// Ends a task in the queue. Whoever runs it sees that, and ends the pipeline.
fn abort(task: &mut Task, why: &str) -> Vec<Message> {
    task.state = State::Done;
    task.run
        .iter_mut()
        .for_each(|run| run.result = Some(Conclusion::default()));
    match task.conclusion() {
        Some((run, conclusion)) => reply::ended(task, run, conclusion, None, why),
        None => vec![reply::reply(task, format!("{why} Please comment again."))],
    }
}
