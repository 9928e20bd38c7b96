//! A replica in a child process. Jobs carry a number, since they finish in any order.

use std::collections::HashMap;
use std::sync::mpsc::{self, Sender};
use std::{io, thread};

use super::{Command, Config, Job, Message, Reply};
use crate::worker::{self, Worker};
use crate::{Result, die};

/// A broken pipe just ends these threads: `Worker` reports the child's end.
pub(crate) fn start(config: Config, dp_rank: usize) -> Result<Sender<Job>> {
    let Worker {
        mut input,
        mut output,
    } = Worker::spawn("replica", &(config, dp_rank))?;
    let (sender, jobs) = mpsc::channel();
    let (owe, owed) = mpsc::channel::<(usize, Reply)>();
    thread::spawn(move || -> Option<()> {
        for (id, Job { command, reply }) in jobs.into_iter().enumerate() {
            owe.send((id, reply)).ok()?;
            worker::send(&mut input, &(id, command), &[]).ok()?;
        }
        None
    });
    thread::spawn(move || {
        let mut replies = HashMap::new();
        while let Ok(((id, message), _)) = worker::expect::<(usize, Message)>(&mut output) {
            replies.extend(owed.try_iter());
            match message {
                Message::Piece(_) => replies[&id](message),
                Message::Done(_) => replies
                    .remove(&id)
                    .expect("a reply is queued before its job is sent")(
                    message
                ),
            }
        }
    });
    Ok(sender)
}

/// The child's side. It ends when its parent does, even in the middle of a batch.
pub(crate) fn work() -> Result<()> {
    let mut input = io::stdin().lock();
    let ((config, dp_rank), _) = worker::expect(&mut input)?;
    let replica = super::start(config, dp_rank);
    while let Some(((id, command), _)) = worker::receive::<(usize, Command)>(&mut input)? {
        let reply = move |it| {
            worker::send(&mut io::stdout().lock(), &(id, it), &[]).unwrap_or_else(|e| die(e))
        };
        replica
            .send(Job {
                command,
                reply: Box::new(reply),
            })
            .map_err(|_| "the replica has ended")?;
    }
    Ok(())
}
