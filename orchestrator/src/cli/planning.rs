//! The flags that decide a plan, which `plan` and `run` share.

use std::path::{Path, PathBuf};

use super::args::PartCount;
use crate::error::{Diagnostic, Error, Result};
use crate::plan::select::narrow::Narrowing;
use crate::plan::stage::Parts;
use crate::project::Project;
use crate::project::config::Runner;
use crate::project::config::stage::Stage;
use crate::project::syntax::values::Time;
use crate::results::folder;
use crate::results::journal::record::Settings;
use crate::results::report::one_line;
use crate::results::verdict::Report;
use crate::run::session::state;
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
    /// `--failed` knows the stage too, where none is named.
    pub fn stage_and_narrowing(&self, project: &Project) -> Result<(Stage, Narrowing)> {
        let earlier = self
            .failed
            .as_deref()
            .map(|given| red_report(&folder::earlier(project, given)?));
        let earlier = earlier.transpose()?;
        let stage = project.stage(
            self.stage
                .as_deref()
                .or(earlier.as_ref().map(|report| report.stage.as_str())),
        )?;
        let filters = [
            self.keyword.clone().map(Filter::Keyword),
            self.marker.clone().map(Filter::Marker),
            self.filterset.clone().map(Filter::Filterset),
        ];
        let narrowing = Narrowing {
            tests: self
                .tests
                .iter()
                .map(|typed| id_of_path(project, typed).unwrap_or(typed.clone()))
                .collect(),
            filters: filters.into_iter().flatten().collect(),
            run_waived: self.run_waived,
            ..earlier.as_ref().map(red_tests).unwrap_or_default()
        };
        narrowing.check_filters(&project.config)?;
        Ok((stage, narrowing))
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

pub fn red_tests(report: &Report) -> Narrowing {
    let ids = |red| {
        report
            .tests
            .iter()
            .filter(|row| row.outcome.is_red() == red)
            .map(|row| row.id.clone())
            .collect()
    };
    let earlier_stage = Some(report.stage.clone());
    Narrowing {
        failed: Some(ids(true)),
        green: ids(false),
        earlier_stage,
        ..Narrowing::default()
    }
}

fn red_report(folder: &Path) -> Result<Report> {
    let report = crate::results::folder::report_file::read_report(folder)?;
    if report.tests.iter().any(|row| row.outcome.is_red()) {
        return Ok(report);
    }
    let mut error = Diagnostic::new(format!(
        "--failed: the run in {} has no red test",
        folder.display()
    ));
    error.help = report
        .faults
        .first()
        .map(|listed| format!("it has a fault: {}", one_line(&listed.fault.message)));
    Err(error.into())
}

/// A shell completes paths from the working directory, but ids start at their suite's root. An id comes first.
fn id_of_path(project: &Project, typed: &str) -> Option<String> {
    let (file, rest) = typed.split_at(typed.find("::").unwrap_or(typed.len()));
    let suites = || project.config.suites.values();
    let is_an_id = suites().any(|suite| match suite.runner {
        // A package is often named as its folder is.
        Runner::Nextest => !file.contains(['/', '.']),
        _ => file
            .strip_prefix(&suite.prefix)
            .is_some_and(|own| project.root.join(&suite.root).join(own).exists()),
    });
    if is_an_id && !file.starts_with(['.', '/']) {
        return None;
    }
    let path = Path::new(file).canonicalize().ok()?;
    let within = suites()
        .filter(|suite| suite.runner != Runner::Nextest)
        .filter_map(|suite| {
            Some((
                &suite.prefix,
                path.strip_prefix(project.root.join(&suite.root).canonicalize().ok()?)
                    .ok()?
                    .to_str()?,
            ))
        });
    let (prefix, own) = within.min_by_key(|(_, own)| own.len())?;
    (!own.is_empty()).then(|| format!("{prefix}{own}{rest}"))
}
