//! Asks each suite's runner which tests exist.
//!
//! If a file crashes or hangs the runner, that file is blamed, and the suite is collected again
//! without it.

use std::collections::BTreeMap;
use std::time::Instant;

use super::collection_round::{CollectionRound, Collector, RoundResult};
use super::head_start::HeadStart;
use crate::error::{Error, Result};
use crate::plan::requirement::ResourceNeeds;
use crate::plan::select::by_gpus::{files_by_gpus, replace_files};
use crate::plan::select::catalog::{Collection, UncollectedPath};
use crate::plan::select::collect_request::CollectRequest;
use crate::run::session::stage_session::Session;
use crate::run::worker::process::RunnerProcess;
use crate::run::worker::standalone::StandaloneProcess;
use crate::runners::protocol::Role;
use crate::runners::registry::runner_of;

impl Session<'_> {
    /// Runs the `setup` of the wanted suites, and then collects them.
    pub fn set_up_and_collect(
        &self,
        requests: BTreeMap<String, CollectRequest>,
    ) -> Result<BTreeMap<String, Collection>> {
        self.set_up(|suite| requests.contains_key(suite))?;
        self.collect(requests)
    }

    /// Collects the suites side by side. Their `setup` must have run.
    pub fn collect(
        &self,
        requests: BTreeMap<String, CollectRequest>,
    ) -> Result<BTreeMap<String, Collection>> {
        self.collect_with(requests, &mut HeadStart::default())
    }

    /// Like [`Self::collect`], but the first worker of the head start collects that worker's suite.
    pub fn collect_with(
        &self,
        mut requests_by_suite: BTreeMap<String, CollectRequest>,
        head_start: &mut HeadStart,
    ) -> Result<BTreeMap<String, Collection>> {
        let suite_with_workers = head_start
            .suite()
            .and_then(|suite| requests_by_suite.remove_entry(suite));
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for (suite, request) in &requests_by_suite {
                let thread = scope.spawn(move || self.collect_suite(suite, request, None));
                threads.push((suite, thread));
            }
            let mut collections = BTreeMap::new();
            if let Some((suite, request)) = suite_with_workers {
                let collection = self.collect_suite(&suite, &request, Some(head_start))?;
                collections.insert(suite, collection);
            }
            for (suite, thread) in threads {
                let collection = thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                collections.insert(suite.clone(), collection);
            }
            Ok(collections)
        })
    }

    /// The need of the suite's tests, apart from those that the project file's `needs` single out.
    pub fn usual_need(&self, suite: &str) -> ResourceNeeds {
        ResourceNeeds::of(&self.project.config, &self.stage, suite, "")
    }

    /// A file's tests can depend on how many GPUs it sees. A file whose tests get another number of
    /// GPUs than the suite's usual one is therefore collected again, with that number.
    fn collect_suite(
        &self,
        name: &str,
        request: &CollectRequest,
        head_start: Option<&mut HeadStart>,
    ) -> Result<Collection> {
        let config = &self.project.config;
        let suite = &config.suites[name];
        let usual_gpus = self.usual_need(name).gpus;
        let mut collection = self.collect_as_workers_do(usual_gpus, name, request, head_start)?;
        if !runner_of(suite).has_sessions() || config.needs.is_empty() {
            return Ok(collection);
        }
        let gpus_of = |test: &str| {
            let id = format!("{}{test}", suite.prefix);
            ResourceNeeds::of(config, &self.stage, name, &id).gpus
        };
        for (gpus, files) in files_by_gpus(&collection, gpus_of) {
            let has_other_ranks = gpus != usual_gpus && self.collects_as_ranks(suite);
            if !has_other_ranks && self.gpu_mask(gpus) == self.gpu_mask(usual_gpus) {
                continue;
            }
            let only_these_files = CollectRequest {
                files: Some(files.clone()),
                ..request.clone()
            };
            let recollected = self.collect_as_workers_do(gpus, name, &only_these_files, None)?;
            replace_files(&mut collection, &files, recollected);
        }
        Ok(collection)
    }

    /// Under `worker_per`, no file shares its process with another. A file that fails or skips when
    /// it is imported beside others is therefore collected again, alone.
    fn collect_as_workers_do(
        &self,
        gpus: u32,
        suite: &str,
        request: &CollectRequest,
        head_start: Option<&mut HeadStart>,
    ) -> Result<Collection> {
        let mut collection = self.collect_with_gpus(gpus, suite, request, head_start)?;
        if self.project.config.suites[suite].worker_per.is_none() {
            return Ok(collection);
        }
        for file in collection.uncollected.clone() {
            // A folder is blamed for its `conftest.py`, which every one of its files needs.
            if !file.path.ends_with(".py") {
                continue;
            }
            let files = vec![file.path];
            let only_this_file = CollectRequest {
                files: Some(files.clone()),
                ..request.clone()
            };
            let alone = self.collect_with_gpus(gpus, suite, &only_this_file, None)?;
            replace_files(&mut collection, &files, alone);
        }
        Ok(collection)
    }

    /// Starts one process after another, until one survives its imports.
    fn collect_with_gpus(
        &self,
        gpus: u32,
        suite: &str,
        request: &CollectRequest,
        mut head_start: Option<&mut HeadStart>,
    ) -> Result<Collection> {
        let started = Instant::now();
        let mut collection = Collection {
            runner: self.project.config.suites[suite].runner,
            paths: request.paths.iter().flatten().cloned().collect(),
            files: request.files.clone(),
            filters: request.filters.iter().cloned().collect(),
            ..Collection::default()
        };
        loop {
            // Only the first round can use the head start.
            let mut round = match head_start.take() {
                Some(head_start) => self.ask_first_worker(suite, head_start)?,
                None => RoundResult::default(),
            };
            if round.is_empty() {
                round = self.ask_lister(gpus, suite, &collection, &request.exclude)?;
            }
            let known_before = collection.uncollected.len();
            add_new_files(&mut collection.uncollected, round.unusable);

            if let Some(collected) = round.collected {
                collection.collected = collected;
                break;
            }
            let whole_suite_is_unusable = collection
                .uncollected
                .iter()
                .any(|file| file.is_whole_suite());
            if whole_suite_is_unusable {
                break;
            }
            if collection.uncollected.len() == known_before {
                return Err(Error::Failed(format!(
                    "the collection of suite {suite} keeps dying"
                )));
            }
        }
        tracing::debug!(
            suite,
            gpus,
            tests = collection.collected.tests.len(),
            unusable_files = collection.uncollected.len(),
            seconds = started.elapsed().as_secs_f64(),
            "collected"
        );
        Ok(collection)
    }

    fn ask_first_worker(&self, suite: &str, head_start: &mut HeadStart) -> Result<RoundResult> {
        let (folder, worker) = head_start.first_worker();
        let round = CollectionRound::new(self, suite, folder, Collector::FirstWorker);
        let result = round.follow(worker)?;
        if result.collected.is_none() {
            // The other workers import the same files, and would crash or hang in the same way.
            head_start.kill_workers();
        }
        Ok(result)
    }

    /// Starts a process that only collects. It imports neither `exclude`, nor the files that
    /// earlier rounds found unusable.
    fn ask_lister(
        &self,
        gpus: u32,
        suite: &str,
        so_far: &Collection,
        exclude: &[String],
    ) -> Result<RoundResult> {
        let folder = self.folder_on_all_nodes(&format!("collect{}", self.suite_number(suite)))?;
        let (variables, ports) = self.lister_variables(suite, gpus)?;
        let mut invocation = self.invocation(suite, &variables, &folder, Role::Lister, None)?;
        if let Some(ports) = ports {
            invocation.spec.lease_handles.push(ports.lease_handle());
        }
        invocation.spec.env.extend(self.gpu_mask(gpus));
        invocation.start.paths.clone_from(&so_far.paths);
        invocation.start.files.clone_from(&so_far.files);
        invocation.start.filters.clone_from(&so_far.filters);
        let unusable = so_far.uncollected.iter().map(|file| &file.path);
        invocation.start.exclude = unusable.chain(exclude).cloned().collect();

        tracing::debug!(suite, gpus, "starting a process to collect");
        let mut lister = StandaloneProcess::start(|listener| {
            RunnerProcess::start(invocation, &folder, "log".into(), None, listener)
        })?;
        CollectionRound::new(self, suite, &folder, Collector::Lister).follow(&mut lister)
    }
}

fn add_new_files(known: &mut Vec<UncollectedPath>, found: Vec<UncollectedPath>) {
    for file in found {
        if !known.iter().any(|other| other.path == file.path) {
            known.push(file);
        }
    }
}
