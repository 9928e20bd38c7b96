//! The relay's hold on its ranks: launching them, exchanging messages, and ending them.

use super::rules::numbering::Hello;
use crate::runners::protocol::{OnTimeout, RankSettings};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::{Duration, Instant};

use super::launcher::{Event, Launcher};
use super::link::FromAgent;
use super::link::ToAgent;
use super::link::WorkerLaunch;
use super::output::{self, Output};
use super::rules::numbering;
use crate::error::Result;
use crate::host::debug_log::OrLog;
use crate::host::process::info::Process;
use crate::host::process::tree::{Exit, TreeEnd};
use crate::host::text::counted;
use crate::host::{clock, json_lines};
use crate::run::worker::diagnose::{GRACE, time_to_diagnose};
use crate::runners::protocol::Order;
use crate::runners::protocol::Reply;
use crate::runners::protocol::Role;
use crate::runners::protocol::Start;

/// How long after one rank the next may take to join. An agent joins before it imports anything.
const JOIN_TIMEOUT: Duration = Duration::from_secs(20);
/// The same on several nodes, each of which may first have to pull a container's image.
const JOIN_TIMEOUT_ACROSS_NODES: Duration = Duration::from_secs(600);
/// How long a launcher may take to exit once its ranks have been terminated.
const LAUNCHER_EXIT_TIME: Duration = Duration::from_secs(2);

/// The next thing that the relay has to act on.
pub enum Message {
    Order(Order),
    Reply(usize, Reply),
    /// The rank is gone. The text completes "the rank ...", and `None` means exit code 0.
    RankGone(usize, Option<String>),
    LauncherGone(Exit),
    DeadlinePassed,
}

/// Why the relay must end its ranks and exit.
pub enum Halt {
    /// The wrapper does not start the ranks that the project file declares.
    Misconfigured(String),
    /// A rank or the launcher has failed outside any test.
    Failed(String),
    /// ci-run has found the worker hung.
    Hung {
        reason: String,
        on_timeout: OnTimeout,
    },
    /// ci-run is stopping the worker, or is gone.
    Stopped,
}

struct Rank {
    stream: TcpStream,
    is_gone: bool,
}

/// The launcher, and the ranks that have joined.
pub struct Group {
    launcher: Launcher,
    launcher_is_gone: bool,
    ranks: Vec<Rank>,
    declared_count: usize,
    sender: SyncSender<Event>,
    events: Receiver<Event>,
    controller: Option<PathBuf>,
    pub output: Output,
    /// The processes that were left running, each with its rank, or `None` for the launcher.
    pub leaks: Vec<(Option<usize>, Vec<Process>)>,
}

impl Group {
    pub fn launch(
        start: &Start,
        settings: &RankSettings,
        sender: SyncSender<Event>,
        events: Receiver<Event>,
    ) -> Result<Self> {
        let controller = match &start.role {
            Role::Worker { controller, .. } => controller.clone(),
            Role::Lister | Role::Controller(_) => None,
        };
        Ok(Self {
            launcher: Launcher::start(settings, &start.shared_folder, sender.clone())?,
            launcher_is_gone: false,
            ranks: Vec::new(),
            declared_count: settings.count,
            sender,
            events,
            controller,
            output: Output::new(settings.count),
            leaks: Vec::new(),
        })
    }

    /// Waits until all ranks have joined, and then has each start its worker.
    pub fn start_workers(&mut self, start: &Start, settings: &RankSettings) -> Result<(), Halt> {
        let (streams, hellos): (Vec<_>, Vec<_>) = self.await_agents(settings)?.into_iter().unzip();
        let mut placed: Vec<_> = numbering::place(&hellos, &settings.nodes, settings.is_declared)
            .into_iter()
            .zip(streams)
            .collect();
        placed.sort_by_key(|(place, _)| place.rank);

        for (place, stream) in placed {
            self.listen_to(place.rank, &stream)?;
            self.ranks.push(Rank {
                stream,
                is_gone: false,
            });
            let launch = WorkerLaunch {
                argv: settings.worker.clone(),
                cwd: settings.cwd.clone(),
                env: place.env,
                needs_tmpdir: settings.spans_nodes(),
                start: Start {
                    rank: Some(place.rank),
                    folder: folder_of_rank(&start.folder, place.rank),
                    ..start.clone()
                },
            };
            self.write(place.rank, &ToAgent::Launch(Box::new(launch)));
        }
        Ok(())
    }

