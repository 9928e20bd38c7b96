//! The flags that decide a plan, which `plan` and `run` share.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::plan::stage::Parts;
use crate::project::config::stage::Stage;
use crate::project::syntax::values::Time;
use crate::results::journal::record::Settings;
use crate::run::part_choice::PartCount;
use crate::run::session::state;
use crate::run::stage_choice::StageChoice;
use crate::runners::protocol::Filter;

#[derive(clap::Args)]
#[group(skip)]
pub struct Planning {
    /// The stage, such as B200-PyTorch-1; without its number, all its splits [default: the project's only one]
    #[arg(long, value_name = "NAME")]
    pub stage: Option<String>,
    /// The number of parts, or auto for the fewest that meet --target [default: the stage's]
    #[arg(long, value_name = "N")]
    parts: Option<PartCount>,
    /// With --parts auto, the longest that a part may take, such as 30m
    #[arg(long, value_name = "TIME")]
    target: Option<Time>,
    /// The limit for each import, and for each test without a TIMEOUT marker [default: the project's]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Time>,
    /// Only the tests that match; * is the one wildcard, and a file, class or function covers its tests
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
    /// Only the red tests of the run in this folder, or of `latest`
    #[arg(long, value_name = "DIR", help_heading = NARROWING)]
    failed: Option<PathBuf>,
    /// Only the waived tests, as if they were not waived
    #[arg(long, help_heading = NARROWING)]
    run_waived: bool,
    /// Passed on to the runner
    #[arg(last = true, value_name = "WORDS")]
    runner_args: Vec<String>,
}

const NARROWING: &str = "Part of a stage (the run is marked partial)";

/// The flags that a plan file has already settled.
pub const SETTLED_BY_A_PLAN: [&str; 9] = [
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

impl Planning {
    pub fn stage_choice(&self) -> StageChoice {
        let filters = [
            self.keyword.clone().map(Filter::Keyword),
            self.marker.clone().map(Filter::Marker),
            self.filterset.clone().map(Filter::Filterset),
        ];
        StageChoice {
            stage: self.stage.clone(),
            tests: self.tests.clone(),
            filters: filters.into_iter().flatten().collect(),
            failed: self.failed.clone(),
            run_waived: self.run_waived,
        }
    }

    /// `jobs` is the number of a CI system's parallel jobs.
    pub fn parts(&self, stage: &Stage, jobs: Option<usize>) -> Result<Parts> {
        self.parts
            .unwrap_or(PartCount::Exactly(
                jobs.unwrap_or(stage.config.parts as usize),
            ))
            .with_target(self.target.map(|time| time.0))
    }

    pub fn settings(&self) -> Result<Settings> {
        if self.timeout.is_some_and(|time| time.0.is_zero()) {
            return Err(Error::input("--timeout must be more than zero"));
        }
        Ok(Settings {
            seed: state::seed(),
            timeout_s: self.timeout.map(|time| time.0.as_secs_f64()),
            runner_args: self.runner_args.clone(),
            ..Settings::default()
        })
    }
}
