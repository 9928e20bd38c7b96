//! The worker for Rust suites, which gets its tests from a [`Listing`] and runs each in a process
//! of its own.

use std::io;
use std::rc::Rc;

use super::cargo::binaries::test_name;
use super::execute::attempts::{Attempts, global_deadline};
use super::execute::command::TestCommand;
use super::execute::setup::Setup;
use super::execute::slots::Slots;
use super::execute::waiting::Waiter;
use super::listing::{Listing, ListingError, RunMode, Test};
use crate::runners::builtin_worker::{CollectError, Control, RunOrder, Worker};
use crate::runners::ending::Ending;
use crate::runners::protocol::{Collected, Done, Filter, FilterMatches, Reply, Start};
use crate::runners::recorder::notes;

/// The path that stands for the whole suite in the protocol. nextest builds all binaries in one
/// step, so a failure is never that of a single file.
const WHOLE_SUITE: &str = "";

/// Finds and runs the tests of one Rust suite.
pub struct NextestWorker {
    start: Start,
    listing: Rc<Listing>,
    setup: Setup,
}

impl Worker for NextestWorker {
    fn collect(start: Start, control: &mut Control) -> Result<(Self, Collected), CollectError> {
        let listing = Rc::new(build_and_list(&start, control)?);
        let collected = collected_tests(&listing, &start.filters);
        let setup = Setup::new(&start.shared_folder, Rc::clone(&listing));
        let worker = Self {
            start,
            listing,
            setup,
        };
        Ok((worker, collected))
    }

    fn run(&mut self, order: &RunOrder, control: &mut Control) -> io::Result<Done> {
        let mut waiter = Waiter::new(control);
        let done = self.run_or_skip(&order.test, &mut waiter)?;
        if order.is_last || done.needs_new_worker {
            self.setup.release_services(&mut waiter)?;
        }
        waiter.end_wait()?;
        Ok(done)
    }

    fn finish(&mut self) -> io::Result<()> {
        self.setup.release_services(&mut Waiter::silent())
    }
}

impl NextestWorker {
    fn run_or_skip(&mut self, name: &str, waiter: &mut Waiter) -> io::Result<Done> {
        let listing = Rc::clone(&self.listing);
        let selected = listing
            .find(name)
            .filter(|test| test.mode != RunMode::Deselected);
        let Some(test) = selected else {
            return Ok(Done::not_run("nextest did not list it".into()));
        };
        if test.mode == RunMode::Skip {
            return Ok(Done::new(Ending::Skipped, Some("ignored".into()), 0.0));
        }
        self.run_test(test, waiter)
    }

    /// Runs the test's set-up scripts, waits for free slots, and then makes the attempts.
    fn run_test(&mut self, test: Test, waiter: &mut Waiter) -> io::Result<Done> {
        let shared_folder = &self.start.shared_folder;
        let profile = &self.listing.profile;
        let settings = profile.settings_of(test.name);
        let deadline = global_deadline(shared_folder, profile)?;

        let scripts = settings.setup_script_names();
        if !scripts.is_empty() {
            notes::report_unseen("needs a set-up script, which may run in another part");
        }
        let environment = &test.binary.environment;
        let setup_variables = match self.setup.run_scripts(scripts, environment, waiter)? {
            Ok(variables) => variables,
            Err(reason) => return Ok(Done::not_run(reason)),
        };
        let slots = Slots::acquire(shared_folder, profile, &settings, waiter)?;
        waiter.end_wait()?;

        let command = TestCommand {
            start: &self.start,
            listing: &self.listing,
            test,
            settings: &settings,
            slots: &slots,
            setup_variables: &setup_variables,
        };
        let mut done = Attempts::new(&command, deadline).run(waiter)?;
        if done.ending.is_red()
            && let Some(reason) = &mut done.reason
            && let Some(note) = self.setup.describe_lost_service(scripts)?
        {
            reason.push_str(&format!(" ({note})"));
        }
        Ok(done)
    }
}

/// Gets the suite's listing. If the suite does not build, reports that and returns an empty one.
fn build_and_list(start: &Start, control: &mut Control) -> Result<Listing, CollectError> {
    if start.exclude.iter().any(|path| path == WHOLE_SUITE) {
        return Ok(Listing::default());
    }
    control.send(&Reply::Importing {
        node: Some(WHOLE_SUITE.into()),
    })?;
    let listing = match Listing::load_or_create(&start.shared_folder, &start.args) {
        Ok(listing) => listing,
        Err(ListingError::BuildFailed(reason)) => {
            control.send(&Reply::NotCollected {
                node: WHOLE_SUITE.into(),
                skipped: false,
                reason,
            })?;
            Listing::default()
        }
        Err(ListingError::Misconfigured(reason)) => {
            return Err(CollectError::Misconfigured(reason));
        }
        Err(ListingError::Io(cause)) => return Err(cause.into()),
    };
    control.send(&Reply::Importing { node: None })?;
    Ok(listing)
}

fn collected_tests(listing: &Listing, filters: &[Filter]) -> Collected {
    // Unless this variable says otherwise, nextest fails a run in which every test is ignored.
    let no_tests_action = std::env::var("NEXTEST_NO_TESTS").unwrap_or_default();
    let may_run_no_tests = matches!(no_tests_action.as_str(), "pass" | "warn");

    let mut collected = Collected::default();
    for (binary_id, binary) in &listing.binaries {
        for (path, &mode) in &binary.tests {
            let name = test_name(binary_id, path);
            if mode == RunMode::Deselected {
                collected.deselected.push(name);
                continue;
            }
            if mode == RunMode::Skip && !may_run_no_tests {
                collected.ignored.push(collected.tests.len());
            }
            collected.tests.push(name);
        }
    }
    for filter in filters {
        let matches = evaluate_filter(listing, filter, &collected.tests);
        collected.filter_matches.push(matches);
    }
    collected
}

fn evaluate_filter(listing: &Listing, filter: &Filter, tests: &[String]) -> FilterMatches {
    let Filter::Filterset(expression) = filter else {
        return Err("nextest suites take -E; -k and -m are for pytest suites".into());
    };
    if listing.binaries.is_empty() {
        return Ok(Vec::new());
    }
    let matching_tests = listing.build.tests_matching(expression)?;
    let indexes = (0..tests.len()).filter(|&index| matching_tests.contains(&tests[index]));
    Ok(indexes.collect())
}