    fn await_agents(&mut self, settings: &RankSettings) -> Result<Vec<(TcpStream, Hello)>, Halt> {
        let join_timeout = if settings.spans_nodes() {
            JOIN_TIMEOUT_ACROSS_NODES
        } else {
            JOIN_TIMEOUT
        };
        let mut joined = Vec::new();
        // Until the first rank joins, only ci-run's own timeout applies.
        let mut timeout = Duration::MAX;
        while joined.len() < settings.count {
            let progress = format!("{} of {}", joined.len(), counted(settings.count, "rank"));
            match clock::recv_timeout(&self.events, timeout) {
                Ok(Event::Joined(stream, hello)) => joined.push((stream, hello)),
                Ok(Event::LauncherGone(end)) => {
                    let exit = self.on_launcher_gone(end);
                    let reason = format!("its `wrapper` {exit}, having started {progress}");
                    return Err(Halt::Misconfigured(reason));
                }
                Ok(Event::Order(Order::Diagnose { reason, on_timeout })) => {
                    output::note(&format!("The wrapper has started {progress}."));
                    return Err(Halt::Hung { reason, on_timeout });
                }
                Ok(_) => return Err(Halt::Stopped),
                Err(_) => {
                    return Err(Halt::Misconfigured(format!(
                        "its `wrapper` has started only {progress}; \
                         if only rank 0 runs the tests, leave `ranks` out"
                    )));
                }
            }
            timeout = join_timeout;
        }
        Ok(joined)
    }

    fn listen_to(&self, rank: usize, stream: &TcpStream) -> Result<(), Halt> {
        let stream = stream
            .try_clone()
            .map_err(|cause| Halt::Failed(format!("cannot listen to rank {rank}: {cause}")))?;
        let sender = self.sender.clone();
        std::thread::spawn(move || {
            for message in json_lines::receive_all(stream) {
                sender.send(Event::FromRank(rank, message)).ok();
            }
            sender.send(Event::Disconnected(rank)).ok();
        });
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.declared_count
    }

    pub fn live_ranks(&self) -> Vec<usize> {
        (0..self.ranks.len())
            .filter(|&rank| !self.ranks[rank].is_gone)
            .collect()
    }

    pub fn is_over(&self) -> bool {
        self.launcher_is_gone && self.live_ranks().is_empty()
    }

    pub fn send(&self, rank: usize, order: Order) {
        self.write(rank, &ToAgent::Order(order));
    }

    /// A failed write needs no handling, because `Disconnected` follows.
    fn write(&self, rank: usize, message: &ToAgent) {
        json_lines::send(&self.ranks[rank].stream, message).or_log("send a message to a rank");
    }

    /// Waits for the next message. Output is printed meanwhile.
    pub fn receive(&mut self, deadline: Option<Instant>) -> Result<Message, Halt> {
        loop {
            let timeout = match deadline {
                Some(deadline) => deadline.saturating_duration_since(Instant::now()),
                None => Duration::MAX,
            };
            // A rank that floods its output must not put off the deadline.
            if timeout.is_zero() {
                return Ok(Message::DeadlinePassed);
            }
            if let Ok(event) = clock::recv_timeout(&self.events, timeout)
                && let Some(message) = self.handle(event)?
            {
                return Ok(message);
            }
        }
    }

    fn handle(&mut self, event: Event) -> Result<Option<Message>, Halt> {
        let message = match event {
            Event::Order(Order::Diagnose { reason, on_timeout }) => {
                return Err(Halt::Hung { reason, on_timeout });
            }
            Event::Signal => return Err(Halt::Stopped),
            Event::Joined(..) => {
                let declared = counted(self.declared_count, "rank");
                return Err(Halt::Misconfigured(format!(
                    "its `wrapper` has started more than {declared}: set `ranks` to their number"
                )));
            }
            Event::Order(order) => Some(Message::Order(order)),
            Event::LauncherGone(end) => Some(Message::LauncherGone(self.on_launcher_gone(end))),
            Event::Disconnected(rank) => {
                let failure = "was killed with its agent, or lost with its node";
                self.mark_gone(rank, Some(failure.to_owned()))
            }
            Event::FromRank(rank, message) => self.on_agent_message(rank, message),
        };
        Ok(message)
    }

