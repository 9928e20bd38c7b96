//! Data parallelism: spreads prompts over the replicas, and gives every other command to all.

use std::sync::Mutex;
use std::sync::mpsc::{self, Sender};

use crate::api::Generate;
use crate::replica::{self, Answer, Command, Config, Job};
use crate::{Result, chunks, die};

pub(super) struct Pool {
    /// One lock for all, so that every replica sees a request on the same side of a weight update.
    replicas: Mutex<Vec<Sender<Job>>>,
}

impl Pool {
    pub(super) fn start(config: Config, dp: usize) -> Result<Self> {
        let replicas = match dp {
            1 => vec![replica::start(config, 0)],
            _ => (0..dp).map(|rank| replica::remote::start(config, rank)).collect::<Result<_>>()?,
        };
        Ok(Self { replicas: Mutex::new(replicas) })
    }

    pub(super) fn call(&self, command: &Command) -> Answer {
        let replicas = self.replicas.lock().expect("no holder panics");
        let mut answers = Vec::new();
        for (replica, command) in replicas.iter().zip(shares(command, replicas.len())) {
            let (sender, answer) = mpsc::channel();
            // A replica that has gone drops the job, which the wait below notices.
            let _ = replica.send(Job { command, reply: Box::new(move |answer| drop(sender.send(answer))) });
            answers.push(answer);
        }
        drop(replicas);
        let wait = |answer: &mpsc::Receiver<Answer>| answer.recv().unwrap_or_else(|_| die("a replica worker ended"));
        Ok(answers.iter().map(wait).collect::<Result<Vec<_>, _>>()?.concat())
    }
}

fn shares(command: &Command, count: usize) -> Vec<Command> {
    let Command::Generate(Generate { text, sampling_params }) = command else { return vec![command.clone(); count] };
    chunks(text.len(), count)
        .map(|chunk| {
            Command::Generate(Generate { text: text[chunk].to_vec(), sampling_params: sampling_params.clone() })
        })
        .collect()
}
