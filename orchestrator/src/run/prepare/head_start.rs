//! Starts the parts' first workers before there is a plan, so that the first test waits for only
//! one round of imports.
//!
//! The first of these workers also lists the tests for the planner. If a part then turns out to
//! begin with another suite or need, its worker is shut down.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use crate::error::Result;
use crate::host::gpu::{Cancel, Lease, Pool};
use crate::host::signals;
use crate::plan::requirement::ResourceNeeds;
use crate::plan::select::collect_request::CollectRequest;
use crate::project::config::Config;
use crate::results::folder;
use crate::run::session::stage_session::Session;
use crate::run::worker::controller::Controller;
use crate::run::worker::diagnose::GRACE;
use crate::run::worker::part_resources::{PartResources, WorkerSpec, lease_request};
use crate::run::worker::standalone::StandaloneProcess;
use crate::runners::protocol::ControllerSettings;
use crate::runners::registry::runner_of;

/// A stage may have far fewer tests than parts, so the number of early workers is limited. The
/// limit is this number or the number of CPUs, whichever is greater.
const MIN_WORKER_LIMIT: usize = 8;

/// Asks for a head start, with the little that is known of a run before it has a plan.
pub struct HeadStartRequest<'r> {
    /// The parts that are to start at once.
    pub parts: Vec<usize>,
    /// How many parts the plan will have.
    pub part_count: usize,
    /// The settings of the suite's controller.
    pub controller_settings: ControllerSettings,
    pub pool: &'r Pool,
    /// The run's folder.
    pub out: &'r Path,
}

/// A part whose first worker has started before the plan was made.
pub struct EarlyPart<'s> {
    pub worker: StandaloneProcess,
    pub resources: PartResources<'s>,
}

/// The processes that have started early. Dropping it shuts down those that nobody has taken.
#[derive(Default)]
pub struct HeadStart<'s> {
    /// The suite and the need for which the workers were started.
    started_for: Option<(String, ResourceNeeds)>,
    /// By the part's index in the plan.
    parts: BTreeMap<usize, EarlyPart<'s>>,
    /// By suite.
    pub controllers: BTreeMap<String, Controller>,
}

impl<'s> HeadStart<'s> {
    /// Starts nothing if there is no request, no suitable suite, or no free GPU.
    pub fn begin(
        session: &'s Session<'s>,
        request: Option<&HeadStartRequest>,
        requests_by_suite: &BTreeMap<String, CollectRequest>,
    ) -> Result<Self> {
        let Some(request) = request else {
            return Ok(Self::default());
        };
        // A worker must not import before its suite's `prepare`, or hold GPUs during another's.
        if requests_by_suite
            .keys()
            .any(|suite| session.is_unprepared(suite))
        {
            return Ok(Self::default());
        }
        let Some(suite) = first_suitable_suite(&session.project.config, requests_by_suite) else {
            return Ok(Self::default());
        };
        let need = session.usual_need(suite);
        let worker_count = request.parts.len().min(worker_limit());
        let leases = lease_without_waiting(request.pool, &need, worker_count)?;
        if leases.is_empty() {
            return Ok(Self::default());
        }

        let collect_request = &requests_by_suite[suite];
        let mut spec = WorkerSpec {
            suite: suite.clone(),
            paths: collect_request.paths.iter().flatten().cloned().collect(),
            files: collect_request.files.clone(),
            filters: collect_request.filters.iter().cloned().collect(),
            part_count: request.part_count,
            ..WorkerSpec::default()
        };
        let controller = Controller::start(session, &spec, request.controller_settings)?;
        spec.controller = Some(controller.address.clone());
        let mut head_start = Self {
            started_for: Some((suite.clone(), need.clone())),
            parts: BTreeMap::new(),
            controllers: BTreeMap::from([(suite.clone(), controller)]),
        };
        for (&part, lease) in request.parts.iter().zip(leases) {
            let mut resources =
                PartResources::new(session, part, folder::create_part(request.out, part)?);
            // If this machine cannot give a part its ports or sandbox, the run itself reports that.
            if resources.accept_lease(lease, &need).is_err() {
                break;
            }
            let worker = StandaloneProcess::start(|listener| {
                resources.start_worker(spec.clone(), None, listener)
            })?;
            let early_part = EarlyPart { worker, resources };
            head_start.parts.insert(part, early_part);
            // Only the first worker lists the tests, so the others need not evaluate the filters.
            spec.filters.clear();
        }
        Ok(head_start)
    }

