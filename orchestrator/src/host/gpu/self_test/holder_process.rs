//! The code that runs inside a holder and its CUDA process. `holder.rs` is the other side.

use std::io::{self, Read};
use std::process::Stdio;
use std::sync::mpsc::{self, Sender};

use super::holder_protocol::{Access, Event, MODE, Task, to_json};
use super::report::on_one_line;
use crate::error::{OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::gpu::driver::{Inventory, cuda, cuda_helper, gpu_timeout};
use crate::host::gpu::leasing::{Cancel, Lease, Pool, Request};
use crate::host::process::tree::{Exit, Tree};

/// Why the holder's main thread wakes up.
enum Wakeup {
    StdinClosed,
    CudaProcessGone(Exit),
}

/// Carries out the [`Task`] that the only argument describes.
pub fn main(args: &[String]) -> io::Result<()> {
    let [task] = args else {
        return Err(io::Error::other("a holder needs a task"));
    };
    let result = match serde_json::from_str(task)? {
        Task::Lease {
            uuid,
            bytes,
            access,
        } => lease_and_hold(&uuid, bytes, access).map_err(|error| on_one_line(&error)),
        Task::Allocate { bytes } => allocate_and_sleep(bytes).map_err(|cause| cause.to_string()),
    };
    result.map_err(io::Error::other)
}

/// Leases the device, and keeps a CUDA process on it until stdin is closed.
fn lease_and_hold(uuid: &str, bytes: u64, access: Access) -> Result<()> {
    let cancel = Cancel::default();
    let (wakeup_sender, wakeups) = mpsc::channel();
    cancel_when_stdin_closes(cancel.clone(), wakeup_sender.clone());

    let inventory = Inventory::discover(None)?;
    let pool = Pool::with_filter(inventory, |device| device.uuid == uuid, gpu_timeout()?);
    let memory = match access {
        Access::Whole => None,
        Access::Shared => Some(bytes),
    };
    let request = Request {
        gpus: 1,
        memory,
        ..Request::default()
    };
    let on_wait = |reason| send(&Event::Waiting(reason));
    let Some(lease) = pool.acquire_with_reasons(&request, &cancel, on_wait)? else {
        return Ok(());
    };

    let cuda_process = start_cuda_process(&lease, bytes, wakeup_sender)?;
    match wakeups.recv().or_machine_fault(|| "watch a process")? {
        Wakeup::CudaProcessGone(exit) => send(&Event::CudaProcessExited(exit)),
        Wakeup::StdinClosed => {
            // Dropping the tree stops the process, and the next wakeup confirms that it is gone.
            drop(cuda_process);
            wakeups.recv().or_machine_fault(|| "watch a process")?;
        }
    }
    Ok(())
}

fn cancel_when_stdin_closes(cancel: Cancel, wakeup_sender: Sender<Wakeup>) {
    std::thread::spawn(move || {
        io::stdin()
            .read_to_end(&mut Vec::new())
            .or_log("read the holder's stdin");
        cancel.cancel();
        wakeup_sender.send(Wakeup::StdinClosed).ok();
    });
}

/// The CUDA process shares the holder's output, and sends its event directly to the self-test.
fn start_cuda_process(lease: &Lease, bytes: u64, wakeup_sender: Sender<Wakeup>) -> Result<Tree> {
    let task = to_json(&Task::Allocate { bytes });
    let mut spec = cuda::helper_spec(MODE, &task, lease.env(), lease.holds());
    spec.stdout = Stdio::inherit();
    spec.stderr = Stdio::inherit();
    Tree::spawn(spec, move |ended| {
        wakeup_sender.send(Wakeup::CudaProcessGone(ended.exit)).ok();
    })
}

/// The body of the CUDA process, which returns only on an error.
fn allocate_and_sleep(bytes: u64) -> Result<(), Box<dyn std::error::Error>> {
    let device = cuda_helper::first_device()?;
    let context = cuda_helper::run_test_kernel(device)?;
    let _allocation = context.allocate::<u8>(bytes.try_into()?)?;
    context.synchronize()?;
    send(&Event::Holding {
        cuda_pid: rustix::process::getpid().as_raw_pid(),
    });
    loop {
        std::thread::park();
    }
}

fn send(event: &Event) {
    println!("{}", to_json(event));
}
