//! A virtual clock, which lets one thread run at a time.

use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crate::host::mutex::lock;

pub struct Clock {
    state: Mutex<State>,
    /// Each actor is woken through its own, when its turn has come.
    turns: Vec<Condvar>,
}

#[derive(Default)]
struct State {
    now: Duration,
    running: Option<usize>,
    /// The actors that wait, by the time at which they go on.
    sleepers: BTreeSet<(Duration, usize)>,
}

/// An actor's right to take turns. Dropping it passes the turn on, even in a panic.
pub struct Actor<'c>(&'c Clock);

impl Clock {
    /// Actor 0 has the first turn.
    pub fn new(actor_count: usize) -> Self {
        let state = State {
            running: Some(0),
            sleepers: (1..actor_count)
                .map(|actor| (Duration::ZERO, actor))
                .collect(),
            ..State::default()
        };
        Self {
            state: Mutex::new(state),
            turns: (0..actor_count).map(|_| Condvar::new()).collect(),
        }
    }

    /// Waits for the actor's first turn.
    pub fn enter(&self, actor: usize) -> Actor<'_> {
        self.wait_for_turn(actor);
        Actor(self)
    }

    pub fn now(&self) -> Duration {
        lock(&self.state).now
    }

    /// Lets the other actors run up to `time`. Once all have left, it only sets the clock.
    pub fn sleep_until(&self, time: Duration) {
        let mut state = lock(&self.state);
        let actor = state.running.unwrap_or_default();
        state.sleepers.insert((time, actor));
        drop(state);
        self.pass_turn();
        self.wait_for_turn(actor);
    }

    fn pass_turn(&self) {
        let mut state = lock(&self.state);
        let previous = state.running.take();
        let Some((time, next)) = state.sleepers.pop_first() else {
            return;
        };
        state.now = state.now.max(time);
        state.running = Some(next);
        drop(state);
        if previous != Some(next) {
            self.turns[next].notify_one();
        }
    }

    fn wait_for_turn(&self, actor: usize) {
        let is_waiting = |state: &mut State| state.running != Some(actor);
        drop(self.turns[actor].wait_while(lock(&self.state), is_waiting));
    }
}

impl Drop for Actor<'_> {
    fn drop(&mut self) {
        self.0.pass_turn();
    }
}
