//! `bot serve`: the webhook, and the threads that work the queue off.

use std::cell::Cell;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use tokio::sync::{Notify, oneshot};

use super::{Orphans, Service};
use crate::bot::rules::delivery;
use crate::bot::rules::task::{self, Request, Task};
use crate::error::{Error, OrMachine, Result};
use crate::host::signals;
use crate::host::streams::say;

/// Several times the largest event that a comment can make.
const MOST_BYTES: usize = 2 << 20;
const IDLE: Duration = Duration::from_millis(100);
const AFTER_TROUBLE: Duration = Duration::from_secs(2);
/// A delivery can also be lost while the bot is up, such as at a proxy.
const BETWEEN_CATCH_UPS: Duration = Duration::from_secs(30);

pub struct Settings {
    pub secret: String,
    pub repository: String,
    /// How many runs may be under way at once.
    pub jobs: usize,
}

/// A request to store, if any, and where to say whether the queue took it.
type Letter = (Option<Request>, oneshot::Sender<bool>);

struct Door {
    settings: Settings,
    letters: Sender<Letter>,
}

impl Service<'_> {
    /// Returns after a signal, once the runs under way have stopped. The next start takes them up again.
    pub fn serve(&self, listener: TcpListener, settings: Settings) -> Result<()> {
        self.recover(Orphans::Requeue)?;
        let (leaving, told) = (Arc::new(AtomicBool::new(false)), Arc::new(Notify::new()));
        let (flag, notify) = (leaving.clone(), told.clone());
        signals::listen(move |_| {
            flag.store(true, Ordering::Relaxed);
            notify.notify_one();
            true
        })?;
        let is_leaving = || leaving.load(Ordering::Relaxed);
        let repeat = |step: &dyn Fn() -> Result<bool>| {
            while !is_leaving() {
                let pause = step()
                    .map(|busy| if busy { Duration::ZERO } else { IDLE })
                    .unwrap_or_else(|error| {
                        say(&error.message());
                        AFTER_TROUBLE
                    });
                std::thread::sleep(pause);
            }
        };
        let ((letters, inbox), jobs) = (mpsc::channel(), settings.jobs);
        std::thread::scope(|threads| {
            threads.spawn(move || self.store(&inbox));
            threads.spawn(|| {
                let next_catch_up = Cell::new(Instant::now());
                repeat(&|| self.take_in_new(&next_catch_up, &is_leaving));
            });
            threads.spawn(|| repeat(&|| self.publish().map(|()| false)));
            let launch = || {
                self.claim()?.map_or(Ok(false), |task| {
                    self.launch(&task, &is_leaving).map(|()| true)
                })
            };
            (0..jobs).for_each(|_| drop(threads.spawn(move || repeat(&launch))));
            let listened = listen(listener, Door { settings, letters }, &told);
            leaving.store(true, Ordering::Relaxed);
            listened.or_machine(|| "serve the webhook")
        })
    }

    /// A burst shares one write to the disk.
    fn store(&self, inbox: &Receiver<Letter>) {
        for first in inbox {
            let (requests, senders): (Vec<_>, Vec<_>) =
                [first].into_iter().chain(inbox.try_iter()).unzip();
            let stored = self
                .accept(requests.into_iter().flatten().collect())
                .inspect_err(|error| say(&error.message()));
            senders
                .into_iter()
                .for_each(|sender| sender.send(stored.is_ok()).unwrap_or(()));
        }
    }

    /// In the order in which they were written, since a later command undoes an earlier one.
    fn take_in_new(
        &self,
        next_catch_up: &Cell<Instant>,
        is_leaving: &dyn Fn() -> bool,
    ) -> Result<bool> {
        let is_due = Instant::now() >= next_catch_up.get();
        if !is_due && self.new_tasks()?.is_empty() {
            return Ok(false);
        }
        // A failure to catch up must not hold back what was delivered. The next turn makes it good.
        let report = |error: Error| say(&format!("cannot catch up: {}", error.message()));
        self.catch_up_on_comments().unwrap_or_else(report);
        if is_due {
            self.catch_up_on_merge_groups().unwrap_or_else(report);
            next_catch_up.set(Instant::now() + BETWEEN_CATCH_UPS);
        }
        let tasks = self.new_tasks()?;
        tasks
            .iter()
            .take_while(|_| !is_leaving())
            .try_for_each(|task| self.record(task, self.decide(task)))?;
        Ok(!tasks.is_empty())
    }

    fn new_tasks(&self) -> Result<Vec<Task>> {
        let mut tasks = self.queue.change(|queue| queue.unfinished())?;
        tasks.retain(|task| task.state == task::State::New && task.owner == self.owner.0);
        tasks.sort_by_key(|task| task.request.order());
        Ok(tasks)
    }
}

fn listen(listener: TcpListener, door: Door, told: &Notify) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/webhook", post(deliver))
        .route("/health", get(health));
    let routes = routes
        .layer(DefaultBodyLimit::max(MOST_BYTES))
        .with_state(Arc::new(door));
    // The default backlog of 128 would make a burst wait a second for TCP to try again.
    rustix::net::listen(&listener, 4096)?;
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(async {
            tokio::spawn(
                axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).into_future(),
            );
            told.notified().await;
            Ok(())
        })
}

async fn deliver(
    State(door): State<Arc<Door>>,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, &'static str) {
    let header = |name| {
        headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    if !delivery::is_signed(
        door.settings.secret.as_bytes(),
        &body,
        header("x-hub-signature-256"),
    ) {
        return (StatusCode::UNAUTHORIZED, "the signature does not match\n");
    }
    match delivery::request(header("x-github-event"), &body, &door.settings.repository) {
        Err(_) => (
            StatusCode::BAD_REQUEST,
            "this is no such event in JSON: set the content type to application/json\n",
        ),
        Ok(None) => (StatusCode::OK, "no command\n"),
        Ok(request) => hand_in(&door, request, (StatusCode::ACCEPTED, "stored\n")).await,
    }
}

async fn health(State(door): State<Arc<Door>>) -> (StatusCode, &'static str) {
    hand_in(&door, None, (StatusCode::OK, "ok\n")).await
}

async fn hand_in(
    door: &Door,
    request: Option<Request>,
    answer: (StatusCode, &'static str),
) -> (StatusCode, &'static str) {
    let (sender, stored) = oneshot::channel();
    door.letters.send((request, sender)).ok();
    if stored.await == Ok(true) {
        answer
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "the queue cannot be written\n",
        )
    }
}
