//! The benchmarks of an earlier run or pipeline, which the `perf` verbs share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::error::{Diagnostic, Error, Result};
use crate::project::Project;
use crate::project::syntax::pattern::Pattern;
use crate::results::folder;
use crate::results::folder::report_file::read_reports;
use crate::results::perf::sampling::Benchmark;
use crate::results::verdict::Report;

pub struct Measured {
    pub folder: PathBuf,
    /// They hold only the wanted benchmarks, and at least one.
    pub reports: Vec<Report>,
}

impl Measured {
    pub fn read(given: &Path, tests: &[Pattern]) -> Result<Self> {
        let folder = if given.is_dir() {
            given.to_owned()
        } else {
            folder::earlier_run_or_pipeline(&Project::find()?, given)?
        };
        let mut measured = Self {
            reports: read_reports(&folder)?,
            folder,
        };
        // A test that reported nothing must not wipe out its baseline.
        measured.retain(|one| !one.measured().is_empty());
        if let Some(pattern) = tests
            .iter()
            .find(|pattern| !measured.each().any(|(_, one)| pattern.matches(&one.test)))
        {
            return Err(Error::input(format!(
                "--test `{pattern}` matches no benchmark of that run"
            )));
        }
        measured.retain(|one| {
            tests.is_empty() || tests.iter().any(|pattern| pattern.matches(&one.test))
        });
        if measured.each().next().is_none() {
            return Err(Error::input(format!(
                "no benchmark was measured in {}",
                measured.folder.display()
            )));
        }
        Ok(measured)
    }

    /// Each benchmark with its stage.
    pub fn each(&self) -> impl Iterator<Item = (&str, &Benchmark)> {
        self.reports
            .iter()
            .flat_map(|report| report.benchmarks.iter().map(|one| (&*report.stage, one)))
    }

    /// By where they belong. Two stages' results of one test cannot belong in one place.
    pub fn by<K: Ord>(
        &self,
        place: impl Fn(&str, &Benchmark) -> K,
        help: &str,
    ) -> Result<BTreeMap<K, Vec<&Benchmark>>> {
        let mut places: BTreeMap<K, BTreeMap<&str, _>> = BTreeMap::new();
        for (stage, one) in self.each() {
            if let Some((other, _)) = places
                .entry(place(stage, one))
                .or_default()
                .insert(&one.test, (stage, one))
            {
                let message = format!(
                    "stages {other} and {stage} both measured {} on {}",
                    one.test, one.hardware
                );
                return Err(Diagnostic::new(message).help(help).into());
            }
        }
        Ok(places
            .into_iter()
            .map(|(key, tests)| (key, tests.into_values().map(|(_, one)| one).collect()))
            .collect())
    }

    fn retain(&mut self, is_wanted: impl Fn(&Benchmark) -> bool) {
        self.reports
            .iter_mut()
            .for_each(|report| report.benchmarks.retain(&is_wanted));
    }
}
