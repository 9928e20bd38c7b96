//! The agent of one rank, which runs the real worker under a keeper and links it to the relay.
//!
//! The agent exits with 0 however the worker ends. The relay judges that, and a launcher that saw a
//! failure would kill the other ranks before they could be diagnosed.

use super::rules::numbering::Hello;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};

use super::launcher::{ADDRESS_VARIABLE, BINARY_VARIABLE, KEY_VARIABLE};
use super::link;
use super::link::FromAgent;
use super::link::Side;
use super::link::ToAgent;
use super::link::WorkerLaunch;
use super::output::LineBuffer;
use super::rules::numbering::RANK_VARIABLES;
use crate::error::{Error, OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::mutex::lock;
use crate::host::nodes::allocation::NODE_NAME_VARIABLE;
use crate::host::process::tree::{Exit, TreeSpec};
use crate::host::scratch::{self, Scratch};
use crate::host::{json_lines, secrets, signals};
use crate::run::worker::diagnose::{GRACE, diagnose_and_kill};
use crate::run::worker::process::{Invocation, ProcessEvent, RunnerProcess};
use crate::runners::protocol::{Order, Role};

enum Event {
    FromRelay(ToAgent),
    /// The worker has connected to what it takes for its controller, and awaits the answer.
    ControllerCaller(UnixStream),
    WorkerGone,
}

/// Sends messages to the relay, so that all output comes before the reply that follows it.
struct Uplink {
    stream: TcpStream,
    lines: LineBuffer,
}

pub fn main() -> Result<()> {
    let stream = join_relay()?;
    let reading = stream.try_clone().or_machine_fault(|| "copy a socket")?;
    let mut messages = json_lines::receive_all(reading);
    let Some(ToAgent::Launch(mut launch)) = messages.next() else {
        // The relay has given up, and says why itself.
        return Ok(());
    };
    secrets::set_masked_texts(&launch.start.secrets);

    let (sender, events) = mpsc::channel();
    let on_signal = sender.clone();
    signals::listen(move |_| on_signal.send(Event::FromRelay(ToAgent::Stop)).is_ok())?;
    let from_relay = sender.clone();
    std::thread::spawn(move || {
        // When the relay is gone, so must the worker be.
        for message in messages.chain([ToAgent::Stop]) {
            from_relay.send(Event::FromRelay(message)).ok();
        }
    });

    let uplink = Arc::new(Mutex::new(Uplink {
        stream,
        lines: LineBuffer::default(),
    }));
    let scratch =
        Scratch::new(&scratch::temporary_root()).or_machine_fault(|| "make a temporary folder")?;
    if let Role::Worker {
        controller: Some(controller),
        ..
    } = &mut launch.start.role
    {
        *controller = pose_as_controller(scratch.path(), uplink.clone(), sender.clone())?;
    }
    let worker = start_worker(*launch, scratch.path(), uplink, sender)?;
    serve(&worker, &events);
    Ok(())
}

fn join_relay() -> Result<TcpStream> {
    let missing = |_| Error::input("only a suite's `wrapper` starts a rank");
    let address = std::env::var(ADDRESS_VARIABLE).map_err(missing)?;
    let key = std::env::var(KEY_VARIABLE).map_err(missing)?;
    for name in [ADDRESS_VARIABLE, KEY_VARIABLE, BINARY_VARIABLE] {
        // SAFETY: this process has only one thread so far.
        unsafe { std::env::remove_var(name) };
    }

    let join = || -> io::Result<TcpStream> {
        let stream = TcpStream::connect(&address)?;
        link::handshake(&stream, &key, Side::Agent)?;
        json_lines::send(&stream, &FromAgent::Hello(hello()))?;
        Ok(stream)
    };
    join().or_machine_fault(|| format!("join this rank's part at {address}"))
}

fn hello() -> Hello {
    let mut hello = Hello {
        node: std::env::var(NODE_NAME_VARIABLE).ok(),
        ..Hello::default()
    };
    for name in RANK_VARIABLES {
        if let Ok(number) = std::env::var(name).unwrap_or_default().parse() {
            hello.numbers.insert(name.to_owned(), number);
        }
    }
    hello
}

/// Listens for the one request that a worker makes of its controller. Returns the socket's path.
fn pose_as_controller(
    folder: &Path,
    uplink: Arc<Mutex<Uplink>>,
    events: Sender<Event>,
) -> Result<PathBuf> {
    let path = folder.join("controller.sock");
    let listener =
        UnixListener::bind(&path).or_machine_fault(|| format!("listen on {}", path.display()))?;
    let pass_on_request = move || -> io::Result<()> {
        let (mut caller, _address) = listener.accept()?;
        let mut request = Vec::new();
        caller.read_to_end(&mut request)?;
        events.send(Event::ControllerCaller(caller)).ok();
        lock(&uplink).send(&FromAgent::AskController(hex::encode(request)));
        Ok(())
    };
    std::thread::spawn(move || pass_on_request().or_log("pass on a request to the controller"));
    Ok(path)
}

fn start_worker(
    launch: WorkerLaunch,
    folder: &Path,
    uplink: Arc<Mutex<Uplink>>,
    events: Sender<Event>,
) -> Result<RunnerProcess> {
    let mut spec = TreeSpec::new(launch.argv, launch.cwd);
    for (name, value) in launch.env {
        spec.env.push((name.into(), value.into()));
    }
    if launch.needs_tmpdir {
        spec.env.push(("TMPDIR".into(), folder.into()));
    }
    let for_output = uplink.clone();
    let invocation = Invocation {
        spec,
        start: launch.start,
        address: folder.join("worker.sock"),
        tap: Some(Box::new(move |bytes| lock(&for_output).add_output(bytes))),
    };
    let on_event = move |event| pass_on(event, &mut lock(&uplink), &events);
    // The output reaches the part's log through the tap, so no log is kept on this node.
    RunnerProcess::start(invocation, Path::new("/dev"), "null".into(), None, on_event)
}

fn pass_on(event: ProcessEvent, uplink: &mut Uplink, events: &Sender<Event>) {
    match event {
        ProcessEvent::Reply(reply, _span) => uplink.send(&FromAgent::Reply(reply)),
        ProcessEvent::Broken(reason) => {
            uplink.add_output(format!("\n[ci-run] {reason}\n").as_bytes());
            events.send(Event::FromRelay(ToAgent::Stop)).ok();
        }
        ProcessEvent::Gone(end, _span) => {
            let has_failed = end.exit != Exit::Code(0);
            uplink.send(&FromAgent::Gone {
                failure: has_failed.then(|| end.exit.to_string()),
                leaked: end.leaked,
            });
            events.send(Event::WorkerGone).ok();
        }
        ProcessEvent::LogWriteFailed(_) | ProcessEvent::LeaderExited => {}
    }
}

fn serve(worker: &RunnerProcess, events: &Receiver<Event>) {
    let mut controller_caller = None;
    for event in events {
        match event {
            Event::FromRelay(ToAgent::Order(Order::Diagnose { reason, on_timeout })) => {
                diagnose_and_kill(worker, reason, on_timeout);
            }
            Event::FromRelay(ToAgent::Order(order)) => worker.send(&order),
            Event::FromRelay(ToAgent::Stop) => worker.tree.stop(GRACE),
            Event::FromRelay(ToAgent::Launch(_)) => {}
            Event::ControllerCaller(caller) => controller_caller = Some(caller),
            Event::FromRelay(ToAgent::ControllerAnswer(answer)) => {
                if let Some(mut caller) = controller_caller.take() {
                    let answer = hex::decode(answer).unwrap_or_default();
                    caller
                        .write_all(&answer)
                        .or_log("answer for the controller");
                }
            }
            Event::WorkerGone => return,
        }
    }
}

impl Uplink {
    fn add_output(&mut self, bytes: &[u8]) {
        if let Some(lines) = self.lines.push(bytes) {
            self.write(&FromAgent::Output(lines));
        }
    }

    fn send(&mut self, message: &FromAgent) {
        if let Some(last_line) = self.lines.finish() {
            self.write(&FromAgent::Output(last_line));
        }
        self.write(message);
    }

    /// A failed write means that the relay is gone, which the reading thread notices too.
    fn write(&self, message: &FromAgent) {
        json_lines::send(&self.stream, message).or_log("send a message to the relay");
    }
}