    fn on_agent_message(&mut self, rank: usize, message: FromAgent) -> Option<Message> {
        match message {
            FromAgent::Reply(reply) => return Some(Message::Reply(rank, reply)),
            FromAgent::Gone { failure, leaked } => {
                self.leaks.push((Some(rank), leaked));
                return self.mark_gone(rank, failure);
            }
            FromAgent::Output(text) => self.output.print(rank, &text),
            FromAgent::AskController(request) => self.ask_controller(rank, request),
            FromAgent::Hello(_) => {}
        }
        None
    }

    /// Returns `None` if the rank was known to be gone.
    fn mark_gone(&mut self, rank: usize, failure: Option<String>) -> Option<Message> {
        let was_gone = std::mem::replace(&mut self.ranks[rank].is_gone, true);
        (!was_gone).then_some(Message::RankGone(rank, failure))
    }

    fn on_launcher_gone(&mut self, end: TreeEnd) -> Exit {
        self.launcher_is_gone = true;
        self.leaks.push((None, end.leaked));
        end.exit
    }

    /// The controller answers only once it has loaded, so this waits on another thread. An empty
    /// answer tells the worker that its controller has died.
    fn ask_controller(&self, rank: usize, request: String) {
        let controller = self.controller.clone().unwrap_or_default();
        let Ok(stream) = self.ranks[rank].stream.try_clone() else {
            return;
        };
        std::thread::spawn(move || {
            let request = hex::decode(request).unwrap_or_default();
            let answer = exchange(&controller, &request).unwrap_or_default();
            let message = ToAgent::ControllerAnswer(hex::encode(answer));
            json_lines::send(&stream, &message).or_log("pass on the controller's answer");
        });
    }

    /// Has these ranks print their stacks and processes, and waits until they have been killed.
    pub fn diagnose(&mut self, ranks: &[usize], reason: &str, on_timeout: &OnTimeout) {
        for &rank in ranks {
            let order = Order::Diagnose {
                reason: reason.to_owned(),
                on_timeout: on_timeout.clone(),
            };
            self.send(rank, order);
        }
        self.wait_until(time_to_diagnose(on_timeout), |group| {
            ranks.iter().all(|&rank| group.ranks[rank].is_gone)
        });
    }

    /// Terminates all ranks and the launcher, and waits until the launcher is gone.
    pub fn terminate(&mut self) {
        for rank in self.live_ranks() {
            self.write(rank, &ToAgent::Stop);
        }
        let time_to_die = GRACE + Duration::from_secs(1);
        self.wait_until(time_to_die, |group| group.live_ranks().is_empty());
        // A launcher that is signalled prints a long complaint.
        self.wait_until(LAUNCHER_EXIT_TIME, |group| group.launcher_is_gone);
        self.launcher.tree.stop(GRACE);
        self.wait_until(Duration::MAX, |group| group.launcher_is_gone);
    }

    /// Drops all messages meanwhile, since the relay has already decided to end.
    fn wait_until(&mut self, timeout: Duration, is_done: impl Fn(&Self) -> bool) {
        let deadline = Instant::now().checked_add(timeout);
        while !is_done(self) {
            if let Ok(Message::DeadlinePassed) = self.receive(deadline) {
                return;
            }
        }
    }
}

/// The controller looks for the other ranks' results inside the folder of rank 0.
fn folder_of_rank(worker_folder: &Path, rank: usize) -> PathBuf {
    if rank == 0 {
        worker_folder.to_owned()
    } else {
        worker_folder.join(format!("rank{rank}"))
    }
}

fn exchange(socket: &Path, request: &[u8]) -> io::Result<Vec<u8>> {
    let mut stream = UnixStream::connect(socket)?;
    stream.write_all(request)?;
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;
    Ok(answer)
}
