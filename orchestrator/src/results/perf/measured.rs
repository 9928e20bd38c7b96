//! Reads the benchmarks of an earlier run or pipeline, for the `perf` verbs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::rules::benchmark::Benchmark;
use crate::error::{Diagnostic, Error, Result};
use crate::project::Project;
use crate::project::syntax::pattern::Pattern;
use crate::results::folder;
use crate::results::folder::files::report::read_reports;
use crate::results::verdict::Report;

/// An earlier run or pipeline that measured at least one of the selected benchmarks.
pub struct MeasuredRun {
    pub folder: PathBuf,
    /// The report of each stage, without the benchmarks that were not selected.
    pub reports: Vec<Report>,
}

/// A benchmark, with the stage that ran it.
struct StageBenchmark<'r> {
    stage: &'r str,
    benchmark: &'r Benchmark,
}

impl MeasuredRun {
    /// Reads the run that `argument` names, which is either a folder or `latest`.
    ///
    /// `patterns` select tests, and each must match some benchmark. No patterns select all tests.
    pub fn read(argument: &Path, patterns: &[Pattern]) -> Result<Self> {
        let folder = if argument.is_dir() {
            argument.to_owned()
        } else {
            folder::resolve_run_or_pipeline(&Project::find()?, argument)?
        };
        let reports = read_reports(&folder)?;
        let mut run = Self { folder, reports };

        // A test that reported nothing must not wipe out its baseline.
        run.retain(|benchmark| !benchmark.measured().is_empty());
        if !patterns.is_empty() {
            run.select(patterns)?;
        }
        if run.benchmarks().next().is_none() {
            return Err(Error::input(format!(
                "no benchmark was measured in {}",
                run.folder.display()
            )));
        }
        Ok(run)
    }

    /// Groups the benchmarks by a key that is computed from each one's stage and itself.
    ///
    /// Each group is sorted by test. A group cannot hold two stages' results of the same test, so
    /// that is an error, with `help` as its advice.
    pub fn group_by<K: Ord>(
        &self,
        key_of: impl Fn(&str, &Benchmark) -> K,
        help: &str,
    ) -> Result<BTreeMap<K, Vec<&Benchmark>>> {
        let mut groups: BTreeMap<K, BTreeMap<&str, StageBenchmark>> = BTreeMap::new();
        for entry in self.benchmarks() {
            let StageBenchmark { stage, benchmark } = entry;
            let by_test = groups.entry(key_of(stage, benchmark)).or_default();
            if let Some(earlier) = by_test.insert(&benchmark.test, entry) {
                let message = format!(
                    "stages {} and {stage} both measured {} on {}",
                    earlier.stage, benchmark.test, benchmark.hardware
                );
                return Err(Diagnostic::new(message).help(help).into());
            }
        }
        let mut benchmarks_by_key = BTreeMap::new();
        for (key, by_test) in groups {
            let benchmarks = by_test.into_values().map(|entry| entry.benchmark);
            benchmarks_by_key.insert(key, benchmarks.collect());
        }
        Ok(benchmarks_by_key)
    }

    /// Like [`Self::group_by`], with the name of the hardware as the key.
    pub fn group_by_hardware(&self, help: &str) -> Result<BTreeMap<String, Vec<&Benchmark>>> {
        self.group_by(|_, benchmark| benchmark.hardware.clone(), help)
    }

    fn benchmarks(&self) -> impl Iterator<Item = StageBenchmark<'_>> {
        self.reports.iter().flat_map(|report| {
            report.benchmarks.iter().map(|benchmark| StageBenchmark {
                stage: &report.stage,
                benchmark,
            })
        })
    }

    /// Keeps only the benchmarks that match a pattern. Fails if some pattern matches none.
    fn select(&mut self, patterns: &[Pattern]) -> Result<()> {
        for pattern in patterns {
            let has_match = self
                .benchmarks()
                .any(|entry| pattern.matches(&entry.benchmark.test));
            if !has_match {
                return Err(Error::input(format!(
                    "--test `{pattern}` matches no benchmark of that run"
                )));
            }
        }
        self.retain(|benchmark| {
            patterns
                .iter()
                .any(|pattern| pattern.matches(&benchmark.test))
        });
        Ok(())
    }

    fn retain(&mut self, is_wanted: impl Fn(&Benchmark) -> bool) {
        for report in &mut self.reports {
            report.benchmarks.retain(&is_wanted);
        }
    }
}
