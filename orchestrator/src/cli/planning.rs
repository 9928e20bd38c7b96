//! The flags that decide a plan, which `plan` and `run` share.

use std::path::{Path, PathBuf};

use super::pytest_flags::{ProcessCount, refuse_ignored_arguments};
use crate::error::{Diagnostic, Error, Result};
use crate::plan::affected::decision::Mode;
use crate::plan::select::narrow::Narrowing;
use crate::plan::stage::Parts;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::syntax::values::Time;
use crate::results::folder::resolve_run;
use crate::results::journal::record::Settings;
use crate::results::store::use_named_snapshot;
use crate::run::part_choice::PartCount;
use crate::run::session::stage_session::python_hash_seed;
use crate::run::stage_choice::StageChoice;
use crate::runners::protocol::Filter;

#[derive(clap::Args)]
#[group(skip)]
pub struct PlanningFlags {
    /// Only the tests of these files or folders, or these tests, as in tests/test_a.py::test_x.
    /// Paths start at the working directory
    #[arg(value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    paths: Vec<String>,
    /// The stage to use. B200-PyTorch-1 is the first split of B200-PyTorch, and the name without a
    /// number covers all splits [default: the project's only stage, or the only one that lists PATH]
    #[arg(long, value_name = "NAME")]
    pub stage: Option<String>,
    /// Divide the tests into this many parts of about equal length. `auto` takes the fewest parts
    /// that meet --target [default: the stage's `parts`]
    #[arg(long, value_name = "N")]
    parts: Option<PartCount>,
    /// Like --parts, but as in pytest-xdist, `auto` is one part for each CPU
    #[arg(short = 'n', long, value_name = "N", conflicts_with_all = ["parts", "target"])]
    numprocesses: Option<ProcessCount>,
    /// With --parts auto, the longest time that a part may be estimated to take, such as 30m
    /// [default: the stage's `target`]
    #[arg(long, value_name = "TIME")]
    target: Option<Time>,
    /// The time limit for each test without one of its own, and for each import, such as 10m
    /// [default: the stage's `timeout`, or the project's]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Time>,
    /// With `durations: store`, plan with the times of this snapshot, which an earlier plan names
    #[arg(long, value_name = "NAME")]
    durations_snapshot: Option<String>,
    /// Reuse each pass for which nothing that the test used has changed, and record what the other
    /// tests use. With =audit, run everything, and report what would have been saved and missed
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "reuse")]
    #[arg(conflicts_with = "run_waived")]
    pub affected: Option<Mode>,
    /// Only this test, or the tests of this function, class, file or folder. * matches any text.
    /// May be given several times
    #[arg(long = "test", value_name = "PATTERN", help_heading = NARROWING)]
    tests: Vec<String>,
    /// Only the pytest tests that match this keyword expression
    #[arg(short = 'k', value_name = "EXPRESSION", help_heading = NARROWING)]
    keyword: Option<String>,
    /// Only the pytest tests that match this marker expression
    #[arg(short = 'm', value_name = "EXPRESSION", help_heading = NARROWING)]
    marker: Option<String>,
    /// Only the Rust tests that match this nextest filterset
    #[arg(short = 'E', value_name = "FILTERSET", help_heading = NARROWING)]
    filterset: Option<String>,
    /// Only the tests that were red in the run in this folder. `latest` is this project's last run
    #[arg(long, value_name = "DIR", help_heading = NARROWING)]
    failed: Option<PathBuf>,
    /// The same as --failed latest
    #[arg(long = "lf", alias = "last-failed", conflicts_with = "failed", help_heading = NARROWING)]
    last_failed: bool,
    /// Only the waived tests, as if they were not waived
    #[arg(long, help_heading = NARROWING)]
    run_waived: bool,
    /// Arguments to pass on to the test runner, such as pytest
    #[arg(last = true, value_name = "ARGUMENTS")]
    runner_args: Vec<String>,
}

const NARROWING: &str = "Choosing tests (a run with these flags is marked partial)";

/// The ids of the flags that conflict with `--plan`, since a plan file has already decided them.
pub const DECIDED_BY_PLAN_FILE: [&str; 14] = [
    "affected",
    "durations_snapshot",
    "paths",
    "numprocesses",
    "last_failed",
    "stage",
    "parts",
    "target",
    "tests",
    "keyword",
    "marker",
    "filterset",
    "failed",
    "run_waived",
];

impl PlanningFlags {
    /// The stage that the flags choose, and the tests to which they narrow it.
    pub fn resolve(&self, project: &Project) -> Result<(Stage, Narrowing)> {
        if let Some(name) = &self.durations_snapshot {
            use_named_snapshot(project, name)?;
        }
        let mut choice = self.stage_choice();
        if self.last_failed {
            let latest = resolve_run(project, Path::new("latest")).map_err(|error| {
                Error::input(format!("--lf means --failed latest: {}", error.message()))
            })?;
            choice.failed = Some(latest);
        }
        let (stage, narrowing) = choice.resolve(project)?;
        self.check_runner_args(project, &stage)?;
        Ok((stage, narrowing))
    }

    pub fn check_runner_args(&self, project: &Project, stage: &Stage) -> Result<()> {
        refuse_ignored_arguments(project, stage, &self.runner_args)
    }

    /// Fails for `-n auto`. Call this where several machines must arrive at the same plan.
    pub fn refuse_parts_by_cpus(&self) -> Result<()> {
        if self.numprocesses == Some(ProcessCount::OnePerCpu) {
            let error = Diagnostic::new("-n auto would give each machine a plan of its own");
            return Err(error.help("give --parts a number").into());
        }
        Ok(())
    }

    fn stage_choice(&self) -> StageChoice {
        let filters = [
            self.keyword.clone().map(Filter::Keyword),
            self.marker.clone().map(Filter::Marker),
            self.filterset.clone().map(Filter::Filterset),
        ];
        StageChoice {
            stage: self.stage.clone(),
            tests: self.tests.clone(),
            paths: self.paths.clone(),
            filters: filters.into_iter().flatten().collect(),
            failed: self.failed.clone(),
            run_waived: self.run_waived,
        }
    }

    /// Without `--parts`, the count is the number of the CI system's parallel jobs if that is
    /// known, and otherwise the stage's own.
    pub fn parts(&self, stage: &Stage, parallel_jobs: Option<usize>) -> Result<Parts> {
        if let Some(processes) = self.numprocesses {
            return Ok(Parts::Exactly(processes.part_count()));
        }
        let target = self.target.map(|time| time.0);
        let count = self.parts.or(parallel_jobs.map(PartCount::Exactly));
        match (count, Parts::of_stage(&stage.config)) {
            (None, Parts::Exactly(count)) => PartCount::Exactly(count).with_target(target),
            (None | Some(PartCount::Auto), own @ Parts::PreferablyWithin(_)) => {
                Ok(target.map_or(own, Parts::Within))
            }
            (count, _) => count.unwrap_or(PartCount::Auto).with_target(target),
        }
    }

    pub fn settings(&self) -> Result<Settings> {
        if self.timeout.is_some_and(|time| time.0.is_zero()) {
            return Err(Error::input("--timeout must be more than zero"));
        }
        Ok(Settings {
            seed: python_hash_seed(),
            timeout_s: self.timeout.map(|time| time.0.as_secs_f64()),
            runner_args: self.runner_args.clone(),
            ..Settings::default()
        })
    }
}
