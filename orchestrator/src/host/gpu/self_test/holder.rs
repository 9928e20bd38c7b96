//! A small run of its own for the self-test: a process that leases one device and keeps a CUDA process on it.
//!
//! It prints a line when it must wait, and its CUDA process prints its pid. The end of its input cancels it.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::error::{OrMachine, Result};
use crate::host::clock;
use crate::host::gpu::{Cancel, Device, Inventory, Pool, Request, cuda, health};
use crate::host::process::tree::{Spec, Tree};

pub const MODE: &str = "__holder";
const WAITING: &str = "waiting for ";
const SHARED: &str = "shared";

pub struct Holder {
    process: Child,
    lines: Receiver<String>,
    cuda_process: Option<Pid>,
}

pub enum News {
    Waiting(String),
    Holding,
}

impl Holder {
    /// `is_shared` asks for `bytes` of the device in place of all of it.
    pub fn start(device: &Device, bytes: u64, is_shared: bool) -> Result<Self, String> {
        let start = || -> io::Result<Self> {
            let (output, writer) = io::pipe()?;
            let mut command = crate::host::process::helper::helper(MODE, Vec::new());
            command
                .args([&device.uuid, &bytes.to_string()])
                .args(is_shared.then_some(SHARED));
            let process = command
                .stdin(Stdio::piped())
                .stdout(writer.try_clone()?)
                .stderr(writer)
                .spawn()?;
            let (sender, lines) = mpsc::channel();
            let relay = move || {
                BufReader::new(output)
                    .lines()
                    .map_while(io::Result::ok)
                    .try_for_each(|line| sender.send(line))
            };
            std::thread::Builder::new().spawn(relay)?;
            Ok(Self {
                process,
                lines,
                cuda_process: None,
            })
        };
        start().map_err(|cause| format!("cannot start a holder: {cause}"))
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn next_news(&mut self, limit: Duration) -> Result<News, String> {
        let line = clock::receive(&self.lines, limit)
            .map_err(|_| "a holder did not get the device in time")?;
        if let Some(obstacle) = line.strip_prefix(WAITING) {
            return Ok(News::Waiting(obstacle.to_owned()));
        }
        self.cuda_process = line.parse().ok().and_then(Pid::from_raw);
        self.cuda_process
            .map(|_| News::Holding)
            .ok_or_else(|| format!("a holder failed: {line}"))
    }

    /// Ends its CUDA process as a cancelled run does.
    pub fn cancel(&mut self) {
        self.process.stdin = None;
    }

    /// Only while it holds: its keeper has then not reaped that process, so the pid is still ours.
    pub fn kill_cuda_process(&mut self) {
        if let Some(pid) = self.cuda_process.take() {
            let _ = kill_process(pid, Signal::KILL);
        }
    }

    /// Leaves its keeper to end the CUDA process.
    pub fn kill(&mut self) {
        let _ = self.process.kill();
    }

    /// Says whether all its processes have gone, which closes their output.
    pub fn await_end(&mut self, limit: Duration) -> bool {
        loop {
            if let Err(cause) = clock::receive(&self.lines, limit) {
                return cause == mpsc::RecvTimeoutError::Disconnected;
            }
        }
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.cancel();
        // The next check needs the device. A process that hangs in the driver is its keeper's business.
        if !self.await_end(Duration::from_secs(4)) {
            self.kill();
        }
        let _ = self.process.wait();
    }
}

pub fn main(args: &[String]) -> io::Result<()> {
    let [uuid, bytes, rest @ ..] = args else {
        return Err(io::Error::other("a holder needs a UUID and a size"));
    };
    let bytes = bytes.parse().map_err(io::Error::other)?;
    hold(uuid, bytes, rest == [SHARED])
        .map_err(|error| io::Error::other(error.message().replace("\n ", ";")))
}

fn hold(uuid: &str, bytes: u64, is_shared: bool) -> Result<()> {
    let cancel = Cancel::default();
    let (end, ended) = mpsc::channel();
    let on_input_end = cancel.clone();
    let tell_end = end.clone();
    std::thread::spawn(move || {
        let _ = io::stdin().read_to_end(&mut Vec::new());
        on_input_end.cancel();
        let _ = tell_end.send(None);
    });

    let pool = Pool::of(
        Inventory::probe(None)?,
        |device| device.uuid == uuid,
        health::patience()?,
    );
    let request = Request {
        gpus: 1,
        memory: is_shared.then_some(bytes),
        ..Request::default()
    };
    let Some(lease) = pool.acquire(&request, &cancel, |obstacle| {
        println!("{WAITING}{obstacle}")
    })?
    else {
        return Ok(());
    };
    let spec = Spec {
        env: lease
            .env()
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
        holds: lease.holds(),
        stdout: Stdio::inherit(),
        stderr: Stdio::inherit(),
        ..Spec::new(cuda::hold_command(bytes), "/")
    };
    let tree = Tree::spawn(spec, move |gone| _ = end.send(Some(gone.exit)))?;
    if let Some(exit) = ended.recv().or_machine(|| "watch a process")? {
        println!("its CUDA process {exit}");
        return Ok(());
    }
    drop(tree);
    ended.recv().map(drop).or_machine(|| "watch a process")
}