    /// The suite of the workers, or `None` if there is no worker.
    pub fn suite(&self) -> Option<&str> {
        if self.parts.is_empty() {
            return None;
        }
        let (suite, _) = self.started_for.as_ref()?;
        Some(suite)
    }

    /// The first worker, and the folder of its log. Panics if [`Self::suite`] returns `None`.
    pub fn first_worker(&mut self) -> (&Path, &mut StandaloneProcess) {
        let first = self.parts.values_mut().next();
        let first = first.expect("a head start has a worker");
        (&first.resources.folder, &mut first.worker)
    }

    pub fn kill_workers(&mut self) {
        // Dropping a worker waits for its exit, so all of them are signalled first.
        for part in self.parts.values() {
            part.worker.kill();
        }
        self.parts.clear();
    }

    /// Returns the parts that can use their worker, and shuts down the workers of the others.
    ///
    /// `begins_with(part, suite, need)` tells whether a part's first test has that suite and need.
    pub fn take_usable_parts(
        &mut self,
        begins_with: impl Fn(usize, &str, &ResourceNeeds) -> bool,
    ) -> BTreeMap<usize, EarlyPart<'s>> {
        let Some((suite, need)) = &self.started_for else {
            return BTreeMap::new();
        };
        let (usable, unusable) = std::mem::take(&mut self.parts)
            .into_iter()
            .partition(|(part, _)| begins_with(*part, suite, need));
        shut_down_workers(unusable);
        usable
    }
}

impl Drop for HeadStart<'_> {
    fn drop(&mut self) {
        shut_down_workers(std::mem::take(&mut self.parts));
        for controller in std::mem::take(&mut self.controllers).into_values() {
            controller.shut_down();
        }
    }
}

/// A worker can start without a plan only if it imports all of its suite's files anyway.
fn first_suitable_suite<'c>(
    config: &'c Config,
    requests_by_suite: &BTreeMap<String, CollectRequest>,
) -> Option<&'c String> {
    let (name, _) = config.suites.iter().find(|&(name, suite)| {
        let runner = runner_of(suite);
        runner.has_sessions()
            && !runner.imports_own_files(suite)
            && requests_by_suite.contains_key(name)
    })?;
    Some(name)
}

fn worker_limit() -> usize {
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    cpus.max(MIN_WORKER_LIMIT)
}

/// Lets the workers end their sessions before they are killed, so that the project's hooks can
/// clean up what they have started.
fn shut_down_workers(mut parts: BTreeMap<usize, EarlyPart>) {
    for part in parts.values() {
        part.worker.ask_to_finish();
    }
    let deadline = Instant::now() + GRACE;
    for part in parts.values_mut() {
        part.worker.wait_for_exit(deadline);
        part.worker.kill();
    }
}

/// Returns up to `count` leases that are free now. Collection never waits for GPUs, because wrong
/// input must be reported at once.
fn lease_without_waiting(pool: &Pool, need: &ResourceNeeds, count: usize) -> Result<Vec<Lease>> {
    let request = &lease_request(need, pool.largest_lease());
    let cancels: Vec<_> = (0..count).map(|_| Cancel::default()).collect();
    let cancels_on_signal = cancels.clone();
    signals::listen(move |_| {
        for cancel in &cancels_on_signal {
            cancel.cancel();
        }
        false
    })?;
    // The requests run side by side, since each GPU gets a health check before it is handed out.
    let leases = std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for cancel in &cancels {
            let give_up_on_wait = move |_reason| cancel.cancel();
            threads.push(scope.spawn(move || pool.acquire(request, cancel, give_up_on_wait)));
        }
        let mut leases = Vec::new();
        for thread in threads {
            // A refusal is ignored here. The run asks again, and reports it then.
            if let Ok(Ok(Some(lease))) = thread.join() {
                leases.push(lease);
            }
        }
        leases
    });
    Ok(leases)
}
