//! The process that stands for a suite's whole session. Workers call it as they start, and at the end it hears all.

use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::diagnose::GRACE;
use super::link::{Heard, Link};
use super::seat::Commission;
use super::watched::{Message, Watched};
use crate::error::{OrMachine, Result};
use crate::host::clock::Stopwatch;
use crate::run::session::state::Session;
use crate::runners::protocol::{Conclude, Duties, Order, Problem, Reply, Role};

const LOG: &str = "log";
/// GitHub kills a cancelled job after 10 s, of which servers may have had 5.
const PATIENCE_WHEN_CANCELLED: Duration = Duration::from_secs(2);

pub struct Controller {
    process: Watched,
    /// Where workers call.
    pub address: PathBuf,
    folder: PathBuf,
}

pub struct Answer {
    /// What is wrong with the session, or why the controller could not say.
    pub problems: Result<Vec<Problem>, String>,
    /// All that it printed, such as the coverage report.
    pub output: String,
}

impl Controller {
    /// It sees the arguments that the workers of this commission see.
    pub fn start(session: &Session, commission: &Commission, duties: Duties) -> Result<Self> {
        let suite = &commission.suite;
        let index = session
            .project
            .config
            .suites
            .get_index_of(suite)
            .unwrap_or_default();
        let folder = session.scratch(&format!("controller{index}"))?;
        let variables = session.stand_in_variables()?;
        let mut invocation =
            session.invocation(suite, &variables, &folder, Role::Controller(duties), false)?;
        invocation
            .spec
            .env
            .extend(session.mask_of(session.usual_need(suite).gpus));
        invocation.start.paths.clone_from(&commission.paths);
        invocation.start.files.clone_from(&commission.files);
        invocation.start.exclude.clone_from(&commission.exclude);
        invocation.start.part_count = commission.part_count;
        // Bound here, so that a worker which calls early waits, and one that calls a dead controller is refused.
        let address = session.new_socket_path();
        let socket = UnixListener::bind(&address)
            .or_machine(|| format!("listen on {}", address.display()))?;
        invocation.spec.control = Some(socket.into());
        let process =
            Watched::start(|listener| Link::open(invocation, &folder, LOG.into(), None, listener))?;
        Ok(Self {
            process,
            address,
            folder,
        })
    }

    pub fn conclude(mut self, order: Conclude, limit: Duration) -> Answer {
        self.process.link().send(&Order::Conclude(order));
        let problems = self.await_problems(limit);
        if problems.is_ok() {
            self.process.wait_until(Instant::now() + GRACE);
        }
        drop(self.process);
        let output =
            String::from_utf8_lossy(&std::fs::read(self.folder.join(LOG)).unwrap_or_default())
                .into_owned();
        Answer { problems, output }
    }

    /// For a run that will not take place. Hooks still get to clean up what they have started.
    pub fn dismiss(mut self) {
        self.process.ask_to_finish();
        self.process.wait_until(Instant::now() + GRACE);
    }

    fn await_problems(&mut self, limit: Duration) -> Result<Vec<Problem>, String> {
        let began = Stopwatch::start();
        let mut limit = limit;
        let mut complaint = None;
        loop {
            match self.process.next(limit.saturating_sub(began.elapsed())) {
                Some(Message::Heard(Heard::Reply(Reply::Concluded { problems }, _))) => {
                    return Ok(problems);
                }
                Some(Message::Heard(Heard::Reply(Reply::Misconfigured { reason }, _))) => {
                    complaint = Some(reason)
                }
                Some(Message::Heard(Heard::Gone(ended, _))) => {
                    return Err(complaint.map_or_else(
                        || ended.exit.to_string(),
                        |reason| format!("gave up ({reason})"),
                    ));
                }
                Some(Message::Heard(_)) => {}
                Some(Message::Signal(_)) => {
                    limit = limit.min(began.elapsed() + PATIENCE_WHEN_CANCELLED)
                }
                None => return Err(format!("had not ended after {}s", limit.as_secs())),
            }
        }
    }
}
