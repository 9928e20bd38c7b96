//! The worker for Rust suites: nextest builds, lists and filters; each test then runs as nextest would run it.

use std::io;

use super::attempts::Attempts;
use super::listing::{Listing, Mode, Refusal, Test};
use super::setup::Setup;
use super::slots::Slots;
use super::waiting::Waiting;
use crate::runners::ending::Ending;
use crate::runners::native::Control;
use crate::runners::protocol::{Collected, Done, Filter, Order, Reply, Start};

pub fn serve() -> io::Result<()> {
    let Some((mut control, start)) = Control::open()? else {
        return Ok(());
    };
    let Some(listing) = list(&mut control, &start)? else {
        return Ok(());
    };
    let mut suite = Suite {
        start: &start,
        listing: &listing,
        setup: Setup::new(&start.shared, &listing),
    };
    control.send(&Reply::Collected(suite.collect()))?;
    while let Order::Run { test, next } = control.receive()? {
        let done = suite.run(&test, next.is_none(), &mut control)?;
        control.send(&Reply::Done(done))?;
    }
    suite.setup.leave(&mut Waiting::unannounced())
}

/// `None` once ci-run has been told that the suite is misconfigured.
fn list(control: &mut Control, start: &Start) -> io::Result<Option<Listing>> {
    if start.exclude.iter().any(String::is_empty) {
        return Ok(Some(Listing::default()));
    }
    control.send(&Reply::Importing {
        node: Some(String::new()),
    })?;
    let listing = match Listing::shared(&start.shared, &start.args)? {
        Ok(listing) => listing,
        Err(Refusal::Broken(reason)) => {
            control.send(&Reply::Unusable {
                node: String::new(),
                skipped: false,
                reason,
            })?;
            Listing::default()
        }
        Err(Refusal::Misconfigured(reason)) => {
            return control
                .send(&Reply::Misconfigured { reason })
                .map(|()| None);
        }
    };
    control.send(&Reply::Importing { node: None })?;
    Ok(Some(listing))
}

struct Suite<'a> {
    start: &'a Start,
    listing: &'a Listing,
    setup: Setup<'a>,
}

impl Suite<'_> {
    fn collect(&self) -> Collected {
        let may_run_none = std::env::var("NEXTEST_NO_TESTS")
            .is_ok_and(|action| action == "pass" || action == "warn");
        let mut collected = Collected::default();
        for (id, binary) in &self.listing.binaries {
            for (name, mode) in &binary.tests {
                if *mode == Mode::Skip && !may_run_none {
                    collected.ignored.push(collected.tests.len());
                }
                let list = if *mode == Mode::Deselected {
                    &mut collected.deselected
                } else {
                    &mut collected.tests
                };
                list.push(super::built::test_id(id, name));
            }
        }
        collected.kept = self
            .start
            .filters
            .iter()
            .map(|filter| self.kept(filter, &collected.tests))
            .collect();
        collected
    }

    fn kept(&self, filter: &Filter, tests: &[String]) -> Result<Vec<usize>, String> {
        let Filter::Filterset(expression) = filter else {
            return Err("nextest suites take -E; -k and -m are for pytest suites".into());
        };
        if self.listing.binaries.is_empty() {
            return Ok(Vec::new());
        }
        let matching = self.listing.build.matching(expression)?;
        Ok((0..tests.len())
            .filter(|&index| matching.contains(&tests[index]))
            .collect())
    }

    fn run(&mut self, id: &str, is_last: bool, control: &mut Control) -> io::Result<Done> {
        let mut waiting = Waiting::new(control);
        let done = match self.listing.find(id) {
            None
            | Some(Test {
                mode: Mode::Deselected,
                ..
            }) => not_run("nextest did not list it".into()),
            Some(Test {
                mode: Mode::Skip, ..
            }) => Done::new(Ending::Skipped, Some("ignored".into()), 0.0),
            Some(test) => self.execute(test, &mut waiting)?,
        };
        if is_last || done.spent {
            self.setup.leave(&mut waiting)?;
        }
        waiting.end()?;
        Ok(done)
    }

    fn execute(&mut self, test: Test, waiting: &mut Waiting) -> io::Result<Done> {
        let profile = &self.listing.profile;
        let settings = profile.settings_of(test.id);
        let deadline = super::attempts::run_deadline(&self.start.shared, profile)?;
        let scripts = settings
            .setup
            .as_ref()
            .map_or(&[][..], |names| names.as_slice());
        let variables = match self
            .setup
            .prepare(scripts, &test.binary.environment, waiting)?
        {
            Ok(variables) => variables,
            Err(reason) => return Ok(not_run(reason)),
        };
        let slots = Slots::take(&self.start.shared, profile, &settings, waiting)?;
        waiting.end()?;
        let attempts = Attempts {
            start: self.start,
            listing: self.listing,
            test,
            settings: &settings,
            slots: &slots,
            setup_variables: &variables,
            deadline,
        };
        let mut done = attempts.run(waiting)?;
        if let Some(reason) = done.reason.as_mut().filter(|_| done.ending.is_red())
            && let Some(loss) = self.setup.loss(scripts)?
        {
            reason.push_str(&format!(" ({loss})"));
        }
        Ok(done)
    }
}

fn not_run(reason: String) -> Done {
    Done::new(Ending::NotRun, Some(reason), 0.0)
}
