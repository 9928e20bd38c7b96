//! Turns the signals that cancel a run into messages, so that waiting code can clean up before the
//! process exits.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, mpsc};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::mutex;
use crate::error::{Error, OrMachineFault, Result};

/// A callback that receives a signal's number, and returns whether it wants further signals.
type Listener = Box<dyn Fn(i32) -> bool + Send>;

/// The two fields share one lock, so that a signal which races with [`listen`] is not lost.
#[derive(Default)]
struct State {
    first_signal: Option<i32>,
    listeners: Vec<Listener>,
}

/// This flag is outside [`STATE`], so that reading it does not install the signal handlers.
static SIGNAL_RECEIVED: AtomicBool = AtomicBool::new(false);

static STATE: LazyLock<Result<Arc<Mutex<State>>, String>> = LazyLock::new(install_handlers);

/// Catches the cancelling signals, and starts the thread that passes them to the listeners.
fn install_handlers() -> Result<Arc<Mutex<State>>, String> {
    let mut handled = vec![SIGINT, SIGTERM, SIGQUIT];
    // Under `nohup`, the user has asked that a hang-up not cancel the run.
    if !is_ignored(SIGHUP) {
        handled.push(SIGHUP);
    }
    let signals = Signals::new(handled).map_err(|cause| cause.to_string())?;

    let state = Arc::new(Mutex::new(State::default()));
    let state_for_thread = state.clone();
    std::thread::spawn(move || notify_listeners_forever(signals, &state_for_thread));
    Ok(state)
}

fn is_ignored(signal: i32) -> bool {
    let status = procfs::process::Process::myself().and_then(|process| process.status());
    status.is_ok_and(|status| mask_contains(status.sigign, signal))
}

/// Whether a signal mask from `/proc` contains the signal, whose number must be from 1 to 64.
pub fn mask_contains(mask: u64, signal: i32) -> bool {
    (mask >> (signal - 1)) & 1 == 1
}

fn notify_listeners_forever(mut signals: Signals, state: &Mutex<State>) {
    for signal in signals.forever() {
        SIGNAL_RECEIVED.store(true, Ordering::Relaxed);
        tracing::debug!(signal, "received a signal");
        let mut state = mutex::lock(state);
        state.first_signal.get_or_insert(signal);
        state.listeners.retain(|listener| listener(signal));
    }
}

/// Calls `listener` with the number of each cancelling signal, until it returns false.
///
/// From the first call on, those signals no longer terminate the process. If a signal has been
/// caught already, the listener receives it at once.
pub fn listen(listener: impl Fn(i32) -> bool + Send + 'static) -> Result<()> {
    let state = STATE
        .as_ref()
        .map_err(|cause| Error::Machine(format!("cannot handle signals: {cause}")))?;
    let mut state = mutex::lock(state);
    let wants_more = match state.first_signal {
        Some(signal) => listener(signal),
        None => true,
    };
    if wants_more {
        state.listeners.push(Box::new(listener));
    }
    Ok(())
}

/// The first cancelling signal that has been caught, if any.
pub fn first_received() -> Option<i32> {
    if !was_received() {
        return None;
    }
    mutex::lock(STATE.as_ref().ok()?).first_signal
}

/// Whether a cancelling signal has been caught.
pub fn was_received() -> bool {
    SIGNAL_RECEIVED.load(Ordering::Relaxed)
}

/// Runs `work` on a thread, and returns its result, or `Error::Signal` if a signal arrives first.
///
/// After a signal the thread keeps running until the process exits, so `work` must need no
/// clean-up.
pub fn unless_cancelled<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    let signal_sender = sender.clone();
    listen(move |signal| signal_sender.send(Err(Error::Signal(signal))).is_ok())?;
    std::thread::spawn(move || sender.send(work()).ok());
    receiver.recv().or_machine_fault(|| "wait for an answer")?
}
