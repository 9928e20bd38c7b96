//! The worker for Rust suites: nextest builds, lists and filters; each test then runs as nextest would run it.

mod environment;
mod listing;
mod transcript;

use std::collections::BTreeSet;
use std::io;

pub use environment::{RECORDER, record};
use listing::{Binary, Listing, Mode, Refusal};
use transcript::Transcript;

use super::native::{Control, child};
use super::protocol::{Collected, Done, Filter, Order, Reply, Start};
use crate::journal::record::Ending;

/// The first argument that makes this binary such a worker.
pub const WORKER: &str = "__nextest";

pub fn serve() -> io::Result<()> {
    let Some((mut control, start)) = Control::open()? else { return Ok(()) };
    let Some(listing) = list(&mut control, &start)? else { return Ok(()) };
    let mut suite = Suite { start: &start, listing, loaded: BTreeSet::new() };
    control.send(&Reply::Collected(suite.load(start.files.as_deref())))?;
    while let Order::Run { test, .. } = control.receive()? {
        control.send(&Reply::Done(suite.run(&test)))?;
    }
    Ok(())
}

/// `None` once ci-run has been told that the suite is misconfigured.
fn list(control: &mut Control, start: &Start) -> io::Result<Option<Listing>> {
    if start.exclude.iter().any(String::is_empty) {
        return Ok(Some(Listing::default()));
    }
    control.send(&Reply::Importing { node: Some(String::new()) })?;
    let listing = match Listing::shared(&start.shared, &start.args)? {
        Ok(listing) => listing,
        Err(Refusal::Broken(reason)) => {
            control.send(&Reply::Unusable { node: String::new(), skipped: false, reason })?;
            Listing::default()
        }
        Err(Refusal::Misconfigured(reason)) => return control.send(&Reply::Misconfigured { reason }).map(|()| None),
    };
    control.send(&Reply::Importing { node: None })?;
    Ok(Some(listing))
}

struct Suite<'a> {
    start: &'a Start,
    listing: Listing,
    /// The binaries whose tests ci-run has been told of.
    loaded: BTreeSet<String>,
}

impl Suite<'_> {
    fn load(&mut self, files: Option<&[String]>) -> Collected {
        let mut collected = Collected::default();
        for (id, binary) in &self.listing.binaries {
            if files.is_none_or(|files| files.contains(id)) && self.loaded.insert(id.clone()) {
                for (name, mode) in &binary.tests {
                    let list = if *mode == Mode::Deselected { &mut collected.deselected } else { &mut collected.tests };
                    list.push(listing::test_id(id, name));
                }
            }
        }
        collected.kept = self.start.filters.iter().map(|filter| self.kept(filter, &collected.tests)).collect();
        collected
    }

    fn kept(&self, filter: &Filter, tests: &[String]) -> Result<Vec<usize>, String> {
        let Filter::Filterset(expression) = filter else {
            return Err("nextest suites take -E; -k and -m are for pytest suites".into());
        };
        let matching = self.listing.matching(&self.start.shared, expression)?;
        Ok((0..tests.len()).filter(|&index| matching.contains(&tests[index])).collect())
    }

    fn run(&self, test: &str) -> Done {
        let unstarted = |ending, reason| Done::new(ending, Some(reason), 0.0);
        match self.listing.find(test) {
            None | Some((.., Mode::Deselected)) => unstarted(Ending::NotRun, "nextest did not list it".into()),
            Some((.., Mode::Skip)) => unstarted(Ending::Skipped, "ignored".into()),
            Some((binary, name, mode)) => self.execute(binary, name, mode).unwrap_or_else(|cause| {
                let program = self.start.wrapper.first().unwrap_or(&binary.path);
                unstarted(Ending::NotRun, format!("cannot run {program}: {cause}"))
            }),
        }
    }

    fn execute(&self, binary: &Binary, name: &str, mode: Mode) -> io::Result<Done> {
        let mut command = child::wrapped(&self.start.wrapper, &binary.path)?;
        command.args(["--exact", name, "--nocapture"]).args((mode == Mode::RunIgnored).then_some("--ignored"));
        command.current_dir(&binary.folder);
        binary.environment.apply(&mut command, name);
        let mut transcript = Transcript::default();
        let ended = child::run(command, |line| transcript.read(line))?;
        let (ending, reason) = transcript.judge(ended.status);
        let duration_s = ended.took.as_secs_f64();
        Ok(Done { spent: ended.left_processes, ..Done::new(ending, reason, duration_s) })
    }
}
