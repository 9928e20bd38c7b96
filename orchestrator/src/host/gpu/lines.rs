//! Keeps most of this process's waiters out of the machine's queue, so that waiting costs each of them the same.
//!
//! Equal requests are served in order, so only the first of them can be next. The others sleep until they move up.
//! They keep the ticket that they came with, and so their place among the requests of other runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};

use super::{Cancel, Request};

/// Two, so that a line keeps its place in the queue in the moment after its first waiter is served.
const AT_THE_FRONT: usize = 2;

#[derive(Default)]
pub struct Lines(Mutex<State>);

#[derive(Default)]
struct State {
    lines: BTreeMap<Request, Line>,
    arrivals: u64,
}

#[derive(Default)]
struct Line {
    /// By order of arrival.
    waiters: BTreeMap<u64, Thread>,
    /// What the front waits for.
    obstacle: Option<String>,
    /// The waiters that have not heard of any obstacle.
    untold: BTreeSet<u64>,
}

/// Dropping it lets the next waiter move up.
pub struct Place<'l> {
    lines: &'l Lines,
    request: &'l Request,
    number: u64,
}

impl Lines {
    /// Sleeps until this thread is at the front of its line. `None` once cancelled.
    pub fn reach_front<'l>(
        &'l self,
        request: &'l Request,
        cancel: &Cancel,
        on_wait: &mut impl FnMut(String),
    ) -> Option<Place<'l>> {
        let place = self.join(request);
        cancel.wake_this_thread();
        while !cancel.is_cancelled() {
            let mut state = self.lock();
            let line = state.lines.get_mut(request)?;
            if line
                .waiters
                .keys()
                .take(AT_THE_FRONT)
                .any(|&number| number == place.number)
            {
                return Some(place);
            }
            let news = line
                .obstacle
                .clone()
                .filter(|_| line.untold.remove(&place.number));
            drop(state);
            match news {
                Some(obstacle) => on_wait(obstacle),
                None => thread::park(),
            }
        }
        None
    }

    fn join<'l>(&'l self, request: &'l Request) -> Place<'l> {
        let mut state = self.lock();
        state.arrivals += 1;
        let number = state.arrivals;
        let line = state.lines.entry(request.clone()).or_default();
        line.waiters.insert(number, thread::current());
        line.untold.insert(number);
        Place {
            lines: self,
            request,
            number,
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Place<'_> {
    /// Lets those behind know why they wait. Each hears it once.
    pub fn report(&self, obstacle: &str) {
        let mut state = self.lines.lock();
        let Some(line) = state.lines.get_mut(self.request) else {
            return;
        };
        if line.obstacle.replace(obstacle.to_owned()).is_none() {
            line.waiters.values().for_each(Thread::unpark);
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = self.lines.lock();
        let Some(line) = state.lines.get_mut(self.request) else {
            return;
        };
        line.waiters.remove(&self.number);
        line.untold.remove(&self.number);
        line.waiters
            .values()
            .take(AT_THE_FRONT)
            .for_each(Thread::unpark);
        if line.waiters.is_empty() {
            state.lines.remove(self.request);
        }
    }
}
