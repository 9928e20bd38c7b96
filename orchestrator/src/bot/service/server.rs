//! The threads of `ci-run bot serve`.
//!
//! One thread stores deliveries, one decides on new tasks, one sends the outbox, and each of the
//! others runs a pipeline at a time. They communicate only through the queue. The calling thread
//! serves HTTP, so a slow step never delays the response to GitHub.

use std::net::TcpListener;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::context::Service;
use super::decide::decide;
use super::tasks::{self, Orphans};
use super::webhook::{self, QueueWrite, WebhookSettings};
use super::{catch_up, launch, outbox};
use crate::error::{OrMachineFault, Result};
use crate::host::signals;
use crate::host::streams::eprint_line;

const PAUSE_WHEN_IDLE: Duration = Duration::from_millis(100);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(2);
/// Catching up is repeated, because a delivery can also be lost while the bot is up, as at a proxy.
const CATCH_UP_INTERVAL: Duration = Duration::from_secs(30);

/// Tells all threads that the server must stop.
#[derive(Default)]
struct Shutdown {
    /// The worker threads poll this flag.
    is_requested: AtomicBool,
    /// The HTTP server waits for this notification.
    notification: Notify,
}

impl Shutdown {
    fn request(&self) {
        self.is_requested.store(true, Ordering::Relaxed);
        self.notification.notify_one();
    }

    fn is_requested(&self) -> bool {
        self.is_requested.load(Ordering::Relaxed)
    }
}

/// Whether a worker thread should take its next step at once.
enum Activity {
    Busy,
    Idle,
}

/// Serves until a signal arrives, and returns once the runs under way have stopped. The next server
/// starts those runs again.
pub fn serve(
    service: &Service,
    listener: TcpListener,
    settings: WebhookSettings,
    max_runs: NonZeroUsize,
) -> Result<()> {
    tasks::adopt_orphans(service, Orphans::Requeue)?;

    let shutdown = Arc::new(Shutdown::default());
    let for_listener = shutdown.clone();
    signals::listen(move |_| {
        for_listener.request();
        true
    })?;

    let (write_sender, writes) = mpsc::channel();
    std::thread::scope(|threads| {
        threads.spawn(move || store_deliveries(service, &writes));
        threads.spawn(|| {
            let mut next_catch_up = Instant::now();
            repeat(&shutdown, || {
                decide_on_new_tasks(service, &mut next_catch_up, &shutdown)
            });
        });
        threads.spawn(|| repeat(&shutdown, || send_outbox(service)));
        for _ in 0..max_runs.get() {
            threads.spawn(|| repeat(&shutdown, || run_next_pipeline(service, &shutdown)));
        }

        let served = webhook::serve(listener, settings, write_sender, &shutdown.notification);
        // The other threads must also stop if the HTTP server has failed.
        shutdown.request();
        served.or_machine_fault(|| "serve the webhook")
    })
}

/// Repeats a step until the server stops. An error is reported, and the step is tried again.
fn repeat(shutdown: &Shutdown, mut step: impl FnMut() -> Result<Activity>) {
    while !shutdown.is_requested() {
        match step() {
            Ok(Activity::Busy) => {}
            Ok(Activity::Idle) => std::thread::sleep(PAUSE_WHEN_IDLE),
            Err(error) => {
                eprint_line(&error.message());
                std::thread::sleep(PAUSE_AFTER_ERROR);
            }
        }
    }
}

/// Stores the webhook's requests until the HTTP server is gone. All requests that are waiting share
/// one transaction, so that a burst costs one write to the disk.
fn store_deliveries(service: &Service, writes: &Receiver<QueueWrite>) {
    for first_write in writes {
        let mut requests = Vec::new();
        let mut confirmations = Vec::new();
        for write in std::iter::once(first_write).chain(writes.try_iter()) {
            if let Some(request) = write.request {
                requests.push(request);
            }
            confirmations.push(write.is_stored);
        }

        let stored = tasks::enqueue(service, requests);
        if let Err(error) = &stored {
            eprint_line(&error.message());
        }
        for confirmation in confirmations {
            // The client may have disconnected.
            confirmation.send(stored.is_ok()).ok();
        }
    }
}

/// Catches up on lost deliveries, and then decides on the new tasks.
///
/// Comments are listed before every batch of decisions, so that an earlier command whose delivery
/// is late or lost still takes effect before a later one.
fn decide_on_new_tasks(
    service: &Service,
    next_catch_up: &mut Instant,
    shutdown: &Shutdown,
) -> Result<Activity> {
    let is_catch_up_due = Instant::now() >= *next_catch_up;
    if !is_catch_up_due && tasks::undecided(service)?.is_empty() {
        return Ok(Activity::Idle);
    }
    report_failed_catch_up(catch_up::enqueue_missed_commands(service));
    if is_catch_up_due {
        report_failed_catch_up(catch_up::enqueue_missed_merge_groups(service));
        *next_catch_up = Instant::now() + CATCH_UP_INTERVAL;
    }

    let new_tasks = tasks::undecided(service)?;
    if new_tasks.is_empty() {
        return Ok(Activity::Idle);
    }
    for task in &new_tasks {
        if shutdown.is_requested() {
            break;
        }
        tasks::record_decision(service, task, decide(service, task))?;
    }
    Ok(Activity::Busy)
}

/// A failure to catch up must not hold back what was delivered. The next catch-up makes up for it.
fn report_failed_catch_up(result: Result<()>) {
    if let Err(error) = result {
        eprint_line(&format!("cannot catch up: {}", error.message()));
    }
}

fn send_outbox(service: &Service) -> Result<Activity> {
    outbox::flush(service)?;
    Ok(Activity::Idle)
}

fn run_next_pipeline(service: &Service, shutdown: &Shutdown) -> Result<Activity> {
    let Some(task) = tasks::start_next_run(service)? else {
        return Ok(Activity::Idle);
    };
    launch::run_pipeline(service, &task, &|| shutdown.is_requested())?;
    Ok(Activity::Busy)
}
