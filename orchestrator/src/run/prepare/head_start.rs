//! Starts the parts' first workers before there is a plan, so that the first test waits for one round of imports.
//!
//! The first of them also lists the tests for the planner. A worker whose part then turns out to begin with another
//! suite or need is dismissed.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use crate::error::Result;
use crate::host::gpu::{Cancel, Lease, Pool};
use crate::host::signals;
use crate::plan::needs::Need;
use crate::plan::select::wanted::Wanted;
use crate::results::folder;
use crate::run::session::state::Session;
use crate::run::worker::controller::Controller;
use crate::run::worker::diagnose::GRACE;
use crate::run::worker::seat::{Commission, Seat, request_for};
use crate::run::worker::watched::Watched;
use crate::runners::protocol::Duties;
use crate::runners::registry::runner_of;

/// A stage may have far fewer tests than parts, so no more workers than this start on a guess, or than there are CPUs.
const FEW_WORKERS: usize = 8;

/// What is known of a run before its plan is.
pub struct Intent<'i> {
    /// The parts that are to start at once.
    pub parts: Vec<usize>,
    pub part_count: usize,
    pub duties: Duties,
    pub pool: &'i Pool,
    pub out: &'i Path,
}

pub struct EarlyPart<'s> {
    pub worker: Watched,
    pub seat: Seat<'s>,
}

/// Dropping it ends its processes.
#[derive(Default)]
pub struct HeadStart<'s> {
    suite: Option<(String, Need)>,
    parts: BTreeMap<usize, EarlyPart<'s>>,
    pub controllers: BTreeMap<String, Controller>,
}

impl<'s> HeadStart<'s> {
    pub fn begin(
        session: &'s Session<'s>,
        intent: &Intent,
        wanted: &BTreeMap<String, Wanted>,
    ) -> Result<Self> {
        let suites = session.project.config.suites.iter();
        let mut suitable = suites.filter(|(name, suite)| {
            runner_of(suite).has_sessions() && suite.import_all && wanted.contains_key(*name)
        });
        let Some((suite, _)) = suitable.next() else {
            return Ok(Self::default());
        };
        let need = session.usual_need(suite);
        let most = std::thread::available_parallelism()
            .map_or(1, usize::from)
            .max(FEW_WORKERS);
        let leases = free_leases(intent.pool, &need, intent.parts.len().min(most))?;
        if leases.is_empty() {
            return Ok(Self::default());
        }

        let wanted = &wanted[suite];
        let mut commission = Commission {
            suite: suite.clone(),
            paths: wanted.paths.iter().flatten().cloned().collect(),
            files: wanted.files.clone(),
            filters: wanted.filters.iter().cloned().collect(),
            part_count: intent.part_count,
            ..Commission::default()
        };
        let mut head_start = Self::default();
        head_start.suite = Some((suite.clone(), need.clone()));
        let controller = Controller::start(session, &commission, intent.duties)?;
        commission.controller = Some(controller.address.clone());
        head_start.controllers.insert(suite.clone(), controller);
        for (&part, lease) in intent.parts.iter().zip(leases) {
            let mut seat = Seat::new(session, part, folder::create_part(intent.out, part)?);
            // The run itself reports what this machine cannot give a part.
            if seat.equip(lease, &need).is_err() {
                break;
            }
            let worker =
                Watched::start(|listener| seat.start_worker(commission.clone(), None, listener))?;
            head_start.parts.insert(part, EarlyPart { worker, seat });
            // Only the first lists the tests.
            commission.filters.clear();
        }
        Ok(head_start)
    }

    /// The suite that workers have started for.
    pub fn suite(&self) -> Option<&str> {
        self.suite
            .as_ref()
            .filter(|_| !self.parts.is_empty())
            .map(|(suite, _)| suite.as_str())
    }

    /// With the folder of its log. There is one wherever [`Self::suite`] names a suite.
    pub fn first_worker(&mut self) -> (&Path, &mut Watched) {
        let first = self
            .parts
            .values_mut()
            .next()
            .expect("a head start has a worker");
        (&first.seat.folder, &mut first.worker)
    }

    pub fn kill_workers(&mut self) {
        for part in self.parts.values() {
            part.worker.link().tree.stop(GRACE);
        }
        self.parts.clear();
    }

    /// Ends the workers of the parts that do not begin with this suite and need, and returns the others.
    pub fn keep_useful(
        &mut self,
        begins_with: impl Fn(usize, &str, &Need) -> bool,
    ) -> BTreeMap<usize, EarlyPart<'s>> {
        let is_useful = |part: usize| {
            self.suite
                .as_ref()
                .is_some_and(|(suite, need)| begins_with(part, suite, need))
        };
        let (kept, mut dismissed): (BTreeMap<_, _>, BTreeMap<_, _>) =
            std::mem::take(&mut self.parts)
                .into_iter()
                .partition(|(part, _)| is_useful(*part));
        finish(&mut dismissed);
        kept
    }
}

impl Drop for HeadStart<'_> {
    fn drop(&mut self) {
        finish(&mut self.parts);
        for controller in std::mem::take(&mut self.controllers).into_values() {
            controller.dismiss();
        }
    }
}

/// Lets the workers end their sessions, so that hooks clean up what they have started.
fn finish(parts: &mut BTreeMap<usize, EarlyPart>) {
    for part in parts.values() {
        part.worker.ask_to_finish();
    }
    let deadline = Instant::now() + GRACE;
    for part in parts.values_mut() {
        part.worker.wait_until(deadline);
        part.worker.link().tree.stop(GRACE);
    }
    parts.clear();
}

/// Up to so many leases that need no wait. Collection never waits for GPUs: wrong input must show at once.
fn free_leases(pool: &Pool, need: &Need, count: usize) -> Result<Vec<Lease>> {
    let request = request_for(need, pool.largest_lease());
    let cancels: Vec<_> = std::iter::repeat_with(Cancel::default)
        .take(count)
        .collect();
    let on_signal = cancels.clone();
    signals::listen(move |_| {
        on_signal.iter().for_each(Cancel::cancel);
        false
    })?;
    // Side by side, since each GPU is checked before it is handed out. The run itself reports a refusal.
    Ok(std::thread::scope(|scope| {
        let request = &request;
        let ask =
            |cancel| scope.spawn(move || pool.acquire(request, cancel, |_| Cancel::cancel(cancel)));
        let threads: Vec<_> = cancels.iter().map(ask).collect();
        threads
            .into_iter()
            .filter_map(|thread| thread.join().ok()?.ok()?)
            .collect()
    }))
}
