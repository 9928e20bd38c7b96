//! Speaks to the store for a job of a shared run: answers the scheduler's requests, and sends
//! heartbeats. `store_link.rs` gives it a thread, and the simulation a virtual clock.

use std::sync::Arc;
use std::time::Duration;

use super::schedule::events::{SharedEvent, StoreRequest};
use crate::error::{Error, Result};
use crate::results::journal::record::{Line, Record};
use crate::results::shared::member::{Member, News};
use crate::results::shared::rules::units::Units;

/// A claim or a failure brings the next heartbeat forward, but to no sooner than this after the
/// last one.
const MIN_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// What the agent tells the run.
pub enum StoreMessage {
    Event(SharedEvent),
    /// Another job has stopped the run by fail-fast.
    Stopped,
    /// The job must end with this machine fault.
    Failed(String),
}

type Call = Box<dyn FnOnce(Result<&mut Member>) + Send>;
type Listener = Box<dyn Fn(StoreMessage) + Send>;

/// What the run asks of the agent.
pub enum Command {
    Call(Call),
    Begin {
        units: Arc<Units>,
        fail_fast: bool,
        listener: Listener,
    },
    Record(Box<Line>),
    Request(StoreRequest),
}

/// Returns the time since any fixed moment.
type Clock = Box<dyn Fn() -> Duration>;

/// A job's [`Member`], with the timing of its heartbeats.
pub struct Agent {
    member: Member,
    clock: Clock,
    units: Arc<Units>,
    fail_fast: bool,
    listener: Listener,
    last_heartbeat: Duration,
    next_heartbeat: Duration,
    test_began: Option<Duration>,
    /// After a failure it is unknown what the store has, so the job writes nothing more. Its claims
    /// then lapse.
    failure: Option<String>,
}

impl Agent {
    pub fn new(member: Member, clock: Clock) -> Self {
        let now = clock();
        Self {
            next_heartbeat: now + member.status().heartbeat_interval(),
            member,
            clock,
            units: Arc::default(),
            fail_fast: false,
            listener: Box::new(|_| {}),
            last_heartbeat: now,
            test_began: None,
            failure: None,
        }
    }

    pub fn next_heartbeat(&self) -> Duration {
        self.next_heartbeat
    }

    pub fn heartbeat_if_due(&mut self) {
        if (self.clock)() >= self.next_heartbeat {
            self.unless_failed(Self::heartbeat);
            self.last_heartbeat = (self.clock)();
            self.next_heartbeat = self.last_heartbeat + self.member.status().heartbeat_interval();
        }
    }

    fn bring_heartbeat_forward(&mut self) {
        let soonest = self.last_heartbeat + MIN_HEARTBEAT_INTERVAL;
        self.next_heartbeat = self.next_heartbeat.min(soonest);
    }

    pub fn obey(&mut self, command: Command) {
        match command {
            Command::Call(call) => call(match &self.failure {
                Some(failure) => Err(Error::Machine(failure.clone())),
                None => Ok(&mut self.member),
            }),
            Command::Begin {
                units,
                fail_fast,
                listener,
            } => {
                self.units = units;
                self.fail_fast = fail_fast;
                self.listener = listener;
                if let Some(failure) = &self.failure {
                    (self.listener)(StoreMessage::Failed(failure.clone()));
                } else if self.member.is_stopped() {
                    (self.listener)(StoreMessage::Stopped);
                }
            }
            Command::Record(line) => self.unless_failed(|agent| agent.record(&line)),
            Command::Request(request) => self.unless_failed(|agent| agent.answer(request)),
        }
    }

    fn unless_failed(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) {
        if self.failure.is_none()
            && self.member.status().closure.is_none()
            && let Err(error) = step(self)
        {
            self.failure = Some(error.message());
            (self.listener)(StoreMessage::Failed(error.message()));
        }
    }

    fn heartbeat(&mut self) -> Result<()> {
        let busy_for = self.test_began.map(|began| (self.clock)() - began);
        let news = self.member.heartbeat(busy_for.unwrap_or_default())?;
        self.pass_on(news);
        Ok(())
    }

    fn pass_on(&self, news: News) {
        if !news.withdrawn.is_empty() {
            self.tell(SharedEvent::Withdrawn(news.withdrawn));
        }
        if news.is_stopped {
            (self.listener)(StoreMessage::Stopped);
        }
    }

    fn tell(&self, event: SharedEvent) {
        (self.listener)(StoreMessage::Event(event));
    }

    fn record(&mut self, line: &Line) -> Result<()> {
        let mut is_failure = false;
        match &line.record {
            Record::Start { .. } => self.test_began = Some((self.clock)()),
            Record::End(attempt) => {
                self.test_began = None;
                is_failure = attempt.ending.is_failure();
            }
            _ => {}
        }
        let is_finally_red = self.member.record(line);
        if is_finally_red && self.fail_fast {
            return self.member.stop_run();
        }
        if !is_failure {
            return Ok(());
        }
        // A failure that dies with its job is forgotten, and its test may then pass.
        self.bring_heartbeat_forward();
        if self.member.decide_to_give_back()? {
            let host = &self.member.status().host;
            let message =
                format!("every test has failed on {host}, so other jobs will run this job's tests");
            (self.listener)(StoreMessage::Failed(message));
        }
        Ok(())
    }

    fn answer(&mut self, request: StoreRequest) -> Result<()> {
        match request {
            StoreRequest::Claim(unit) if self.member.claim(unit)? => {
                self.tell(SharedEvent::Granted(unit));
                // Other jobs judge by this job's progress what to take from it.
                self.bring_heartbeat_forward();
            }
            StoreRequest::Claim(unit) => {
                // The winner has most likely taken the units after this one too.
                self.heartbeat()?;
                self.tell(SharedEvent::Withdrawn(vec![unit]));
            }
            StoreRequest::LookForWork => {
                let (prospects, news) = self.member.look_for_work(&self.units)?;
                self.pass_on(news);
                self.tell(SharedEvent::Prospects(prospects));
            }
            StoreRequest::Take(queue) if self.member.take(&queue.offers)? => {
                self.tell(SharedEvent::Received(queue))
            }
            StoreRequest::Take(_) => self.tell(SharedEvent::Outdated),
        }
        Ok(())
    }
}
