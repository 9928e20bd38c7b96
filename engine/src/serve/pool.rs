//! Data parallelism: spreads prompts over the replicas, and gives every other command to all.

use std::sync::Mutex;
use std::sync::mpsc::{self, Sender};

use crate::api::{Generate, Piece};
use crate::replica::{self, Answer, Command, Config, Job, Message};
use crate::{Result, chunks, die};

pub struct Pool {
    /// One lock for all, so that every replica sees a request on the same side of a weight update.
    replicas: Mutex<Vec<Sender<Job>>>,
}

impl Pool {
    /// With `dp` or `tp` above 1, workers run the current binary, which must then call [`crate::main`].
    pub fn start(config: Config, dp: usize) -> Result<Self> {
        let replicas = match dp {
            1 => vec![replica::start(config, 0)],
            _ => (0..dp)
                .map(|rank| replica::remote::start(config, rank))
                .collect::<Result<_>>()?,
        };
        Ok(Self {
            replicas: Mutex::new(replicas),
        })
    }

    pub fn call(&self, command: &Command) -> Answer {
        self.stream(command, drop)
    }

    /// Hands the pieces of a `Command::Stream` to `each` as they come.
    pub(super) fn stream(&self, command: &Command, mut each: impl FnMut(Piece)) -> Answer {
        let replicas = self.replicas.lock().expect("no holder panics");
        let (sender, messages) = mpsc::channel();
        let (firsts, shares): (Vec<_>, Vec<_>) =
            shares(command, replicas.len()).into_iter().unzip();
        for (rank, (replica, command)) in replicas.iter().zip(shares).enumerate() {
            let sender = sender.clone();
            // A replica that has gone drops the job, which leaves its answer missing below.
            let _ = replica.send(Job {
                command,
                reply: Box::new(move |message| drop(sender.send((rank, message)))),
            });
        }
        drop((replicas, sender));
        let mut answers = vec![None; firsts.len()];
        for (rank, message) in messages {
            match message {
                Message::Piece(piece) => each(Piece {
                    index: firsts[rank] + piece.index,
                    ..piece
                }),
                Message::Done(answer) => answers[rank] = Some(answer),
            }
        }
        let answers = answers
            .into_iter()
            .map(|answer| answer.unwrap_or_else(|| die("a replica worker ended")));
        Ok(answers.collect::<Result<Vec<_>, _>>()?.concat())
    }
}

/// Each replica's command, after the index of its first output.
fn shares(command: &Command, count: usize) -> Vec<(usize, Command)> {
    let (
        Generate {
            text,
            sampling_params,
        },
        wrap,
    ): (_, fn(_) -> _) = match command {
        Command::Generate(request) => (request, Command::Generate),
        Command::Stream(request) => (request, Command::Stream),
        _ => return vec![(0, command.clone()); count],
    };
    let share = |prompts: &[_]| {
        wrap(Generate {
            text: prompts.to_vec(),
            sampling_params: sampling_params.clone(),
        })
    };
    chunks(text.len(), count)
        .map(|chunk| (chunk.start * sampling_params.n, share(&text[chunk])))
        .collect()
}
