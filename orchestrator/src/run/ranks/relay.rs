//! The relay, which speaks the worker protocol with ci-run on behalf of all ranks.

use crate::runners::command::JunitWatch;
use crate::runners::protocol::{OnTimeout, RankSettings};
use std::collections::BTreeSet;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, Instant};

use super::group::{Group, Halt, Message};
use super::launcher::Event;
use super::output;
use super::rules::collections::{Collections, RankCollection, Uncollected};
use super::rules::results::TestResults;
use crate::error::{Error, OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::process::tree::Exit;
use crate::host::{json_lines, signals};
use crate::runners::protocol::ADDRESS_VARIABLE;
use crate::runners::protocol::Done;
use crate::runners::protocol::Order;
use crate::runners::protocol::Ready;
use crate::runners::protocol::Reply;
use crate::runners::protocol::Select;
use crate::runners::protocol::Start;
use crate::runners::registry::runner_of_kind;

/// Once a rank has failed or died, the others get this long to finish the test. They are most
/// likely waiting for that rank in a collective, and the test is red whatever they do.
const TIME_AFTER_FAILURE: Duration = Duration::from_secs(4);
/// The ranks' threads wait when this many events are queued, which limits the relay's memory.
const QUEUED_EVENTS: usize = 64;
const CLEAN_EXIT: &str = "exited with status 0";

struct Relay {
    control: UnixStream,
    settings: RankSettings,
    group: Group,
    /// The ranks that have not answered the current order.
    awaited: BTreeSet<usize>,
}

pub fn main() -> Result<()> {
    let (sender, events) = mpsc::sync_channel(QUEUED_EVENTS);
    let on_signal = sender.clone();
    signals::listen(move |_| on_signal.send(Event::Signal).is_ok())?;
    let Some((control, mut start)) = connect(sender.clone())? else {
        return Ok(());
    };
    let settings = *start
        .ranks
        .take()
        .ok_or(Error::input("no ranks were ordered"))?;
    let mut relay = Relay {
        control,
        group: Group::launch(&start, &settings, sender, events)?,
        settings,
        awaited: BTreeSet::new(),
    };

    let result = relay.serve(&start).or_else(|halt| relay.halt(halt));
    for (rank, processes) in std::mem::take(&mut relay.group.leaks) {
        relay.reply(&Reply::Leaked { rank, processes });
    }
    result
}

/// Returns the socket and the first order. Later orders become events.
fn connect(events: SyncSender<Event>) -> Result<Option<(UnixStream, Start)>> {
    let address = std::env::var_os(ADDRESS_VARIABLE).unwrap_or_default();
    let action = || "connect to ci-run";
    let control = UnixStream::connect(address).or_machine_fault(action)?;
    let mut orders = json_lines::receive_all(control.try_clone().or_machine_fault(action)?);
    let Some(Order::Start(start)) = orders.next() else {
        return Ok(None);
    };
    std::thread::spawn(move || {
        for order in orders {
            events.send(Event::Order(order)).ok();
        }
        events.send(Event::Signal).ok();
    });
    Ok(Some((control, *start)))
}

impl Relay {
    fn serve(&mut self, start: &Start) -> Result<(), Halt> {
        self.group.start_workers(start, &self.settings)?;
        let Some(mut collections) = self.collect()? else {
            return self.finish();
        };
        self.reply(&Reply::Collected(collections.combined()));

        loop {
            match self.group.receive(None)? {
                Message::Order(Order::Select(select)) => self.select(&mut collections, &select)?,
                Message::Order(Order::Run { test, next }) => {
                    let watch = self.watch_junit_files(start, &test)?;
                    let mut done = self.run_test(&collections, &test, next.as_deref())?;
                    if let Some(watch) = watch {
                        done = watch.finish(done);
                    }
                    self.reply(&Reply::Done(done));
                }
                Message::Order(_) => return self.finish(),
                other => self.halt_if_fatal(other)?,
            }
        }
    }

    /// A failed write means that ci-run is gone, which stops the relay through its orders.
    fn reply(&self, reply: &Reply) {
        json_lines::send(&self.control, reply).or_log("reply to ci-run");
    }

    /// Handles a message that the current step does not expect.
    fn halt_if_fatal(&self, message: Message) -> Result<(), Halt> {
        match message {
            Message::Reply(_, Reply::Misconfigured { reason }) => Err(Halt::Misconfigured(reason)),
            Message::RankGone(rank, failure) => {
                self.group.output.repeat_if_buried(rank);
                let how = failure.as_deref().unwrap_or(CLEAN_EXIT);
                Err(Halt::Failed(format!("rank {rank} {how}")))
            }
            // When the launcher dies so do its ranks, and they report that.
            _ => Ok(()),
        }
    }

    /// Returns `None` if ci-run has dismissed the worker meanwhile.
    fn collect(&mut self) -> Result<Option<Collections>, Halt> {
        let count = self.group.count();
        self.awaited = (0..count).collect();
        let mut by_rank = vec![RankCollection::default(); count];
        let mut importing: Vec<Option<String>> = vec![None; count];
        let mut reported_nodes = BTreeSet::new();

        while !self.awaited.is_empty() {
            match self.group.receive(None)? {
                Message::Order(_) => return Ok(None),
                Message::Reply(rank, Reply::Importing { node }) => {
                    importing[rank] = node;
                    // A hang is blamed on the import of a rank that has not got past it.
                    let node = importing.iter().flatten().next().cloned();
                    self.reply(&Reply::Importing { node });
                }
                Message::Reply(
                    rank,
                    Reply::NotCollected {
                        node,
                        skipped,
                        reason,
                    },
                ) => {
                    let file = Uncollected {
                        node,
                        skipped,
                        reason,
                    };
                    if !skipped && reported_nodes.insert(file.node.clone()) {
                        self.reply(&file.to_reply());
                    }
                    by_rank[rank].uncollected.push(file);
                }
                Message::Reply(rank, Reply::Collected(collected)) => {
                    by_rank[rank].collected = collected;
                    self.awaited.remove(&rank);
                }
                other => {
                    if let Message::RankGone(rank, _) = other {
                        let node = importing[rank].clone();
                        self.reply(&Reply::Importing { node });
                    }
                    self.halt_if_fatal(other)?;
                }
            }
        }

        let collections = Collections::new(runner_of_kind(self.settings.runner), by_rank);
        for file in collections.skipped_on_all_ranks() {
            self.reply(&file.to_reply());
        }
        Ok(Some(collections))
    }

    fn select(&mut self, collections: &mut Collections, select: &Select) -> Result<(), Halt> {
        for (rank, select) in collections.select(select).into_iter().enumerate() {
            self.group.send(rank, Order::Select(select));
            self.awaited.insert(rank);
        }
        let mut of_rank_0 = Ready::default();
        while !self.awaited.is_empty() {
            match self.group.receive(None)? {
                Message::Reply(rank, Reply::Ready(ready)) => {
                    if rank == 0 {
                        of_rank_0 = ready;
                    }
                    self.awaited.remove(&rank);
                }
                Message::Order(_) => return Err(Halt::Stopped),
                other => self.halt_if_fatal(other)?,
            }
        }
        self.reply(&Reply::Ready(of_rank_0));
        Ok(())
    }

    fn watch_junit_files<'s>(
        &self,
        start: &'s Start,
        test: &str,
    ) -> Result<Option<JunitWatch<'s>>, Halt> {
        let Some(command) = start.commands.get(test) else {
            return Ok(None);
        };
        JunitWatch::begin(command, |reply| json_lines::send(&self.control, reply))
            .map_err(|cause| Halt::Failed(cause.to_string()))
    }

    fn run_test(
        &mut self,
        collections: &Collections,
        test: &str,
        next: Option<&str>,
    ) -> Result<Done, Halt> {
        let began = Instant::now();
        self.group.output.begin_test();
        let mut results = TestResults::new(self.group.count());
        for rank in 0..self.group.count() {
            if let Some(done) = collections.result_if_missing(rank, test) {
                results.add(rank, done);
                continue;
            }
            let order = Order::Run {
                test: test.to_owned(),
                next: next.map(str::to_owned),
            };
            self.group.send(rank, order);
            self.awaited.insert(rank);
        }

        self.await_results(&mut results)?;
        let must_end_ranks = !self.awaited.is_empty() || results.has_dead_rank();
        if must_end_ranks {
            self.end_ranks_after_failure(&results);
        }
        if let Some(rank) = results.blamed_rank() {
            self.group.output.repeat_if_buried(rank);
        }
        let mut done = results.combine(began.elapsed());
        // The next process would find this test's keys in the launcher's rendezvous store.
        let has_process_per_test = !runner_of_kind(self.settings.runner).has_sessions();
        done.needs_new_worker |= must_end_ranks || has_process_per_test;
        Ok(done)
    }

    /// Returns when all ranks have answered, or when those that have not are past hope.
    fn await_results(&mut self, results: &mut TestResults) -> Result<(), Halt> {
        let mut first_failure = None;
        while !self.awaited.is_empty() {
            if results.blamed_rank().is_some() {
                first_failure.get_or_insert_with(Instant::now);
            }
            // Ranks that have all failed are in step, and may take their time to tear down.
            let deadline = first_failure
                .filter(|_| !results.all_ranks_fail())
                .map(|failure| failure + TIME_AFTER_FAILURE);

            match self.group.receive(deadline)? {
                Message::Reply(rank, Reply::Done(done)) => {
                    results.add(rank, done);
                    self.awaited.remove(&rank);
                }
                Message::Reply(rank, Reply::Failing { reason }) => {
                    results.add_failing(rank, reason)
                }
                Message::Reply(_, progress) => self.reply(&progress),
                Message::RankGone(rank, failure) => {
                    results.add_death(rank, failure.as_deref().unwrap_or(CLEAN_EXIT));
                    self.awaited.remove(&rank);
                }
                Message::DeadlinePassed => break,
                Message::Order(_) | Message::LauncherGone(_) => {}
            }
        }
        Ok(())
    }

    fn end_ranks_after_failure(&mut self, results: &TestResults) {
        let unfinished: Vec<_> = std::mem::take(&mut self.awaited).into_iter().collect();
        let reason = format!(
            "this rank was still in the test {}s after rank {} had failed",
            TIME_AFTER_FAILURE.as_secs(),
            results.blamed_rank().unwrap_or_default()
        );
        self.group
            .diagnose(&unfinished, &reason, &OnTimeout::default());
        self.group.terminate();
    }

    fn finish(&mut self) -> Result<(), Halt> {
        self.awaited = self.group.live_ranks().into_iter().collect();
        for &rank in &self.awaited {
            self.group.send(rank, Order::Finish);
        }
        while !self.group.is_over() {
            match self.group.receive(None)? {
                Message::RankGone(rank, None) => {
                    self.awaited.remove(&rank);
                }
                Message::LauncherGone(exit) if exit != Exit::Code(0) => {
                    return Err(Halt::Failed(format!("its `wrapper` {exit}")));
                }
                other => self.halt_if_fatal(other)?,
            }
        }
        Ok(())
    }

    /// Ends all ranks, and returns the error with which the relay exits.
    fn halt(&mut self, halt: Halt) -> Result<()> {
        if let Halt::Hung { reason, on_timeout } = &halt {
            let hung: Vec<_> = self.awaited.iter().copied().collect();
            self.group.diagnose(&hung, reason, on_timeout);
        }
        self.group.terminate();

        let message = match halt {
            Halt::Misconfigured(reason) => {
                self.reply(&Reply::Misconfigured { reason });
                "The ranks have been ended.".to_owned()
            }
            Halt::Failed(reason) => {
                output::note(&reason);
                self.reply(&Reply::GivingUp { reason });
                "The other ranks have been ended.".to_owned()
            }
            Halt::Hung { reason, .. } => format!("{reason}: {}", self.describe_awaited()),
            Halt::Stopped => "The ranks have been ended.".to_owned(),
        };
        Err(Error::Failed(message))
    }

    fn describe_awaited(&self) -> String {
        let ranks: Vec<_> = self.awaited.iter().map(ToString::to_string).collect();
        match &ranks[..] {
            [] => "the wrapper hung".to_owned(),
            [rank] => format!("rank {rank} hung"),
            _ => format!("ranks {} hung", ranks.join(", ")),
        }
    }
}
