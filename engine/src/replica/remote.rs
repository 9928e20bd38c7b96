//! Runs a replica in a child process. Each job carries an id across the pipes, because jobs finish
//! in any order.

use std::collections::HashMap;
use std::io::{self, BufRead, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use super::Config;
use super::command::{Command, Job, Message, Reply};
use crate::worker::{self, Worker};
use crate::{Result, die};

type JobId = usize;

/// Starts the child process, and returns its queue of jobs.
///
/// The two threads just return if a pipe breaks, because `Worker` reports the child's exit.
pub(crate) fn start(config: Config, dp_rank: usize) -> Result<Sender<Job>> {
    let child = Worker::spawn("replica", &(config, dp_rank))?;
    let (job_sender, jobs) = mpsc::channel();
    let (reply_sender, new_replies) = mpsc::channel();
    thread::spawn(move || send_jobs(jobs, &reply_sender, child.input));
    thread::spawn(move || deliver_messages(child.output, &new_replies));
    Ok(job_sender)
}

/// Sends each job's command to the child, after passing its reply function to `deliver_messages`.
fn send_jobs(jobs: Receiver<Job>, reply_sender: &Sender<(JobId, Reply)>, mut pipe: impl Write) {
    for (id, job) in jobs.into_iter().enumerate() {
        if reply_sender.send((id, job.reply)).is_err() {
            return;
        }
        if worker::send(&mut pipe, &(id, job.command), &[]).is_err() {
            return;
        }
    }
}

/// Passes each message from the child to the reply function of its job.
fn deliver_messages(mut pipe: impl BufRead, new_replies: &Receiver<(JobId, Reply)>) {
    let mut replies = HashMap::new();
    while let Ok(((id, message), _)) = worker::receive_required::<(JobId, Message)>(&mut pipe) {
        replies.extend(new_replies.try_iter());
        let job_is_done = matches!(message, Message::Done(_));
        let reply = replies
            .get(&id)
            .expect("a reply is queued before its job is sent");
        reply(message);
        if job_is_done {
            replies.remove(&id);
        }
    }
}

/// The main function of the child process. The child exits when its parent does, even in the middle
/// of a batch.
pub(crate) fn run_child() -> Result<()> {
    let mut input = io::stdin().lock();
    let ((config, dp_rank), _) = worker::receive_required(&mut input)?;
    let replica = super::start(config, dp_rank);
    while let Some(((id, command), _)) = worker::receive::<(JobId, Command)>(&mut input)? {
        let reply = Box::new(move |message| send_to_parent(id, message));
        replica
            .send(Job { command, reply })
            .map_err(|_| "the replica has ended")?;
    }
    Ok(())
}

fn send_to_parent(id: JobId, message: Message) {
    if let Err(error) = worker::send(&mut io::stdout().lock(), &(id, message), &[]) {
        die(error);
    }
}
