//! Data parallelism: a request's prompts are split among the replicas, and every other command goes
//! to all of them.

use std::sync::Mutex;
use std::sync::mpsc::{self, Sender};

use crate::api::{Generate, Piece};
use crate::replica::{self, Answer, Command, Config, Job, Message};
use crate::{Result, chunks, die};

/// The server's replicas.
pub struct Pool {
    /// A single lock covers all queues, so that all replicas see requests and weight updates in the
    /// same order.
    replicas: Mutex<Vec<Sender<Job>>>,
}

/// One replica's part of a command.
#[derive(Clone)]
struct Share {
    command: Command,
    /// The index, in the whole request, of this replica's first output.
    first_output: usize,
}

impl Pool {
    /// Starts `dp` replicas. A single replica runs in this process.
    ///
    /// With `dp` or `tp` above 1, workers run the current binary, which must then call
    /// [`crate::main`].
    pub fn start(config: Config, dp: usize) -> Result<Self> {
        let mut replicas = Vec::new();
        if dp == 1 {
            replicas.push(replica::start(config, 0));
        } else {
            for rank in 0..dp {
                replicas.push(replica::remote::start(config, rank)?);
            }
        }
        Ok(Self {
            replicas: Mutex::new(replicas),
        })
    }

    /// Waits for every replica's answer, and returns them concatenated in the order of the ranks.
    pub fn call(&self, command: &Command) -> Answer {
        self.stream(command, |_| {})
    }

    /// Like `call`, but passes the pieces of a `Command::Stream` to `on_piece` as they arrive.
    pub(super) fn stream(&self, command: &Command, mut on_piece: impl FnMut(Piece)) -> Answer {
        let (sender, messages) = mpsc::channel();
        let replica_count = self.submit(command, sender);

        // The loop ends when every replica has dropped its job, and with it the job's clone of
        // `sender`.
        let mut answers = vec![None; replica_count];
        for (rank, message) in messages {
            match message {
                Message::Piece(piece) => on_piece(piece),
                Message::Done(answer) => answers[rank] = Some(answer),
            }
        }

        let mut items = Vec::new();
        for answer in answers {
            let Some(answer) = answer else {
                die("a replica worker ended");
            };
            items.extend(answer?);
        }
        Ok(items)
    }

    /// Queues each replica's share of the command, and returns the number of replicas.
    ///
    /// The replicas' messages go to `sender`, each with its replica's rank.
    fn submit(&self, command: &Command, sender: Sender<(usize, Message)>) -> usize {
        let replicas = self.replicas.lock().expect("no holder panics");
        for (rank, share) in split(command, replicas.len()).into_iter().enumerate() {
            let sender = sender.clone();
            let reply = move |mut message: Message| {
                // A replica numbers its outputs from 0, but the client needs their indexes in the
                // whole request.
                if let Message::Piece(piece) = &mut message {
                    piece.index += share.first_output;
                }
                let _ = sender.send((rank, message));
            };
            // Sending fails if the replica has exited. `stream` then finds its answer missing.
            let _ = replicas[rank].send(Job {
                command: share.command,
                reply: Box::new(reply),
            });
        }
        replicas.len()
    }
}

/// Returns a share for each replica.
fn split(command: &Command, replica_count: usize) -> Vec<Share> {
    match command {
        Command::Generate(request) => split_prompts(request, replica_count, Command::Generate),
        Command::Stream(request) => split_prompts(request, replica_count, Command::Stream),
        _ => {
            let whole = Share {
                command: command.clone(),
                first_output: 0,
            };
            vec![whole; replica_count]
        }
    }
}

fn split_prompts(
    request: &Generate,
    replica_count: usize,
    make_command: fn(Generate) -> Command,
) -> Vec<Share> {
    let mut shares = Vec::new();
    for chunk in chunks(request.text.len(), replica_count) {
        let first_output = chunk.start * request.sampling_params.n;
        let command = make_command(Generate {
            text: request.text[chunk].to_vec(),
            sampling_params: request.sampling_params.clone(),
        });
        shares.push(Share {
            command,
            first_output,
        });
    }
    shares
}
