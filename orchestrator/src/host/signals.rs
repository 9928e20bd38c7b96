//! Turns the signals that cancel a run into messages, so that whoever is waiting can clean up first.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, mpsc};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::error::{Error, OrMachine, Result};

/// Says whether it still listens.
type Listener = Box<dyn Fn(i32) -> bool + Send>;

#[derive(Default)]
struct State {
    caught: Option<i32>,
    listeners: Vec<Listener>,
}

static HAS_COME: AtomicBool = AtomicBool::new(false);

static STATE: LazyLock<Result<Arc<Mutex<State>>, String>> = LazyLock::new(|| {
    let state = Arc::new(Mutex::new(State::default()));
    // nohup has asked that a hang-up change nothing.
    let ignored = procfs::process::Process::myself()
        .and_then(|me| me.status())
        .map_or(0, |status| status.sigign);
    let heeded = [SIGINT, SIGTERM, SIGQUIT]
        .into_iter()
        .chain((ignored >> (SIGHUP - 1) & 1 == 0).then_some(SIGHUP));
    let mut signals = Signals::new(heeded).map_err(|cause| cause.to_string())?;
    let shared = state.clone();
    std::thread::spawn(move || {
        for number in signals.forever() {
            HAS_COME.store(true, Ordering::Relaxed);
            let mut state = shared.lock().unwrap_or_else(PoisonError::into_inner);
            state.caught.get_or_insert(number);
            state.listeners.retain(|listener| listener(number));
        }
    });
    Ok(state)
});

/// From the first call on, signals no longer end the process. One that came earlier is passed on at once.
pub fn listen(listener: impl Fn(i32) -> bool + Send + 'static) -> Result<()> {
    let state = STATE
        .as_ref()
        .map_err(|cause| Error::Machine(format!("cannot handle signals: {cause}")))?;
    let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
    if state.caught.is_none_or(&listener) {
        state.listeners.push(Box::new(listener));
    }
    Ok(())
}

pub fn has_come() -> bool {
    HAS_COME.load(Ordering::Relaxed)
}

/// For a wait that leaves nothing to clean up. After a signal, `work` is left to end with the process.
pub fn unless_cancelled<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (send, inbox) = mpsc::channel();
    let on_signal = send.clone();
    listen(move |number| on_signal.send(Err(Error::Signal(number))).is_ok())?;
    std::thread::spawn(move || send.send(work()).ok());
    inbox.recv().or_machine(|| "wait for an answer")?
}
